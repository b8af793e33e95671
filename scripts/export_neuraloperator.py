#!/usr/bin/env python3
"""Exports an FNO of the neuraloperator package (2.0), for `shg-fno predict` and `train --init`.

MODEL is the NAME_state_dict.pt that save_checkpoint() wrote, or a model that torch.save() wrote.
Both are pickles, so load only files that you trust. From Python, call export().
"""

import argparse
import inspect
import sys
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from neuralop.layers.embeddings import GridEmbedding2D, GridEmbeddingND
from neuralop.layers.spectral_convolution import SpectralConv
from neuralop.models import FNO, TFNO

Tensors = dict[str, torch.Tensor]


class ExportError(Exception):
    """The model cannot be exported. The message says why."""


def is_gelu(function: Any) -> bool:
    exact = isinstance(function, torch.nn.GELU) and function.approximate == "none"
    return exact or function is torch.nn.functional.gelu


def has_unit_grid(embedding: Any) -> bool:
    is_grid = type(embedding) in (GridEmbeddingND, GridEmbedding2D)
    return is_grid and all(list(ends) == [0, 1] for ends in embedding.grid_boundaries)


def paddings(model: Any) -> set[float]:
    padding = model.domain_padding.domain_padding if model.domain_padding else 0
    return set(padding) if isinstance(padding, list) else {padding}


def lacking(model: Any) -> list[str]:
    """The options in use that shardgrad lacks, by the names that FNO() gives them."""
    blocks, embedding = model.fno_blocks, model.positional_embedding
    convs = [conv for conv in blocks.convs if type(conv) is SpectralConv]
    supported = {
        "an overridden forward": type(model).forward is FNO.forward,
        "n_modes of more than 3 axes": model.n_dim <= 3,
        "lifting_channel_ratio=0": model.lifting_channels > 0,
        "positional_embedding other than a unit grid": not embedding or has_unit_grid(embedding),
        "non_linearity other than GELU": is_gelu(model.non_linearity),
        "norm": blocks.norm is None,
        "complex_data": not model.complex_data,
        "use_channel_mlp=False": blocks.use_channel_mlp,
        "channel_mlp_dropout": not blocks.channel_mlp_dropout,
        "channel_mlp_skip='linear'": str(blocks.channel_mlp_skip).lower() != "linear",
        "resolution_scaling_factor": all(
            factor == 1 for conv in convs for factor in conv.resolution_scaling_factor or []
        ),
        "domain_padding that differs between axes": len(paddings(model)) == 1,
        "fno_block_precision": blocks.fno_block_precision == "full",
        "stabilizer": blocks.stabilizer is None,
        "preactivation": not blocks.preactivation,
        "conv_module": len(convs) == len(blocks.convs),
    }
    return [option for option, fine in supported.items() if not fine]


def spectral_weight(conv: Any) -> torch.Tensor:
    """Dense, with each axis but the last in FFT order, where neuraloperator's are centred."""
    weight: torch.Tensor = conv.weight.to_tensor()
    if conv.separable:
        weight = torch.diag_embed(weight.movedim(0, -1)).movedim((-2, -1), (0, 1))
    for dim, kept in enumerate(conv.n_modes[:-1], start=2):
        kept = min(kept, weight.shape[dim])
        centred = weight.narrow(dim, (weight.shape[dim] - kept) // 2, kept)
        negative, positive = centred.tensor_split([kept // 2], dim)
        # An odd count lacks the most negative of our frequencies.
        missing = torch.zeros_like(centred.narrow(dim, 0, kept % 2))
        weight = torch.cat([positive, missing, negative], dim)
    return weight[..., : conv.n_modes[-1]]


def skip_matrix(skips: Any, index: int, width: int) -> torch.Tensor:
    """A linear, soft-gating, identity or absent skip, as a matrix."""
    if skips is None:
        return torch.zeros(width, width)
    if hasattr(skips[index], "conv"):
        return skips[index].conv.weight[..., 0]
    return torch.diag(getattr(skips[index], "weight", torch.ones(width)).flatten())


def mlp_tensors(mlp: Any, first: str, second: str) -> Tensors:
    tensors: Tensors = {}
    for stem, layer in zip((first, second), mlp.fcs):
        tensors |= {f"{stem}.w": layer.weight[..., 0], f"{stem}.b": layer.bias}
    return tensors


def model_tensors(model: Any) -> Tensors:
    blocks, width = model.fno_blocks, model.hidden_channels
    tensors = mlp_tensors(model.lifting, "lift_hidden", "lift")
    tensors |= mlp_tensors(model.projection, "hidden", "out")
    for i, conv in enumerate(blocks.convs):
        tensors[f"spectral{i}"] = spectral_weight(conv)
        tensors[f"skip{i}.w"] = skip_matrix(blocks.fno_skips, i, width)
        tensors[f"skip{i}.b"] = conv.bias.flatten()
        tensors[f"gate{i}"] = skip_matrix(blocks.channel_mlp_skips, i, width).diagonal()
        tensors |= mlp_tensors(blocks.channel_mlp[i], f"mlp_hidden{i}", f"mlp_out{i}")
    return tensors


def statistics(model: Any, processor: Any) -> Tensors:
    """A data processor's means and deviations, each (1, channels, grid or ones...)."""
    if type(processor).__name__ != "DefaultDataProcessor":
        raise ExportError(f"shardgrad lacks the data processor {type(processor).__name__}")
    tensors: Tensors = {}
    for stem, channels, normalizer in [
        ("input", model.in_channels, processor.in_normalizer),
        ("output", model.out_channels, processor.out_normalizer),
    ]:
        mean = deviation = torch.ones(1, channels, *[1] * model.n_dim)
        if normalizer is None:
            mean = mean * 0
        elif type(normalizer).__name__ == "UnitGaussianNormalizer":
            mean = mean * normalizer.mean.cpu()
            deviation = deviation * (normalizer.std.cpu() + normalizer.eps)
        else:
            raise ExportError(f"shardgrad lacks the normalizer {type(normalizer).__name__}")
        tensors |= {f"{stem}.mean": mean, f"{stem}.deviation": deviation}
    grid = torch.broadcast_shapes(*(value.shape[2:] for value in tensors.values()))
    return {name: value.expand(1, -1, *grid) for name, value in tensors.items()}


def sizes_text(sizes: Any) -> str:
    return "x".join(map(str, sizes))


def settings(model: Any, tensors: Tensors) -> dict[str, Any]:
    """What shg-fno reads from a model file's metadata."""
    *whole, half = tensors["spectral0"].shape[2:]
    found = {
        "block": "gated",
        "dims": model.n_dim,
        "modes": sizes_text([size // 2 for size in whole] + [half]),
        "in-channels": model.in_channels,
        "out-channels": model.out_channels,
        "width": model.hidden_channels,
        "layers": model.n_layers,
        "hidden": len(tensors["hidden.b"]),
        "lift-hidden": len(tensors["lift_hidden.b"]),
        "mlp-hidden": len(tensors["mlp_hidden0.b"]),
        "padding": paddings(model).pop(),
        "no-coords": "true" if model.positional_embedding is None else "false",
        "channel-axis": "true",
        "normalize": "none",
    }
    if "input.mean" in tensors:
        grid = tensors["input.mean"].shape[2:]
        by_point = {"normalize": "point", "grid": sizes_text(grid)}
        found |= by_point if max(grid) > 1 else {"normalize": "channel"}
        if min(grid) == 1 < max(grid):
            raise ExportError("shardgrad lacks a normalizer whose dim names only some grid axes")
    return found


@torch.no_grad()
def export(model: Any, path: str | Path, data_processor: Any = None) -> None:
    """Writes `model`, with the normalizers of `data_processor` if there is one."""
    if not isinstance(model, FNO):
        raise ExportError(f"the model is a {type(model).__name__}, not an FNO")
    if options := lacking(model):
        raise ExportError(f"shardgrad lacks these options: {', '.join(options)}")
    tensors = model_tensors(model)
    if data_processor is not None:
        tensors |= statistics(model, data_processor)
    metadata = {f"fno.{key}": str(value) for key, value in settings(model, tensors).items()}
    metadata |= {"shardgrad.format": "model", "shardgrad.version": "1"}
    dense = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    safetensors.torch.save_file(dense, path, metadata)


def unpickle(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:  # unpickling may raise anything
        raise ExportError(f"cannot read {path}: {str(error).partition(chr(10))[0]}") from error


def load_model(path: Path) -> Any:
    saved = unpickle(path)
    if not isinstance(saved, dict):
        return saved
    if "_metadata" not in saved:
        raise ExportError(f"{path} lacks the model's options; build the model, and call export()")
    options = dict(saved["_metadata"])
    name, args = options.pop("_name", "FNO"), options.pop("args", ())
    options.pop("_version", None)
    if name not in ("FNO", "TFNO"):
        raise ExportError(f"the model is a {name}, not an FNO")
    # The options also hold the defaults of the arguments that were given by position.
    options |= dict(zip(list(inspect.signature(FNO.__init__).parameters)[1:], args))
    model = (TFNO if name == "TFNO" else FNO)(**options)
    model.load_state_dict(saved)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("out", metavar="OUT.safetensors", type=Path)
    parser.add_argument("--processor", type=Path, help="a data processor that torch.save() wrote")
    args = parser.parse_args()
    try:
        export(load_model(args.model), args.out, args.processor and unpickle(args.processor))
    except (ExportError, OSError, safetensors.SafetensorError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
