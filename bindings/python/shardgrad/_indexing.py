"""x[key], and x[key] = value.

A key becomes a list of steps, each of which takes a part of the tensor and can put it back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from . import capi
from ._creation import tensor
from ._dtypes import bool_, int64
from ._elementwise import is_tensor, where

if TYPE_CHECKING:
    from ._tensor import Tensor


@dataclass
class Rows:
    """Chooses entries of an axis, by a range or by a tensor of indices."""

    dim: int
    rows: Any

    def take(self, x: Tensor) -> Tensor:
        rows = self.rows
        if not isinstance(rows, range):
            return capi.index_select(x, self.dim, rows)
        rising = rows if rows.step > 0 else rows[::-1]
        start, stop = (rising[0], rising[-1] + 1) if rising else (0, 0)
        part = capi.slice(x, self.dim, start, stop, min(rising.step, stop + 1))
        return part if rows.step > 0 else capi.flip(part, self.dim)

    def put(self, x: Tensor, part: Tensor) -> Tensor:
        rows = np.array(self.rows, np.int64)
        targets, from_end = np.unique(rows[::-1], return_index=True)  # the last write wins
        chosen = np.zeros((x.size(self.dim),) + (1,) * (x.ndim - 1 - self.dim), bool)
        chosen[targets] = True
        part = capi.index_select(part, self.dim, tensor(len(rows) - 1 - from_end, ctx=x.ctx))
        cleared = where(tensor(chosen, ctx=x.ctx), False, x)
        return capi.index_add(cleared, self.dim, tensor(targets, ctx=x.ctx), part).to(x.dtype)


@dataclass
class Row:
    """Chooses one entry of an axis, and drops the axis."""

    dim: int
    row: int

    def take(self, x: Tensor) -> Tensor:
        return capi.select(x, self.dim, self.row)

    def put(self, x: Tensor, part: Tensor) -> Tensor:
        return Rows(self.dim, [self.row]).put(x, part.unsqueeze(self.dim))


@dataclass
class Regroup:
    """Gives `count` axes, from `dim` on, other sizes."""

    dim: int
    count: int
    sizes: tuple[int, ...]

    def take(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[: self.dim] + self.sizes + x.shape[self.dim + self.count :])

    def put(self, x: Tensor, part: Tensor) -> Tensor:
        return part.reshape(x.shape)


@dataclass
class Move:
    source: list[int]
    destination: list[int]

    def take(self, x: Tensor) -> Tensor:
        return x.movedim(self.source, self.destination)

    def put(self, x: Tensor, part: Tensor) -> Tensor:
        return part.movedim(self.destination, self.source)


Step = Rows | Row | Regroup | Move
BASIC = {int, slice, type(None), type(Ellipsis), np.int64}
PLAIN = {int, slice}
ALL = slice(None)


def _entry(x: Tensor, given: Any) -> Any:
    """An int, a tensor of indices, or a mask as a NumPy array."""
    if is_tensor(given) and given.dtype is int64 and given.ndim:
        return given
    array = np.asarray(given)
    if array.dtype == bool:
        return array
    if array.dtype.kind not in "iu" and array.size:
        raise IndexError(f"an index holds integers or bools, not {array.dtype}")
    return tensor(array, dtype=int64, ctx=x.ctx) if array.ndim else index(array)


def _entries(x: Tensor, key: Any) -> list[Any]:
    """With no Ellipsis."""
    entries: list[Any] = []
    dots, unused = [], x.ndim
    for each in key if isinstance(key, tuple) else (key,):
        if each is Ellipsis:
            dots.append(len(entries))
            continue
        entry = each if each is None or type(each) in (slice, int) else _entry(x, each)
        unused -= entry.ndim if type(entry) is np.ndarray else entry is not None
        entries.append(entry)
    if unused < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a tensor of shape {x.shape}")
    if dots:
        entries[dots[0] : dots[0]] = [ALL] * unused
    return entries


def _steps(x: Tensor, key: Any) -> Iterator[Step]:
    """As in PyTorch, integers and slices apply first, and then all lists of indices together."""
    sizes, dim = list(x.shape), 0
    lists: dict[int, Tensor] = {}
    for entry in _entries(x, key):
        if type(entry) is slice:
            if entry != ALL:
                yield Rows(dim, range(sizes[dim])[entry])
            dim += 1
            continue
        if entry is None or (isinstance(entry, np.ndarray) and entry.ndim == 0):
            yield Regroup(dim, 0, (1,))
            sizes.insert(dim, 1)
        if entry is None:
            dim += 1
        elif isinstance(entry, int):
            size = sizes.pop(dim)
            if not -size <= entry < size:
                raise IndexError(f"index {entry} is out of range for an axis of size {size}")
            yield Row(dim, entry % size)
        elif isinstance(entry, np.ndarray):
            entry = np.atleast_1d(entry)
            if entry.shape != tuple(sizes[dim : dim + entry.ndim]):
                raise IndexError(f"a mask of shape {entry.shape} does not fit shape {x.shape}")
            for rows in entry.nonzero():
                lists[dim] = tensor(rows, ctx=x.ctx)
                dim += 1
        else:
            lists[dim] = entry
            dim += 1
    if lists:
        yield from _gather(lists, sizes)


def _gather(lists: dict[int, Tensor], sizes: list[int]) -> Iterator[Step]:
    """Joins the indexed axes into one, and chooses from that."""
    dims = list(lists)
    first = dims[0]
    if dims[-1] - first >= len(dims):
        first = 0
        yield Move(dims, list(range(len(dims))))
    flat: Any = 0
    for dim, rows in lists.items():
        if ((rows < -sizes[dim]) | (rows >= sizes[dim])).any():
            raise IndexError(f"an index is out of range for an axis of size {sizes[dim]}")
        flat = where(rows < 0, rows + sizes[dim], rows) + flat * sizes[dim]
    yield Regroup(first, len(dims), (math.prod(sizes[dim] for dim in dims),))
    yield Rows(first, flat.reshape(flat.numel()))
    yield Regroup(first, 1, flat.shape)


def is_basic(key: Any) -> bool:
    """Whether it has only integers, slices, None and Ellipsis."""
    return BASIC.issuperset(map(type, key)) if type(key) is tuple else type(key) in BASIC


def _get_plain(x: Tensor, entries: tuple[Any, ...]) -> Tensor | None:
    """The quick way, for integers in range and slices with no step; else None."""
    shape, dim = x.shape, 0
    if len(entries) > len(shape) or not PLAIN.issuperset(map(type, entries)):
        return None
    for entry, size in zip(entries, shape):
        if type(entry) is int and -size <= entry < size:
            x = capi.select(x, dim, entry)
        elif type(entry) is slice and entry.step is None:
            x = x if entry == ALL else capi.slice(x, dim, *entry.indices(size))
            dim += 1
        else:
            return None
    return x


def get(x: Tensor, key: Any) -> Tensor:
    part = _get_plain(x, key if type(key) is tuple else (key,))
    if part is None:
        part = x
        for step in _steps(x, key):
            part = step.take(part)
    return x.clone() if part is x else part


def replaced(x: Tensor, key: Any, value: Any) -> Tensor:
    """What `x` is after x[key] = value."""
    value = value.to(x.dtype) if is_tensor(value) else tensor(value, dtype=x.dtype, ctx=x.ctx)
    if is_tensor(key) and key.dtype is bool_ and key.shape == x.shape and value.ndim == 0:
        return where(key, value, x)
    steps, parts = list(_steps(x, key)), [x]
    for step in steps:
        parts.append(step.take(parts[-1]))
    shape = parts.pop().shape
    while value.ndim > len(shape) and value.size(0) == 1:
        value = value.squeeze(0)
    value = value.expand(shape)
    for step in reversed(steps):
        value = step.put(parts.pop(), value)
    # Where all of `x` is replaced, it still gets a gradient, of zeros.
    return where(tensor(True, ctx=x.ctx), value, x) if x.requires_grad else value
