"""Writes small exported models, each with inputs and what neuraloperator 2.0 predicts for them.

It also checks that the export refuses, by name, each option that shardgrad lacks.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from neuralop.data.transforms.data_processors import DefaultDataProcessor
from neuralop.data.transforms.normalizers import UnitGaussianNormalizer
from neuralop.models import FNO, TFNO

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[2] / "scripts"))

from export_neuraloperator import ExportError, export, load_model  # noqa: E402

LACKING: dict[str, Any] = {
    "lifting_channel_ratio": 0,
    "non_linearity": torch.relu,
    "norm": "group_norm",
    "complex_data": True,
    "use_channel_mlp": False,
    "channel_mlp_dropout": 0.1,
    "channel_mlp_skip": "linear",
    "resolution_scaling_factor": 2,
    "domain_padding": [0.1, 0.2],
    "fno_block_precision": "mixed",
    "stabilizer": "tanh",
    "preactivation": True,
}


def normalizer(shape: tuple[int, ...]) -> Any:
    return UnitGaussianNormalizer(mean=torch.randn(shape), std=torch.rand(shape) + 0.5)


@torch.no_grad()
def write(name: str, model: Any, grid: tuple[int, ...], processor: Any = None) -> None:
    # Large weights and small biases, so that the output depends strongly on every layer.
    for key, parameter in model.named_parameters():
        parameter.copy_(torch.randn_like(parameter) * (0.1 if "bias" in key else 0.7))
    with tempfile.TemporaryDirectory() as folder:
        model.save_checkpoint(folder, name)
        saved = load_model(Path(folder) / f"{name}_state_dict.pt")
    export(saved, HERE / f"{name}.safetensors", processor)
    x = torch.randn(3, model.in_channels, *grid)
    if processor:
        y = processor.out_normalizer.inverse_transform(model(processor.in_normalizer.transform(x)))
    else:
        y = model(x)
    np.save(HERE / f"{name}_x.npy", x.numpy())
    np.save(HERE / f"{name}_y.npy", y.numpy())


def check_refusals() -> None:
    for option, value in LACKING.items():
        try:
            export(FNO((4, 4), 1, 1, 4, **{option: value}), HERE / "never")
        except ExportError as error:
            assert option in str(error), error
        else:
            raise AssertionError(f"{option} was not refused")


def main() -> None:
    torch.manual_seed(0)
    write("default", FNO((6, 4), 2, 1, 4), (8, 10))
    write("coarse", FNO((8, 12), 1, 1, 3, n_layers=2), (6, 4))
    line = FNO((6,), 1, 2, 5, 2, 3, 1, None, fno_skip="identity", channel_mlp_skip=None)
    write("line", line, (12,), DefaultDataProcessor(normalizer((1, 1, 12)), normalizer((2, 12))))
    padded = FNO((5, 3), 1, 2, 4, 2, domain_padding=0.25, separable=True, max_n_modes=(7, 4))
    write("padded", padded, (10, 6), DefaultDataProcessor(normalizer(()), normalizer((2, 1, 1))))
    write("tucker", TFNO((4, 2, 4), 1, 1, 4, 2, rank=0.5, fno_skip="soft-gating"), (6, 4, 6))
    write("odd", FNO((6, 4), 1, 1, 3, n_layers=2, domain_padding=0.1), (9, 7))
    write("odd_coarse", FNO((6, 5, 4), 1, 1, 2, n_layers=1), (3, 3, 4))
    write("odd_kept", FNO((5, 6, 2), 1, 1, 2, n_layers=1, max_n_modes=(8, 7, 2)), (4, 5, 3))
    check_refusals()


if __name__ == "__main__":
    main()
