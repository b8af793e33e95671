#!/usr/bin/env python3
"""Writes cases/: small inputs for shg-bench --case, each with PyTorch's loss and gradients."""

import sys
from pathlib import Path

from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "bench"))

import check  # noqa: E402

for kind, grid in [("fno", (5, 7)), ("conv", (4, 3, 5)), ("mlp", (5, 4))]:
    w = dict(kind=kind, grid=grid, batch=2, width=3, modes=2)
    params, x, y = check.draw(w, 0)
    arrays = params | dict(x=x, y=y) | check.reference(w, params, x, y)
    save_file(arrays, HERE / f"cases/{kind}.safetensors", dict(kind=kind))
