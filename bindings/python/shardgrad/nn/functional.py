"""Layers as functions, with the arguments of torch.nn.functional."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from .. import _elementwise, capi
from .. import _values as v
from .._elementwise import sigmoid as sigmoid
from .._elementwise import tanh as tanh
from .._elementwise import where
from .._errors import ArgumentError
from .._reductions import log_softmax as log_softmax
from .._reductions import product
from .._reductions import softmax as softmax
from .._tensor import Tensor
from ..capi import fno_block as fno_block
from ..capi import fno_head as fno_head
from ..capi import pointwise as pointwise
from ..capi import relative_h1 as relative_h1
from ..capi import relative_l2 as relative_l2
from ..capi import spectral_conv as spectral_conv
from ..capi import spectral_conv_along as spectral_conv_along
from ..capi import spherical_conv as spherical_conv
from . import _resampling

Reduction = Literal["mean", "sum", "none"]
EDGES: dict[str, Any] = {
    "constant": "constant",
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "replicate",
    "circular": "periodic",
}


INTERPOLATIONS: dict[str, Any] = {  # the engine's own mode, if it has one
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "nearest-exact": None,
    "bicubic": None,
    "area": None,
}


def _finish(x: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return x.copy_(result) if inplace else result


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return _finish(input, _elementwise.relu(input), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input`, times `negative_slope` where it is negative."""
    return _finish(input, capi.leaky_relu(input, negative_slope), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return _finish(input, capi.silu(input), inplace)


def gelu(input: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """input (1 + erf(input / sqrt 2)) / 2, or its approximation by tanh."""
    if not v.choice({"none": False, "tanh": True}, approximate):
        return capi.gelu(input)
    return input * 0.5 * (tanh((input + input**3 * 0.044715) * math.sqrt(2 / math.pi)) + 1)


def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """log(1 + exp(beta input)) / beta, or `input` where beta input exceeds `threshold`."""
    return capi.softplus(input, beta, threshold)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and divides the rest by 1 - p."""
    if not training:
        return input
    result = input * 0 if p == 1 else capi.dropout(input, p, capi.next_key(input.ctx))
    return _finish(input, result, inplace)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return product(capi.linear, input, weight, bias)
    return input @ weight.t() if bias is None else input @ weight.t() + bias


def _batched(name: str, axes: int, x: Tensor, apply: Callable[[Tensor], Tensor]) -> Tensor:
    if x.ndim == axes + 2:
        return apply(x)
    if x.ndim != axes + 1:
        raise ArgumentError(f"{name}: shape {x.shape} is not ([batch,] channels, {axes} grid axes)")
    return apply(x.unsqueeze(0)).squeeze(0)


def _convolve(function: Callable[..., Tensor], x: Tensor, w: Tensor, b: Any, **opts: Any) -> Tensor:
    if x.dtype.is_floating_point and not w.dtype.is_complex:
        return function(x, w, b, **opts)
    if not x.dtype.is_complex and not w.dtype.is_complex:
        return product(lambda x, w, b: function(x, w, b, **opts), x, w, b)
    parts = [[function(a, k, None, **opts) for k in (w.real, w.imag)] for a in (x.real, x.imag)]
    y = capi.complex(parts[0][0] - parts[1][1], parts[0][1] + parts[1][0])
    return y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2))


def _check_groups(name: str, groups: int) -> None:
    if groups < 1:
        raise ArgumentError(f"{name}: groups is {groups}, but must be 1 or more")


def _named(function: Any, name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    return function


def _conv(axes: int) -> Callable[..., Tensor]:
    name = f"conv{axes}d"

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: v.Dims = 1,
        padding: v.Dims | Literal["same", "valid"] = 0,
        dilation: v.Dims = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
    ) -> Tensor:
        """A convolution. `weight` is (outputs, inputs / groups, kernel...)."""
        _check_groups(name, groups)
        opts: dict[str, Any] = {}  # only what differs from the defaults, which is quicker
        if isinstance(padding, str):
            opts["same"] = v.choice({"same": True, "valid": False}, padding)
        elif padding != 0:
            opts["padding"] = padding
        if stride != 1 or dilation != 1 or groups != 1:
            opts.update(stride=stride, dilation=dilation, groups=groups)
        if padding_mode != "zeros":
            opts["edges"] = v.choice(EDGES, padding_mode)
        return _batched(name, axes, input, lambda x: _convolve(capi.conv, x, weight, bias, **opts))

    return _named(conv, name)


def _conv_transpose(axes: int) -> Callable[..., Tensor]:
    name = f"conv_transpose{axes}d"

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: v.Dims = 1,
        padding: v.Dims = 0,
        output_padding: v.Dims = 0,
        groups: int = 1,
        dilation: v.Dims = 1,
    ) -> Tensor:
        """The adjoint of a convolution. `weight` is (inputs, outputs / groups, kernel...)."""
        _check_groups(name, groups)
        opts = {"stride": stride, "padding": padding, "output_padding": output_padding}
        opts |= {"groups": groups, "dilation": dilation}
        return _batched(
            name, axes, input, lambda x: _convolve(capi.conv_transpose, x, weight, bias, **opts)
        )

    return _named(conv_transpose, name)


conv1d, conv2d, conv3d = _conv(1), _conv(2), _conv(3)
conv_transpose1d, conv_transpose2d = _conv_transpose(1), _conv_transpose(2)
conv_transpose3d = _conv_transpose(3)


def per_axis(given: v.Dims, axes: int) -> tuple[int, ...]:
    values = v.integers(given)
    if len(values) not in (1, axes):
        raise ArgumentError(f"{given} needs one value, or one for each of {axes} axes")
    return values * (axes // len(values))


def _windows(
    x: Tensor,
    axes: int,
    size: v.Dims,
    stride: Any,
    padding: v.Dims,
    dilation: v.Dims,
    ceil_mode: bool,
) -> tuple[Sequence[int], ...]:
    """A pool's window, stride and padding on each axis, and what ceil_mode adds at the high end."""
    window, low = per_axis(size, axes), per_axis(padding, axes)
    steps = window if stride is None or not v.integers(stride) else per_axis(stride, axes)
    spans = [gap * (n - 1) + 1 for gap, n in zip(per_axis(dilation, axes), window)]
    if x.ndim < axes or min(*steps, *window, *per_axis(dilation, axes)) < 1:
        raise ArgumentError(
            f"pool: give {axes} grid axes, and a positive size, stride and dilation"
        )
    grid = x.shape[-axes:]
    extra = _resampling.overhang(grid, spans, steps, low) if ceil_mode else [0] * axes
    for n, span, pad, more in zip(grid, spans, low, extra):
        if not 0 <= 2 * pad <= span <= n + 2 * pad + more:
            raise ArgumentError(f"pool: windows of {spans} do not fit {grid} with padding {low}")
    return window, steps, low, extra


def _avg_pool(axes: int) -> Callable[..., Tensor]:
    name = f"avg_pool{axes}d"

    def avg_pool(
        input: Tensor,
        kernel_size: v.Dims,
        stride: v.Dims | None = None,
        padding: v.Dims = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        if not input.is_floating_point():
            raise ArgumentError(f"{name}: the tensor must be real, not {input.dtype.name}")
        window, steps, low, extra = _windows(
            input, axes, kernel_size, stride, padding, 1, ceil_mode
        )
        x = capi.pad(input, low, [p + e for p, e in zip(low, extra)]) if any(extra) else input
        y = capi.avg_pool(x, window, stride=steps, padding=0 if any(extra) else low)
        if divisor_override:
            return y * (math.prod(window) / divisor_override)
        if count_include_pad and not any(extra):
            return y
        counted = capi.pad(input.new_ones(input.shape[-axes:]), low, low, value=count_include_pad)
        return y / capi.avg_pool(capi.pad(counted, [0] * axes, extra), window, stride=steps)

    return _named(avg_pool, name)


def _max_pool(axes: int) -> Callable[..., Any]:
    name = f"max_pool{axes}d"

    def max_pool(
        input: Tensor,
        kernel_size: v.Dims,
        stride: v.Dims | None = None,
        padding: v.Dims = 0,
        dilation: v.Dims = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window; and with `return_indices`, its place in the flat grid."""
        window, steps, low, extra = _windows(
            input, axes, kernel_size, stride, padding, dilation, ceil_mode
        )
        gaps, high = per_axis(dilation, axes), [p + e for p, e in zip(low, extra)]
        if input.is_floating_point() and max(gaps) == 1 and not any(extra) and not return_indices:
            return capi.max_pool(input, window, stride=steps, padding=low)
        values, indices = _resampling.max_pool(input, window, steps, gaps, low, high)
        return (values, indices) if return_indices else values

    return _named(max_pool, name)


avg_pool1d, avg_pool2d, avg_pool3d = _avg_pool(1), _avg_pool(2), _avg_pool(3)
max_pool1d, max_pool2d, max_pool3d = _max_pool(1), _max_pool(2), _max_pool(3)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Adds cells at the low and high ends of the last axis, then of the one before, and so on.

    A negative width removes cells. `mode` is "constant", "reflect", "replicate" or "circular".
    """
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ArgumentError(f"pad: {pad} is not a pair for some last axes of shape {input.shape}")
    low, high, x = list(pad[-2::-2]), list(pad[::-2]), input
    if mode == "circular":
        x = _crop(x, low, high)
    grow = [[max(width, 0) for width in widths] for widths in (low, high)]
    x = capi.pad(x, grow[0], grow[1], edges=[v.choice(EDGES, mode)] * len(low), value=value)
    return x if mode == "circular" else _crop(x, low, high)


def _crop(x: Tensor, low: list[int], high: list[int]) -> Tensor:
    for dim, below, above in zip(range(-len(low), 0), low, high):
        if below < 0 or above < 0:
            x = x.narrow(dim, max(-below, 0), x.size(dim) + min(below, 0) + min(above, 0))
    return x


def interpolate(
    input: Tensor,
    size: v.Dims | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples the grid of (batch, channels, grid...). "nearest" and linear modes are quickest."""
    grid, how = input.shape[2:], v.choice(INTERPOLATIONS, mode)
    if not grid or (size is None) == (scale_factor is None):
        raise ArgumentError(
            "interpolate: give (batch, channels, grid...), and size or scale_factor"
        )
    exact: Sequence[float] = per_axis(size or 0, len(grid))
    if scale_factor is not None:
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(grid)
        v.common_length(factors, grid)
        exact = [n * factor for n, factor in zip(grid, factors)]
    sizes = [math.floor(n) for n in exact]
    if min(*sizes, *grid) < 1:
        raise ArgumentError(f"interpolate: cannot resample {grid} to {tuple(sizes)}")
    exact = sizes if recompute_scale_factor or align_corners else exact
    if how and not antialias and list(exact) == sizes:
        return capi.interpolate(input, sizes, "linear_corners" if align_corners else how)
    scales = [old / new for old, new in zip(grid, exact)]
    return _resampling.interpolate(input, sizes, scales, mode, bool(align_corners), antialias)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each sample's groups of channels."""
    return capi.group_norm(input, num_groups, weight, bias, eps=v.literally(eps))


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel of each sample."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if running_mean is not None and running_var is not None:
        x = capi.detach(input).flatten(2)
        for running, now in [(running_mean, x.mean(2)), (running_var, x.var(2))]:
            capi.copy(running, running * (1 - momentum) + now.mean(0) * momentum)
    return group_norm(input, input.size(1), weight, bias, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: v.Dims,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises over the last axes, whose shape is `normalized_shape`."""
    shape = v.integers(normalized_shape)
    if input.shape[-len(shape) :] != shape:
        raise ArgumentError(f"layer_norm: shape {input.shape} does not end with {shape}")
    return capi.layer_norm(input, len(shape), weight, bias, eps=v.literally(eps))


@contextlib.contextmanager
def _evaluating(x: Tensor) -> Iterator[None]:
    capi.eval_begin(x.ctx)
    try:
        yield
    finally:
        capi.eval_end(x.ctx)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardises each channel over all ranks, or by the running statistics if not training."""
    if input.shape == (0,):
        return input.clone()
    opts: dict[str, Any] = {"running_mean": running_mean, "running_var": running_var}
    opts |= {"eps": v.literally(eps), "momentum": v.literally(momentum)}
    with contextlib.nullcontext() if training else _evaluating(input):
        return capi.batch_norm(input, weight, bias, **opts)


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    shape = (*x.shape[:-2], heads // x.size(-3), *x.shape[-2:])
    return x.unsqueeze(-3).expand(shape).flatten(-4, -3)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Softmax attention on (..., tokens, features). With no mask or dropout it stores no scores."""
    if enable_gqa:
        key, value = (_repeat_heads(x, query.size(-3)) for x in (key, value))
    if attn_mask is None and not dropout_p:
        factor = None if scale is None else v.literally(scale)
        return capi.attention(query, key, value, scale=factor, causal=is_causal)
    scores = query @ key.mT * (query.size(-1) ** -0.5 if scale is None else scale)
    if is_causal:
        rows, columns = (capi.arange(query.ctx, "int64", n, None) for n in scores.shape[-2:])
        scores = where(rows.unsqueeze(1) >= columns, scores, -math.inf)
    if attn_mask is not None:
        is_bool = attn_mask.dtype.name == "bool"
        scores = where(attn_mask, scores, -math.inf) if is_bool else scores + attn_mask
    blind = (scores == -math.inf).all(-1, keepdim=True)
    weights = where(blind, 0, softmax(where(blind, 0, scores), -1))
    return dropout(weights, dropout_p, training=dropout_p > 0) @ value


def _reduced(losses: Tensor, reduction: Reduction) -> Tensor:
    ways: dict[str, Any] = {"mean": Tensor.mean, "sum": Tensor.sum, "none": Tensor.contiguous}
    return v.choice(ways, reduction)(losses)


def mse_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The mean of abs(input - target) ** 2."""
    if reduction == "mean" and input.shape == target.shape:
        return capi.mse(input, target)
    gap = input - target
    return _reduced((gap.abs() if gap.is_complex() else gap).square(), reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The mean of abs(input - target)."""
    return _reduced((input - target).abs(), reduction)
