"""Tensors that were taken from another, and pass their writes on to it, as PyTorch's views do.

The engine's tensors are values, so a write reads the latest values, and puts the result back.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _indexing, capi

if TYPE_CHECKING:
    from ._tensor import Tensor


def latest(x: Tensor) -> Tensor:
    """`x`, with the writes that its base has had since."""
    return x._part.read(x) if x._part else x


def overwrite(x: Tensor, new: Tensor) -> None:
    """Off the tape."""
    if x.is_leaf or not x._part:
        capi.copy(x, new)
    if x._part:
        x._part.write(new, recorded=False)


@dataclass
class Indexed:
    base: Tensor
    key: Any

    def read(self, own: Tensor) -> Tensor:
        return _indexing.get(latest(self.base), self.key)

    def write(self, new: Tensor, recorded: bool) -> None:
        if recorded:
            self.base[self.key] = new
        else:
            overwrite(self.base, _indexing.replaced(capi.detach(latest(self.base)), self.key, new))


@dataclass
class Detached:
    base: Tensor

    def read(self, own: Tensor) -> Tensor:
        return own if own.requires_grad else capi.detach(latest(self.base))

    def write(self, new: Tensor, recorded: bool) -> None:
        overwrite(self.base, capi.detach(new))


@dataclass
class Gradient:
    """It is a value of its own once the base's gradient is forgotten or added to."""

    base: Tensor
    passes: int

    def read(self, own: Tensor) -> Tensor:
        return own

    def write(self, new: Tensor, recorded: bool) -> None:
        if self.passes == self.base.ctx.passes and capi.has_grad(self.base):
            capi.zero_grad(self.base)
            capi.backward_with(self.base, cotangent=new)


Part = Indexed | Detached | Gradient
