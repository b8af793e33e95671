#!/usr/bin/env python3
"""Converts each array that FOLDER/expected*.jsonl lists, and checks its shape and checksum.

A line has `file`, `name` (null for .npy), `shape`, `complex` and `checksum`: the sum of
v[i] * (i % 7 + 1) over the values in row-major order, with complex values as pairs. A line may
also have `missing`, the count of NaNs, which count as zero, and a `scale`: its checksum then
holds within 1e-6 of that.
"""

import argparse
import array
import ast
import json
import math
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TYPE_CODES = {"<f4": "f", "<f8": "d", "<c8": "f", "<c16": "d", "<i8": "q", "|b1": "B"}


def fault(written: bytes, want: dict[str, Any]) -> str | None:
    """What is wrong with a .npy file, if anything."""
    data_start = 10 + int.from_bytes(written[8:10], "little")
    header = ast.literal_eval(written[10:data_start].decode())
    is_complex = "c" in header["descr"]
    if list(header["shape"]) != want["shape"] or is_complex != want.get("complex", False):
        return f"got {header}"
    values = array.array(TYPE_CODES[header["descr"]], written[data_start:])
    missing = sum(map(math.isnan, values))
    if missing != want.get("missing", 0):
        return f"{missing} missing cells, not {want.get('missing', 0)}"
    checksum = math.fsum(v * (i % 7 + 1) for i, v in enumerate(values) if not math.isnan(v))
    tolerance = 1e-6 * want["scale"] if "scale" in want else 1e-9
    if not math.isclose(checksum, want["checksum"], rel_tol=1e-9, abs_tol=tolerance):
        return f"checksum {checksum}, not {want['checksum']}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--command", default="build/bin/shg-convert", help="may start with mpirun")
    args = parser.parse_args()
    lists = sorted(args.folder.glob("expected*.jsonl"))
    lines = [line for path in lists for line in path.read_text().splitlines()]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.npy"
        for want in map(json.loads, lines):
            source = str(args.folder / want["file"]) + (f":{want['name']}" if want["name"] else "")
            command = [*shlex.split(args.command), source, str(out)]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode or run.stderr:
                problem: str | None = f"status {run.returncode}: {run.stderr.strip()}"
            else:
                problem = fault(out.read_bytes(), want)
            if problem:
                failures += 1
                print(f"{source}: {problem}")
    print(f"{len(lines) - failures} of {len(lines)} arrays are right")
    return 1 if failures or not lines else 0


if __name__ == "__main__":
    sys.exit(main())
