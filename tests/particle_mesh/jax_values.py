#!/usr/bin/env python3
"""Prints jax_values.h: the loss and gradient of the pm step in bench/peers.py, on a small grid.

Usage: jax_values.py | clang-format > jax_values.h
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

GRID = (5, 4, 6)


def run_step() -> dict[str, Any]:
    """Runs the peer's own step, and catches the positions and the gradient on their way."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
    caught: dict[str, Any] = {}

    def jit(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def run(positions: Any) -> Any:
            loss, gradient = jax.jit(function)(positions)
            caught.update(LOSS=loss, POSITIONS=positions, GRADIENT=gradient)
            return loss, gradient

        return run

    watched = SimpleNamespace(jit=jit, value_and_grad=jax.value_and_grad)
    importlib.import_module("peers").jax_pm_step({"grid": GRID}, watched, jnp)()
    return caught


def main() -> None:
    print(f"/* Written by jax_values.py, with JAX {jax.__version__}. */")
    print(f"#define JAX_GRID SHG_DIMS{GRID}")
    for name, array in run_step().items():
        numbers = ", ".join(f"{value:.8e}F" for value in array.ravel().tolist())
        print(f"static const float JAX_{name}[] = {{{numbers}}};")


if __name__ == "__main__":
    main()
