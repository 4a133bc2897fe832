"""Batches from arrays in memory."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from mxlite import nd
from mxlite._ops.checks import check_at_least
from mxlite._runtime.attributes import parse
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError
from mxlite.io._protocol import BatchIter, DataBatch, DataDesc
from mxlite.nd import NDArray

_Named = list[tuple[str, NDArray]]


def _as_array(source: Any) -> NDArray:
    """All but NDArrays become float32, as in MXNet. Integers that this would change, such as ids, become int64."""
    if isinstance(source, NDArray):
        return source
    rounded, values = nd.array(source), np.asarray(source)
    if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64) and (rounded.asnumpy() != values).any():
        return nd.array(values, dtype=np.int64)
    return rounded


def _named(arrays: Any, name: str) -> _Named:
    """Return a list's arrays in its order, and a dict's in that of their names."""
    if arrays is None:
        return []
    if hasattr(arrays, "shape"):
        arrays = [arrays]
    if isinstance(arrays, list | tuple):
        return [(name if len(arrays) == 1 else f"_{n}_{name}", _as_array(item)) for n, item in enumerate(arrays)]
    if not isinstance(arrays, Mapping):
        raise InvalidTypeError(f"{name} is a {type(arrays).__name__}, expected an array, or a list or dict of arrays")
    return [(key, _as_array(arrays[key])) for key in sorted(arrays)]


class NDArrayIter(BatchIter):
    """Batches of `data` and `label`, each an array, or a list or dict of arrays. `shuffle` draws on `numpy.random`.

    A last batch that is not full is filled up from the start ("pad"), dropped ("discard"), or kept to begin
    the next pass ("roll_over").
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(parse("batch_size", batch_size, int))
        check_at_least(1, batch_size=self.batch_size)
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        self.shuffle, self.layout = shuffle, layout
        self.last_batch_handle = parse("last_batch_handle", last_batch_handle, Literal["pad", "discard", "roll_over"])
        self._axis = DataDesc.get_batch_axis(layout)
        self.num_data = self._count_examples()
        self.data_list = [array for _, array in self.data + self.label]
        self.num_source = len(self.data_list)
        self.idx = self._order = np.arange(self.num_data)
        self._left_over = self._order[:0]
        self._begin_pass()

    def _count_examples(self) -> int:
        if not self.data:
            raise FailedCheckError("NDArrayIter: data holds no array")
        shapes = [(name, array.shape) for name, array in self.data + self.label]
        counts = {shape[self._axis] if 0 <= self._axis < len(shape) else -1 for _, shape in shapes}
        if len(counts) > 1 or -1 in counts:
            raise InvalidValueError(f"NDArrayIter: the shapes {shapes} do not share the axis N of {self.layout!r}")
        return counts.pop()

    def _describe(self, arrays: _Named) -> list[DataDesc]:
        axis = self._axis
        return [
            DataDesc(name, (*array.shape[:axis], self.batch_size, *array.shape[axis + 1 :]), array.dtype, self.layout)
            for name, array in arrays
        ]

    @property
    def provide_data(self) -> list[DataDesc]:  # type: ignore[override]
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:  # type: ignore[override]
        return self._describe(self.label)

    def reset(self) -> None:
        self._begin_pass()

    def hard_reset(self) -> None:
        """Start another pass, without the examples that rolled over."""
        self._left_over = self._order[:0]
        self._begin_pass()

    def _begin_pass(self) -> None:
        if self.shuffle:  # Permutations pile up as in MXNet, so that a seed gives the same batches.
            self.idx = np.random.permutation(self.idx)
            self._order = self._order[self.idx]
        self._rows = np.concatenate([self._left_over, self._order])
        self._left_over = self._order[:0]
        self.cursor = -self.batch_size

    def _produce(self) -> DataBatch | None:
        self.cursor += self.batch_size
        rows = self._rows[self.cursor : self.cursor + self.batch_size]
        if not len(rows):
            return None
        pad = self.batch_size - len(rows)
        if pad and self.last_batch_handle != "pad":
            self._left_over = rows if self.last_batch_handle == "roll_over" else rows[:0]
            return None
        indices = nd.array(np.concatenate([rows, np.resize(self._order[:pad], pad)]), dtype=np.int64)
        data, label = (
            [nd.take(array, indices, axis=self._axis) for _, array in named] for named in (self.data, self.label)
        )
        rolled_over = len(self._rows) - self.num_data if self.cursor == 0 else 0
        return DataBatch(data, label, pad or rolled_over)
