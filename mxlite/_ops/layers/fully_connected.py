"""The fully connected layer."""

import math
from collections.abc import Sequence

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, matrix_product
from mxlite._ops.checks import check_at_least
from mxlite._ops.layers.layer import Layer
from mxlite._ops.linalg.products import Dimensions
from mxlite._runtime import Shape, Spec, calls, operator


@operator("FullyConnected", inputs=["data", "weight", "bias?"])
class FullyConnected(Layer):
    """Return `data @ weight.T + bias`, where `weight` has shape (num_hidden, features).

    The features of a sample are all axes of `data` but the first, or only the last if `flatten` is False.
    `bias` is a vector, or a column.
    """

    num_hidden: int
    no_bias: bool = False
    flatten: bool = True

    def used_inputs(self) -> list[str]:
        return ["data", "weight"] if self.no_bias else ["data", "weight", "bias"]

    def _rows(self, data: Spec) -> Shape:
        return data.shape[:1] if self.flatten else data.shape[:-1]

    def dimensions(self, data: Spec) -> Dimensions:
        rows = self._rows(data)
        return Dimensions(1, math.prod(rows), math.prod(data.shape[len(rows) :]), self.num_hidden)

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_at_least(1, num_hidden=self.num_hidden)
        weight = (self.num_hidden, self.dimensions(data).k)
        return {"weight": weight} if self.no_bias else {"weight": weight, "bias": (self.num_hidden,)}

    def reason(self, data: Spec) -> str:
        return (
            f"num_hidden is {self.num_hidden}, no_bias is {self.no_bias} and data {data.shape} "
            f"{'flattens to' if self.flatten else 'ends in'} {self.dimensions(data).k} features"
        )

    def infer(self, data: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        if bias is not None and bias.shape == (self.num_hidden, 1):
            bias = Spec((self.num_hidden,), bias.dtype)
        self.check_parameters(data, weight, bias)
        return Spec((*self._rows(data), self.num_hidden), data.dtype)

    def reference(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        _, m, k, n = self.dimensions(data)
        result = matrix_product(data.reshape(m, k), weight.T)
        if bias is not None:
            result += bias.ravel()
        return result.reshape(*self._rows(data), n)

    def gradient_data(self, grad: NDArray, weight: NDArray, specs: Sequence[Spec]) -> NDArray:
        return _shaped(calls.dot(grad, weight), specs[0].shape)

    def gradient_weight(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls.dot(self._as_matrix(grad, specs[0]), self._as_matrix(data, specs[0]), transpose_a=True)

    def gradient_bias(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return _shaped(calls.sum(self._as_matrix(grad, specs[0]), axis=0), specs[2].shape)

    def _as_matrix(self, array: NDArray, data: Spec) -> NDArray:
        """Return the data, or the result's gradient, with one row for each sample."""
        if array.ndim == len(data.shape) == 2:
            return array
        rows = self._rows(data)
        return _shaped(array, (math.prod(rows), math.prod(array.shape[len(rows) :])))


def _shaped(array: NDArray, shape: Shape) -> NDArray:
    if array.shape == shape:
        return array
    # A view would leave opaque data dense for its other readers too.
    return (array.to_layout("dense") if array.is_opaque else array)._view(shape)
