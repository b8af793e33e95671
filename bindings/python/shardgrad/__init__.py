"""Tensors that are split across MPI ranks, with PyTorch's names, arguments and gradients.

    import shardgrad as sg

    x = sg.tensor(array, split=2, requires_grad=True)
    (sg.fft.rfft2(x).abs() ** 2).mean().backward()
    x.grad.numpy()

Run the same script on every rank, with or without mpirun. `shardgrad.torch` joins it to PyTorch,
and `shardgrad.capi` has every function of the C API.
"""

import importlib
from typing import Any

from . import autograd, capi, fft, nn, optim
from ._abi import VERSION as __version__
from ._context import Context, Layout, context, init, rank, ranks
from ._creation import (
    arange,
    eye,
    full,
    full_like,
    layout,
    linspace,
    manual_seed,
    ones,
    ones_like,
    rand,
    rand_like,
    randn,
    randn_like,
    tensor,
    zeros,
    zeros_like,
)
from ._custom import CustomOp, Place, custom_op
from ._data import File, Loader, Source, load, save
from ._dtypes import bool_ as bool
from ._dtypes import complex64, complex128, dtype, float32, float64, int64
from ._elementwise import (
    abs,
    add,
    allclose,
    angle,
    atan2,
    ceil,
    clamp,
    complex,
    conj,
    cos,
    div,
    eq,
    equal,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    ge,
    gt,
    imag,
    is_tensor,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    log,
    log1p,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    masked_fill,
    maximum,
    minimum,
    mul,
    ne,
    neg,
    pow,
    promote_types,
    real,
    reciprocal,
    relu,
    remainder,
    result_type,
    rsqrt,
    sgn,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    sub,
    tanh,
    trunc,
    where,
)
from ._errors import (
    ArgumentError,
    DeviceError,
    Error,
    FileError,
    GradcheckError,
    NaNError,
    OutOfMemoryError,
    UsageError,
)
from ._interchange import from_dlpack, from_numpy
from ._reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    bmm,
    cumsum,
    dot,
    einsum,
    log_softmax,
    logsumexp,
    matmul,
    max,
    mean,
    min,
    mm,
    norm,
    outer,
    softmax,
    std,
    sum,
    var,
)
from ._shapes import (
    broadcast_to,
    cat,
    chunk,
    clone,
    flatten,
    flip,
    index_add,
    index_select,
    meshgrid,
    movedim,
    narrow,
    permute,
    reshape,
    roll,
    select,
    split,
    squeeze,
    stack,
    t,
    tile,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
    view_as_complex,
    view_as_real,
)
from ._tensor import Tensor
from .autograd import (
    Replay,
    checkpoint,
    checkpoint_loop,
    enable_grad,
    gradcheck,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from .capi import add_ghosts, cic_paint, cic_read, crop_ghosts, fold, halo, lattice
from .nn._models import Model

float, double, long, cfloat, cdouble = float32, float64, int64, complex64, complex128
clip, concat, true_divide = clamp, cat, div


def __getattr__(name: str) -> Any:
    """Imports shardgrad.torch, and so PyTorch, only when it is used."""
    if name != "torch":
        raise AttributeError(f"module 'shardgrad' has no attribute {name!r}")
    return importlib.import_module(".torch", __name__)
