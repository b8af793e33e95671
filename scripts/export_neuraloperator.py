#!/usr/bin/env python3
"""Exports an FNO of the neuraloperator package (2.0), for `shardgrad` and shg_model_load().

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
from neuralop.models import FNO, TFNO

# The mapping is the Python package's, but needs no build of it.
sys.path.append(str(Path(__file__).resolve().parent.parent / "bindings/python/shardgrad/torch"))

import _mapping  # noqa: E402
from _mapping import Tensors, paddings  # noqa: E402


class ExportError(Exception):
    """The model cannot be exported. The message says why."""


def lacking(model: Any) -> list[str]:
    """The options in use that a model file cannot hold, by the names that FNO() gives them."""
    blocks, grid = model.fno_blocks, getattr(model.positional_embedding, "grid_boundaries", [])
    held = {
        "positional_embedding other than a unit grid": all(list(ends) == [0, 1] for ends in grid),
        "norm": blocks.norm is None,
        "use_channel_mlp=False": blocks.use_channel_mlp,
        "domain_padding that differs between axes": len(set(paddings(model))) == 1,
    }
    return _mapping.lacking(model) + [option for option, fine in held.items() if not fine]


def with_even_modes(weight: torch.Tensor) -> torch.Tensor:
    """A file has as many negative frequencies as others. An odd count lacks the most negative."""
    for dim in range(2, weight.ndim - 1):
        positive, negative = weight.tensor_split(2, dim)
        missing = torch.zeros_like(weight.narrow(dim, 0, weight.shape[dim] % 2))
        weight = torch.cat([positive, missing, negative], dim)
    return weight


def parity_bits(conv: Any) -> int:
    """Which counts of modes are odd. That decides which weights a coarse, odd grid gets."""
    bits = 1
    for axis, (kept, stored) in enumerate(zip(conv.n_modes[:-1], conv.max_n_modes)):
        bits |= min(kept, stored) % 2 << (1 + axis) | stored % 2 << (3 + axis)
    return bits


def model_tensors(model: Any) -> Tensors:
    tensors = _mapping.model_tensors(model).items()
    return {name: with_even_modes(x) if name.startswith("spectral") else x for name, x in tensors}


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
        "neuraloperator": parity_bits(model.fno_blocks.convs[0]),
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
