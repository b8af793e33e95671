"""The solver of tools/bench/workloads/flow.c, for PyTorch and JAX alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

Map = Callable[[Any], Any]
DT, VISCOSITY = 0.01, 1e-3


def stepper(fft: Any, grid: tuple[int, int], table: Map, forcing_of: Map) -> Map:
    """A step of the vorticity's spectrum. `table` turns a NumPy array into the framework's."""
    rows, columns = grid
    k0 = np.rint(rows * np.fft.fftfreq(rows)).reshape(-1, 1)
    k1 = np.arange(columns // 2 + 1.0)
    square = k0 * k0 + k1 * k1
    factors = [k1 / square.clip(1), -k0 / square.clip(1), k0, k1]
    to_u, to_v, to_d0, to_d1 = (table(1j * factor) for factor in factors)
    kept = table(np.where((3 * np.abs(k0) < rows) & (3 * k1 < columns), 1.0, 0.0))
    decay = table(np.exp(-VISCOSITY * DT * square))

    def rate(w: Any, forcing: Any) -> Any:
        u, v, d0, d1 = (fft.irfft2(factor * w, grid) for factor in (to_u, to_v, to_d0, to_d1))
        return forcing - kept * fft.rfft2(u * d0 + v * d1)

    def advance(w: Any) -> Any:
        forcing = kept * fft.rfft2(forcing_of(fft.irfft2(w, grid)))
        before = rate(w, forcing)
        after = rate(decay * (w + DT * before), forcing)
        return decay * (w + DT / 2 * before) + DT / 2 * after

    return advance
