"""Passing tensors to and from NumPy, and through it to and from any library that has DLPack."""

from __future__ import annotations

import ctypes as c
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi as abi
from . import _values as v
from . import capi
from ._context import Context, Split, context
from ._creation import converted, summed
from ._dtypes import DTYPES, holding

if TYPE_CHECKING:
    from ._tensor import Tensor

Array = np.ndarray[Any, Any]


class _Memory:
    """What an array that NumPy makes from it has as its base."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def view_of(
    block: abi.shg_block,
    owner: object = None,
    writeable: bool = False,
    low: Sequence[int] = (),
    high: Sequence[int] = (),
) -> Array:
    """A block in host memory, with `low` and `high` ghosts on its last axes."""
    element = DTYPES[block.dtype].dtype
    shape = block.shape[: block.ndim]
    strides = [stride * element.itemsize for stride in block.strides[: block.ndim]]
    start = block.data or 0
    for dim, below, above in zip(range(block.ndim - len(low), block.ndim), low, high):
        shape[dim] += below + above
        start -= below * strides[dim]
    if not block.data or 0 in shape:
        return np.zeros(shape, element)
    interface = {"version": 3, "typestr": element.str, "data": (start, not writeable)}
    return np.asarray(
        _Memory(interface | {"shape": tuple(shape), "strides": tuple(strides)}, owner)
    )


def block_of(x: Tensor) -> abi.shg_block:
    block = abi.shg_block()
    x._ctx.call_local(abi.shg_block_of, x._handle, block)
    return block


def lent(x: Tensor, writeable: bool = False) -> Array:
    """This rank's block, in memory that lasts as long as the array does."""
    if x._ctx.device != "cpu":
        raise BufferError("this tensor's block is on a GPU; to_local() copies it to the host")
    if isinstance(x._needs, np.ndarray) and block_of(x).data == x._needs.ctypes.data:
        return view_of(block_of(x), x._needs, writeable)
    pinned = capi.pin(x)
    return view_of(block_of(pinned), x._ctx.lend(pinned), writeable)


def to_local(x: Tensor) -> Array:
    """This rank's block as a read-only array, with no copy. It keeps the values that it has now.

    It is local, unless `x` is partial, when the ranks take the sum first, or on a GPU, when they
    copy their blocks to the host together.
    """
    x = summed(x)
    if x._ctx.device == "cpu":
        return lent(x)
    block = block_of(x)
    array = np.empty(block.shape[: block.ndim], x.dtype.dtype)
    block.data = array.ctypes.data
    block.strides[: block.ndim] = [stride // array.itemsize for stride in array.strides]
    x._ctx.call(abi.shg_to_block, x._handle, x._ctx.layout(x.layout), block)
    array.flags.writeable = False
    return array


def edit(x: Tensor) -> Array:
    """This rank's block as an array to write to, before the next op on `x`."""
    x._ctx.call(abi.shg_edit, x._handle, None)
    return lent(x, writeable=True)


def numpy(x: Tensor) -> Array:
    """A copy of the whole tensor, on every rank."""
    array = np.empty(x.shape, x.dtype.dtype)
    x._ctx.call(abi.shg_to_global, x._handle, array.ctypes.data, array.nbytes)
    return array


def to_dlpack(x: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    """This rank's block. A consumer that cannot be told that it is read-only gets a copy."""
    block = lent(summed(x)) if copy is False else to_local(x)
    if copy or tuple(options.get("max_version") or (0, 0)) < (1, 0):
        if copy is False:
            raise BufferError("sharing a block needs DLPack 1.0, which can mark it read-only")
        block = block.copy()
    return block.__dlpack__(**options)


def _can_wrap(array: Array) -> bool:
    whole_steps = all(
        size < 2 or (stride > 0 and stride % array.itemsize == 0)
        for size, stride in zip(array.shape, array.strides)
    )
    return whole_steps and array.flags.writeable and array.flags.aligned


def from_numpy(array: Array, split: Split = None, ctx: Context | None = None) -> Tensor:
    """Makes a tensor of each rank's own block. The blocks' sizes set the shards' and the shape.

    It uses the array's memory, unless that is read-only, of another type or oddly strided.
    """
    ctx = ctx or context()
    with ctx.together():
        own = holding(np.asarray(array).dtype)
        block = converted(np.asarray(array), own)
        block = block if _can_wrap(block) else block.copy()
        shape, placement = v.dims(block.shape), ctx.layout(split)
    strides = v.array(c.c_int64, [max(stride // block.itemsize, 1) for stride in block.strides])
    function = abi.shg_wrap if ctx.device == "cpu" else abi.shg_from_block
    x = ctx.op(function, (), ctx.pointer, own.code, shape, placement, block.ctypes.data, strides)
    x._needs = block
    return x


def from_dlpack(block: Any, split: Split = None, ctx: Context | None = None) -> Tensor:
    """As from_numpy(), for a block in host memory from PyTorch, JAX or any other library."""
    ctx = ctx or context()
    with ctx.together():
        array = block if isinstance(block, np.ndarray) else np.from_dlpack(block)
    return from_numpy(array, split, ctx)
