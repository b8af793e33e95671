"""Writes the files in this folder with the libraries that users write theirs with.

It needs NumPy, SciPy, h5py, safetensors and PyTorch. Unless noted, an array holds 0, 1, 2, ... in
row-major order, and a complex one n - n i, so tests know every value.
"""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import safetensors.torch
import scipy.io
import scipy.sparse
import torch

HERE = Path(__file__).parent
SHAPE = (3, 4, 5)


def counting(dtype: str, shape: tuple[int, ...] = SHAPE) -> Any:
    values = np.arange(math.prod(shape)).reshape(shape)
    return (values * (1 - 1j) if "c" in dtype else values).astype(dtype)


def save_v73(name: str, variables: dict[str, tuple[str, Any]]) -> None:
    """As MATLAB does: reversed axes, compressed chunks, a class attribute and a user block."""
    with h5py.File(HERE / name, "w", userblock_size=512) as file:
        for key, (matlab_class, value) in variables.items():
            stored = value.T if value.size else np.array(value.shape, "u8")
            dataset = file.create_dataset(key, data=stored, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
            if not value.size:
                dataset.attrs["MATLAB_empty"] = np.uint8(1)
    with open(HERE / name, "r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def numpy_files() -> None:
    np.save(HERE / "plain.npy", counting("<f4"))
    np.save(HERE / "fortran_big_complex.npy", np.asfortranarray(counting(">c16")))
    np.save(HERE / "structured.npy", np.zeros(2, [("a]", "f4"), ("b", "i2", (2,))]))
    types = ["i1", "u1", ">i2", "u2", "i4", ">u4", ">i8", "u8", "f2", ">f2", ">f8", "c8", "?"]
    arrays = {dtype: counting(dtype) for dtype in types}
    arrays["odd [name], @ü:*"] = counting("f4")
    arrays["text"] = np.array(["no"])
    arrays["extremes"] = np.array([2**63 - 1, -(2**63), 2**53 + 1], "i8")
    arrays["huge"] = np.array([2**64 - 1], "u8")
    arrays["halves"] = np.array([2**-24, -65504, np.inf, np.nan], "f2")
    np.savez_compressed(HERE / "types.npz", **arrays)
    np.savez(HERE / "stored.npz", np.asfortranarray(counting("f8")))


def safetensors_file() -> None:
    plain = torch.from_numpy(counting("f4"))
    tensors = {"f32": plain, "bf16": plain.bfloat16(), "f16": plain.half(), "bool": plain.bool()}
    tensors["c64"] = torch.from_numpy(counting("c8"))
    tensors["f8"] = plain.to(torch.float8_e4m3fn)
    safetensors.torch.save_file(tensors, HERE / "types.safetensors", {"note": 'naïve "text"'})


def hdf5_file() -> None:
    with h5py.File(HERE / "types.h5", "w") as file:
        for dtype in [">i2", "f2", ">c16", "?"]:
            file[dtype] = counting(dtype)
        file.create_dataset("lzf", data=counting("f8"), compression="lzf", shuffle=True)
        file.create_dataset("deep/gzip", data=counting("f4"), compression="gzip", chunks=(2, 3, 2))
        file["halves"] = np.array([2**-24, -65504, np.inf, np.nan], "f2")
        file["scalar"] = 7.0
        file["text"] = "no"
        file["link"] = h5py.SoftLink("/deep/gzip")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file.create_dataset("unwritten", (10**6, 10**6), "f4", chunks=(10, 10))
        sparse = file.create_dataset("sparse", (10**6, 10**6), "f4", chunks=(2, 2), fillvalue=1)
        sparse[-1, -1] = 7
        plugin: dict[str, Any] = {"compression": 511, "allow_unknown_filter": True}
        file.create_dataset("plugin", (4,), "f4", **plugin)


def matlab_files() -> None:
    """`u` is (sample, x, y, t), as in the FNO paper's Navier-Stokes files."""
    u, empty = counting("f4", (5, 4, 4, 6)), np.zeros((0, 3))
    variables = {"u": u, "z": counting("c16"), "mask": counting("?"), "empty": empty}
    variables |= {"s": {"field": counting("i2")}, "text": "no", "sparse": scipy.sparse.eye(2)}
    scipy.io.savemat(HERE / "v5.mat", variables)
    scipy.io.savemat(HERE / "v7.mat", variables, do_compression=True)
    save_v73(
        "v73.mat",
        {
            "u": ("single", u),
            "z": ("double", counting("c16").view([("real", "f8"), ("imag", "f8")])),
            "mask": ("logical", counting("?").astype("u1")),
            "empty": ("double", empty),
            "s/field": ("int16", counting("i2")),
            "text": ("char", np.array([[110, 111]], "u2")),
        },
    )


def pdebench_files() -> None:
    with h5py.File(HERE / "diffusion_reaction.h5", "w", libver=("v110", "v110")) as file:
        for sample, data in enumerate(counting("f4", (11, 3, 4, 4, 2))):  # t, x, y, variable
            file.create_dataset(f"{sample:04}/data", data=data, compression="lzf")
            file[f"{sample:04}/grid/x"] = counting("f4", (4,))
    with h5py.File(HERE / "compressible.hdf5", "w") as file:
        fields = counting("f4", (5, 4, 3, 4, 4))  # sample, field, t, x, y
        for i, name in enumerate(["density", "pressure", "Vx", "Vy"]):
            file[name] = fields[:, i]
        file["t-coordinate"] = counting("f4", (3,))


if __name__ == "__main__":
    numpy_files()
    safetensors_file()
    hdf5_file()
    matlab_files()
    pdebench_files()
