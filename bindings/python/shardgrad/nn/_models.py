"""The models that are written in C. Their parameters are in a set that the library holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .. import _values as v
from .. import capi
from .._context import Context, Layout, Split, context
from .._tensor import Tensor
from ._module import Module

if TYPE_CHECKING:
    from ..optim import Optimizer


class Native(Module):
    """A module whose tensors are those of a set."""

    def _hold(self, params: capi.Params) -> None:
        self._params = params
        names = (str(capi.params_name(params, i)) for i in range(capi.params_count(params)))
        tensors = [(name, capi.params_get(params, name)) for name in names]
        self._trained = [(name, each) for name, each in tensors if each.requires_grad]
        self._fixed = [(name, each) for name, each in tensors if not each.requires_grad]

    def _own_parameters(self) -> Iterable[tuple[str, Tensor]]:
        return self._trained

    def _own_buffers(self) -> Iterable[tuple[str, Tensor]]:
        return self._fixed


class FNO(Native):
    """A Fourier neural operator, from (batch, in_channels, grid...) at any resolution.

    `modes` has a count for each grid axis. The other options are those of capi.fno_new().
    """

    def __init__(self, modes: v.Dims, *, ctx: Context | None = None, **options: Any) -> None:
        params = capi.params_new(ctx or context())
        self._fno = capi.fno_new(params, modes=modes, **options)
        self._hold(params)

    def forward(self, x: Tensor) -> Tensor:
        return capi.fno_apply(self._fno, x)


class Model(Native):
    """A network with its statistics, coordinates and frames, which works in the data's units.

    `network` is "fno", "ffno", "sfno", "unet", "convnext" or "transolver". The other options are
    those of capi.model_new(). Its files are those of the `shardgrad` command.
    """

    def __init__(self, network: Any = "fno", *, ctx: Context | None = None, **options: Any) -> None:
        self._start(capi.model_new(ctx or context(), network=network, **options))

    def _start(self, model: capi.Model) -> None:
        self._model = model
        self._hold(capi.model_params(model))

    @classmethod
    def load(cls, path: v.Text, ctx: Context | None = None) -> Model:
        """Loads a model file or a checkpoint, on any mesh."""
        model = cls.__new__(cls)
        model._start(capi.model_load(ctx or context(), path))
        return model

    def save(self, path: v.Text) -> None:
        """Writes the weights, statistics and options."""
        capi.model_save(self._model, path)

    @property
    def options(self) -> dict[str, Any]:
        """Local. Its options, with the defaults filled in."""
        return capi.model_options(self._model) or {}

    def layout(self, split: Split, shape: v.Dims) -> Layout:
        """Local. `split` with the shard sizes that best share out the work on `shape`."""
        return capi.model_layout(self._model, split, shape)

    def measure(self, x: Tensor, y: Tensor) -> None:
        """Sets its means and deviations to those of all the batches that this has been given."""
        capi.model_measure(self._model, x, y)

    def predict(self, x: Tensor, steps: int = 1) -> Tensor:
        """`steps` frames, each predicted from those before it. It is differentiable."""
        return capi.model_predict(self._model, x, steps)

    forward = predict

    def train_step(self, x: Tensor, y: Tensor, optimizer: Optimizer | None = None) -> Tensor:
        """One update, by Adam at 1e-3 or by an optimiser made from the model. It gives the loss."""
        return capi.model_train(self._model, x, y, optimizer._optim if optimizer else None)
