"""Fourier transforms, with the arguments of torch.fft.

A transform leaves its result split on another axis, and its inverse moves the split back.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from . import _values as v
from . import capi
from ._creation import tensor
from ._dtypes import float32
from ._tensor import Tensor

Norm = Literal["backward", "ortho", "forward"] | None
Axes = v.Dims | None


def _transform(
    function: Callable[..., Tensor], x: Tensor, s: Axes, dim: Axes, norm: Norm
) -> Tensor:
    if dim is not None and not v.integers(dim):
        raise NotImplementedError("a transform needs at least one axis")
    return function(x, dims=dim, lengths=s, norm=norm)


def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The transform along one axis, cropped or padded to length `n` first."""
    return _transform(capi.fftn, input, n, dim, norm)


def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of fft()."""
    return _transform(capi.ifftn, input, n, dim, norm)


def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The first n // 2 + 1 frequencies of a real signal."""
    return _transform(capi.rfftn, input, n, dim, norm)


def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of rfft(). An odd length must be given."""
    return _transform(capi.irfftn, input, n, dim, norm)


def fft2(input: Tensor, s: Axes = None, dim: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The transform over two axes."""
    return _transform(capi.fftn, input, s, dim, norm)


def ifft2(input: Tensor, s: Axes = None, dim: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of fft2()."""
    return _transform(capi.ifftn, input, s, dim, norm)


def rfft2(input: Tensor, s: Axes = None, dim: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The transform of a real field over two axes, of which the last is halved."""
    return _transform(capi.rfftn, input, s, dim, norm)


def irfft2(input: Tensor, s: Axes = None, dim: Axes = (-2, -1), norm: Norm = None) -> Tensor:
    """The inverse of rfft2(). An odd last size must be given in `s`."""
    return _transform(capi.irfftn, input, s, dim, norm)


def fftn(input: Tensor, s: Axes = None, dim: Axes = None, norm: Norm = None) -> Tensor:
    """The transform over the axes `dim`, or the last len(s), or all."""
    return _transform(capi.fftn, input, s, dim, norm)


def ifftn(input: Tensor, s: Axes = None, dim: Axes = None, norm: Norm = None) -> Tensor:
    """The inverse of fftn()."""
    return _transform(capi.ifftn, input, s, dim, norm)


def rfftn(input: Tensor, s: Axes = None, dim: Axes = None, norm: Norm = None) -> Tensor:
    """As fftn(), of a real field. The last axis in `dim` is halved."""
    return _transform(capi.rfftn, input, s, dim, norm)


def irfftn(input: Tensor, s: Axes = None, dim: Axes = None, norm: Norm = None) -> Tensor:
    """The inverse of rfftn(). An odd last size must be given in `s`."""
    return _transform(capi.irfftn, input, s, dim, norm)


def _shift(x: Tensor, dim: Axes, sign: int) -> Tensor:
    dims = range(x.ndim) if dim is None else v.integers(dim)
    return x.roll([sign * (x.size(each) // 2) for each in dims], dims) if dims else x.clone()


def fftshift(input: Tensor, dim: Axes = None) -> Tensor:
    """Moves the zero frequency to the centre."""
    return _shift(input, dim, 1)


def ifftshift(input: Tensor, dim: Axes = None) -> Tensor:
    """The inverse of fftshift()."""
    return _shift(input, dim, -1)


def fftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies of fft(), for `n` samples that are `d` apart."""
    return tensor(np.fft.fftfreq(n, d), **{"dtype": float32, **options})


def rfftfreq(n: int, d: float = 1.0, **options: Any) -> Tensor:
    """The frequencies of rfft(), for `n` samples that are `d` apart."""
    return tensor(np.fft.rfftfreq(n, d), **{"dtype": float32, **options})


wavenumbers = capi.wavenumbers
half_wavenumbers = capi.half_wavenumbers
sht, isht = capi.sht, capi.isht
