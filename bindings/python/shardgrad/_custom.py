"""Ops whose kernels are written in Python."""

import ctypes as c
import inspect
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _abi as abi
from . import _values as v
from ._context import Context, context_of
from ._dtypes import DTypeLike, as_dtype
from ._errors import ArgumentError
from ._interchange import view_of
from ._tensor import Tensor
from .autograd import Needs, handles, listed

Function = Callable[..., Any]


class Place(NamedTuple):
    """Where a kernel's blocks lie, for each input and then each output. Ghosts are left out."""

    slices: list[tuple[slice, ...]]
    shapes: list[tuple[int, ...]]  # global


class CustomOp:
    """What custom_op() makes of a kernel."""

    def __init__(self, kernel: Function, axes: str | None, options: dict[str, Any]) -> None:
        self.__name__, self.__doc__ = getattr(kernel, "__name__", "custom"), kernel.__doc__
        self._axes, self._options = axes, options
        self._outputs = len(axes.partition("->")[2].split(",")) if axes else 1
        self._functions = {"cpu": kernel}
        self._described: dict[tuple[Context, int], Any] = {}

    def backward(self, rule: Function) -> Function:
        """Decorates rule(*output_grads, *inputs), which is written in ops and so has derivatives.

        It returns each input's gradient, or None for zero.
        """
        return self._define("backward", rule)

    def backward_kernel(self, kernel: Function) -> Function:
        """Decorates kernel(*output_grads, *inputs), which takes and returns blocks.

        An input's gradient has the ghosts that the input has.
        """
        return self._define("cpu_backward", kernel)

    def _define(self, role: str, function: Function) -> Function:
        self._functions[role] = function
        self._described.clear()
        return function

    def __call__(self, *inputs: Tensor, **attributes: Any) -> Any:
        """Keywords go to the kernels and the rule, as pickled copies."""
        ctx, count = context_of(v.first(inputs)), len(inputs)
        if (ctx, count) not in self._described:
            self._described[ctx, count] = self._describe(ctx, count)
        described = self._described[ctx, count]
        pickled = pickle.dumps(attributes)
        attrs = c.create_string_buffer(bytes(c.c_int64(len(pickled))) + pickled)
        op = abi.shg_custom_op.from_buffer_copy(described)
        op.attrs, op.attrs_size = c.addressof(attrs), c.sizeof(attrs)
        given = handles(ctx, inputs)
        results = ctx.op_many(
            lambda found: abi.shg_custom_many(given, count, found, self._outputs, op),
            (*inputs, Needs(described)),
            self._outputs,
        )
        return results[0] if self._outputs == 1 else results

    def _describe(self, ctx: Context, inputs: int) -> Any:
        options = self._options
        low, high = ([pair[end] for pair in options["halo"]] for end in (0, 1))
        edges = abi.shg_pad_opts(c.sizeof(abi.shg_pad_opts), value=options["value"])
        edges.edges = v.fixed_array(
            c.c_int, abi.SHG_MAX_DIMS, lambda edge: v.choice(abi.shg_edge, edge), options["edges"]
        )
        op = abi.shg_custom_op(
            size=c.sizeof(abi.shg_custom_op),
            name=v.text(self.__name__),
            axes=self._axes and v.text(self._axes),
            whole=v.text(options["whole"]),
            sizes=v.dims(options["sizes"]),
            halo_low=v.dims(low),
            halo_high=v.dims(high),
            edges=c.pointer(edges),
            halo_inputs=sum(1 << i for i in set(options["halo_inputs"])),
            any_strides=True,
        )
        if types := [as_dtype(each).code for each in options["dtypes"]]:
            if len(types) != inputs + self._outputs:
                raise ArgumentError(f"{self.__name__}: give a dtype for each input and output")
            op.types = v.array(c.c_int, types)
        ghosts = [(low, high) if i in options["halo_inputs"] else ((), ()) for i in range(inputs)]
        for role, function in self._functions.items():
            if role == "backward":
                made = _rule(ctx, function, inputs, self._outputs)
            else:
                made = _kernel(ctx, function, ghosts, self._outputs, backward=role != "cpu")
            setattr(op, role, c.cast(made, c.c_void_p))
            vars(op)[f"_{role}"] = made
        return op


def _attributes(address: int) -> dict[str, Any]:
    size = c.c_int64.from_address(address)
    return pickle.loads(c.string_at(address + c.sizeof(size), size.value))


def _results(given: Any, count: int) -> list[Any]:
    results = [given] if count == 1 and not isinstance(given, tuple) else listed(given)
    if len(results) != count:
        raise ValueError(f"it returned {len(results)} results, where {count} were due")
    return results


def _place(args: Any, inputs: int, outputs: int, backward: bool) -> Place:
    blocks = args.in_[:inputs] + (args.grad_out if backward else args.out)[:outputs]
    slices = [
        tuple(slice(i, i + n) for i, n in zip(block.offset, block.shape[: block.ndim]))
        for block in blocks
    ]
    return Place(slices, list(map(v.as_tuple, args.in_shapes[:inputs] + args.out_shapes[:outputs])))


def _kernel(
    ctx: Context, function: Function, ghosts: list[Any], outputs: int, backward: bool
) -> Any:
    wants_place = "place" in inspect.signature(function).parameters

    def run(args: Any) -> None:
        # The kernel gets copies, since it might keep them, and the engine reuses the memory.
        blocks = [view_of(args.in_[i], None, False, *own).copy() for i, own in enumerate(ghosts)]
        if backward:
            blocks[:0] = [view_of(block).copy() for block in args.grad_out[:outputs]]
            targets = [view_of(args.grad_in[i], None, True, *own) for i, own in enumerate(ghosts)]
        else:
            targets = [view_of(block, writeable=True) for block in args.out[:outputs]]
        keywords = _attributes(args.attrs)
        if wants_place:
            keywords["place"] = _place(args, len(ghosts), outputs, backward)
        for target, result in zip(targets, _results(function(*blocks, **keywords), len(targets))):
            if result is None and backward:
                continue
            if np.shape(result) != target.shape:
                raise ValueError(f"it returned shape {np.shape(result)}, not {target.shape}")
            np.copyto(target, result)

    def guarded(args: Any) -> int:
        try:
            run(args.contents)
        except BaseException as error:
            ctx.keep_exception(error)
            return abi.shg_custom_fail(args, v.message(error).replace(b"%", b"%%"))
        return abi.SHG_OK

    return abi.shg_custom_kernel(guarded)


def _rule(ctx: Context, function: Function, inputs: int, outputs: int) -> Any:
    def run(pointer: Any) -> None:
        grads = pointer.contents
        given = ctx.borrow_all(grads.grad_out, outputs) + ctx.borrow_all(grads.in_, inputs)
        for i, result in enumerate(_results(function(*given, **_attributes(grads.attrs)), inputs)):
            grads.grad_in[i] = ctx.hand_over(result)

    return abi.shg_custom_backward(ctx.callback(run))


def custom_op(
    axes: str | None = None,
    *,
    halo: Sequence[tuple[int, int]] = (),
    edges: str | Sequence[str] = "constant",
    value: float = 0,
    halo_inputs: Sequence[int] = (0,),
    whole: str = "",
    sizes: Sequence[int] = (),
    dtypes: Sequence[DTypeLike] = (),
) -> Callable[[Function], CustomOp]:
    """Decorates a kernel, which takes one rank's blocks as NumPy arrays and returns its results'.

    A kernel with a parameter named `place` also gets a Place.

    axes: a letter for each axis, as in einsum, such as "bix, oi -> box". Axes with one letter are
        split alike. An output that lacks a letter is a sum, to which each rank adds its share.
        Default: one shape for all.
    halo: (low, high) ghost cells on each of the last axes, for the inputs in `halo_inputs`.
    edges: what lies beyond the ends: "constant" (`value`), "periodic", "replicate" or "reflect".
    whole: letters never to split. sizes: of the letters that only outputs have.
    dtypes: of each input and then each output. Default: outputs have the first input's.
    """
    options = {"halo": halo, "edges": edges, "value": value, "halo_inputs": halo_inputs}
    options |= {"whole": whole, "sizes": sizes, "dtypes": dtypes}
    return lambda kernel: CustomOp(kernel, axes, options)
