"""Element types."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _abi as abi

BOOL, INTEGER, REAL, COMPLEX = range(4)


@dataclass(frozen=True, eq=False)
class dtype:
    """An element type. Functions that take one also take NumPy's, PyTorch's, or its name."""

    name: str
    code: int
    kind: int
    is_double: bool = False

    @property
    def is_floating_point(self) -> bool:
        return self.kind == REAL

    @property
    def is_complex(self) -> bool:
        return self.kind == COMPLEX

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's. Through this attribute, NumPy takes our types as its own."""
        return np.dtype(self.name)

    def __repr__(self) -> str:
        return f"shardgrad.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


float32 = dtype("float32", abi.SHG_F32, REAL)
float64 = dtype("float64", abi.SHG_F64, REAL, is_double=True)
complex64 = dtype("complex64", abi.SHG_C64, COMPLEX)
complex128 = dtype("complex128", abi.SHG_C128, COMPLEX, is_double=True)
int64 = dtype("int64", abi.SHG_I64, INTEGER)
bool_ = dtype("bool", abi.SHG_BOOL, BOOL)

DTYPES = {each.code: each for each in (float32, float64, complex64, complex128, int64, bool_)}
BY_NAME = {each.name: each for each in DTYPES.values()}
DTypeLike = Any


def as_dtype(given: DTypeLike) -> dtype:
    if isinstance(given, dtype):
        return given
    name = str(given).removeprefix("torch.")
    found = BY_NAME.get(name) or BY_NAME.get(np.dtype(given).name)
    if given is None or not found:
        raise TypeError(f"shardgrad has no type {given}; it has {', '.join(BY_NAME)}")
    return found


def of_kind(kind: int, is_double: bool = False) -> dtype:
    single, double = (bool_, int64, float32, complex64), (bool_, int64, float64, complex128)
    return (double if is_double else single)[kind]


def holding(given: np.dtype[Any]) -> dtype:
    """The type that holds NumPy's: int64 for any integer, and float32 for half floats."""
    if given.kind not in "biufc":
        raise TypeError(f"a tensor holds numbers, not NumPy's {given}")
    kind = {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": REAL, "c": COMPLEX}[given.kind]
    return of_kind(kind, given.itemsize >= (16 if kind == COMPLEX else 8))
