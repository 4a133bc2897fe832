"""Making batches of a data set, in order, on the caller's thread or ahead of it."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._ops.random.seeding import PassSeeds
from mxlite._runtime.dialect import handed_out
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError
from mxlite.gluon.data._samplers import BatchSampler, RandomSampler, SequentialSampler
from mxlite.gluon.data._workers import Processes, Receipt, Threads

_MOST_PREFETCHED = 128  # Each batch under way holds a file open, and a process may often have only 256.


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, keeping their dtype. Tuples give a list, with a batch for each item."""
    if isinstance(data[0], nd.NDArray) and (data[0].ndim or all(isinstance(sample, nd.NDArray) for sample in data)):
        return nd.stack(*data) if data[0].ndim else nd.concat(*(sample._view((1,)) for sample in data), dim=0)
    if isinstance(data[0], tuple):
        if len(lengths := set(map(len, data))) > 1:
            raise InvalidValueError(f"the samples are tuples of lengths {sorted(lengths)}, expected one length")
        return [default_batchify_fn(column) for column in zip(*data, strict=True)]
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise InvalidValueError(f"the samples differ in shape; resize them, or pad in a batchify_fn: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InvalidTypeError(f"a sample holds {data[0]!r:.60}, expected numbers; other things need a batchify_fn")
    return handed_out(nd.array(values, dtype=values.dtype))


class DataLoader:
    """Batches of `dataset`, which `batchify_fn` makes from lists of samples.

    The indices come from `batch_sampler`, or else in lists of `batch_size` (see `BatchSampler` for `last_batch`) from
    `sampler`, which by default counts up or, with `shuffle`, shuffles.

    `num_workers` forked processes, or threads with `thread_pool`, keep `prefetch` batches ahead, by default two each.
    They last for one pass. The order is kept, a worker's error is raised here, and so is one after `timeout` seconds
    without the next batch. `pin_memory`, `pin_device_id` and `auto_reload` have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if not timeout > 0:
            raise FailedCheckError(f"timeout is {timeout}, expected a positive number of seconds")
        if shuffle and sampler is not None:
            raise InvalidValueError("shuffle and sampler are both given, expected at most one")
        if batch_sampler is not None:
            if shuffle or any(option is not None for option in (batch_size, sampler, last_batch)):
                raise InvalidValueError(
                    "batch_sampler is given, so batch_size, shuffle, sampler and last_batch cannot be"
                )
        elif batch_size is None:
            raise InvalidValueError("neither batch_size nor batch_sampler is given, expected one")
        else:
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._pin_memory = pin_memory  # Subclasses, such as GluonCV's, read it.
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers, self._thread_pool, self._timeout = max(num_workers, 0), thread_pool, timeout
        self._prefetch = min(max(2 * num_workers if prefetch is None else int(prefetch), 0), _MOST_PREFETCHED)

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._num_workers == 0:
            for indices in self._batch_sampler:
                yield handed_out(self._load(indices))
            return
        kind = Threads if self._thread_pool else Processes
        load = functools.partial(self._load_seeded, PassSeeds.take())
        with contextlib.closing(kind(load, self._num_workers, self._prefetch + 1, self._timeout)) as workers:
            under_way: deque[Receipt] = deque()
            for number, indices in enumerate(self._batch_sampler):
                under_way.append(workers.submit((number, list(indices))))
                if len(under_way) > self._prefetch:
                    yield handed_out(under_way.popleft()())
            while under_way:
                yield handed_out(under_way.popleft()())

    def _load_seeded(self, seeds: PassSeeds, task: tuple[int, Sequence[Any]]) -> Any:
        number, indices = task
        with seeds.for_batch(number):
            return self._load(indices)

    def _load(self, indices: Sequence[Any]) -> Any:
        return self._batchify_fn([self._dataset[index] for index in indices])
