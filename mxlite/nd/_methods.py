"""The half of `NDArray` that is written in Python. The core's type has the members whose speed counts."""

import importlib
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from mxlite import _core, autograd
from mxlite._core import NDArray
from mxlite._ops.movement.reshape import ExpandDims, Flatten, Reshape, Reshaping, Squeeze
from mxlite._runtime import small
from mxlite._runtime.attributes import parse
from mxlite._runtime.dialect import as_np
from mxlite._runtime.entry import blank
from mxlite.autograd._tape import variable_of
from mxlite.context import Context, cpu, labelled
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, named
from mxlite.nd import _dlpack, _functions, _indexing, _pickling, _row_swaps, _small
from mxlite.nd._creation import parse_dtype, placed, zeros
from mxlite.nd._operators import entry_point

# Operators that are methods just as they are, with the array as their first input.
OPERATOR_METHODS = """
    abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes broadcast_like
    broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expm1 fix flip floor log log10 log1p log2
    log_softmax max mean min nanprod nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal relu repeat
    reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis slice_like softmax
    softmin sort space_to_depth split sqrt square sum swapaxes take tan tanh tile topk transpose trunc zeros_like
"""

_cast, _cast_storage, _copy, _copyto = map(entry_point, ["Cast", "cast_storage", "_copy", "_copyto"])
_expand_dims, _flatten, _squeeze, _transpose = map(entry_point, ["expand_dims", "flatten", "squeeze", "transpose"])
_slice_assign, _slice_assign_scalar = map(entry_point, ["_slice_assign", "_slice_assign_scalar"])

_Bounds = Sequence[int | None]

_CPU = cpu()

if TYPE_CHECKING:
    _Base = NDArray
else:
    _Base = object


class _Methods(_Base):
    """Never instantiated: `extend_ndarray` copies its members to the core's type."""

    __reduce_ex__ = _pickling.reduce
    __setstate__ = _pickling.set_mxnet_state

    # The core calls these for what it does not serve itself.
    _get_advanced = _indexing.get_advanced
    _get_of_small = _small.get
    _set_advanced = _indexing.set_advanced
    _as_value = _indexing.as_value
    _row_to_assign = _row_swaps.row_to_assign

    def _reshape(self, *shape: Any, **attributes: Any) -> NDArray:
        if shape and "shape" in attributes:
            raise InvalidTypeError("reshape: the shape is given both by position and by keyword")
        if shape:
            attributes["shape"] = shape[0] if len(shape) == 1 else shape
        return _view(self, Reshape, attributes)

    @property
    def context(self) -> Context:
        """The device that holds the array, which is `cpu(0)` unless it or an input of its was put on another CPU."""
        return labelled(self._device) if self._device else _CPU

    ctx = context

    @property
    def stype(self) -> str:
        """The storage type: 'csr', 'row_sparse', or 'default' for both dense and opaque layouts."""
        return "default" if type(self) is NDArray else self._spec.stype

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed. A vector's is the vector itself."""
        return self if self.ndim == 1 else _transpose(self)

    def asscalar(self) -> Any:
        """Return the one element of the array as a NumPy scalar."""
        if self.size != 1:
            raise InvalidValueError(f"the array has shape {self.shape}, expected one element to make a scalar of")
        return self.asnumpy().flat[0]

    def astype(self, dtype: DTypeLike | None, copy: bool = True) -> NDArray:
        """Return a copy in `dtype`. Without `copy`, an array that has that dtype is returned as it is."""
        if not copy and parse_dtype(dtype) == self.dtype:
            return self
        return _cast(self, "float32" if dtype is None else dtype)

    def copy(self) -> NDArray:
        """Return a copy that shares no memory with this array, unless it has small weights, which never change."""
        return self._view(self.shape) if self.layout in small.NAMES else _copy(self)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.__copy__()

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Write the values to an array of the same shape, in its dtype, or to a new one on a context. Return that."""
        if isinstance(other, NDArray):
            return _copyto(self, out=other)
        if not isinstance(other, Context):
            raise InvalidTypeError(f"copyto: other is a {type(other).__name__}, expected an NDArray or a context")
        return placed(self.__copy__(), other.usable())

    def as_in_context(self, context: Context) -> NDArray:
        """Return this array if it is on `context`, and otherwise a copy."""
        return self if context == self.context else self.copyto(parse("context", context, Context))

    as_in_ctx = as_in_context

    def as_np_ndarray(self) -> _core.ndarray:
        """Return an np array that shares these values, and their place on the tape."""
        importlib.import_module("mxlite.np")  # It completes the type.
        array: _core.ndarray = as_np(self)
        return array

    split_v2 = _functions.split_v2
    to_dlpack_for_read = _dlpack.to_dlpack_for_read
    to_dlpack_for_write = _dlpack.to_dlpack_for_write

    def slice_assign(self, rhs: NDArray, begin: _Bounds, end: _Bounds, step: _Bounds = ()) -> NDArray:
        """Write `rhs` to the place that `slice` would read, and return this array."""
        return _slice_assign(self, rhs, begin, end, step, out=self)

    def slice_assign_scalar(self, value: float, begin: _Bounds, end: _Bounds, step: _Bounds = ()) -> NDArray:
        """Fill the place that `slice` would read with `value`, and return this array."""
        return _slice_assign_scalar(self, value, begin, end, step, out=self)

    def tostype(self, stype: str) -> NDArray:
        """Return a copy in the storage type `stype`. With 'default' its layout is dense."""
        return _cast_storage(self, stype)

    def to_layout(self, name: str) -> NDArray:
        """Return a copy in the layout 'dense', 'nhwc', 'nChw8c' or 'nChw16c'.

        Or as small weights, which are read-only: 'bfloat16', 'float16', 'q8' or 'q4'.
        """
        spec = self._spec.in_layout(name)
        if name in small.NAMES and name == self.layout:
            return self.__copy__()
        result = _copyto(self, out=blank(spec))
        if name in small.NAMES:
            _core.frozen(result)
        return result._as(type(self)) if isinstance(self, _core.ndarray) else result

    def flatten(self, inplace: bool = False) -> NDArray:
        """Return a matrix that keeps the first axis and merges the others: a copy, or with `inplace` a view."""
        return _view(self, Flatten, {}) if inplace else _flatten(self)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Return the array with a new `axis` of extent 1: a copy, or with `inplace` a view."""
        return _view(self, ExpandDims, {"axis": axis}) if inplace else _expand_dims(self, axis)

    def squeeze(self, axis: int | tuple[int, ...] | None = None, inplace: bool = False) -> NDArray:
        """Return the array without `axis`, by default without all of extent 1: a copy, or with `inplace` a view."""
        return _view(self, Squeeze, {"axis": axis}) if inplace else _squeeze(self, axis)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Let `backward` 'write' or 'add' this array's gradient to `grad`, or with 'null' do neither."""
        autograd.mark_variables(self, zeros(self.shape, dtype=self.dtype, stype=stype or self.stype), grad_req)

    @property
    def grad(self) -> NDArray | None:
        """The array that receives the gradient, or None without `attach_grad`."""
        variable = variable_of(self)
        if variable is None:
            return None
        grad: NDArray = as_np(variable.grad, type(self)) if isinstance(self, _core.ndarray) else variable.grad
        return grad

    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Compute the gradients of this recorded array, as `autograd.backward` does."""
        autograd.backward([self], [out_grad], retain_graph, train_mode)

    @property
    def _fresh_grad(self) -> bool:
        """Whether backward has written the gradient since a trainer last used it."""
        return (variable := variable_of(self)) is not None and variable.is_fresh

    @_fresh_grad.setter
    def _fresh_grad(self, is_fresh: bool) -> None:
        if variable := variable_of(self):
            variable.is_fresh = is_fresh

    def __bool__(self) -> bool:
        if self.size > 1:
            raise InvalidValueError(f"the truth of an array of shape {self.shape} is ambiguous; reduce it to one value")
        return self.size == 1 and bool(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __index__(self) -> int:
        if self.size != 1 or not issubclass(self.dtype, np.integer):
            raise InvalidTypeError(f"the array is {self._spec}, expected one integer to use as an index")
        return int(self.asscalar())

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    @property
    def __array_priority__(self) -> float:
        """Makes NumPy's scalars leave `a * x` to us, where they would convert `x`."""
        return 1000.0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Share memory with NumPy, unless `copy` or another `dtype` calls for a copy."""
        converts = dtype is not None and np.dtype(dtype) != self.dtype
        if converts and copy is False:
            raise InvalidValueError(f"copy is False, but it takes a copy to turn {self._spec} into {dtype}")
        return np.asarray(self.asnumpy(), dtype) if copy or converts else self._export()

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Share memory with another library, as `numpy.from_dlpack` and `torch.from_dlpack` ask."""
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
        values = self.asnumpy() if copy else self._export()
        # NumPy 2.0 takes only the first.
        return values.__dlpack__(**{name: value for name, value in options.items() if value is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU_DEVICE

    def __sizeof__(self) -> int:
        """Count the values too, since Dask decides by this what to move and what to spill."""
        spec = self._spec
        held = _core.encoded_bytes(self).size if spec.is_encoded else self.size * spec.dtype.itemsize
        return object.__sizeof__(self) + held

    def __repr__(self) -> str:
        return f"\n{self.asnumpy()}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"


def _view(array: NDArray, definition: type[Reshaping], attributes: dict[str, Any]) -> NDArray:
    """Return a view in the shape that an operator would give its copy."""
    try:
        shape = definition(**attributes).new_shape(array.shape)
    except MXNetError as error:
        raise named(definition.name, error) from None
    return array._view(shape)


def extend_ndarray() -> None:
    for name in OPERATOR_METHODS.split():
        setattr(NDArray, name, entry_point(name))
    copy_members(_Methods, NDArray)


def copy_members(source: type, array_type: type) -> None:
    """Give one of the core's types the functions and properties of a class."""
    for name, member in vars(source).items():
        if isinstance(member, FunctionType | property):
            setattr(array_type, name, member)
