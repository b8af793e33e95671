#!/usr/bin/env python3
"""Times a neuraloperator training step with and without shardgrad.torch.from_neuraloperator()."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from neuralop.models import FNO

import shardgrad.torch


def stepper(model: Any, x: torch.Tensor, y: torch.Tensor) -> Callable[[], tuple[float, float]]:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step() -> tuple[float, float]:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return time.perf_counter() - start, loss.item()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", type=int, default=128)
    parser.add_argument("--steps", type=int, default=8)
    args = parser.parse_args()
    torch.manual_seed(0)
    theirs = FNO(n_modes=(24, 24), in_channels=1, out_channels=1, hidden_channels=32)
    ours = shardgrad.torch.from_neuraloperator(copy.deepcopy(theirs))
    x, y = torch.randn(2, 8, 1, args.grid, args.grid)
    medians = []
    for name, model in [("neuraloperator", theirs), ("shardgrad", ours)]:
        step = stepper(model, x, y)
        seconds, losses = zip(*(step() for _ in range(args.steps)))
        medians.append(statistics.median(seconds[1:]))
        print(f"{name:15} {medians[-1] * 1e3:7.1f} ms a step, last loss {losses[-1]:.6f}")
    print(f"{medians[0] / medians[1]:.2f} times as fast, on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
