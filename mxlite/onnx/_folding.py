"""How much a model may compute from its constants at load. What does not fit is computed by each run that needs it."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

from mxlite.onnx import _schemas
from mxlite.onnx._model import library
from mxlite.onnx._table import np

_FREE_BYTES = 1 << 30
_BYTES_PER_STORED_BYTE = 8  # Weights may be widened from bytes, and then rearranged.
_MOST_IN_SHAPE = 64  # Elements of an input whose values may decide a result's shape.


class Allowance:
    """The bytes that are left. A file of a hundred bytes can describe a constant of any size."""

    def __init__(self) -> None:
        self._left = _FREE_BYTES
        self._counted: weakref.WeakSet[Any] = weakref.WeakSet()

    def admits(self, node: Any, opset: int, inputs: Sequence[Any]) -> bool:
        """Tell whether there is room for a node's results. Its `inputs` are `Value`s that are constant."""
        for each in inputs:
            if each not in self._counted:
                self._counted.add(each)
                self._left += _BYTES_PER_STORED_BYTE * _bytes_of(each.constant)
        small = {
            name: library().numpy_helper.from_array(each.constant.asnumpy())
            for name, each in zip(node.input, inputs, strict=True)
            if isinstance(each.constant, np.ndarray) and each.constant.size <= _MOST_IN_SHAPE
        }
        types = _schemas.output_types(node, opset, [each.type for each in inputs], small)
        return sum(map(_least_bytes, types.values())) <= self._left

    def spend(self, results: Sequence[Any]) -> None:
        self._counted.update(results)
        self._left = max(self._left - sum(_bytes_of(each.constant) for each in results), -1)


def _bytes_of(constant: Any) -> int:
    if isinstance(constant, list):
        return sum(map(_bytes_of, constant))
    return int(constant.nbytes) if isinstance(constant, np.ndarray) else 0


def _least_bytes(kind: Any) -> int:
    tensor = kind.tensor_type
    size = library().helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize if tensor.elem_type else 0
    return int(size * math.prod(each.dim_value for each in tensor.shape.dim))
