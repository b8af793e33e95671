"""Ops on each element, with PyTorch's rules for types."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Union

import numpy as np

from . import capi
from ._context import Context
from ._creation import Number, dtype_of_number, full, tensor
from ._dtypes import BOOL, COMPLEX, REAL, bool_, dtype, int64, of_kind
from ._errors import ArgumentError

if TYPE_CHECKING:
    from ._tensor import Tensor

Operand = Union["Tensor", Number, np.ndarray[Any, Any]]
Unary = Callable[["Tensor"], "Tensor"]
Binary = Callable[["Tensor", "Tensor"], "Tensor"]


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a shardgrad tensor."""
    return isinstance(obj, Context.tensor_type)


def promote_types(a: dtype, b: dtype) -> dtype:
    """The smallest type that holds both."""
    return of_kind(max(a.kind, b.kind), a.is_double or b.is_double)


def result_type(*operands: Any) -> dtype:
    """Tensors with axes decide. Those with none, and then numbers, can only raise the kind."""
    groups: dict[int, dtype] = {}
    for each in operands:
        group = int(each.ndim == 0) if is_tensor(each) else 2
        own = each.dtype if group < 2 else dtype_of_number(each)
        groups[group] = promote_types(groups.get(group, own), own)
    result, *lesser = (groups[group] for group in sorted(groups))
    for own in lesser:
        if own.kind > result.kind:
            result = of_kind(own.kind, result.is_double if result.kind == REAL else own.is_double)
    return result


def operands(*given: Any, least: int = BOOL) -> tuple[Any, ...]:
    """As tensors of the result's type. A real one beside a complex one stays real."""
    a, b = given[0], given[-1]
    if len(given) == 2 and type(a) is type(b) is Context.tensor_type:
        if a.dtype is b.dtype and a.dtype.kind >= least:
            return given
    if len(given) == 2 and _is_scaling(a, b):
        return a, capi.scalar_like(a, b)
    ctx = next((each.ctx for each in given if is_tensor(each)), None)
    given = tuple(tensor(each, ctx=ctx) if type(each) is np.ndarray else each for each in given)
    wanted = result_type(*given)
    wanted = of_kind(max(wanted.kind, least), wanted.is_double)
    real = of_kind(min(wanted.kind, REAL), wanted.is_double)
    return tuple(
        each.to(wanted if each.dtype.is_complex else real)
        if is_tensor(each)
        else full((), each, dtype=wanted, ctx=ctx)
        for each in given
    )


def _is_scaling(x: Any, number: Any) -> bool:
    return type(number) in (float, int) and is_tensor(x) and x.dtype.kind >= REAL


def _keeping_bools(function: Binary, a: Operand, b: Operand) -> Tensor:
    """The engine's arithmetic on bools gives int64."""
    x, y = operands(a, b)
    return function(x, y).to(bool_) if x.dtype is bool_ else function(x, y)


def add(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """input + alpha * other."""
    if alpha != 1:
        other = mul(operands(input, other)[1], alpha)
    if _is_scaling(input, other):
        return capi.add_scalar(input, other)  # type: ignore[arg-type]
    return _keeping_bools(capi.add, input, other)


def sub(input: Operand, other: Operand, *, alpha: Number = 1) -> Tensor:
    """input - alpha * other."""
    if alpha == 1 and _is_scaling(input, other):
        return capi.add_scalar(input, -other)  # type: ignore[arg-type]
    a, b = operands(input, other)
    return capi.sub(a, b if alpha == 1 else mul(b, alpha))


def mul(input: Operand, other: Operand) -> Tensor:
    """input * other."""
    if _is_scaling(input, other):
        return capi.mul_scalar(input, other)  # type: ignore[arg-type]
    return _keeping_bools(capi.mul, input, other)


def div(
    input: Operand, other: Operand, *, rounding_mode: Literal["trunc", "floor"] | None = None
) -> Tensor:
    """input / other, which integers give as float32 unless it is rounded."""
    if rounding_mode is None:
        return capi.div(*operands(input, other, least=REAL))
    if rounding_mode not in ("trunc", "floor"):
        raise ArgumentError(
            f'div: rounding_mode is "trunc", "floor" or None, not {rounding_mode!r}'
        )
    a, b = operands(input, other)
    if a.dtype.kind >= REAL and rounding_mode == "trunc":
        return trunc(a / b)
    rest = capi.remainder(a, b)
    if a.dtype.kind >= REAL:  # this quotient is whole, but for rounding
        return where((b == 0) | ~isfinite(b), floor(a / b), floor((a - rest) / b + 0.5))
    quotient = _exact_quotient(a - rest, b)
    return quotient + ((rest != 0) & (quotient < 0)) if rounding_mode == "trunc" else quotient


def _exact_quotient(multiple: Tensor, divisor: Tensor) -> Tensor:
    """A double has only 53 bits, so a second pass divides what the first has left."""
    estimate = (multiple.double() / divisor * (1 - 2**-50)).long()
    return estimate + floor((multiple - estimate * divisor).double() / divisor + 0.5).long()


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """input // other."""
    return div(input, other, rounding_mode="floor")


def remainder(input: Operand, other: Operand) -> Tensor:
    """input % other, which has the sign of `other`."""
    return capi.remainder(*operands(input, other))


def pow(input: Operand, exponent: Operand) -> Tensor:
    """input ** exponent."""
    if _is_scaling(input, exponent):
        return capi.pow(input, exponent)  # type: ignore[arg-type]
    base, power = operands(input, exponent)
    if base.dtype.kind >= REAL:
        return capi.pow_tensor(base, power)
    if not is_tensor(exponent) and power.item() < 0:
        raise ArgumentError("pow: an integer has no negative powers; convert it with float()")
    result, bits = base.new_ones(()).long(), power.abs().long()
    for _ in range(max(1, int(bits.max()).bit_length() if bits.numel() else 0)):
        result, base, bits = where(bits % 2 == 1, result * base, result), base * base, bits // 2
    return where((power < 0) & (abs(operands(input, exponent)[0]) != 1), 0, result)


def atan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point (other, input)."""
    return capi.atan2(*operands(input, other, least=REAL))


def minimum(input: Operand, other: Operand) -> Tensor:
    """The smaller. NaN wins, and at a tie the operands share the gradient."""
    return _keeping_bools(capi.minimum, input, other)


def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger. NaN wins, and at a tie the operands share the gradient."""
    return _keeping_bools(capi.maximum, input, other)


def _comparison(function: Binary, name: str, text: str) -> Callable[[Operand, Operand], Tensor]:
    def compare(input: Operand, other: Operand) -> Tensor:
        return function(*operands(input, other))

    compare.__name__ = compare.__qualname__ = name
    compare.__doc__ = f"input {text} other, as bools."
    return compare


eq = _comparison(capi.equal, "eq", "==")
ne = _comparison(capi.not_equal, "ne", "!=")
lt = _comparison(capi.less, "lt", "<")
le = _comparison(capi.less_equal, "le", "<=")
gt = _comparison(capi.greater, "gt", ">")
ge = _comparison(capi.greater_equal, "ge", ">=")
logical_and = _comparison(capi.logical_and, "logical_and", "and")
logical_or = _comparison(capi.logical_or, "logical_or", "or")
logical_xor = _comparison(capi.logical_xor, "logical_xor", "xor")


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    """`input` where `condition` holds, else `other`."""
    if not is_tensor(input) and not is_tensor(other):
        input = tensor(input, dtype=result_type(input, other), ctx=condition.ctx)
    return capi.where(condition, *operands(input, other))


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input` with `value` where `mask` holds."""
    return where(mask, value, input).to(input.dtype)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits the values. Where `min` exceeds `max`, the result is `max`."""
    if min is None and max is None:
        raise ArgumentError("clamp: give min, max or both")
    low: Any = -math.inf if min is None else min
    high: Any = math.inf if max is None else max
    if _is_scaling(input, low) and _is_scaling(input, high) and low <= high:
        return capi.clamp(input, low, high)
    x, *bounds = operands(input, *(each for each in (min, max) if each is not None))
    if min is not None:
        x = where((x < bounds[0]) | isnan(bounds[0]), bounds[0], x)
    if max is not None:
        x = where((x > bounds[-1]) | isnan(bounds[-1]), bounds[-1], x)
    return x


def complex(real: Tensor, imag: Tensor) -> Tensor:
    """real + i imag."""
    return capi.complex(real, imag)


def _unary(function: Unary, text: str) -> Unary:
    def apply(input: Tensor) -> Tensor:
        return function(input)

    apply.__name__ = apply.__qualname__ = function.__name__
    apply.__doc__ = text
    return apply


abs = _unary(capi.abs, "The magnitude.")
neg = _unary(capi.neg, "-input.")
square = _unary(capi.square, "input * input.")
sqrt = _unary(capi.sqrt, "The square root.")
exp = _unary(capi.exp, "e ** input.")
expm1 = _unary(capi.expm1, "exp(input) - 1, which is accurate near zero.")
log = _unary(capi.log, "The natural logarithm.")
log1p = _unary(capi.log1p, "log(1 + input), which is accurate near zero.")
sin = _unary(capi.sin, "The sine.")
cos = _unary(capi.cos, "The cosine.")
tanh = _unary(capi.tanh, "The hyperbolic tangent.")
erf = _unary(capi.erf, "The error function.")
sigmoid = _unary(capi.sigmoid, "1 / (1 + exp(-input)).")
floor = _unary(capi.floor, "Rounds down.")
sgn = _unary(capi.sign, "input / abs(input), or 0.")
conj = _unary(capi.conj, "The complex conjugate.")
real = _unary(capi.real, "The real part.")
imag = _unary(capi.imag, "The imaginary part.")
isfinite = _unary(capi.isfinite, "Whether each element is neither NaN nor infinite.")
logical_not = _unary(capi.logical_not, "Whether each element is zero.")


def relu(input: Tensor) -> Tensor:
    """max(input, 0)."""
    return maximum(input, 0) if input.dtype is int64 else capi.relu(input)


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1."""
    return capi.sign(input).to(input.dtype)


def ceil(input: Tensor) -> Tensor:
    """Rounds up."""
    return -floor(-input)


def trunc(input: Tensor) -> Tensor:
    """Rounds toward zero."""
    return where(input < 0, ceil(input), floor(input))


def reciprocal(input: Tensor) -> Tensor:
    """1 / input."""
    return div(1, input)


def rsqrt(input: Tensor) -> Tensor:
    """1 / sqrt(input)."""
    return div(1, sqrt(input))


def angle(input: Tensor) -> Tensor:
    """The phase, in radians."""
    return atan2(imag(input) if input.dtype.kind == COMPLEX else 0, real(input))


def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return capi.not_equal(input, input)


def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite."""
    return abs(input) == math.inf


def isclose(
    input: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether abs(input - other) <= atol + rtol * abs(other)."""
    a, b = operands(input, other, least=REAL)
    gap = abs(a - b)
    close = (a == b) | (isfinite(gap) & (gap <= abs(b) * rtol + atol))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    input: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose() holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are equal."""
    return input.shape == other.shape and bool(eq(input, other).all())
