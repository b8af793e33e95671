"""Optimisers. Each makes the update of PyTorch's of that name, and splits its state as the
parameters are split."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _values as v
from . import capi
from ._context import context_of
from ._data import Loader
from ._errors import ArgumentError
from ._tensor import Tensor
from .nn._models import Native
from .nn._module import Module

Parameters = Module | Mapping[str, Tensor] | Iterable[Tensor] | Iterable[tuple[str, Tensor]]


def _named(given: Parameters) -> list[tuple[str, Tensor]]:
    if isinstance(given, Module):
        return [*given.named_parameters(), *given.named_buffers()]
    if isinstance(given, Tensor):
        raise TypeError("give an optimiser a list of tensors, not one tensor")
    items: Any = given.items() if isinstance(given, Mapping) else given
    return [each if isinstance(each, tuple) else (str(i), each) for i, each in enumerate(items)]


def _deal(loader: Loader | None) -> capi.Loader | None:
    return None if loader is None else loader._loader


class Optimizer:
    """What the optimisers share.

    `params` is a list of tensors; or a Module, dict or list of pairs, whose names a checkpoint then
    uses. The last keywords are those of capi.adam(), such as `clip_norm`, `schedule` and `warmup`.
    """

    def __init__(self, make: Callable[..., capi.Optim], params: Parameters, **options: Any) -> None:
        self._tensors = _named(params)
        if len({id(tensor) for _, tensor in self._tensors}) < max(len(self._tensors), 1):
            raise ArgumentError("an optimiser needs some parameters, and each of them once")
        if isinstance(params, Native):
            held = params._params
        else:
            held = capi.params_new(context_of(self._tensors[0][1]))
            for name, tensor in self._tensors:
                capi.param_share(held, name, tensor)
        self._optim = make(held, **options)

    def step(self) -> None:
        """Updates each parameter that has a gradient, and forgets the gradients."""
        capi.optim_step(self._optim)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the gradients, as step() does too."""
        for _, tensor in self._tensors:
            tensor.grad = None

    @property
    def lr(self) -> float:
        """The rate of the next step. Setting it replaces the rate that a schedule scales."""
        return capi.optim_rate(self._optim)

    @lr.setter
    def lr(self, rate: float) -> None:
        capi.optim_set_rate(self._optim, rate)

    @property
    def steps(self) -> int:
        """Local. The number of steps taken."""
        return capi.optim_steps(self._optim)

    def save_checkpoint(self, path: v.Text, loader: Loader | None = None) -> None:
        """Writes the parameters, its state, the random stream and the loader's place."""
        capi.checkpoint_save(self._optim, _deal(loader), path)

    def load_checkpoint(
        self, path: v.Text, loader: Loader | None = None, keep_options: bool = False
    ) -> None:
        """Restores all of that, on any mesh. `keep_options` keeps its own rate and schedule."""
        capi.checkpoint_load(self._optim, _deal(loader), path, keep_options=keep_options)


class SGD(Optimizer):
    """Gradient descent, with momentum if it is given."""

    def __init__(
        self, params: Parameters, lr: float = 1e-3, momentum: float = 0, **options: Any
    ) -> None:
        super().__init__(capi.sgd, params, rate=v.literally(lr), momentum=momentum, **options)


class Adam(Optimizer):
    """Adam. Weight decay adds to the gradient."""

    _make = staticmethod(capi.adam)
    _weight_decay = 0.0

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
        **options: Any,
    ) -> None:
        given = {"rate": lr, "beta1": betas[0], "beta2": betas[1], "epsilon": eps}
        options |= {name: v.literally(value) for name, value in given.items()}
        decay = self._weight_decay if weight_decay is None else weight_decay
        super().__init__(self._make, params, weight_decay=decay, **options)


class AdamW(Adam):
    """Adam whose weight decay, 0.01 by default, shrinks the parameter itself."""

    _make = staticmethod(capi.adamw)
    _weight_decay = 0.01
