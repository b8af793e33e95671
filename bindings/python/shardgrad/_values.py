"""Converts plain values to and from C. ctypes alone would wrap or truncate what does not fit."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from operator import index
from typing import Any, TypeVar

from . import _abi as abi
from ._errors import ArgumentError

T = TypeVar("T")
Dims = int | Sequence[int]
Text = str | os.PathLike[str]


def _integer(low: int, high: int) -> Callable[[int], int]:
    def checked(value: int) -> int:
        value = index(value)
        if low <= value < high:
            return value
        raise ArgumentError(f"{value} is out of range; give {low} to {high - 1}")

    return checked


int32 = _integer(-(2**31), 2**31)
int64 = _integer(-(2**63), 2**63)
uint64 = _integer(0, 2**64)


def integers(given: Dims) -> tuple[int, ...]:
    """One integer, or a sequence of them, as a tuple."""
    if isinstance(given, int):
        return (given,)
    return tuple(map(index, given)) if hasattr(given, "__iter__") else (index(given),)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _dims(values: tuple[int, ...]) -> abi.shg_dims:
    if len(values) > abi.SHG_MAX_DIMS:
        raise ArgumentError(f"{values} has {len(values)} axes; the most is {abi.SHG_MAX_DIMS}")
    return abi.shg_dims(len(values), tuple(map(int64, values)))


def dims(given: Dims) -> abi.shg_dims:
    return _dims(integers(given))


def as_tuple(given: abi.shg_dims) -> tuple[int, ...]:
    return tuple(given.at[: given.count])


def literally(value: float) -> float:
    """For an option in which C takes zero as the default, and SHG_ZERO as zero."""
    return value or sys.float_info.min


def text(given: Text) -> bytes:
    encoded = (
        given.encode(errors="surrogateescape") if isinstance(given, str) else os.fsencode(given)
    )
    if b"\0" in encoded:
        raise ArgumentError(f"{given!r} holds a null character")
    return encoded


def message(error: BaseException) -> bytes:
    return f"{type(error).__name__}: {error}".encode(errors="replace")


def string(given: bytes | None) -> str | None:
    return None if given is None else given.decode(errors="surrogateescape")


def choice(choices: dict[str, T], name: str) -> T:
    if name not in choices:
        raise ArgumentError(f"{name!r} is not one of {', '.join(map(repr, choices))}")
    return choices[name]


def chosen(choices: dict[str, int], value: int) -> Any:
    return next(name for name, each in choices.items() if each == value)


def array(element: Any, values: Sequence[Any]) -> Any:
    return (element * len(values))(*values)


def fixed_array(element: Any, length: int, convert: Callable[[Any], Any], given: Any) -> Any:
    """One value stands for all of the entries. Those that a sequence lacks are zero."""
    values = [given] * length if isinstance(given, str | int | float) else list(given)
    if len(values) > length:
        raise ArgumentError(f"{given} has {len(values)} entries; the most is {length}")
    return (element * length)(*map(convert, values))


def common_length(*sequences: Sequence[Any]) -> int:
    lengths = [len(each) for each in sequences]
    if len(set(lengths)) > 1:
        raise ArgumentError(f"the lists must have one length, but have {lengths}")
    return lengths[0]


def first(tensors: Sequence[T]) -> T:
    if len(tensors) == 0:
        raise ArgumentError("the list of tensors is empty")
    return tensors[0]


def unless_null(read: Callable[[Any], T], pointer: Any) -> T | None:
    return read(pointer.contents) if pointer else None


def axis(dim: int, ndim: int) -> int:
    """Counted from the first. As in PyTorch, a tensor with no axes takes 0 and -1."""
    count = max(ndim, 1)
    if not -count <= index(dim) < count:
        raise IndexError(f"axis {dim} is out of range for a tensor of {ndim} axes")
    return index(dim) % count
