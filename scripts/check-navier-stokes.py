#!/usr/bin/env python3
"""Checks `generate navier-stokes` against the FNO paper's own scheme. It needs NumPy.

From a frame of the file's first sample, it takes Crank-Nicolson steps to the next frame, and prints
the relative L2 difference. The file must have been written with no subsampling.
"""

import argparse
from typing import Any

import numpy as np


def advance(start: Any, time: float, step: float, viscosity: float) -> Any:
    """Advection and forcing are explicit, and the product is dealiased by the two-thirds rule."""
    n = len(start)
    mx, my = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)[None, :]
    kept = (abs(mx) <= n / 3) & (my <= n / 3)
    dx, dy = 2j * np.pi * mx + 0 * my, 2j * np.pi * my + 0 * mx
    square = 4 * np.pi**2 * (mx**2 + my**2)
    square[0, 0] = 1
    derivatives = np.stack([dy / square, -dx / square, dx, dy])
    phase = 2 * np.pi * np.add.outer(np.arange(n), np.arange(n)) / n
    force = np.fft.rfft2(0.1 * (np.sin(phase) + np.cos(phase)))
    damping = 0.5 * step * viscosity * square
    w = np.fft.rfft2(start.astype(np.float64))
    for _ in range(round(time / step)):
        u, v, wx, wy = np.fft.irfft2(derivatives * w, (n, n))
        advection = kept * np.fft.rfft2(u * wx + v * wy)
        w = (step * (force - advection) + (1 - damping) * w) / (1 + damping)
    return np.fft.irfft2(w, (n, n))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("frames", type=int, nargs="+", help="frames to start from, counted from 1")
    parser.add_argument("--viscosity", type=float, default=1e-5)
    parser.add_argument("--interval", type=float, default=1)
    parser.add_argument("--dt", type=float, default=1e-4)
    args = parser.parse_args()
    frames = np.load(args.file, mmap_mode="r")[0]
    for frame in args.frames:
        want = advance(frames[frame - 1], args.interval, args.dt, args.viscosity)
        error = np.linalg.norm(frames[frame] - want) / np.linalg.norm(want)
        change = np.linalg.norm(frames[frame - 1] - want) / np.linalg.norm(want)
        print(f"frame {frame} to {frame + 1}: off by {error:.2g}, in a change of {change:.2g}")


if __name__ == "__main__":
    main()
