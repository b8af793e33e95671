"""Ops that rearrange elements. A result is a value of its own, never a view to write through."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _values as v
from . import capi
from ._creation import Number
from ._errors import ArgumentError

if TYPE_CHECKING:
    from ._tensor import Tensor


def _listed(first: Any, more: tuple[int, ...]) -> tuple[int, ...]:
    """From reshape(2, 3) or reshape((2, 3))."""
    return v.integers((first, *more) if more else first)


def clone(input: Tensor) -> Tensor:
    """A copy, which stays on the tape."""
    return capi.cast(input, input.dtype)


def reshape(input: Tensor, shape: v.Dims, *more: int) -> Tensor:
    """One size may be -1, to take what is left."""
    return capi.reshape(input, _listed(shape, more))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Joins the axes from `start_dim` to `end_dim`."""
    shape, first, last = input.shape, v.axis(start_dim, input.ndim), v.axis(end_dim, input.ndim)
    if first > last:
        raise ArgumentError("flatten: start_dim comes after end_dim")
    return reshape(input, *shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Divides an axis into several."""
    shape, dim = input.shape, v.axis(dim, input.ndim)
    known = math.prod(size for size in sizes if size != -1)
    sizes = [shape[dim] // known if size == -1 and known else size for size in sizes]
    return reshape(input, (*shape[:dim], *sizes, *shape[dim + 1 :]))


def squeeze(input: Tensor, dim: v.Dims | None = None) -> Tensor:
    """Removes those of the axes `dim`, or of all, that have size 1."""
    ndim = input.ndim
    named = range(ndim) if dim is None else [v.axis(each, ndim) for each in v.integers(dim)]
    return reshape(input, [n for i, n in enumerate(input.shape) if n != 1 or i not in named])


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Inserts an axis of size 1."""
    return capi.unsqueeze(input, dim)


def permute(input: Tensor, dims: v.Dims, *more: int) -> Tensor:
    """Axis i of the result is axis dims[i] of `input`."""
    return capi.permute(input, _listed(dims, more))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two axes."""
    dim0, dim1 = v.axis(dim0, input.ndim), v.axis(dim1, input.ndim)
    return clone(input) if dim0 == dim1 else capi.transpose(input, dim0, dim1)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise ArgumentError(f"t: shape {input.shape} has more than 2 axes; use transpose()")
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: v.Dims, destination: v.Dims) -> Tensor:
    """Moves axes to new places. The others keep their order."""
    ndim = input.ndim
    moved, places = ([v.axis(d, ndim) for d in v.integers(each)] for each in (source, destination))
    v.common_length(moved, places)
    order = [dim for dim in range(ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved)):
        order.insert(place, dim)
    return permute(input, order if ndim else ())


def broadcast_to(input: Tensor, size: v.Dims, *more: int) -> Tensor:
    """Repeats axes of size 1, and adds leading ones. A size of -1 keeps the axis's own."""
    return capi.expand(input, _listed(size, more))


def tile(input: Tensor, dims: v.Dims, *more: int) -> Tensor:
    """Repeats the whole tensor along its last axes, or along new leading ones."""
    counts = _listed(dims, more)
    x = reshape(input, (1,) * (len(counts) - input.ndim) + input.shape)
    for dim, count in enumerate(counts, start=x.ndim - len(counts)):
        if count != 1:
            sizes = (*x.shape[:dim], count, *x.shape[dim:])
            x = flatten(broadcast_to(unsqueeze(x, dim), sizes), dim, dim + 1)
    return x


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` entries of an axis, from `start` on."""
    size, start = input.size(dim), int(start)
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"narrow: {length} entries from {start} do not fit in {size}")
    return capi.slice(input, dim, first, first + length, 1)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One entry of an axis, without that axis."""
    return capi.select(input, dim, index)


def flip(input: Tensor, dims: v.Dims, *more: int) -> Tensor:
    """Reverses axes."""
    axes = [v.axis(dim, input.ndim) for dim in _listed(dims, more)]
    return capi.flip(input, axes if input.ndim else ())


def roll(input: Tensor, shifts: v.Dims, dims: v.Dims | None = None) -> Tensor:
    """Moves elements toward higher indices, wrapping around. Without `dims`, it flattens first."""
    if dims is None or not v.integers(dims):
        return reshape(capi.roll(reshape(input, -1), shifts, 0), input.shape)
    steps, axes = v.integers(shifts), [v.axis(dim, input.ndim) for dim in v.integers(dims)]
    v.common_length(steps, axes)
    totals = {dim: sum(step for step, axis in zip(steps, axes) if axis == dim) for dim in axes}
    return capi.roll(input, list(totals.values()), list(totals))


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors along an axis that they have. One of shape (0,) joins any."""
    kept = [x for x in tensors if getattr(x, "shape", None) != (0,)]
    return capi.cat(kept, dim) if kept else capi.cat(tensors, 0)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors along a new axis."""
    return capi.stack(tensors, dim)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector, repeated over the grid that all of them span."""
    vectors = list(tensors[0] if isinstance(tensors[0], list | tuple) else tensors)
    dims = list(range(len(vectors)))
    if v.choice({"ij": False, "xy": True}, indexing):
        dims[:2] = dims[:2][::-1]
    grid = [vectors[dim].numel() for dim in dims]
    along = [x.reshape(x.numel(), *[1] * (len(grid) - 1 - dim)) for x, dim in zip(vectors, dims)]
    return tuple(broadcast_to(x, grid) for x in along)


def view_as_real(input: Tensor) -> Tensor:
    """The real and imaginary parts, on a new last axis."""
    return stack([capi.real(input), capi.imag(input)], -1)


def view_as_complex(input: Tensor) -> Tensor:
    """The inverse of view_as_real()."""
    if input.shape[-1:] != (2,):
        raise ArgumentError(f"view_as_complex: the last axis of {input.shape} is not of size 2")
    return capi.complex(*unbind(input, -1))


def split(tensor: Tensor, split_size_or_sections: v.Dims, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis into pieces of one size, or of the given sizes."""
    size, sizes = tensor.size(dim), v.integers(split_size_or_sections)
    if isinstance(split_size_or_sections, int) and sizes[0] > 0:
        sizes = tuple(min(sizes[0], size - first) for first in range(0, max(size, 1), sizes[0]))
    if sum(sizes) != size:
        raise ArgumentError(f"split: the sizes {sizes} do not add up to {size}")
    starts = itertools.accumulate(sizes, initial=0)
    return tuple(narrow(tensor, dim, start, length) for start, length in zip(starts, sizes))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts an axis into at most `chunks` pieces, all of one size but the last."""
    size = input.size(dim)
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Each entry of an axis."""
    return tuple(select(input, dim, i) for i in range(input.size(dim)))


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Row i of the result is row index[i] of `input`, on axis `dim`."""
    rows = capi.index_select(_with_axis(input), dim, _with_axis(index))
    return rows if input.ndim else reshape(rows, ())


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """`input` with alpha times row i of `source` added to row index[i]."""
    rows = _with_axis(source if alpha == 1 else source * alpha)
    result = capi.index_add(_with_axis(input), dim, _with_axis(index), rows).to(input.dtype)
    return result if input.ndim else reshape(result, ())


def _with_axis(x: Tensor) -> Tensor:
    return x if x.ndim else reshape(x, 1)
