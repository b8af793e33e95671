"""Functions of our tensors on PyTorch's tape."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from .. import autograd
from .._context import Context, Split, context
from .._creation import summed, tensor
from .._errors import ArgumentError, UsageError
from .._interchange import Array, from_numpy
from .._tensor import Tensor

SAMPLES = 64  # of each tensor, to compare between ranks


def _array(x: torch.Tensor) -> Array:
    return (x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True)


def from_torch(
    x: torch.Tensor, split: Split = None, *, local: bool = False, ctx: Context | None = None
) -> Tensor:
    """A copy of what every rank holds in full; or with `local`, each rank's block, with no copy."""
    return from_numpy(_array(x), split, ctx) if local else tensor(_array(x), split=split, ctx=ctx)


def to_torch(x: Tensor, *, local: bool = False) -> torch.Tensor:
    """A copy of the whole tensor, or with `local`, of this rank's block."""
    return torch.from_numpy(x.to_local().copy() if local else x.numpy())


def _check_alike(ctx: Context, tensors: Sequence[torch.Tensor], what: str) -> None:
    """Compares a sum and some elements, loosely, since hosts may round differently."""
    if ctx.ranks == 1 or not tensors:
        return
    marks = np.zeros((1, len(tensors), SAMPLES + 1), complex)
    for mark, x in zip(marks[0], tensors):
        values = _array(x).reshape(-1)
        places = np.arange(min(SAMPLES, values.size)) * 2654435761 % max(values.size, 1)
        mark[: len(places)] = values[places]
        mark[-1] = values.sum() / max(values.size, 1)
    marks = np.nan_to_num(from_numpy(marks, 0, ctx).numpy(), posinf=0, neginf=0)
    if (abs(marks - marks[0]) > 1e-2 * abs(marks[0]).max(axis=1, keepdims=True)).any():
        raise UsageError(
            f"the ranks have different {what}; give all of them the same data and seeds, or pass "
            "each rank's own block with `local`"
        )


class _Call:
    """One call of a function, with our tensors and their part of our tape."""

    def __init__(self, plan: "_Plan", arguments: Sequence[Any], wanted: Sequence[bool]) -> None:
        self.ctx = plan.ctx or context()
        whole = [x for i, x in enumerate(arguments) if torch.is_tensor(x) and i not in plan.local]
        _check_alike(self.ctx, whole, "inputs")
        self.inputs = [
            from_torch(x, plan.split(i), local=i in plan.local, ctx=self.ctx).requires_grad_(want)
            if torch.is_tensor(x)
            else x
            for i, (x, want) in enumerate(zip(arguments, wanted))
        ]
        with autograd.enable_grad():
            results = plan.function(*self.inputs)
            self.is_single = isinstance(results, Tensor)
            self.outputs = [summed(y) if plan.local else y for y in autograd.listed(results)]


class _Plan:
    """A function, and how its arguments are kept."""

    def __init__(
        self,
        function: Callable[..., Any],
        splits: Sequence[Split],
        local: Collection[int],
        ctx: Context | None,
    ) -> None:
        self.function, self.splits, self.local, self.ctx = function, splits, local, ctx

    def split(self, place: int) -> Split:
        return self.splits[place] if place < len(self.splits) else None


def _pull_back(outputs: Sequence[Tensor], inputs: Any, cotangents: Any, record: bool) -> Any:
    pairs = [(y, g) for y, g in zip(outputs, cotangents) if y.requires_grad]
    if not pairs:
        return [x.new_zeros(x.shape, split=x.layout) for x in inputs]
    ys, gs = zip(*pairs)
    return autograd.grad(ys, inputs, gs, create_graph=record, allow_unused=True)


def _marks(outputs: Sequence[Tensor]) -> list[float]:
    with autograd.no_grad():
        return [y.abs().sum().item() for y in outputs]


def _backward(node: Any, cotangents: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """From the tape of the forward pass, which it uses up."""
    plan, call, node.call = node.plan, node.call, None
    local = bool(plan.local)
    if not local:
        _check_alike(call.ctx, cotangents, "gradients for the results")
    given = [
        from_torch(g, split, local=local, ctx=call.ctx)
        for g, split in zip(cotangents, node.placements)
    ]
    grads = _pull_back(call.outputs, [call.inputs[i] for i in node.wanted], given, record=False)
    return [to_torch(g, local=i in plan.local) for i, g in zip(node.wanted, grads)]


def _backward_again(node: Any, cotangents: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Runs the function once more, as a part of a Function that gives its gradients."""
    plan, wanted, count = node.plan, node.wanted, len(node.arguments)
    saved = iter(node.saved_tensors)
    arguments = [next(saved) if each is Tensor else each for each in node.arguments]

    def gradients(*given: Any) -> Any:
        inputs = [x.requires_grad_() if i in wanted else x for i, x in enumerate(given[:count])]
        outputs = autograd.listed(plan.function(*inputs))
        if not np.allclose(_marks(outputs), node.marks, rtol=1e-4, equal_nan=True):
            raise UsageError(
                "a second backward pass runs the function again, and it gave another result; it "
                "must depend only on its arguments, and draw no random numbers"
            )
        return tuple(_pull_back(outputs, [inputs[i] for i in wanted], given[count:], record=True))

    splits = [plan.split(i) for i in range(count)] + node.placements
    local = [*plan.local, *range(count, len(splits))] if plan.local else []
    function = as_function(gradients, splits, local=local, ctx=plan.ctx)
    function.whole_results = [i not in plan.local for i in wanted]
    return function.apply(*arguments, *cotangents)


def as_function(
    function: Callable[..., Any],
    splits: Sequence[Split] = (),
    *,
    local: Collection[int] = (),
    ctx: Context | None = None,
) -> Any:
    """Makes a torch.autograd.Function of a function of our tensors. Call its apply().

    Each rank passes the whole of each tensor, and gets the whole of each result and gradient.
    Arguments that are not tensors pass as they are.

    splits: how each argument is kept while the function runs; default: replicated.
    local: the places of the arguments of which each rank passes only its own block. It then gets
        its own block of each result, and the gradients are those of the sum of the ranks' losses.
    """
    if not isinstance(splits, list | tuple):
        raise ArgumentError("splits is a list with a split for each argument, such as [2, None]")
    plan = _Plan(function, splits, local, ctx)

    class Sharded(torch.autograd.Function):
        whole_results: Sequence[bool] = ()

        @classmethod
        def apply(cls, *arguments: Any) -> Any:
            if not torch.is_grad_enabled():  # forward() cannot tell, and would fill our tape
                arguments = tuple(x.detach() if torch.is_tensor(x) else x for x in arguments)
            return super().apply(*arguments)

        @staticmethod
        def forward(node: Any, *arguments: Any) -> Any:
            tensors = [x for x in arguments if torch.is_tensor(x)]
            node.plan, node.call = plan, _Call(plan, arguments, node.needs_input_grad)
            node.wanted = [i for i, want in enumerate(node.needs_input_grad) if want]
            node.arguments = [Tensor if torch.is_tensor(x) else x for x in arguments]
            outputs = node.call.outputs
            node.placements = [
                [None if p == "partial" else p for p in y.placements] for y in outputs
            ]
            node.save_for_backward(*tensors)
            whole = Sharded.whole_results or [not local] * len(outputs)
            device = tensors[0].device if tensors else "cpu"
            results = [to_torch(y, local=not w).to(device) for y, w in zip(outputs, whole)]
            node.marks = _marks(outputs) if node.wanted else None
            return results[0] if node.call.is_single else tuple(results)

        @staticmethod
        def backward(node: Any, *cotangents: torch.Tensor) -> Any:
            device = node.saved_tensors[0].device  # this also checks that none was overwritten
            again = torch.is_grad_enabled() or node.call is None
            grads = dict(
                zip(node.wanted, (_backward_again if again else _backward)(node, cotangents))
            )
            return tuple(
                grads[i].to(device) if i in grads else None for i in range(len(node.arguments))
            )

    Sharded.__name__ = Sharded.__qualname__ = getattr(function, "__name__", "Sharded")
    return Sharded
