"""Array files, and batches from them. Each rank reads and writes only its own part of a tensor."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _abi as abi
from . import _values as v
from . import capi
from ._context import Context, Split, context
from ._dtypes import DTypeLike, as_dtype
from ._errors import ArgumentError
from ._tensor import Tensor


class Source:
    """An array in a file, such as "flow.h5:density[:100]", which is read in pieces.

    Several are joined along axis 0.
    """

    def __init__(self, *sources: v.Text, ctx: Context | None = None) -> None:
        self._source = capi.source_open_many(ctx or context(), sources)
        self.shape = capi.source_shape(self._source)
        self.dtype = capi.source_dtype(self._source)
        self.axes = [capi.source_axis_name(self._source, i) for i in range(len(self.shape))]

    def __len__(self) -> int:
        return self.shape[0]

    def _typed(self, dtype: DTypeLike) -> DTypeLike:
        return self.dtype if dtype is None else dtype

    def read(
        self, first: int = 0, count: int | None = None, dtype: DTypeLike = None, split: Split = None
    ) -> Tensor:
        """`count` samples, which are the entries of axis 0, from `first` on."""
        count = len(self) - first if count is None else count
        return capi.source_read(self._source, first, count, self._typed(dtype), split)

    def gather(
        self,
        samples: Sequence[int] | None,
        starts: Sequence[int] | None = None,
        frames: int = 1,
        dtype: DTypeLike = None,
        split: Split = None,
    ) -> Tensor:
        """A batch whose entry i is source[samples[i], starts[i] : starts[i] + frames].

        Without `starts`, the entries are whole samples. Without `samples`, axis 0 is time.
        """
        ctx, given = self._source._ctx, [each for each in (samples, starts) if each is not None]
        lists = [
            None if each is None else v.array(c.c_int64, [v.int64(i) for i in each])
            for each in (samples, starts)
        ]
        source, count = ctx.address(self._source, capi.Source), v.common_length(*given or [()])
        code, layout = as_dtype(self._typed(dtype)).code, ctx.layout(split)
        return ctx.op(
            abi.shg_source_gather, (), source, count, *lists, v.int64(frames), code, layout
        )

    def close(self) -> None:
        """Local. Closes the file without waiting for Python to."""
        self._source.close()


class File(Mapping[str, Tensor]):
    """The arrays of a file of any format, by name. Each is read when it is asked for."""

    def __init__(self, path: v.Text, ctx: Context | None = None) -> None:
        self._file = capi.file_open(ctx or context(), path)
        found = [capi.file_array(self._file, i) for i in range(capi.file_count(self._file))]
        self.arrays: dict[str, dict[str, Any]] = {each["name"]: each for each in found if each}

    def read(self, name: str, dtype: DTypeLike = None, split: Split = None) -> Tensor:
        """The whole of one array."""
        own = self.arrays[name]["dtype"]
        return capi.file_read(self._file, name, own if dtype is None else dtype, split)

    __getitem__ = read

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def metadata(self, key: str) -> str | None:
        """Local. A value from a safetensors file's metadata."""
        return capi.file_metadata(self._file, key)

    def close(self) -> None:
        """Local. Closes the file without waiting for Python to."""
        self._file.close()


def load(
    source: v.Text, dtype: DTypeLike = None, split: Split = None, ctx: Context | None = None
) -> Tensor:
    """The whole of a source, such as "x.npy" or "ns.mat:u[:1000]". File reads several arrays."""
    ctx = ctx or context()
    return capi.load(ctx, source, Source(source, ctx=ctx).dtype if dtype is None else dtype, split)


def save(
    obj: Tensor | Mapping[str, Tensor], path: v.Text, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes a tensor as a .npy file, or a dict of them as a safetensors file."""
    if isinstance(obj, Tensor):
        if metadata:
            raise ArgumentError("save: a .npy file has no metadata; save a dict of tensors")
        return capi.save(obj, path)
    tensors: list[Any] = [{"name": name, "tensor": tensor} for name, tensor in obj.items()]
    notes = [{"key": key, "value": value} for key, value in (metadata or {}).items()]
    capi.save_many(tensors[0]["tensor"].ctx if tensors else context(), path, tensors, notes)


class Loader:
    """Gives a tuple of tensors for each batch of an epoch, with a tensor from each source.

    The order depends only on the seed and the epoch, and never on the ranks. After a checkpoint is
    loaded, or a loop is left early, the next loop goes on with the rest of that epoch.
    """

    def __init__(
        self,
        *sources: Source | v.Text,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        dtype: DTypeLike = None,
        split: Split = None,
        ctx: Context | None = None,
    ) -> None:
        self.sources = [
            each if isinstance(each, Source) else Source(each, ctx=ctx) for each in sources
        ]
        if not sources or batch_size < 1:
            raise ArgumentError("a loader needs a source, and a batch_size of 1 or more")
        samples = v.common_length(*(range(len(source)) for source in self.sources))
        self._batches = samples // batch_size if drop_last else -(-samples // batch_size)
        self._dtype, self._split = dtype, split
        options = {
            "batch": batch_size,
            "seed": seed,
            "in_order": not shuffle,
            "drop_last": drop_last,
        }
        self._loader = capi.loader_new(self.sources[0]._source._ctx, samples, **options)
        self._size = 0

    def __len__(self) -> int:
        return self._batches

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        while size := capi.loader_next(self._loader):
            self._size = size
            yield tuple(
                capi.loader_read(
                    self._loader, source._source, source._typed(self._dtype), self._split
                )
                for source in self.sources
            )
        self._size = 0

    @property
    def epoch(self) -> int:
        """Local. The number of epochs that have ended."""
        return capi.loader_tell(self._loader)["epoch"]

    @property
    def samples(self) -> list[int]:
        """Local. The sample numbers of the current batch."""
        ctx = self._loader._ctx
        found = ctx.call_local(abi.shg_loader_samples, ctx.address(self._loader, capi.Loader))
        return found[: self._size] if found else []
