"""The tensors of a neuraloperator 2.0 FNO, under shardgrad's names and in its order of modes.

scripts/export_neuraloperator.py uses this file too, so it imports nothing of the package. The
mapping is written in PyTorch's ops, so gradients flow back through it to the model's parameters.
"""

from collections.abc import Sequence
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]


def is_gelu(function: Any) -> bool:
    exact = isinstance(function, torch.nn.GELU) and function.approximate == "none"
    return exact or function is torch.nn.functional.gelu


def is_fno(model: Any) -> bool:
    return any(
        kind.__name__ == "FNO" and "neuralop" in kind.__module__ for kind in type(model).mro()
    )


def paddings(model: Any) -> list[float]:
    """The fraction that is added at both ends of each axis."""
    padding = model.domain_padding.domain_padding if model.domain_padding else 0
    return list(padding) if isinstance(padding, list) else [padding] * model.n_dim


def lacking(model: Any) -> list[str]:
    """The options in use that shardgrad lacks, by the names that FNO() gives them."""
    from neuralop.layers.embeddings import GridEmbedding2D, GridEmbeddingND
    from neuralop.layers.spectral_convolution import SpectralConv
    from neuralop.models import FNO

    blocks, embedding = model.fno_blocks, model.positional_embedding
    convs = [conv for conv in blocks.convs if type(conv) is SpectralConv]
    norms = {type(norm).__name__ for norm in blocks.norm or []}
    supported = {
        "an overridden forward": type(model).forward is FNO.forward,
        "n_modes of more than 3 axes": model.n_dim <= 3,
        "lifting_channel_ratio=0": model.lifting_channels > 0,
        "positional_embedding other than a grid": embedding is None
        or type(embedding) in (GridEmbeddingND, GridEmbedding2D),
        "non_linearity other than GELU": is_gelu(model.non_linearity),
        "norm other than group_norm and instance_norm": norms <= {"GroupNorm", "InstanceNorm"},
        "complex_data": not model.complex_data,
        "channel_mlp_dropout": not blocks.channel_mlp_dropout,
        "channel_mlp_skip='linear'": not blocks.use_channel_mlp
        or str(blocks.channel_mlp_skip).lower() != "linear",
        "resolution_scaling_factor": all(
            factor == 1 for conv in convs for factor in conv.resolution_scaling_factor or []
        ),
        "fno_block_precision": blocks.fno_block_precision == "full",
        "stabilizer": blocks.stabilizer is None,
        "preactivation": not blocks.preactivation,
        "conv_module": len(convs) == len(blocks.convs),
    }
    return [option for option, fine in supported.items() if not fine]


def spectral_weight(conv: Any, grid: Sequence[int] | None) -> torch.Tensor:
    """Dense, with each axis but the last in FFT order, where neuraloperator's are centred."""
    weight: torch.Tensor = conv.weight.to_tensor()
    if conv.separable:
        weight = torch.diag_embed(weight.movedim(0, -1)).movedim((-2, -1), (0, 1))
    for dim, kept in enumerate(conv.n_modes[:-1], start=2):
        kept = min(kept, weight.shape[dim], grid[dim - 2] if grid else kept)
        weight = _part(weight, dim, (weight.shape[dim] - kept) // 2, kept).roll(-(kept // 2), dim)
    return _part(weight, -1, 0, min(conv.n_modes[-1], weight.shape[-1]))


def _part(weight: torch.Tensor, dim: int, start: int, count: int) -> torch.Tensor:
    """The backward pass of narrow() copies, even if it keeps all."""
    return weight if count == weight.shape[dim] else weight.narrow(dim, start, count)


def skip_matrix(skips: Any, index: int, like: torch.Tensor) -> torch.Tensor:
    """A linear, soft-gating, identity or absent skip, as a matrix. `like` has a value a channel."""
    if skips is not None and hasattr(skips[index], "conv"):
        return skips[index].conv.weight[..., 0]
    return torch.diag(gate(skips, index, like))


def gate(skips: Any, index: int, like: torch.Tensor) -> torch.Tensor:
    if skips is None:
        return torch.zeros_like(like)
    return getattr(skips[index], "weight", torch.ones_like(like)).flatten()


def mlp_tensors(mlp: Any, first: str, second: str) -> Tensors:
    tensors: Tensors = {}
    for stem, layer in zip((first, second), mlp.fcs):
        tensors |= {f"{stem}.w": layer.weight[..., 0], f"{stem}.b": layer.bias}
    return tensors


def model_tensors(model: Any, grid: Sequence[int] | None = None) -> Tensors:
    """As fno.h names them. On a padded `grid` that is too small for them, fewer modes are kept."""
    blocks = model.fno_blocks
    tensors = mlp_tensors(model.lifting, "lift_hidden", "lift")
    tensors |= mlp_tensors(model.projection, "hidden", "out")
    for i, conv in enumerate(blocks.convs):
        bias = conv.bias.flatten()
        tensors[f"spectral{i}"] = spectral_weight(conv, grid)
        tensors[f"skip{i}.w"] = skip_matrix(blocks.fno_skips, i, bias)
        tensors[f"skip{i}.b"] = bias
        if blocks.use_channel_mlp:
            tensors[f"gate{i}"] = gate(blocks.channel_mlp_skips, i, bias)
            tensors |= mlp_tensors(blocks.channel_mlp[i], f"mlp_hidden{i}", f"mlp_out{i}")
    for i, norm in enumerate(blocks.norm or []):
        if getattr(norm, "weight", None) is not None:
            tensors |= {f"norm{i}.w": norm.weight, f"norm{i}.b": norm.bias}
    return tensors
