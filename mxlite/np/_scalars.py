"""Elements and full reductions. They are NumPy's scalars, with the methods of an np array that has no axes.

The core makes the types, as subtypes of NumPy's, and serves their operators. A scalar holds no array: it makes a new
one for each method that needs it, so nothing can change its value.
"""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import ndarray
from mxlite.autograd._tape import origin_of
from mxlite.np import _protocols
from mxlite.np._creation import asarray
from mxlite.np._delegation import Function
from mxlite.np._recording import arrays_in

_as_scalar = _core.np.as_scalar

# An array's members whose result is a scalar again if it has no axes, and those whose result stays as it is.
_GIVING_SCALARS = """
    T all any argmax argmin argsort as_in_context as_in_ctx astype choose clip compress conj conjugate copy cumprod
    cumsum detach dot flatten imag max mean min nonzero prod ravel real repeat reshape round squeeze std sum take
    to_device transpose var view __copy__ __deepcopy__ __divmod__ __rdivmod__
"""
_GIVING_OTHERS = """
    as_nd_ndarray as_np_ndarray asnumpy asscalar backward context copyto ctx device grad is_opaque layout stype
    to_layout tofile wait_to_read _as _dense_spec _export _fresh_grad _spec _view __array_namespace__
    __ceil__ __dlpack__ __dlpack_device__ __floor__ __trunc__
"""
# What a lookalike takes from the value, as it is no subtype of NumPy's.
_OF_THE_VALUE = """
    as_integer_ratio base data dtype flags flat is_integer item itemsize nbytes ndim shape size strides tobytes tolist
    bit_count denominator hex numerator __complex__ __float__ __index__ __int__
"""


def _forwarded(name: str, owner: type, convert: Function, finish: Function = lambda result: result) -> Any:
    """Return a member that is served by the one of that name in `owner`, to which `convert` turns a scalar."""
    member = getattr(owner, name)
    if not callable(member):
        return property(lambda self: finish(getattr(convert(self), name)), doc=member.__doc__)

    def method(self: Any, /, *args: Any, **options: Any) -> Any:
        return finish(getattr(convert(self), name)(*args, **options))

    method.__name__, method.__doc__ = name, member.__doc__
    return method


def _values(nested: Any) -> Any:
    """Return NumPy's scalars for ours, also within lists and tuples."""
    if type(nested) in (list, tuple):
        return type(nested)(map(_values, nested))
    return nested._value if isinstance(type(nested), _core.np.ScalarType) else nested


def _to_numpy(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    """A lookalike's `__array__`. That of NumPy's scalars refuses `copy`, which `numpy.array` passes."""
    return numpy.array(self._value, dtype, copy=copy)


def _are_recorded(args: Sequence[Any]) -> bool:
    return _core.is_recording() and any(map(origin_of, arrays_in(args)))


class _Methods:
    """Never instantiated: `extend_scalars` copies its members to the core's types."""

    _value: Any  # NumPy's own scalar.

    writable = property(lambda self: False, doc="False, as a scalar cannot change.")

    def attach_grad(self: Any, grad_req: str = "write") -> None:
        """Let `backward` 'write' or 'add' this scalar's gradient to `grad`, or with 'null' do neither."""
        (array := _core.as_np(self)).attach_grad(grad_req)
        self._origin = array._origin

    # Unless a gradient is at stake, NumPy computes as with its own scalars, so other libraries keep their own arrays.
    def __array_ufunc__(self: Any, ufunc: numpy.ufunc, method: str, /, *args: Any, **options: Any) -> Any:
        if _are_recorded(args):
            return _protocols.array_ufunc(self, ufunc, method, *args, **options)
        return getattr(ufunc, method)(*_values(args), **{name: _values(each) for name, each in options.items()})

    def __array_function__(
        self: Any, function: Any, types: Collection[type], args: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if _are_recorded([args, list(options.values())]) or not hasattr(function, "_implementation"):
            return _protocols.array_function(self, function, types, args, options)
        if not all(issubclass(_numpys(kind), numpy.ndarray | numpy.generic) for kind in types):
            return NotImplemented
        return function._implementation(*_values(args), **{name: _values(each) for name, each in options.items()})

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[[Any], Any], tuple[Any]]:
        return _protocols.restore_scalar, (self._value,)

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return round(self._value) if ndigits is None else self.round(ndigits)

    def __repr__(self) -> str:
        return repr(self._value)

    def __str__(self) -> str:
        return str(self._value)

    def __format__(self, specification: str) -> str:
        return format(self._value, specification)


_NUMPY_TYPES: dict[int, type] = {id(each): pair[0].__base__ for pair in _core.np.scalar_types for each in pair}


def _numpys(kind: Any) -> Any:
    return _NUMPY_TYPES.get(id(kind), kind)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Return whether `dtype` is of the `kind`: a dtype, a name such as "integral", or a tuple of those."""
    # From 2.6, NumPy's wants its very own types.
    return numpy.isdtype(_numpys(dtype), tuple(map(_numpys, kind)) if isinstance(kind, tuple) else _numpys(kind))


class _TypeMethods:
    """Likewise for the scalar types' type. Each stands for NumPy's type of the same dtype."""

    def __call__(self, *args: Any) -> Any:
        if len(args) == 1 and type(args[0]) not in (int, float) and any(True for _ in arrays_in(args[0])):
            return _as_scalar(asarray(args[0], _numpys(self), copy=True))
        return _numpys(self)(*args)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, _numpys(self))

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(_numpys(kind), _numpys(self))

    def __repr__(self) -> str:
        return repr(_numpys(self))


def _members(source: type) -> dict[str, Any]:
    return {name: each for name, each in vars(source).items() if callable(each) or isinstance(each, property)}


def _extend(kind: type, members: Mapping[str, Any]) -> None:
    for name, member in members.items():
        setattr(kind, name, member)


def extend_scalars() -> None:
    """Complete the types. `ndarray` must be complete already."""
    members = {name: _forwarded(name, ndarray, _core.as_np, _as_scalar) for name in _GIVING_SCALARS.split()}
    members |= {name: _forwarded(name, ndarray, _core.as_np) for name in _GIVING_OTHERS.split()}
    members |= _members(_Methods)
    for subtype, lookalike in _core.np.scalar_types:
        _extend(subtype, members)
        names = [name for name in _OF_THE_VALUE.split() if hasattr(subtype, name)]
        _extend(lookalike, {"__array__": _to_numpy})
        _extend(lookalike, members | {name: _forwarded(name, subtype, operator.attrgetter("_value")) for name in names})
    _extend(_core.np.ScalarType, _members(_TypeMethods))


# Calling one of these converts an array, and so must carry its gradient. NumPy's other types serve as they are.
_INEXACT = {kind.__base__: kind for kind, _ in _core.np.scalar_types if issubclass(kind, numpy.inexact)}
_TYPE_NAMES = "float16 float32 float64 complex64 complex128 half single double csingle cdouble"
NAMES: dict[str, Any] = {name: _INEXACT[getattr(numpy, name)] for name in _TYPE_NAMES.split()}
NAMES |= {"True_": _as_scalar(numpy.True_), "False_": _as_scalar(numpy.False_), "isdtype": isdtype}
