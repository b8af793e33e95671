"""Gradients: turning the tape off, asking it for gradients, recomputing and checking."""

import contextlib
import ctypes as c
from collections.abc import Callable, Sequence
from typing import Any

from . import _abi as abi
from . import _values as v
from . import capi
from ._context import OPEN, Context, context, context_of
from ._errors import ArgumentError, UsageError
from ._library import LIBRARY
from ._tensor import Tensor

Tensors = Tensor | Sequence[Tensor]

# It is a shg_function that calls its `user`, since a ctypes callback cannot return a struct.
_CALL_USER = c.cast(LIBRARY.shg_python_call, c.c_void_p)


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) or hasattr(given, "__next__") else [given]


def handles(ctx: Context, tensors: Sequence[Tensor]) -> Any:
    return v.array(abi.shg_tensor, [ctx.handle(x) for x in tensors])


def _pause(ctx: Context, paused: bool) -> None:
    if ctx.pointer and ctx.paused != paused:
        ctx.call_local(abi.shg_no_grad_begin if paused else abi.shg_no_grad_end, ctx.pointer)
        ctx.paused = paused


class GradMode(contextlib.ContextDecorator):
    """Turns recording on or off, in a `with` block or in a function that it decorates."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode
        self._before: list[list[tuple[Context, bool]]] = []

    def __enter__(self) -> None:
        contexts = [ctx for ctx in OPEN if ctx.pointer] or [context()]
        self._before.append([(ctx, ctx.paused) for ctx in contexts])
        for ctx in contexts:
            _pause(ctx, not self.mode)

    def __exit__(self, *exception: object) -> None:
        for ctx, paused in self._before.pop():
            _pause(ctx, paused)


def no_grad() -> GradMode:
    """Records nothing, in a `with` block or in a function that it decorates."""
    return GradMode(False)


def enable_grad() -> GradMode:
    """Records again, inside no_grad()."""
    return GradMode(True)


class set_grad_enabled:
    """Turns recording on or off at once. As a `with` block, it turns it back at the end."""

    def __init__(self, mode: bool) -> None:
        self._mode = GradMode(mode)
        self._mode.__enter__()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._mode.__exit__()


def is_grad_enabled() -> bool:
    """Whether the default context records ops."""
    return not context().paused


def _one_root(outputs: list[Tensor], cotangents: list[Any]) -> tuple[Tensor, Tensor | None]:
    """The engine differentiates one tensor, so several become the sum of their inner products."""
    v.common_length(outputs, cotangents)
    for y, cotangent in zip(outputs, cotangents):
        if cotangent is None and y.numel() != 1:
            raise ArgumentError(f"grad: an output of shape {y.shape} needs grad_outputs")
        if cotangent is not None and cotangent.shape != y.shape:
            raise ArgumentError(f"grad: grad_outputs has shape {cotangent.shape}, not {y.shape}")
    if len(outputs) == 1:
        return outputs[0], cotangents[0]
    with enable_grad():
        flat = [y.reshape(y.numel()) for y in outputs]
        weights = [y.new_ones(1) if g is None else g.flatten() for y, g in zip(flat, cotangents)]
        return capi.cat(flat, 0), capi.cat(weights, 0)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensors | None = None,
    retain_graph: bool = False,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor, ...]:
    """The gradients of `outputs` with respect to `inputs`.

    With `allow_unused`, an input that they do not depend on gets zeros, and is no error.
    """
    ys, xs = listed(outputs), listed(inputs)
    y, cotangent = _one_root(ys, [None] * len(ys) if grad_outputs is None else listed(grad_outputs))
    ctx = context_of(y)
    opts = abi.shg_grads_opts(c.sizeof(abi.shg_grads_opts), ctx.handle(cotangent))
    opts.record, opts.keep_tape = bool(create_graph), bool(retain_graph)
    opts.refuse_unused = not allow_unused
    given = handles(ctx, xs)
    return ctx.op_many(
        lambda grads: abi.shg_grads(y._handle, given, len(xs), grads, opts),
        (y, cotangent, *xs),
        len(xs),
    )


def jvp(func: Callable[..., Tensor], inputs: Tensors, v: Tensors) -> tuple[Tensor, Tensor]:
    """func(*inputs), and its derivative along the tangents `v`."""
    with enable_grad():
        xs = [x if x.requires_grad else capi.detach(x).requires_grad_() for x in listed(inputs)]
        y = func(*xs)
        return y, capi.jvp(y, xs, listed(v))


def _stretch(
    ctx: Context,
    function: Callable[..., Any],
    inputs: int,
    outputs: int = 1,
    kind: Any = abi.shg_stretch,
) -> Any:
    """`function` for C to call. The caller keeps it for as long as C may."""

    def run(given: Any, results: Any, *step_and_user: Any) -> None:
        found = listed(function(*step_and_user[:-1], *ctx.borrow_all(given, inputs)))
        if len(found) != outputs:
            raise UsageError(f"the function gave {len(found)} tensors, where {outputs} were due")
        for i, result in enumerate(found):
            results[i] = ctx.hand_over(result)

    return kind(ctx.callback(run))


def checkpoint(function: Callable[..., Any], *args: Any, outputs: int = 1) -> Any:
    """function(*args), of which the tape keeps only the inputs. The backward pass runs it again.

    It must do the same each time, and gets the same random numbers. It gives `outputs` tensors.
    """
    places = [i for i, each in enumerate(args) if isinstance(each, Tensor)]
    tensors = [args[i] for i in places]
    others = {i: each for i, each in enumerate(args) if i not in places}
    count, ctx = len(args), v.first(tensors).ctx

    def call(*given: Tensor) -> Any:
        merged = others | dict(zip(places, given))
        return function(*(merged[i] for i in range(count)))

    stretch, given = _stretch(ctx, call, len(tensors), outputs), handles(ctx, tensors)
    results = ctx.op_many(
        lambda found: abi.shg_recompute(stretch, given, len(tensors), found, outputs, None, 0),
        (*tensors, Needs(stretch)),
        outputs,
    )
    return results[0] if outputs == 1 else results


def checkpoint_loop(body: Callable[..., Any], steps: int, *state: Tensor) -> Any:
    """Repeats state = body(step, *state). The tape keeps about log(steps) states, and recomputes.

    For a loss on every step, make its running sum a part of the state.
    """
    ctx, count, steps = context_of(v.first(state)), len(state), v.int64(steps)
    loop, given = _stretch(ctx, body, count, count, abi.shg_loop_body), handles(ctx, state)
    results = ctx.op_many(
        lambda found: abi.shg_recompute_loop(loop, steps, given, found, count, None, 0),
        (*state, Needs(loop)),
        count,
    )
    return results[0] if count == 1 else results


class Needs:
    """Stands among an op's sources for an object that its node on the tape points to."""

    def __init__(self, needed: object) -> None:
        self._needs = needed


def gradcheck(
    func: Callable[..., Tensor],
    inputs: Tensors,
    *,
    eps: float = 0,
    rtol: float = 0,
    fast_mode: bool = False,
    second_order: bool = False,
    splits: bool = False,
) -> bool:
    """Compares the gradients of func(*inputs) with central differences, or raises GradcheckError.

    eps, rtol: the step and the tolerance; default: 1e-6, or 1e-2 in single precision.
    fast_mode: difference along random directions, and not element by element.
    splits: also check that other splits of the inputs give the same values and gradients.
    """
    xs = listed(inputs)
    ctx = context_of(v.first(xs))
    opts = abi.shg_gradcheck_opts(c.sizeof(abi.shg_gradcheck_opts), step=eps, tolerance=rtol)
    opts.quick, opts.second_order, opts.splits = fast_mode, second_order, splits
    function = _stretch(ctx, func, len(xs))
    ctx.call(abi.shg_gradcheck, _CALL_USER, handles(ctx, xs), len(xs), function, opts)
    return True


class Replay:
    """A step that a GPU records once and then replays. On the CPU it is called each time.

    `function` takes tensors, makes the same calls each time, and returns one tensor.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._replays: dict[tuple[Context, int], capi.Replay] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        ctx = context_of(v.first(inputs))
        if (ctx, len(inputs)) not in self._replays:
            function = _stretch(ctx, self._function, len(inputs))
            pointer = ctx.call(abi.shg_replay_new, ctx.pointer, _CALL_USER, function)
            self._replays[ctx, len(inputs)] = capi.Replay(ctx, pointer, function, owned=True)
        return capi.replay_run(self._replays[ctx, len(inputs)], inputs)
