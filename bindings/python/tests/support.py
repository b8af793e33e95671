"""What the tests share. Each script runs on every rank."""

import contextlib
import io
import os
import shutil
import tempfile
import unittest
from pathlib import Path

import numpy as np

import shardgrad as sg

DEVICE = os.environ.get("SHG_TEST_DEVICE", "cpu")
needs_host_memory = unittest.skipIf(DEVICE != "cpu", "blocks are in device memory")


def values(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def close(got, want, tolerance=1e-12):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape} is not {want.shape}"
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def live_bytes():
    return sg.context().counters()["bytes_live"]


@contextlib.contextmanager
def shared_folder():
    name = tempfile.mkdtemp().encode() if sg.rank() == 0 else b""
    letters = sg.from_numpy(np.frombuffer(name, np.uint8), split=0).tolist()
    try:
        yield Path(bytes(letters).decode())
        sg.zeros(1).item()  # waits for all ranks
    finally:
        if name:
            shutil.rmtree(name)


def main():
    """Only rank 0 reports success."""
    if DEVICE != "cpu":
        sg.init(device=DEVICE)
    stream = io.StringIO() if sg.rank() else None
    runner = unittest.TextTestRunner(stream, failfast=sg.ranks() > 1)
    if not unittest.main(testRunner=runner, exit=False).result.wasSuccessful():
        raise AssertionError(stream.getvalue() if stream else "a test failed")
