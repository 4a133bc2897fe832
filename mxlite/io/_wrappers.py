"""Iterators that pass on the batches of others."""

import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import TypeAlias

from mxlite._ops.random.seeding import PassSeeds, own_generators
from mxlite.errors import FailedCheckError
from mxlite.io._protocol import BatchIter, DataBatch, DataDesc, DataIter

_Renames: TypeAlias = Sequence[Mapping[str, str]] | None


def _next_batch(source: DataIter) -> DataBatch | None:
    try:
        return source.next()
    except StopIteration:
        return None


class ResizeIter(BatchIter):
    """Makes a pass `size` batches long, starting `data_iter` again whenever it ends."""

    def __init__(self, data_iter: DataIter, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _produce(self) -> DataBatch | None:
        if self.cur == self.size:
            return None
        self.cur += 1
        if (batch := _next_batch(self.data_iter)) is not None:
            return batch
        self.data_iter.reset()
        return _next_batch(self.data_iter)


def _fetch(sources: Sequence[DataIter]) -> Future[list[DataBatch | None]]:
    """Ask the sources in turn. At once, they would draw from the shared random generators in no fixed order."""
    future: Future[list[DataBatch | None]] = Future()

    seeds = PassSeeds.take()  # The reader draws meanwhile, so the thread has generators of its own.

    def run() -> None:
        try:
            with own_generators(), seeds.for_batch(0):
                batches = list(map(_next_batch, sources))
            future.set_result(batches)
        except BaseException as error:
            future.set_exception(error)

    # Not from a pool, whose threads would keep the process alive while a source waits for data.
    threading.Thread(target=run, name="mxlite-prefetch", daemon=True).start()
    return future


def _renamed(groups: list[list[DataDesc]], renames: _Renames) -> list[DataDesc]:
    if renames is None:
        return [item for group in groups for item in group or []]
    if len(renames) != len(groups):
        raise FailedCheckError(f"PrefetchingIter has {len(groups)} iterators, but new names for {len(renames)}")
    return [
        DataDesc(names[item.name], item.shape, item.dtype, item.layout)
        if isinstance(item, DataDesc)
        else DataDesc(*item)
        for group, names in zip(groups, renames, strict=True)
        for item in group or []
    ]


class PrefetchingIter(BatchIter):
    """Joins the batches of one or more iterators, which make their next batches in a thread meanwhile.

    `rename_data` and `rename_label` have a dict of new names for each iterator. What an iterator raises is
    raised to the reader, until `reset`.
    """

    def __init__(
        self, iters: DataIter | list[DataIter], rename_data: _Renames = None, rename_label: _Renames = None
    ) -> None:
        self.iters = iters if isinstance(iters, list) else [iters]
        if not self.iters:
            raise FailedCheckError("PrefetchingIter needs at least one iterator")
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        super().__init__(self.provide_data[0][1][0])
        self._prefetch()

    @property
    def provide_data(self) -> list[DataDesc]:  # type: ignore[override]
        return _renamed([source.provide_data for source in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:  # type: ignore[override]
        return _renamed([source.provide_label for source in self.iters], self.rename_label)

    def _prefetch(self) -> None:
        self._process = os.getpid()
        self._pending = _fetch(self.iters)

    def reset(self) -> None:
        if self._process == os.getpid():
            self._pending.exception()  # Only waits: nobody asked for this batch.
        for source in self.iters:
            source.reset()
        self._prefetch()

    def _produce(self) -> DataBatch | None:
        if self._process != os.getpid():
            raise FailedCheckError("PrefetchingIter lost its threads in a fork; call reset in the new process")
        batches = [batch for batch in self._pending.result() if batch is not None]
        if not batches:
            return None
        first = batches[0]
        if len(batches) < self.n_iter or any(batch.pad != first.pad for batch in batches):
            raise FailedCheckError("PrefetchingIter: its iterators have different numbers of examples")
        data = [array for batch in batches for array in batch.data]
        label = [array for batch in batches for array in batch.label or []]
        # The descriptions are read first, as a source may change them with each batch.
        joined = DataBatch(data, label, first.pad, first.index, None, self.provide_data, self.provide_label)
        self._prefetch()
        return joined
