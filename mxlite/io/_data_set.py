"""What the iterators over files share: their keyword arguments, and the order and wrapping of batches."""

import dataclasses
import os
import warnings
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mxlite import nd
from mxlite._ops.checks import check_at_least
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Shape
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidTypeError, InvalidValueError, suggestion
from mxlite.io._protocol import BatchIter, DataBatch, DataDesc

Values: TypeAlias = np.ndarray[Any, Any]

# These tuned MXNet's buffers and messages, and change no result.
_IGNORED = {"ctx", "device_id", "prefetch_buffer", "silent", "verbose"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    batch_size: int
    data_name: str = "data"
    label_name: str = "softmax_label"
    dtype: DType = FLOAT32
    round_batch: bool = True
    shuffle: bool = False
    seed: int = 0
    num_parts: int = 1
    part_index: int = 0

    def overruled(self) -> dict[str, str]:
        """Give the options that others leave without effect, and why."""
        return {}


_Kind = TypeVar("_Kind", bound=Options)


def parse_options(kind: type[_Kind], iterator: str, arguments: dict[str, Any]) -> _Kind:
    """Return the `arguments`, which may be strings, as a `kind`. None stands for the default."""
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    values = {}
    for name, value in arguments.items():
        if name not in fields and name not in _IGNORED:  # MXNet ignored these in silence, so scripts have them.
            warnings.warn(f"{iterator} ignores its argument {name!r}.{suggestion(name, fields)}", stacklevel=3)
        elif name in fields and value is not None:
            values[name] = parse(name, os.fspath(value) if isinstance(value, os.PathLike) else value, fields[name].type)
    if missing := [
        name for name, field in fields.items() if field.default is dataclasses.MISSING and name not in values
    ]:
        raise InvalidTypeError(f"{iterator} needs {' and '.join(missing)}")
    options = kind(**values)
    check_at_least(1, batch_size=options.batch_size)
    if not 0 <= options.part_index < options.num_parts:
        raise InvalidValueError(f"part_index is {options.part_index}, expected 0 to {options.num_parts - 1}")
    for name, reason in options.overruled().items():
        if getattr(options, name) != fields[name].default:
            warnings.warn(f"{iterator} ignores its argument {name!r}, as {reason}", stacklevel=3)
    return options


class DataSetIter(BatchIter):
    """Batches of `count` numbered examples, which a subclass reads in `_read`, or as NDArrays in `_arrays`.

    The last batch is filled up from the next pass, and `pad` counts the filling. Under `round_batch`
    that pass then goes on after the examples that it lent.
    """

    def __init__(self, options: Options, count: int, data: tuple[Shape, DType], label: tuple[Shape, DType]) -> None:
        super().__init__(options.batch_size)
        first, end = (count * part // options.num_parts for part in (options.part_index, options.part_index + 1))
        if first == end:
            raise InvalidValueError(
                f"part {options.part_index} of {options.num_parts} has none of the {count} examples"
            )
        self._examples = np.arange(first, end)
        self._carries_on = options.round_batch
        self._shuffler = np.random.default_rng(options.seed % 2**64) if options.shuffle else None
        label_shape = () if label[0] == (1,) else label[0]
        self.provide_data = [DataDesc(options.data_name, (self.batch_size, *data[0]), data[1].type)]
        self.provide_label = [DataDesc(options.label_name, (self.batch_size, *label_shape), label[1].type)]
        self._remaining = self._new_pass()
        self._next_pass: Values | None = None

    def _read(self, examples: Values) -> tuple[Values, Values]:
        """Return the data and the labels of `examples`."""
        raise NotImplementedError

    def _arrays(self, examples: Values) -> list[nd.NDArray]:
        return [
            nd.array(values.reshape(description.shape), dtype=values.dtype)
            for values, description in zip(self._read(examples), self.provide_data + self.provide_label, strict=True)
        ]

    def _new_pass(self) -> Values:
        return self._examples if self._shuffler is None else self._shuffler.permutation(self._examples)

    def reset(self) -> None:
        self._remaining = self._new_pass() if self._next_pass is None else self._next_pass
        self._next_pass = None

    def _produce(self) -> DataBatch | None:
        examples, self._remaining = np.split(self._remaining, [self.batch_size])
        if not len(examples):
            return None
        if pad := self.batch_size - len(examples):
            following = self._new_pass()
            examples = np.concatenate([examples, np.resize(following[:pad], pad)])
            if self._carries_on and self.batch_size < len(following):
                self._next_pass = following[pad:]
        data, label = self._arrays(examples)
        return DataBatch([data], [label], pad, examples.astype(np.uint64))
