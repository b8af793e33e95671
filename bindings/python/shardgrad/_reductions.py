"""Reductions and products. A `dim` of None, or an empty one, means every axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _values as v
from . import capi
from ._creation import arange
from ._dtypes import REAL, DTypeLike, bool_
from ._elementwise import is_tensor, maximum, minimum, where
from ._errors import ArgumentError

if TYPE_CHECKING:
    from ._tensor import Tensor

Axes = v.Dims | None


class Extremes(NamedTuple):
    """What max() and min() give along an axis."""

    values: Tensor
    indices: Tensor


def axes_of(x: Tensor, dim: Axes) -> tuple[int, ...]:
    ndim = x.ndim
    given = () if dim is None else tuple(v.axis(each, ndim) for each in v.integers(dim))
    return given if given and ndim else tuple(range(ndim))


def _reduce(
    function: Callable[..., Tensor], x: Tensor, dim: Axes, keep: bool, *more: Any
) -> Tensor:
    return function(x, axes_of(x, dim), keep, *more)


def _typed(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if dtype is None else x.to(dtype)


def sum(
    input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
) -> Tensor:
    """The sum. That of bools is int64."""
    return _typed(_reduce(capi.sum_over, _typed(input, dtype), dim, keepdim), dtype)


def mean(
    input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
) -> Tensor:
    """The mean."""
    return _reduce(capi.mean_over, _typed(input, dtype), dim, keepdim)


def amax(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """The maximum. Elements that tie for it share its gradient."""
    return _reduce(capi.max_over, input, dim, keepdim)


def amin(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """The minimum. Elements that tie for it share its gradient."""
    return _reduce(capi.min_over, input, dim, keepdim)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first maximum, along `dim` or in the flattened tensor."""
    return _reduce(capi.argmax_over, input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first minimum, along `dim` or in the flattened tensor."""
    return _reduce(capi.argmin_over, input, dim, keepdim)


def _extremes(find: Callable[..., Tensor], x: Tensor, dim: int, keepdim: bool) -> Extremes:
    """The element that is found takes the whole gradient."""
    indices = find(x, dim, True)
    if x.ndim == 0:
        return Extremes(x.clone(), indices)
    places = arange(x.size(dim), ctx=x.ctx).reshape(-1, *[1] * (x.ndim - 1 - v.axis(dim, x.ndim)))
    values = sum(where(places == indices, x, False), dim, keepdim).to(x.dtype)
    return Extremes(values, indices if keepdim else indices.squeeze(dim))


def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The maximum of all; or the values and indices along an axis; or maximum() of two tensors."""
    if dim is None:
        return amax(input)
    return maximum(input, dim) if is_tensor(dim) else _extremes(argmax, input, dim, keepdim)


def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The minimum of all; or the values and indices along an axis; or minimum() of two tensors."""
    if dim is None:
        return amin(input)
    return minimum(input, dim) if is_tensor(dim) else _extremes(argmin, input, dim, keepdim)


def any(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Whether any element is nonzero. An empty `dim` reduces nothing."""
    if dim is not None and not v.integers(dim):
        return input.to(bool_)
    return sum(input.to(bool_), dim, keepdim) > 0


def all(input: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """Whether all elements are nonzero. An empty `dim` reduces nothing."""
    return ~any(input == 0, dim, keepdim)


def var(
    input: Tensor,
    dim: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, divided by the count less `correction`, which is 1 by default."""
    if isinstance(dim, bool):
        return var(input, None, dim, keepdim, correction=correction)
    return _reduce(
        capi.var_over, input, dim, keepdim, unbiased if correction is None else correction
    )


def std(
    input: Tensor,
    dim: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of var()."""
    return _root(var(input, dim, unbiased, keepdim, correction=correction), 2)


def _root(x: Tensor, degree: float) -> Tensor:
    """With a gradient of zero at zero."""
    zero = x == 0
    return where(
        zero, 0.0 ** (1 / degree) if degree > 0 else math.inf, where(zero, 1, x) ** (1 / degree)
    )


def norm(input: Tensor, p: float | str = 2, dim: Axes = None, keepdim: bool = False) -> Tensor:
    """The p-norm of the elements, taken as one vector. "fro" is 2."""
    if isinstance(p, str) and p != "fro":
        raise NotImplementedError(f"norm: p is a number or 'fro', not {p!r}")
    degree, sizes = 2 if isinstance(p, str) else p, input.abs()
    if math.isinf(degree):
        return (amax if degree > 0 else amin)(sizes, dim, keepdim)
    if degree == 0:
        return sum(sizes.sign(), dim, keepdim)
    return _root(sum(sizes**degree, dim, keepdim), degree)


def logsumexp(input: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    return _reduce(capi.logsumexp_over, input, dim, keepdim)


def along(function: Callable[[Tensor, int], Tensor], x: Tensor, dim: int) -> Tensor:
    """Applies an op that keeps the shape, to a tensor with no axes too."""
    dim = v.axis(dim, x.ndim)
    return function(x, dim) if x.ndim else function(x.reshape(1), 0).reshape(())


def cumsum(input: Tensor, dim: int, *, dtype: DTypeLike = None) -> Tensor:
    """The running sum along an axis."""
    return _typed(along(capi.cumsum, _typed(input, dtype), dim), dtype)


def softmax(input: Tensor, dim: int, dtype: DTypeLike = None) -> Tensor:
    """exp(input) over its sum along `dim`, without overflow."""
    return along(capi.softmax, _typed(input, dtype), dim)


def log_softmax(input: Tensor, dim: int, dtype: DTypeLike = None) -> Tensor:
    """The logarithm of softmax()."""
    x = _typed(input, dtype)
    return x - logsumexp(x, dim, keepdim=True)


def product(function: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Applies a sum of products. The engine's are of floats, so integers go through doubles."""
    for x in operands:
        if x is not None and (not is_tensor(x) or x.dtype.kind >= REAL):
            return function(*operands)
    doubles = [x if x is None else x.double() for x in operands]
    if (function(*(x if x is None else x.abs() for x in doubles)) >= 2.0**53).any():
        raise ArgumentError("a product of integers must stay below 2**53; convert them first")
    return (function(*doubles) + 0.5).floor().long()


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """(..., m, k) times (..., k, n). Leading axes broadcast, and either may be a vector."""
    return product(capi.matmul, input, other)


def _of_rank(name: str, ndim: int, a: Tensor, b: Tensor) -> Tensor:
    if not a.ndim == b.ndim == ndim:
        raise ArgumentError(f"{name}: both tensors need {ndim} axes; got {a.shape} and {b.shape}")
    return matmul(a, b)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The product of two vectors."""
    return _of_rank("dot", 1, input, tensor)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _of_rank("mm", 2, input, mat2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    return _of_rank("bmm", 3, input, mat2)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Each element of one vector times each of another."""
    return input.unsqueeze(1) * vec2


def einsum(equation: str, *operands: Any) -> Tensor:
    """A sum of products over named axes, such as einsum("bixy,ioxy->boxy", x, w)."""
    listed = len(operands) == 1 and not is_tensor(operands[0])
    return product(lambda *xs: capi.einsum(equation, xs), *(operands[0] if listed else operands))
