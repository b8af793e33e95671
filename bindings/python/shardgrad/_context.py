"""The context, through which every call to the library goes.

Python may collect a tensor on any thread, in the middle of a call, and at another time on each
rank. So a dead tensor's handle only joins a list, and the next call frees it. Freeing never
communicates.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes as c
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn

from . import _abi as abi
from . import _values as v
from ._errors import BY_STATUS, ArgumentError, Error, UsageError
from ._library import declare

if TYPE_CHECKING:
    from ._tensor import Tensor

_open = declare("shg_python_open", c.c_void_p, c.POINTER(c.c_int), c.POINTER(abi.shg_ctx_opts))
_mpi_version = declare("shg_python_mpi_version", c.c_char_p)
_abort = declare("shg_python_abort", None)
_fail = declare("shg_python_fail", None, abi.shg_tensor, c.c_char_p, c.c_size_t)

NO_TENSOR = abi.shg_tensor()
LENT = b"this rank has closed the context\0"
PLACEMENTS: dict[Any, int] = {None: abi.SHG_REPLICATE, "partial": abi.SHG_PARTIAL}
Placement = int | None | Literal["partial"]

OPEN: list[Context] = []  # in the order of opening
DEFAULTS: list[Context] = []  # the last is the default


class Context:
    """A mesh of ranks, and a device. `with Context(...)` makes it the default, and then closes it.

    comm: an mpi4py communicator; default: all ranks.
    mesh: the ranks along each axis; default: the communicator's Cartesian shape, or one axis.
    threads: default: OMP_NUM_THREADS, or a fair share of the host's cores.
    check_nan: raise NaNError at the first op that yields a NaN.
    """

    tensor_type: ClassVar[type[Tensor]]

    def __init__(
        self,
        comm: Any = None,
        mesh: v.Dims = (),
        *,
        device: Literal["cpu", "cuda"] = "cpu",
        threads: int = 0,
        seed: int = 0,
        check_nan: bool = False,
        allow_tf32: bool = False,
        timed_plans: bool = False,
    ) -> None:
        opts = abi.shg_ctx_opts(
            size=c.sizeof(abi.shg_ctx_opts),
            seed=v.uint64(seed),
            mesh=v.fixed_array(c.c_int32, abi.SHG_MAX_MESH, v.int32, v.integers(mesh)),
            device=v.choice(abi.shg_device_kind, device),
            threads=v.int32(threads),
            check_nan=check_nan,
            allow_tf32=allow_tf32,
            timed_plans=timed_plans,
        )
        self.pointer: int | None = _open(_fortran_handle(comm), opts)
        if status := abi.shg_check(self.pointer):
            error = self._error(status)
            abi.shg_close(self.pointer)
            raise error
        self._address = self.pointer  # which outlasts `pointer`, if the memory must
        self.device = device
        self.rank: int = abi.shg_rank(self.pointer)
        self.ranks: int = abi.shg_ranks(self.pointer)
        self.threads: int = abi.shg_threads(self.pointer)
        self.mesh = v.as_tuple(abi.shg_mesh(self.pointer))
        self.coords = v.as_tuple(abi.shg_mesh_coords(self.pointer))
        self.dead: list[tuple[Any, Any]] = []  # each is a function that frees, and its argument
        self.paused = False  # whether this object has called shg_no_grad_begin()
        self.passes = 0  # backward passes so far
        self._lock = threading.RLock()
        self._layouts: dict[Any, int] = {}
        self._depth = 0  # of callbacks
        self._raised: BaseException | None = None  # by a callback
        self._handed_over: list[Any] = []  # what the callbacks' results of this call need
        self._scalar = abi.shg_zeros(self.pointer, abi.SHG_F32, v.dims(()), None)
        self._loans: weakref.WeakSet[Loan] = weakref.WeakSet()
        self._process = os.getpid()
        OPEN.append(self)
        if self.ranks > 1 and not isinstance(sys.excepthook, _AbortJob):
            sys.excepthook = _AbortJob(sys.excepthook)

    def close(self) -> None:
        """Frees the context and all that it owns. Every rank calls it, or exits.

        If an array on any rank still uses a tensor's memory, the memory is freed at exit.
        """
        with self._lock:
            if self._depth:
                raise UsageError("a context cannot be closed from a function that it is calling")
            DEFAULTS[:] = [each for each in DEFAULTS if each is not self]
            if self.pointer and not self._lends_on_any_rank():
                self._free()
            self.pointer = None

    def _lends_on_any_rank(self) -> bool:
        """A rank that lends fails on purpose, so that all of them learn of it."""
        if self._loans:
            _fail(self._scalar, LENT, len(LENT))
        return abi.shg_clear_error(self.pointer) != abi.SHG_OK

    def _free(self) -> None:
        OPEN.remove(self)
        self.pointer = None
        abi.shg_close(self._address)

    def __enter__(self) -> Context:
        DEFAULTS.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<shardgrad.Context: rank {self.rank} of mesh {self.mesh}, on {self.device}>"

    def __deepcopy__(self, memo: object) -> Context:
        return self

    def counters(self) -> dict[str, int]:
        """Local. This rank's traffic and memory, such as "bytes_sent" and "bytes_live"."""
        counters = abi.shg_counter.items()
        return {name: self.call_local(abi.shg_count, self.pointer, i) for name, i in counters}

    def reset_counters(self) -> None:
        """Local. Zeroes the totals, and lowers the peak to what is in use now."""
        self.call_local(abi.shg_reset_counters, self.pointer)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """If the block raises on some ranks, the others raise Error too, by its end."""
        try:
            yield
        except Exception as error:
            if getattr(error, "_agreed", False):
                raise
            self._fail_with(error)
            self._raise()
        self.call(abi.shg_rank, self.pointer)

    # The rest is for the package's own modules.

    def _prepare(self) -> None:
        if not self.pointer:
            raise UsageError("the context has been closed")
        while self.dead:
            free, argument = self.dead.pop()
            free(argument)
        if self._handed_over and not self._depth:
            self._handed_over = []

    def call(self, function: Any, *arguments: Any) -> Any:
        """Calls a collective function. The ranks then agree, so that all raise from this call."""
        with self._lock:
            self._prepare()
            result = function(*arguments)
            if abi.shg_check(self.pointer):
                self._raise()
            return result

    def op(self, function: Any, sources: tuple[Any, ...], *arguments: Any) -> Tensor:
        """As call(), for a function that makes a tensor from the tensors `sources`."""
        with self._lock:
            self._prepare()
            result = self.adopt(function(*arguments), sources)
            if abi.shg_check(self.pointer):
                self._raise()
            return result

    def op_many(self, call: Callable[[Any], Any], sources: Any, count: int) -> tuple[Tensor, ...]:
        """As op(), for a function that fills an array of `count` tensors."""
        with self._lock:
            self._prepare()
            handles = (abi.shg_tensor * count)()
            call(handles)
            results = tuple(self.adopt(handle, sources) for handle in handles)
            if abi.shg_check(self.pointer):
                self._raise()
            return results

    def call_local(self, function: Any, *arguments: Any) -> Any:
        with self._lock:
            self._prepare()
            result = function(*arguments)
            if abi.shg_block_of(self._scalar, None):  # this rank's own status, with no agreement
                self._raise()
            return result

    def ask(self, function: Any, handle: Any) -> Any:
        """Calls a local function that cannot fail on a live tensor."""
        with self._lock:
            if not self.pointer:
                raise UsageError("the context has been closed")
            return function(handle)

    def _error(self, status: int) -> Error:
        return BY_STATUS.get(status, Error)(v.string(abi.shg_error(self.pointer)))

    def _raise(self) -> NoReturn:
        # Inside a callback the failure must stay in force, so that the engine's own call fails.
        status = (abi.shg_check if self._depth else abi.shg_clear_error)(self.pointer)
        error, self._raised = self._raised or self._error(status), None
        vars(error)["_agreed"] = True
        try:
            raise error
        finally:
            del error  # or this frame and the traceback would keep the callers' tensors alive

    def _fail_with(self, error: BaseException) -> None:
        self._raised = self._raised or error
        message = v.message(error) + b"\0"
        _fail(self._scalar, message, len(message))

    def callback(self, function: Callable[..., None]) -> Callable[..., None]:
        """For C to call. An exception fails the context, and is raised again when C returns."""

        def guarded(*arguments: Any) -> None:
            paused, self.paused = self.paused, False  # the engine decides what is recorded here
            self._depth += 1
            try:
                function(*arguments)
            except BaseException as error:
                self._fail_with(error)
            finally:
                self._depth -= 1
                self.paused = paused

        return guarded

    def lend(self, pinned: Tensor) -> Loan:
        loan = Loan(pinned)
        self._loans.add(loan)
        return loan

    def keep_exception(self, error: BaseException) -> None:
        """Has the failure that a kernel is about to report raise `error` on this rank."""
        self._raised = self._raised or error

    def adopt(self, handle: Any, sources: Sequence[Any] = ()) -> Tensor:
        """A tensor that owns `handle`. If it is on the tape, it holds what `sources` hold."""
        result = object.__new__(self.tensor_type)
        result._ctx, result._handle = self, handle
        if self._depth:
            abi.shg_keep(handle)
        needs = self._handed_over
        for source in sources:
            if source is not None and source._needs is not None:
                needs = [*needs, source._needs]
        if needs and abi.shg_requires_grad(handle):
            distinct = tuple({id(each): each for each in needs}.values())
            result._needs = distinct if len(distinct) > 1 else distinct[0]
        return result

    def borrow(self, handle: Any, owner: object) -> Tensor:
        """A tensor whose handle `owner` frees."""
        result = object.__new__(self.tensor_type)
        result._ctx, result._handle, result._owner = self, handle, owner
        return result

    def borrow_all(self, handles: Any, count: int) -> list[Tensor]:
        """A callback's arguments. The engine refuses their handles once it has freed them."""
        return [
            self.borrow(abi.shg_tensor.from_buffer_copy(handles[i]), self) for i in range(count)
        ]

    def hand_over(self, result: Tensor | None) -> Any:
        """A callback's result, as a new handle that the engine's scope frees."""
        if result is None:
            return NO_TENSOR
        handle = self.handle(result)
        if result._needs is not None:
            self._handed_over.append(result._needs)
        return abi.shg_cast(handle, abi.shg_dtype_of(handle))

    def handle(self, x: Tensor | None) -> Any:
        if type(x) is self.tensor_type and x._ctx is self:
            return x._handle
        return NO_TENSOR if x is None else self._own(x, self.tensor_type)._handle

    def address(self, given: Object | None, kind: type[Object]) -> int | None:
        if given is not None and not self._own(given, kind):
            raise UsageError(f"the {kind.__name__} is absent, or has been closed")
        return None if given is None else given._pointer

    def _own(self, given: Any, kind: type) -> Any:
        if not isinstance(given, kind):
            raise TypeError(f"expected a shardgrad {kind.__name__}, not {type(given).__name__}")
        if given._ctx is not self:  # type: ignore[attr-defined]
            raise UsageError(f"this {kind.__name__} belongs to another context")
        return given

    def layout(self, split: Split) -> int | None:
        if split is None:
            return None
        if isinstance(split, Layout):
            return self._own(split, Layout)._pointer
        given = tuple(split) if isinstance(split, list | tuple) else (split,) * len(self.mesh)
        if given not in self._layouts:
            placements: list[Any] = [PLACEMENTS.get(each, each) for each in given]
            if any(isinstance(each, str) for each in placements):
                raise ArgumentError(f'a placement is an axis, None or "partial"; got {split!r}')
            self._layouts[given] = self.call_local(abi.shg_split, self.pointer, v.dims(placements))
        return self._layouts[given]


class Loan:
    """A pinned tensor whose memory an array uses."""

    def __init__(self, pinned: Tensor) -> None:
        self.pinned = pinned


class Object:
    """Something of the library's, such as an optimiser, that keeps its `parents` alive."""

    _free: ClassVar[Any] = None

    def __init__(self, ctx: Context, pointer: int, parents: Any = (), owned: bool = False) -> None:
        self._ctx, self._pointer, self._parents, self._owned = ctx, pointer, parents, owned

    def close(self) -> None:
        """Frees it without waiting for Python to."""
        if self._owned and self._pointer:
            self._ctx.dead.append((type(self)._free, self._pointer))
            self._pointer = 0

    __del__ = close

    def __bool__(self) -> bool:
        """False once it is closed, or what it is a part of is; and where C gave a null pointer."""
        return bool(self._pointer) and (self._owned or all(self._parents))

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a shardgrad {type(self).__name__} cannot be copied or pickled")


class Layout(Object):
    """Where a tensor's numbers are kept, shard sizes included. shardgrad.layout() makes one."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._pointer == other._pointer

    def __hash__(self) -> int:
        return hash(self._pointer)


Split = Placement | Sequence[Placement] | Layout


def context_of(given: Any) -> Context:
    try:
        return given._ctx
    except AttributeError:
        if isinstance(given, Context):
            return given
        raise TypeError(f"expected a shardgrad Tensor, not {type(given).__name__}") from None


def _fortran_handle(comm: Any) -> Any:
    if comm is None:
        return None
    if not hasattr(comm, "py2f"):
        raise TypeError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    theirs = sys.modules["mpi4py.MPI"].Get_library_version().strip("\0").splitlines()[0]
    ours = _mpi_version().decode().splitlines()[0]
    if theirs.split() != ours.split():
        raise UsageError(
            f"mpi4py uses {theirs}, but shardgrad uses {ours}; build both with one MPI"
        )
    return c.c_int(comm.py2f())


def init(comm: Any = None, mesh: v.Dims = (), **options: Any) -> Context:
    """Opens a Context with these arguments, and makes it the default."""
    return Context(comm, mesh, **options).__enter__()


def context() -> Context:
    """The default context. If there is none, it opens one on all ranks."""
    return DEFAULTS[-1] if DEFAULTS else init()


def rank() -> int:
    """This rank's number in the default context."""
    return context().rank


def ranks() -> int:
    """The number of ranks in the default context."""
    return context().ranks


class _AbortJob:
    """Ends the job at an uncaught exception, since other ranks may be waiting for this one."""

    def __init__(self, report: Callable[..., Any]) -> None:
        self.report, self.process = report, os.getpid()

    def __call__(self, *exception: Any) -> None:
        self.report(*exception)
        if self.process == os.getpid() and not hasattr(sys, "ps1"):
            sys.stdout.flush()
            sys.stderr.flush()
            _abort()


@atexit.register
def _close_all() -> None:
    for ctx in OPEN[::-1]:
        if ctx._process == os.getpid():
            ctx._free()
