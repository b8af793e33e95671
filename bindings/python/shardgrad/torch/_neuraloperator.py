"""neuraloperator's FNO, computed by our ops from the model's own parameters."""

import copy
import functools
import math
from typing import Any

import numpy as np
import torch

from .. import capi
from .._context import Context, Split, context
from .._errors import ArgumentError
from .._interchange import from_numpy
from .._tensor import Tensor
from . import _mapping
from ._function import as_function


class _Network:
    """One forward pass. `tensors` are those of _mapping.model_tensors()."""

    def __init__(self, model: Any, tensors: dict[str, Tensor], padding: list[int]) -> None:
        self.model, self.tensors, self.padding = model, tensors, padding

    def __call__(self, given: Tensor) -> Tensor:
        x = self.mlp(self.with_coordinates(given), "lift_hidden", "lift")
        if any(self.padding):
            x = capi.pad(x, self.padding, self.padding)
        for layer in range(self.model.n_layers):
            x = self.block(x, layer)
        # The head acts on each point alone, and leaves fewer channels to crop.
        x = self.mlp(x, "hidden", "out")
        for dim, width in enumerate(self.padding, start=2):
            x = x.narrow(dim, width, given.size(dim)) if width else x
        return x

    def with_coordinates(self, x: Tensor) -> Tensor:
        embedding, parts = self.model.positional_embedding, [x]
        for dim, (start, stop) in enumerate(
            embedding.grid_boundaries if embedding else [], start=2
        ):
            points = _along(x, dim, torch.linspace(start, stop, x.size(dim) + 1)[:-1].numpy())
            parts.append(points.expand(x.size(0), 1, *x.shape[2:]))
        return capi.cat(parts, 1)

    def mlp(self, x: Tensor, first: str, second: str) -> Tensor:
        """In plain ops, which the engine fuses with those around them."""
        hidden = capi.pointwise(x, self.tensors[f"{first}.w"], self.tensors[f"{first}.b"])
        return capi.pointwise(
            capi.gelu(hidden), self.tensors[f"{second}.w"], self.tensors[f"{second}.b"]
        )

    def norm(self, x: Tensor, index: int) -> Tensor:
        if self.model.fno_blocks.norm is None:
            return x
        norm = self.model.fno_blocks.norm[index]
        weight, bias = (self.tensors.get(f"norm{index}.{part}") for part in "wb")
        groups, eps = getattr(norm, "num_groups", x.size(1)), getattr(norm, "eps", None)
        return capi.group_norm(x, groups, weight, bias, eps=eps)

    def mix(self, x: Tensor, layer: int) -> Tensor:
        """The spectral convolution and its norm, plus the skip."""
        names = (f"spectral{layer}", f"skip{layer}.w", f"skip{layer}.b")
        spectral, skip, bias = (self.tensors[name] for name in names)
        odd = [dim for dim in range(2, x.ndim - 1) if x.size(dim) % 2]
        if not odd and self.model.fno_blocks.norm is None:
            return capi.fno_block(x, spectral, skip, bias)
        y = _shifted_conv(x, spectral, odd) if odd else capi.spectral_conv(x, spectral)
        return self.norm(y + _along(x, 1, bias), 2 * layer) + capi.pointwise(x, skip, None)

    def block(self, x: Tensor, layer: int) -> Tensor:
        activate = Tensor.contiguous if layer == self.model.n_layers - 1 else capi.gelu
        y = activate(self.mix(x, layer))
        if self.model.fno_blocks.use_channel_mlp:
            y = self.mlp(y, f"mlp_hidden{layer}", f"mlp_out{layer}")
            y = y + x * _along(x, 1, self.tensors[f"gate{layer}"])
        return activate(self.norm(y, 2 * layer + 1))


def _along(x: Tensor, dim: int, values: Any) -> Tensor:
    """A vector, shaped to broadcast along one axis of `x`."""
    vector = values if isinstance(values, Tensor) else x.new_tensor(values)
    return vector.reshape(-1, *[1] * (x.ndim - 1 - dim))


def _shifted_conv(x: Tensor, weight: Tensor, odd: list[int]) -> Tensor:
    """neuraloperator 2.0 undoes fftshift with fftshift, which on an odd axis lowers each frequency
    by one. Its result is then Re(exp(-i phase) z), where Re(z) is the plain convolution."""
    phase: Any = 0
    for dim in odd:
        phase = phase + _along(x, dim, np.arange(x.size(dim)) * (2 * math.pi / x.size(dim)))
    real, imag = capi.spectral_conv(x, weight), capi.spectral_conv(x, weight * -1j)
    return real * phase.cos() + imag * phase.sin()


def _forward(
    model: Any,
    split: Split,
    local: bool,
    ctx: Context | None,
    x: torch.Tensor,
    output_shape: Any = None,
    **ignored: Any,
) -> torch.Tensor:
    """neuraloperator's Trainer passes a whole sample as keywords, which the model ignores."""
    if output_shape is not None:
        raise NotImplementedError("shardgrad lacks output_shape")
    if x.ndim != model.n_dim + 2:
        raise ArgumentError(
            f"shape {tuple(x.shape)} is not (batch, channels, {model.n_dim} grid axes)"
        )
    shape = _global_shape(x, split, ctx) if local else x.shape
    padding = [round(share * size) for share, size in zip(_mapping.paddings(model), shape[2:])]
    tensors = _mapping.model_tensors(model, [n + 2 * p for n, p in zip(shape[2:], padding)])

    def fno(given: Tensor, *values: Tensor) -> Tensor:
        y = _Network(model, dict(zip(tensors, values)), padding)(given)
        return y.redistribute(given.layout) if local else y

    # Each rank mixes its share of the modes.
    splits = [split, *(2 if name.startswith("spectral") else None for name in tensors)]
    return as_function(fno, splits, local=[0] * local, ctx=ctx).apply(x, *tensors.values())


def _global_shape(block: torch.Tensor, split: Split, ctx: Context | None) -> tuple[int, ...]:
    return from_numpy(np.empty(block.shape, bool), split, ctx).shape


def _from_first_rank(x: torch.Tensor, ctx: Context) -> torch.Tensor:
    mine = x.detach().cpu().numpy()[None][: int(ctx.rank == 0)]
    return torch.from_numpy(from_numpy(mine, 0, ctx).numpy()[0]).to(x.dtype)


def from_neuraloperator(
    model: Any, *, split: Split = 2, local: bool = False, ctx: Context | None = None
) -> Any:
    """A twin of an FNO or TFNO that shares its parameters, and computes with shardgrad.

    Every rank passes the whole batch and gets the whole result, while the work and the activations
    are split. So that their scripts stay alike, all take rank 0's parameters and PyTorch's random
    state, and PyTorch gets no more threads than the rank has.

    split: how the fields are split; default: along the first grid axis.
    local: each rank passes and gets only its own block, and keeps its own random state. The
        gradients are those of the sum of the ranks' losses.
    """
    if not _mapping.is_fno(model):
        raise TypeError(f"the model is a {type(model).__name__}, not neuraloperator's FNO")
    if options := _mapping.lacking(model):
        raise NotImplementedError(f"shardgrad lacks these options: {', '.join(options)}")
    own = ctx or context()
    if own.ranks > 1:
        torch.set_num_threads(min(torch.get_num_threads(), own.threads))
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.copy_(_from_first_rank(parameter, own))
        if not local:
            torch.set_rng_state(_from_first_rank(torch.get_rng_state(), own))
    twin = copy.copy(model)
    twin.forward = functools.partial(_forward, twin, split, local, ctx)
    return twin
