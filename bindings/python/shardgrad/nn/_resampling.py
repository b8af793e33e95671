"""The forms of pooling and interpolation that the engine lacks, composed of its other ops."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import capi
from .._creation import arange, tensor
from .._elementwise import where
from .._tensor import Tensor

Sizes = Sequence[int]
Array = np.ndarray[Any, Any]


def overhang(grid: Sizes, spans: Sizes, stride: Sizes, padding: Sizes) -> list[int]:
    """The cells that ceil_mode adds beyond the padding, for a last window that starts inside."""
    extra = []
    for size, span, step, pad in zip(grid, spans, stride, padding):
        room = size + 2 * pad - span
        last = -(-room // step) * step
        extra.append(last - room if last < size + pad else 0)
    return extra


def max_pool(
    x: Tensor, window: Sizes, stride: Sizes, dilation: Sizes, low: Sizes, high: Sizes
) -> tuple[Tensor, Tensor]:
    """The maxima, and their places in the flattened grid. It takes one axis at a time."""
    grid = x.shape[-len(window) :]
    places = capi.pad(arange(math.prod(grid), ctx=x.ctx).reshape(grid), low, high, value=-1)
    x = capi.pad(x, low, high)
    for dim in range(-1, -len(window) - 1, -1):
        count = x.size(dim) - dilation[dim] * (window[dim] - 1)
        starts = range(0, window[dim] * dilation[dim], dilation[dim])
        cells = [
            [capi.slice(y, dim, i, i + count, stride[dim]) for y in (x, places)] for i in starts
        ]
        x, places = cells[0]
        for cell, place in cells[1:]:
            wins = (place >= 0) & ((places < 0) | (cell > x) | cell.isnan())
            x, places = where(wins, cell, x), where(wins, place, places)
    if x.is_floating_point():  # a dilated window may hold only padding
        x = where(places < 0, -math.inf, x)
    return x, places.expand(x.shape)


def _triangle(distance: Array) -> Array:
    return np.maximum(1 - abs(distance), 0)


def _cubic(distance: Array, slope: float) -> Array:
    d = abs(distance)
    outer = (((d - 5) * d + 8) * d - 4) * slope
    return np.where(d < 1, ((slope + 2) * d - slope - 3) * d * d + 1, outer * (d < 2))


def _taps(
    mode: str, old: int, new: int, scale: float, align_corners: bool, antialias: bool
) -> tuple[Array, Array]:
    """For each new cell, a row of the old cells that it reads, and a row of their weights."""
    cells = np.arange(new)[:, None]
    if mode == "area":
        first, end = cells * old // new, -(-(cells + 1) * old // new)
        sources = first + np.arange((end - first).max())
        return np.minimum(sources, end - 1), (sources < end) / (end - first)
    if mode.startswith("nearest"):
        places = (cells + 0.5 * (mode == "nearest-exact")) * np.float32(scale)
        return np.minimum(places.astype(np.float32).astype(int), old - 1), np.ones((new, 1))
    if align_corners:
        scale = (old - 1) / (new - 1) if new > 1 else 0
    centres = cells * scale if align_corners and not antialias else (cells + 0.5) * scale - 0.5
    width = max(scale, 1) if antialias else 1
    reach = math.ceil(width * (2 if mode == "bicubic" else 1))
    sources = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    distance = (sources - centres) / width
    slope = -0.5 if antialias else -0.75
    weights = _cubic(distance, slope) if mode == "bicubic" else _triangle(distance)
    if antialias:
        weights = weights * ((sources >= 0) & (sources < old))
        weights /= weights.sum(1, keepdims=True)
    return sources.clip(0, old - 1), weights


def interpolate(
    x: Tensor, sizes: Sizes, scales: Sequence[float], mode: str, corners: bool, antialias: bool
) -> Tensor:
    """`scales` are the old cells to a new one, on each axis of the grid."""
    for dim, (size, scale) in enumerate(zip(sizes, scales), start=2):
        if size == x.size(dim) and mode.endswith("linear") and not antialias:
            continue
        sources, weights = _taps(mode, x.size(dim), size, scale, corners, antialias)
        rows = x.index_select(dim, tensor(sources.ravel(), ctx=x.ctx)).unflatten(dim, sources.shape)
        weights = weights.reshape(*weights.shape, *[1] * (x.ndim - 1 - dim))
        x = (rows * x.new_tensor(weights)).sum(dim + 1)
    return x
