"""Making tensors.

`split` says where a tensor is kept: None replicates it, an axis splits that axis over all ranks,
and a tuple gives each mesh axis a tensor axis, None or "partial". It may also be a Layout.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from . import _abi as abi
from . import _values as v
from . import capi
from ._context import Context, Layout, Split, context
from ._dtypes import DTypeLike, as_dtype, bool_, complex64, dtype, float32, float64, holding, int64
from ._errors import ArgumentError, UsageError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._tensor import Tensor

Number = bool | int | float | complex


class Options(TypedDict, total=False):
    """What each function that makes a tensor takes."""

    dtype: DTypeLike
    split: Split
    requires_grad: bool
    ctx: Context | None


def layout(
    split: Split, sizes: Mapping[int, Sequence[int]] | None = None, ctx: Context | None = None
) -> Layout:
    """A split with shard sizes of your own: layout(1, {1: [4, 0, 3]})."""
    ctx = ctx or context()
    result = Layout(ctx, ctx.layout(split) or ctx.layout(()) or 0)
    for dim, shards in (sizes or {}).items():
        result = capi.with_sizes(result, dim, shards)
    return result


def shape_of(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """From zeros(2, 3) or zeros((2, 3))."""
    return v.integers(sizes[0] if len(sizes) == 1 else sizes)


def _read(options: Options, default: dtype = float32) -> tuple[Context, dtype, Split]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = options.get("dtype")
    wanted = default if given is None else as_dtype(given)
    return options.get("ctx") or context(), wanted, options.get("split")


def _finish(x: Tensor, options: Options) -> Tensor:
    return capi.require_grad(x) if options.get("requires_grad") else x


def converted(array: np.ndarray[Any, Any], wanted: dtype) -> np.ndarray[Any, Any]:
    if wanted is int64 and array.dtype == np.uint64 and (array >= np.uint64(2**63)).any():
        raise ArgumentError("a value is too large for int64")
    return array.astype(wanted.dtype, copy=False)


def _check_alike(ctx: Context, array: np.ndarray[Any, Any]) -> None:
    """Replicas that differ give wrong answers. The ranks compare each fill's value, so this fills a
    scalar with a digest of some elements, taken coarsely, since hosts may round differently."""
    sample = array.reshape(-1)[:: array.size // 16 + 1]
    digest = zlib.crc32(" ".join(f"{value + 0:.3g}" for value in sample.tolist()).encode())
    try:
        capi.full(ctx, float64, (), None, digest)
    except UsageError as error:
        raise UsageError(
            "tensor: the ranks have different arrays; give all of them the same data and seeds, or "
            f"pass each rank's own block to from_numpy() ({error})"
        ) from None


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """Copies an array that every rank holds in full. Python's floats become float32."""
    array = np.asarray(data.detach() if hasattr(data, "detach") else data)
    own = holding(array.dtype)
    if not hasattr(data, "dtype") and own.is_double:
        own = complex64 if own.is_complex else float32
    ctx, wanted, split = _read(options, own)
    array = np.require(converted(array, wanted), requirements=["C", "A"])
    if ctx.ranks > 1 and split is None:
        _check_alike(ctx, array)
    arguments = wanted.code, v.dims(array.shape), ctx.layout(split), array.ctypes.data
    return _finish(ctx.op(abi.shg_from_global, (), ctx.pointer, *arguments), options)


def dtype_of_number(value: Number) -> dtype:
    if isinstance(value, bool | np.bool_):
        return bool_
    if isinstance(value, int | np.integer):
        return int64
    if isinstance(value, complex | np.complexfloating):
        return complex64
    if isinstance(value, float | np.floating):
        return float32
    raise TypeError(f"expected a shardgrad Tensor or a number, not {type(value).__name__}")


def full(size: v.Dims, fill_value: Number, **options: Unpack[Options]) -> Tensor:
    """A tensor that holds `fill_value` everywhere."""
    ctx, wanted, split = _read(options, dtype_of_number(fill_value))
    if fill_value.imag == 0 and (wanted is not int64 or abs(fill_value) <= 2**53):
        return _finish(capi.full(ctx, wanted, size, split, fill_value.real), options)
    x = capi.zeros(ctx, wanted, size, split)  # a double cannot carry this value
    capi.copy(x, tensor(np.array(fill_value, wanted.dtype), ctx=ctx))
    return _finish(x, options)


def zeros(*size: v.Dims, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return full(shape_of(size), 0.0, **options)


def ones(*size: v.Dims, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return full(shape_of(size), 1.0, **options)


def rand(*size: v.Dims, **options: Unpack[Options]) -> Tensor:
    """Uniform in [0, 1). Every split gives the same bits."""
    ctx, wanted, split = _read(options)
    return _finish(capi.uniform(ctx, wanted, shape_of(size), split, capi.next_key(ctx)), options)


def randn(*size: v.Dims, **options: Unpack[Options]) -> Tensor:
    """Standard normal. Every split gives the same bits."""
    ctx, wanted, split = _read(options)
    x = capi.normal(ctx, wanted, shape_of(size), split, capi.next_key(ctx))
    return _finish(x * math.sqrt(0.5) if wanted.is_complex else x, options)


def manual_seed(seed: int, ctx: Context | None = None) -> None:
    """Starts the random numbers afresh. Give every rank the same seed."""
    capi.seed(ctx or context(), seed)


def arange(
    start: float, end: float | None = None, step: float = 1, **options: Unpack[Options]
) -> Tensor:
    """From `start` up to, but without, `end`; or from 0 up to `start`."""
    start, end = (0, start) if end is None else (start, end)
    if step == 0:
        raise ArgumentError("arange: the step is zero")
    whole = all(dtype_of_number(each) is int64 for each in (start, end, step))
    ctx, wanted, split = _read(options, int64 if whole else float32)
    count = max(0, int(-((start - end) // step)) if whole else math.ceil((end - start) / step))
    x = capi.arange(ctx, int64 if whole else float64, count, split)
    return _finish((x * step + start).to(wanted), options)


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values, with both ends."""
    return tensor(np.linspace(start, end, steps).astype(_read(options)[1].dtype), **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An identity matrix."""
    return tensor(np.eye(n, m, dtype=_read(options)[1].dtype), **options)


def _summed_layout(x: Tensor) -> Layout:
    return (capi.full_like(x, 0) if "partial" in x.placements else x).layout


def _like(x: Tensor, options: Options) -> Options:
    given = options.get("dtype")
    own: Options = {"split": _summed_layout(x), "ctx": x.ctx}
    return {**own, **options, "dtype": x.dtype if given is None else given}


def summed(x: Tensor) -> Tensor:
    """`x` with no sum over ranks still pending."""
    return capi.redistribute(x, _summed_layout(x)) if "partial" in x.placements else x


def full_like(input: Tensor, fill_value: Number, **options: Unpack[Options]) -> Tensor:
    """With the type, shape and split of `input`."""
    return full(input.shape, fill_value, **_like(input, options))


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """With the type, shape and split of `input`."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """With the type, shape and split of `input`."""
    return full_like(input, 1, **options)


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """With the type, shape and split of `input`."""
    return rand(input.shape, **_like(input, options))


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """With the type, shape and split of `input`."""
    return randn(input.shape, **_like(input, options))
