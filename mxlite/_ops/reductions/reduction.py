"""Operators that reduce whole axes to one value."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import nonzero, spread, with_axes_kept
from mxlite._ops.arithmetic import Array, balancing_exponents, divide, integer_mean, wider
from mxlite._ops.checks import check_axes, check_axis, check_numeric, check_rank, checked_indices
from mxlite._ops.family import define
from mxlite._ops.reductions.cofactors import times_others
from mxlite._ops.sparse.stored import summed
from mxlite._runtime import DType, Operator, Shape, Spec, calls, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidValueError


class Reduction(Operator):
    """A reduction whose result has the data's dtype."""

    function: ClassVar[str]

    axis: tuple[int, ...] | None = None
    keepdims: bool = False
    exclude: bool = False

    def axes(self, data: Spec) -> tuple[int, ...]:
        """Return the reduced axes in rising order. With `exclude` there may be none."""
        return sorted_axes(self.axis, data, self.exclude)

    def infer(self, data: Spec) -> Spec:
        if self.function in ("max", "min"):
            _check_has_elements(data, self.axes(data))
        else:
            check_numeric(data)
        return Spec(reduced_shape(data, self.axes(data), self.keepdims), data.dtype)

    def reference(self, data: Array) -> Array:
        axes, reduce = self.axes(data), getattr(np, "sum" if self.function == "mean" else self.function)
        if self.function in ("max", "min"):
            return reduce(data, axes, keepdims=self.keepdims)
        if data.dtype.kind != "f":
            is_mean = self.function == "mean"
            return integer_mean(data, axes, self.keepdims) if is_mean else reduce(data, axes, keepdims=self.keepdims)
        if self.function in ("prod", "nanprod"):
            return _product(data, axes, reduce).reshape(reduced_shape(data, axes, self.keepdims))
        # NumPy sums pairwise along the last axis only, so other axes need the wider accumulator.
        total = reduce(data, axes, wider(data.dtype), keepdims=self.keepdims)
        return total / _count(data, axes) if self.function == "mean" else total

    def infer_stype(self, data: Spec) -> str | None:
        return "default" if self.function in ("sum", "mean") else None

    def sparse_reference(self, data: Parts) -> Array:
        spec = Spec(data.shape, data.data.dtype)
        total = summed(data, self.axes(spec)).reshape(self.infer(spec).shape)
        return divide(total, total.dtype.type(_count(spec, self.axes(spec)))) if self.function == "mean" else total


def _product(data: Array, axes: Shape, multiply: Callable[..., Array]) -> Array:
    """Multiply over `axes`, with the powers of two set aside so that no partial product is out of range."""
    shape = math.prod(reduced_shape(data, axes, keepdims=False)), _count(data, axes)
    rows = np.moveaxis(data, axes, range(-len(axes), 0)).astype(np.float64, order="C").reshape(shape)
    exponents = balancing_exponents(rows)
    return np.ldexp(multiply(np.ldexp(rows, -exponents), 1), exponents.sum(1))


def _sum_gradient(op: Reduction, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
    return spread(grad, specs[0].shape, op.axes(specs[0]))


def _mean_gradient(op: Reduction, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
    return _sum_gradient(op, grad / _count(specs[0], op.axes(specs[0])), specs)


def _prod_gradient(op: Reduction, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
    return times_others(grad, data, op.axes(specs[0]))


def _nansum_gradient(op: Reduction, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
    return with_axes_kept(grad, data.shape, op.axes(specs[0])) * calls._equal(data, data)


def _nanprod_gradient(op: Reduction, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
    is_number = calls._equal(data, data)
    return _prod_gradient(op, grad, calls.where(is_number, data, calls.ones_like(data)), specs) * is_number


def _extreme_gradient(op: Reduction, grad: NDArray, data: NDArray, out: NDArray, specs: Sequence[Spec]) -> NDArray:
    """Equal extremes share the gradient equally."""
    grad, out = (with_axes_kept(array, data.shape, op.axes(specs[0])) for array in (grad, out))
    if specs[0].dtype.kind == "f":
        grad = grad / calls.sum(data == out, axis=op.axis, exclude=op.exclude, keepdims=True)
    return calls._backward_greater_equal(grad, *((data, out) if op.function == "max" else (out, data)))


def _reduction(function: str, result: str, rule: Callable[..., NDArray], aliases: Sequence[str] = ()) -> None:
    doc = f"""Return {result} over `axis`, or with `exclude` over all the other axes.

    Naming no axis reduces them all, to shape (1,). `keepdims` leaves each reduced axis with extent 1.
    """
    define(Reduction, function, ["data"], doc, aliases, function=function, gradient_data=rule)


_reduction("sum", "the sum", _sum_gradient, ["sum_axis"])
_reduction("mean", "the mean, truncated for integers,", _mean_gradient)
_reduction("prod", "the product", _prod_gradient)
_reduction("nansum", "the sum of all but NaN", _nansum_gradient)
_reduction("nanprod", "the product of all but NaN", _nanprod_gradient)
_reduction("max", "the greatest element, or NaN if there is one,", _extreme_gradient, ["max_axis"])
_reduction("min", "the least element, or NaN if there is one,", _extreme_gradient, ["min_axis"])


@operator("norm", inputs=["data"])
class Norm(Operator):
    """Return the sum of magnitudes (`ord=1`) or the Euclidean length (`ord=2`) over `axis`, by default over all.

    The reduced axes count as one vector, never as a matrix.
    """

    saves_dense = True

    ord: int = 2
    axis: tuple[int, ...] | None = None
    out_dtype: DType | None = None
    keepdims: bool = False

    def axes(self, data: Spec) -> tuple[int, ...]:
        return sorted_axes(self.axis, data)

    def infer(self, data: Spec) -> Spec:
        if self.ord not in (1, 2):
            raise InvalidValueError(f"ord is {self.ord}, expected 1 or 2")
        check_numeric(data)
        dtype = data.dtype if self.out_dtype is None else self.out_dtype
        return Spec(reduced_shape(data, self.axes(data), self.keepdims), dtype)

    def reference(self, data: Array) -> Array:
        total = self._terms(data).sum(self.axes(data), keepdims=self.keepdims)
        return total if self.ord == 1 else np.sqrt(total)

    def _terms(self, values: Array) -> Array:
        return (np.abs if self.ord == 1 else np.square)(values, dtype=wider(values.dtype))

    def infer_stype(self, data: Spec) -> str:
        return "default"

    def sparse_reference(self, data: Parts) -> Array:
        spec = Spec(data.shape, data.data.dtype)
        total = summed(data.with_data(self._terms(data.data)), self.axes(spec))
        return (total if self.ord == 1 else np.sqrt(total)).reshape(self.infer(spec).shape)

    def gradient_data(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        grad = with_axes_kept(grad.astype(data.dtype, copy=False), data.shape, self.axes(specs[0]))
        if self.ord == 1:
            return grad * calls.sign(data)
        # The result itself may have been rounded to float16 or to `out_dtype`.
        return grad * (data / nonzero(calls.norm(data, axis=self.axis, keepdims=True)))


class ArgReduction(Operator):
    """The position of an extreme element, in the data's dtype. `function` is "argmax" or "argmin"."""

    has_zero_gradient = True

    function: ClassVar[str]

    axis: int | None = None
    keepdims: bool = False

    def axes(self, data: Spec) -> tuple[int, ...]:
        """Return the one axis that is searched, or all of them."""
        return tuple(range(data.ndim)) if self.axis is None else (check_axis(self.axis, data.ndim),)

    def infer(self, data: Spec) -> Spec:
        axes = self.axes(data)
        _check_has_elements(data, axes)
        check_numeric(data)
        return Spec(reduced_shape(data, axes, self.keepdims), data.dtype)

    def reference(self, data: Array) -> Array:
        return checked_indices(getattr(data, self.function)(self.axis, keepdims=self.keepdims), data.dtype)


def _arg_reduction(function: str, extreme: str) -> None:
    doc = f"""Return the position of the {extreme} element along `axis`, or in the flattened array, in the data's dtype.

    The first of equal elements wins, and NaN beats any number.
    """
    define(ArgReduction, function, ["data"], doc, function=function)


_arg_reduction("argmax", "greatest")
_arg_reduction("argmin", "least")


@operator("argmax_channel", inputs=["data"])
class ArgmaxChannel(Operator):
    """Return `argmax` along axis 1."""

    has_zero_gradient = True

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 2)
        _check_has_elements(data, (1,))
        check_numeric(data)
        return Spec(reduced_shape(data, (1,), keepdims=False), data.dtype)

    def reference(self, data: Array) -> Array:
        return checked_indices(data.argmax(1), data.dtype)


def sorted_axes(named: Shape | None, data: Spec, exclude: bool = False) -> tuple[int, ...]:
    chosen = check_axes(named or (), data.ndim)
    return tuple(axis for axis in range(data.ndim) if not chosen or (axis in chosen) != exclude)


def _count(data: Spec, axes: Shape) -> int:
    return math.prod(data.shape[axis] for axis in axes)


def reduced_shape(data: Spec, axes: Shape, keepdims: bool) -> Shape:
    kept = (1 if axis in axes else n for axis, n in enumerate(data.shape) if keepdims or axis not in axes)
    return tuple(kept) or (1,)


def _check_has_elements(data: Spec, axes: Shape) -> None:
    if _count(data, axes) == 0:
        raise InvalidValueError(f"data has shape {data.shape}, so there is no element to choose over axes {axes}")
