"""Data sets: samples by index, and views that select or transform them."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError
from mxlite.gluon.data._samplers import FilterSampler, Sampler
from mxlite.nd import NDArray
from mxlite.recordio import MXIndexedRecordIO


class Dataset:
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def filter(self, fn: Callable[[Any], object]) -> "Dataset":
        """Return the samples for which `fn` is true."""
        return _Selection(self, FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """Return part `index` of `num_shards` consecutive parts. The first ones may be longer by a sample."""
        if not 0 <= index < num_shards:
            raise FailedCheckError(f"index is {index}, expected at least 0 and less than num_shards, {num_shards}")
        size, longer = divmod(len(self), num_shards)
        return _Selection(self, range(*(part * size + min(part, longer) for part in (index, index + 1))))

    def take(self, count: int | None) -> "Dataset":
        """Return up to `count` samples from the start, or all for None."""
        if count is not None and count < 0:
            raise FailedCheckError(f"count is {count}, expected at least 0")
        return _Selection(self, range(len(self))[:count])

    def sample(self, sampler: Sampler) -> "Dataset":
        """Return the samples that one pass of `sampler` picks."""
        if not isinstance(sampler, Sampler):
            raise InvalidTypeError(f"sampler is a {type(sampler).__name__}, expected a gluon.data.Sampler")
        return _Selection(self, sampler)

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """Return `fn` of each sample, or of a tuple's items: on each access if `lazy`, or else once and now."""
        view = _Transformed(self, fn)
        return view if lazy else SimpleDataset([view[index] for index in range(len(view))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """Do as `transform` to the first item of each sample, and so leave labels alone."""
        return self.transform(functools.partial(_apply_to_first, fn), lazy)


def _apply_to_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class SimpleDataset(Dataset):
    """The items of a list, an array or the like."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _Transformed(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        self._data, self._fn = data, fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _Selection(Dataset):
    def __init__(self, dataset: Dataset, indices: Iterable[int]) -> None:
        self._dataset, self._indices = dataset, list(iter(indices))

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class ArrayDataset(Dataset):
    """Tuples of an item from each of several arrays, lists or data sets of one length, or the items of just one."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise FailedCheckError(f"the arrays have lengths {lengths}, expected one or more of the same length")
        # An item of a vector would have shape (1,), and a batch of labels would then be a column.
        self._data = [column.asnumpy() if type(column) is NDArray and column.ndim == 1 else column for column in args]

    def __getitem__(self, idx: Any) -> Any:
        items = [column[idx] for column in self._data]
        return tuple(items) if len(items) > 1 else items[0]

    def __len__(self) -> int:
        return len(self._data[0])


class RecordFileDataset(Dataset):
    """The records of a `.rec` file, as bytes. Its `.idx` file must lie beside it."""

    def __init__(self, filename: PathLike) -> None:
        self.filename, self.idx_file = filename, f"{os.path.splitext(filename)[0]}.idx"
        self._record = MXIndexedRecordIO(self.idx_file, filename, "r")

    def __getitem__(self, idx: Any) -> Any:
        return self._record.read_idx(self._record.keys[idx])

    def __len__(self) -> int:
        return len(self._record.keys)
