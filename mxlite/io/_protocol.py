"""What data iterators have in common: descriptions, batches and the base class."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mxlite._runtime import Shape
from mxlite.errors import FailedCheckError


class _NameAndShape(NamedTuple):
    name: str
    shape: Shape


class DataDesc(_NameAndShape):
    """The name, shape, dtype and layout of an input. It unpacks and compares as `(name, shape)`."""

    dtype: DTypeLike
    layout: str | None

    def __new__(cls, name: str, shape: Shape, dtype: DTypeLike = np.float32, layout: str | None = "NCHW") -> "DataDesc":
        description = super().__new__(cls, name, shape)
        description.dtype, description.layout = dtype, layout
        return description

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Return the place of N in `layout`, or -1 if it has none."""
        return (layout if layout is not None else "N").find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, Shape]], types: Iterable[tuple[str, DTypeLike]] | None
    ) -> list["DataDesc"]:
        """Join pairs of name and shape with pairs of name and dtype."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """A list of input arrays and one of labels. The last `pad` examples only fill the batch up."""

    def __init__(
        self,
        data: Sequence[Any] | None,
        label: Sequence[Any] | None = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Sequence[tuple[str, Shape]] | None = None,
        provide_label: Sequence[tuple[str, Shape]] | None = None,
    ) -> None:
        for name, arrays in [("data", data), ("label", label)]:
            if not isinstance(arrays, list | tuple | None):
                raise FailedCheckError(f"DataBatch: {name} is a {type(arrays).__name__}, expected a list of arrays")
        self.data: Any = data
        self.label: Any = label
        self.pad = pad
        self.index = index
        self.bucket_key = bucket_key
        self.provide_data = provide_data
        self.provide_label = provide_label

    def __str__(self) -> str:
        data, label = ([array.shape for array in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of data iterators. A subclass defines `next`, or else `iter_next` and the `get` methods."""

    # Only declared, since subclasses make them attributes or properties as they like.
    provide_data: list[DataDesc]
    provide_label: list[DataDesc]

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> "DataIter":
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """Return the next batch, or raise `StopIteration`."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start another pass over the data."""

    def iter_next(self) -> bool:
        """Move to the next batch, and tell whether there is one."""
        return False

    def getdata(self) -> Any:
        """Return the inputs of the current batch."""

    def getlabel(self) -> Any:
        """Return the labels of the current batch."""

    def getindex(self) -> Any:
        """Return the numbers of the examples in the current batch, if they have any."""

    def getpad(self) -> int | None:
        """Return how many examples only fill the current batch up."""


class BatchIter(DataIter):
    """An iterator that makes whole batches in `_produce`, and serves both ways of reading them."""

    current_batch: DataBatch | None = None

    def _produce(self) -> DataBatch | None:
        """Return the next batch, or None at the end of the pass."""
        raise NotImplementedError

    def iter_next(self) -> bool:
        self.current_batch = self._produce()
        return self.current_batch is not None

    def _current(self) -> DataBatch:
        if self.current_batch is None:
            raise FailedCheckError(f"{type(self).__name__} has no current batch; call reset or iter_next")
        return self.current_batch

    def next(self) -> DataBatch:
        batch = super().next()  # Through the `get` methods, which a subclass may replace.
        current = self._current()
        for name in ("bucket_key", "provide_data", "provide_label"):
            setattr(batch, name, getattr(current, name, None))
        return batch

    def getdata(self) -> Any:
        return self._current().data

    def getlabel(self) -> Any:
        return self._current().label

    def getindex(self) -> Any:
        return self._current().index

    def getpad(self) -> int | None:
        return self._current().pad
