"""The tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _abi as abi
from . import _creation, _indexing, _interchange, _parts, _reductions, _shapes, capi
from . import _elementwise as ew
from . import _values as v
from ._context import PLACEMENTS, Context, Layout, Placement, Split
from ._dtypes import BY_NAME, DTYPES, DTypeLike, as_dtype, bool_
from ._dtypes import dtype as DType
from ._elementwise import Operand
from ._errors import ArgumentError, UsageError

NAMED_PLACEMENTS = {code: name for name, code in PLACEMENTS.items()}
OPERANDS = (int, float, complex, np.number, np.bool_, np.ndarray)
Operator = Callable[["Tensor", Operand], "Tensor"]


def _operator(function: Callable[[Any, Any], Tensor], reflected: bool = False) -> Operator:
    def operator(self: Tensor, other: Any) -> Any:
        if not isinstance(other, Tensor) and not isinstance(other, OPERANDS):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return operator


def _matmul(*given: Any) -> Tensor:
    ctx = next(x.ctx for x in given if isinstance(x, Tensor))
    return _reductions.matmul(
        *(x if isinstance(x, Tensor) else _creation.tensor(x, ctx=ctx) for x in given)
    )


def _of_bools(function: Callable[[Any, Any], Tensor]) -> Operator:
    def checked(a: Tensor, b: Any) -> Tensor:
        if ew.result_type(*ew.operands(a, b)) is not bool_:
            raise NotImplementedError(
                "&, | and ^ take bools; shardgrad has no bitwise ops on integers"
            )
        return function(a, b)

    return _operator(checked)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def in_place(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
        result = function(_parts.latest(self), *arguments, **options)
        if result.dtype.kind > self.dtype.kind or result.shape != self.shape:
            raise ArgumentError(
                f"a result of {result.dtype.name} {result.shape} does not fit in place in "
                f"{self.dtype.name} {self.shape}"
            )
        return self.copy_(result)

    in_place.__doc__ = "The op of this name without the underscore, in place."
    return in_place


def _conversion(name: str) -> Callable[[Tensor], Tensor]:
    def convert(self: Tensor) -> Tensor:
        return self.to(BY_NAME[name])

    convert.__doc__ = f"Converts to {name}."
    return convert


def _new(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def new(self: Tensor, *arguments: Any, **options: Any) -> Tensor:
        own = self.dtype if options.get("dtype") is None else options["dtype"]
        return function(*arguments, **{"ctx": self._ctx, **options, "dtype": own})

    new.__doc__ = f"{function.__name__}(), with this tensor's type and context."
    return new


class Tensor:
    """An array that is split across ranks. Every op is defined on the whole of it.

    Every rank makes the same calls in the same order, except for those that say "Local".
    """

    _ctx: Context
    _handle: Any = None
    _owner: object = None  # what frees the handle, if this object does not
    _needs: Any = None  # Python's objects that it, or its part of the tape, points to
    _part: _parts.Part | None = None  # of which other tensor it is
    _shape: tuple[int, ...] | None = None
    _dtype: DType | None = None

    __array_priority__ = 1000

    def __init__(self, *arguments: Any) -> None:
        raise TypeError("make a tensor with shardgrad.tensor(), zeros() or another such function")

    def __del__(self, release: Any = abi.shg_release) -> None:
        if self._owner is None and self._handle is not None:
            self._ctx.dead.append((release, self._handle))

    def _become(self, other: Tensor) -> None:
        """Trades handles with a tensor that nothing else refers to."""
        for name in ("_handle", "_owner", "_needs"):
            mine = getattr(self, name)
            setattr(self, name, getattr(other, name))
            setattr(other, name, mine)
        self._ctx = other._ctx

    @property
    def ctx(self) -> Context:
        """Local. The context that it belongs to."""
        return self._ctx

    @property
    def shape(self) -> tuple[int, ...]:
        """Local. The global shape."""
        if self._shape is None:
            self._shape = v.as_tuple(self._ctx.ask(abi.shg_shape, self._handle))
        return self._shape

    @property
    def dtype(self) -> DType:
        """Local. The element type."""
        if self._dtype is None:
            self._dtype = DTYPES[self._ctx.ask(abi.shg_dtype_of, self._handle)]
        return self._dtype

    @property
    def ndim(self) -> int:
        """Local. The number of axes."""
        return len(self.shape)

    def dim(self) -> int:
        """Local. The number of axes."""
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        """Local. The global shape, or one axis's size."""
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        """Local. The number of elements, on all ranks together."""
        return math.prod(self.shape)

    def is_complex(self) -> bool:
        """Local."""
        return self.dtype.is_complex

    def is_floating_point(self) -> bool:
        """Local. Whether it is float32 or float64."""
        return self.dtype.is_floating_point

    @property
    def placements(self) -> tuple[Placement, ...]:
        """Local. For each mesh axis: the tensor axis that it splits, None or "partial"."""
        codes = v.as_tuple(self._ctx.ask(abi.shg_placements, self._handle))
        return tuple(NAMED_PLACEMENTS.get(code, code) for code in codes)

    @property
    def layout(self) -> Layout:
        """Local. Its split with the shard sizes, to give to another tensor as `split`."""
        return capi.layout_of(self)

    @property
    def local_slices(self) -> tuple[slice, ...]:
        """Local. Where this rank's block lies in the whole tensor."""
        block = _interchange.block_of(self)
        return tuple(slice(i, i + n) for i, n in zip(block.offset, block.shape[: block.ndim]))

    def redistribute(self, split: Split) -> Tensor:
        """The same tensor, kept in another way. It is differentiable."""
        return capi.redistribute(self, split)

    def to(self, dtype: DTypeLike) -> Tensor:
        """Converts to a type, or to another tensor's. With its own type, it returns itself."""
        wanted = dtype.dtype if isinstance(dtype, Tensor) else as_dtype(dtype)
        return self if wanted is self.dtype else capi.cast(self, wanted)

    @property
    def device(self) -> str:
        """Local. "cpu" or "cuda", as its context says."""
        return self._ctx.device

    def cpu(self) -> Tensor:
        """Itself: numpy() and item() reach the host from any device."""
        return self

    def contiguous(self) -> Tensor:
        """Itself: the engine chooses each tensor's order in memory."""
        return self

    @property
    def requires_grad(self) -> bool:
        """Local. Whether gradients flow to it."""
        return self._ctx.ask(abi.shg_requires_grad, self._handle)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Asks for its gradient, or stops asking. It returns itself."""
        if requires_grad and self.is_leaf:
            self._part = None  # a leaf has a life of its own
        return capi.require_grad(self) if requires_grad else capi.freeze(self)

    @property
    def is_leaf(self) -> bool:
        """Local. Whether it is not the result of a recorded op."""
        return self._ctx.ask(abi.shg_is_leaf, self._handle)

    @property
    def grad(self) -> Tensor | None:
        """The gradient that backward() has accumulated, if any. Writing to it changes that."""
        if not self._ctx.ask(abi.shg_has_grad, self._handle):
            return None
        gradient = capi.grad_of(self)
        gradient._part = _parts.Gradient(self, self._ctx.passes)
        return gradient

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and (gradient.shape != self.shape or not self.is_leaf):
            raise ArgumentError(f"only a leaf takes a gradient, of its own shape {self.shape}")
        capi.zero_grad(self)
        if gradient is not None:
            self.backward(gradient)

    def backward(self, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
        """Adds its gradient to the `grad` of each leaf that requires one."""
        if gradient is None and (self.numel() != 1 or self.dtype.is_complex):
            raise ArgumentError(
                f"backward: {self.dtype.name} {self.shape} is not one real number; reduce it, or "
                "give `gradient`"
            )
        self._ctx.passes += 1
        capi.backward_with(self, cotangent=gradient, keep_tape=retain_graph)

    def detach(self) -> Tensor:
        """Its values, cut off from the tape."""
        return self.data if self.is_leaf else capi.detach(self)

    @property
    def data(self) -> Tensor:
        """As detach(). Writing to it changes this tensor, off the tape."""
        values = capi.detach(self)
        is_detached = isinstance(self._part, _parts.Detached) and not self.requires_grad
        values._part = self._part if is_detached else _parts.Detached(self)  # so no chain grows
        return values

    @data.setter
    def data(self, values: Tensor) -> None:
        if values.shape != self.shape:
            raise ArgumentError(f"data of shape {values.shape} does not fit shape {self.shape}")
        _parts.overwrite(self, values)

    def copy_(self, src: Operand) -> Tensor:
        """Overwrites it with `src`, broadcast, converted and redistributed to fit."""
        ctx, leaf = self._ctx, self.is_leaf
        new = src if isinstance(src, Tensor) else _creation.tensor(src, dtype=self.dtype, ctx=ctx)
        if not ctx.paused and leaf and self.requires_grad:
            raise UsageError("a leaf that requires a gradient can change only under no_grad()")
        if not ctx.paused and (not leaf or new.requires_grad):
            self._become(new.to(self.dtype).expand(self.shape).redistribute(self.layout))
        else:
            capi.copy(self, new)
        if self._part:
            self._part.write(self, recorded=True)
        return self

    def zero_(self) -> Tensor:
        """Sets every element to zero."""
        return self.copy_(0)

    def uniform_(self, low: float = 0, high: float = 1) -> Tensor:
        """Fills it with numbers that are uniform in [low, high)."""
        return self.copy_(_creation.rand_like(self) * (high - low) + low)

    def normal_(self, mean: float = 0, std: float = 1) -> Tensor:
        """Fills it with normal numbers."""
        return self.copy_(_creation.randn_like(self) * std + mean)

    def __getitem__(self, key: Any) -> Tensor:
        part = _indexing.get(self, key)
        if _indexing.is_basic(key):
            part._part = _parts.Indexed(self, key)
        return part

    def __setitem__(self, key: Any, value: Operand) -> None:
        self.copy_(_indexing.replaced(_parts.latest(self), key, value))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def item(self) -> Any:
        """Its one element as a Python number, on every rank."""
        if self.numel() != 1:
            raise ArgumentError(f"item: a tensor of shape {self.shape} is not one number")
        return capi.item(self) if self.dtype.is_floating_point else self.numpy().item()

    def tolist(self) -> Any:
        """The whole tensor as nested lists, on every rank."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.numel() != 1 or self.dtype.name != "int64":
            raise TypeError("only an int64 tensor of one element is an index")
        return self.item()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        """Local, so it shows this rank's block."""
        if not self._ctx.pointer:
            return "<a tensor of a closed context>"
        facts = [f"dtype={self.dtype.name}"] + ["requires_grad=True"] * self.requires_grad
        if split := [each for each in self.placements if each is not None]:
            facts[:0] = [f"shape={self.shape}", f"split={self.placements}"]
        if "partial" in split or self._ctx.device != "cpu":
            return f"tensor(<see item() or numpy()>, {', '.join(facts)})"
        start = "tensor(block=" if split else "tensor("
        values = np.array2string(self.to_local(), precision=4, separator=", ", prefix=start)
        return f"{start}{values}, {', '.join(facts)})"

    def __array__(self, dtype: Any = None, copy: Any = None) -> _interchange.Array:
        if copy is False:
            raise ValueError(
                "the whole tensor is always a copy; to_local() gives this rank's block"
            )
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the host

    def __deepcopy__(self, memo: object = None) -> Tensor:
        twin = object.__new__(type(self))
        twin._become(capi.detach(self))
        return twin.requires_grad_(self.requires_grad)

    __copy__ = __deepcopy__

    def __reduce__(self) -> Any:
        raise TypeError("a tensor cannot be pickled; pickle its numpy(), or use shardgrad.save()")

    def __invert__(self) -> Tensor:
        return self ^ True

    def __pos__(self) -> Tensor:
        return self

    @property
    def T(self) -> Tensor:
        """With its axes in reverse order."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """With its last two axes swapped."""
        return self.transpose(-2, -1)

    @property
    def real(self) -> Tensor:
        """The real part."""
        return capi.real(self)

    @property
    def imag(self) -> Tensor:
        """The imaginary part."""
        return capi.imag(self)

    def expand_as(self, other: Tensor) -> Tensor:
        """Broadcasts to the shape of `other`."""
        return self.expand(other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """Takes the shape of `other`."""
        return self.reshape(other.shape)

    __hash__ = object.__hash__
    __add__ = __radd__ = _operator(ew.add)
    __mul__ = __rmul__ = _operator(ew.mul)
    __sub__, __rsub__ = _operator(ew.sub), _operator(ew.sub, True)
    __truediv__, __rtruediv__ = _operator(ew.div), _operator(ew.div, True)
    __floordiv__, __rfloordiv__ = _operator(ew.floor_divide), _operator(ew.floor_divide, True)
    __matmul__, __rmatmul__ = _operator(_matmul), _operator(_matmul, True)
    __mod__, __rmod__ = _operator(ew.remainder), _operator(ew.remainder, True)
    __pow__, __rpow__ = _operator(ew.pow), _operator(ew.pow, True)
    __eq__, __ne__ = _operator(ew.eq), _operator(ew.ne)  # type: ignore[assignment]
    __lt__, __le__ = _operator(ew.lt), _operator(ew.le)
    __gt__, __ge__ = _operator(ew.gt), _operator(ew.ge)
    __and__ = __rand__ = _of_bools(ew.logical_and)
    __or__ = __ror__ = _of_bools(ew.logical_or)
    __xor__ = __rxor__ = _of_bools(ew.logical_xor)
    __neg__, __abs__ = ew.neg, ew.abs
    __iadd__ = add_ = _in_place(ew.add)
    __isub__ = sub_ = _in_place(ew.sub)
    __imul__ = mul_ = _in_place(ew.mul)
    __itruediv__ = div_ = _in_place(ew.div)
    __ipow__ = pow_ = _in_place(ew.pow)
    clamp_, masked_fill_ = _in_place(ew.clamp), _in_place(ew.masked_fill)
    index_add_, fill_ = _in_place(_shapes.index_add), copy_

    __dlpack__ = _interchange.to_dlpack
    numpy, to_local, edit = _interchange.numpy, _interchange.to_local, _interchange.edit
    new_zeros, new_ones = _new(_creation.zeros), _new(_creation.ones)
    new_full, new_tensor = _new(_creation.full), _new(_creation.tensor)

    add, sub, mul, div, pow = ew.add, ew.sub, ew.mul, ew.div, ew.pow
    floor_divide, remainder, atan2 = ew.floor_divide, ew.remainder, ew.atan2
    minimum, maximum, clamp, clip = ew.minimum, ew.maximum, ew.clamp, ew.clamp
    eq, ne, lt, le, gt, ge = ew.eq, ew.ne, ew.lt, ew.le, ew.gt, ew.ge
    logical_and, logical_or = ew.logical_and, ew.logical_or
    logical_xor, logical_not, masked_fill = ew.logical_xor, ew.logical_not, ew.masked_fill
    abs, neg, square, sqrt, rsqrt = ew.abs, ew.neg, ew.square, ew.sqrt, ew.rsqrt
    exp, expm1, log, log1p, reciprocal = ew.exp, ew.expm1, ew.log, ew.log1p, ew.reciprocal
    sin, cos, tanh, erf, sigmoid, relu = ew.sin, ew.cos, ew.tanh, ew.erf, ew.sigmoid, ew.relu
    floor, ceil, trunc, sign, sgn = ew.floor, ew.ceil, ew.trunc, ew.sign, ew.sgn
    conj, angle, isfinite, isnan, isinf = ew.conj, ew.angle, ew.isfinite, ew.isnan, ew.isinf
    isclose, allclose, equal = ew.isclose, ew.allclose, ew.equal

    sum, mean, var, std = _reductions.sum, _reductions.mean, _reductions.var, _reductions.std
    max, min, amax, amin = _reductions.max, _reductions.min, _reductions.amax, _reductions.amin
    argmax, argmin, norm = _reductions.argmax, _reductions.argmin, _reductions.norm
    any, all, cumsum = _reductions.any, _reductions.all, _reductions.cumsum
    softmax, log_softmax = _reductions.softmax, _reductions.log_softmax
    logsumexp, matmul, outer = _reductions.logsumexp, _reductions.matmul, _reductions.outer
    dot, mm, bmm = _reductions.dot, _reductions.mm, _reductions.bmm

    clone, reshape, view, view_as = _shapes.clone, _shapes.reshape, _shapes.reshape, reshape_as
    flatten, unflatten, movedim = _shapes.flatten, _shapes.unflatten, _shapes.movedim
    squeeze, unsqueeze, permute = _shapes.squeeze, _shapes.unsqueeze, _shapes.permute
    transpose, t, flip, roll = _shapes.transpose, _shapes.t, _shapes.flip, _shapes.roll
    expand = broadcast_to = _shapes.broadcast_to
    tile = repeat = _shapes.tile
    narrow, select, unbind = _shapes.narrow, _shapes.select, _shapes.unbind
    split, chunk = _shapes.split, _shapes.chunk
    index_select, index_add = _shapes.index_select, _shapes.index_add

    # Last, since these hide Python's own names in the class.
    type_as = to
    double, long, cfloat = _conversion("float64"), _conversion("int64"), _conversion("complex64")
    cdouble = _conversion("complex128")
    float, bool = _conversion("float32"), _conversion("bool")


Context.tensor_type = Tensor
