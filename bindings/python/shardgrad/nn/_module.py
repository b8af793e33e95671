"""Parameters, and modules that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from .. import capi
from .._creation import summed
from .._errors import ArgumentError
from .._tensor import Tensor

M = TypeVar("M", bound="Module")


class Parameter(Tensor):
    """A tensor that a Module lists among its parameters, when it is one of its attributes."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        self._become(capi.detach(summed(data)))
        self.requires_grad_(requires_grad)


class Module:
    """A part of a model. Its attributes may be Parameters and other Modules."""

    training = True
    _buffers: tuple[str, ...] = ()
    forward: Callable[..., Any]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.forward(*arguments, **options)

    def register_buffer(self, name: str, tensor: Tensor) -> None:
        """Adds an attribute that is saved with the parameters, but never trained."""
        self._buffers = (*(each for each in self._buffers if each != name), name)
        setattr(self, name, tensor)

    def _own_parameters(self) -> Iterable[tuple[str, Tensor]]:
        return [(name, each) for name, each in vars(self).items() if isinstance(each, Parameter)]

    def _own_buffers(self) -> Iterable[tuple[str, Tensor]]:
        return [(name, getattr(self, name)) for name in self._buffers]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        yield prefix, self
        for name, child in vars(self).items():
            if isinstance(child, Module):
                yield from child._walk(f"{prefix}{name}.")

    def _named(self, own: Callable[[Module], Any]) -> Iterator[tuple[str, Tensor]]:
        """A tensor that several modules share comes once."""
        found: dict[int, tuple[str, Tensor]] = {}
        for prefix, module in self._walk():
            for name, tensor in own(module):
                found.setdefault(id(tensor), (prefix + name, tensor))
        return iter(found.values())

    def modules(self) -> Iterator[Module]:
        """Itself, and every module inside it."""
        return (module for _, module in self._walk())

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each parameter, with a name such as "layers.0.weight"."""
        return self._named(lambda module: module._own_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, with its name."""
        return self._named(lambda module: module._own_buffers())

    def parameters(self) -> Iterator[Tensor]:
        """Each parameter, those of the modules inside it included."""
        return (tensor for _, tensor in self.named_parameters())

    def state_dict(self) -> dict[str, Tensor]:
        """The present values of the parameters and buffers, for shardgrad.save()."""
        named = [*self.named_parameters(), *self.named_buffers()]
        return {name: capi.detach(tensor) for name, tensor in named}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Overwrites each parameter and buffer with the tensor or array of its name."""
        own = dict([*self.named_parameters(), *self.named_buffers()])
        missing, unknown = own.keys() - state_dict.keys(), state_dict.keys() - own.keys()
        if strict and (missing or unknown):
            raise ArgumentError(f"the state lacks {sorted(missing)}, and adds {sorted(unknown)}")
        values = {name: state_dict[name] for name in own if name not in missing}
        for name, value in values.items():
            if tuple(value.shape) != own[name].shape:
                raise ArgumentError(f"{name} has shape {own[name].shape}, not {tuple(value.shape)}")
        for name, value in values.items():
            capi.copy(
                own[name], value if isinstance(value, Tensor) else own[name].new_tensor(value)
            )

    def train(self: M, mode: bool = True) -> M:
        """Sets `training` in every module, which dropout and batch norm read."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self: M) -> M:
        """train(False)."""
        return self.train(False)

    def requires_grad_(self: M, requires_grad: bool = True) -> M:
        """Resumes, or stops, the training of its parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self) -> None:
        """Forgets the gradients of its parameters."""
        for parameter in self.parameters():
            parameter.grad = None


class ModuleList(Module):
    """Modules that are named by their places."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self._items: list[Module] = []
        for module in modules:
            self.append(module)

    def append(self, module: Module) -> None:
        """Adds a module at the end."""
        setattr(self, str(len(self._items)), module)
        self._items.append(module)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class Sequential(ModuleList):
    """Applies modules one after another."""

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x
