"""Loads the C library, and declares the functions of bridge.c."""

import ctypes as c
from pathlib import Path
from typing import Any

LIBRARY = c.CDLL(str(Path(__file__).with_name("libshardgrad_python.so")))


def declare(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(LIBRARY, name)
    function.restype, function.argtypes = result, parameters
    return function
