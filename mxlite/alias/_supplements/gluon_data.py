"""Private names of `mxnet.gluon.data`, on which GluonCV and others build loaders and data sets of their own."""

import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from mxlite.context import Context
from mxlite.gluon.data import default_batchify_fn
from mxlite.gluon.data._datasets import _Transformed as _LazyTransformDataset
from mxlite.gluon.data.vision._published import DownloadedDataset as _DownloadedDataset
from mxlite.nd import NDArray

__all__ = ["ForkingPickler", "_DownloadedDataset", "_LazyTransformDataset", "_MultiWorkerIter", "_as_in_context"]
__all__ += ["default_mp_batchify_fn"]

default_mp_batchify_fn = default_batchify_fn


def _as_in_context(data: Any, ctx: Context) -> Any:
    if isinstance(data, list | tuple):
        return [_as_in_context(part, ctx) for part in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data


class _MultiWorkerIter:
    """Batches from a caller's own `multiprocessing` pool. Subclasses replace `_push_next`, and use these attributes."""

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[..., Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] | None = None,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._timeout = worker_pool, worker_fn, timeout
        self._dataset, self._batchify_fn, self._data_loader = dataset, batchify_fn, data_loader
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            task = indices, self._batchify_fn, self._dataset
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, task)
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> "_MultiWorkerIter":
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        reply = self._data_buffer.pop(min(self._data_buffer)).get(self._timeout)
        return pickle.loads(reply) if self._dataset is None else reply  # Only threads are handed the data set.

    next = __next__
