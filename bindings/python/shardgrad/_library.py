"""Loads the C library, and declares the functions of bridge.c."""

import contextlib
import ctypes as c
from pathlib import Path
from typing import Any

# Two OpenMP runtimes would spin on each other's cores. Asking by name finds this Python's own, as
# in a conda environment, so that we share it with PyTorch whichever is imported first.
with contextlib.suppress(OSError):
    c.CDLL("libgomp.so.1")

LIBRARY = c.CDLL(str(Path(__file__).with_name("libshardgrad_python.so")))


def declare(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(LIBRARY, name)
    function.restype, function.argtypes = result, parameters
    return function
