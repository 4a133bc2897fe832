"""`mxnet.np.ndarray`, and the rules in which MXNet's np differs from NumPy, as wrappers of `mxlite.np`'s functions."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy

from mxlite import np
from mxlite._core import NDArray
from mxlite._runtime.dialect import choosing
from mxlite.errors import InvalidIndexError

Function: TypeAlias = Callable[..., Any]

REDUCTIONS = ("all", "any", "max", "mean", "min", "prod", "squeeze", "std", "sum", "var")
AVERAGES = ("mean", "std", "var")
# NumPy's may give views. MXNet's arrays have no strides, and none of its functions shares memory.
COPIERS = """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diag diagonal diff dsplit einsum expand_dims flip fliplr
    flipud hsplit imag ix_ matrix_transpose moveaxis permute_dims ravel real real_if_close reshape rollaxis rot90 split
    squeeze swapaxes transpose trim_zeros unstack vsplit
""".split()  # noqa: SIM905

_FLOAT32 = numpy.dtype(numpy.float32)
_NUMPY_NUMBERS = {numpy.dtype(code).type for code in numpy.typecodes["AllInteger"] + "efd"}
_get = np.ndarray.__getitem__


def _like(function: Function) -> Callable[[Function], Function]:
    return functools.wraps(function, updated=())


def adopted(result: Any, copies: bool = False) -> Any:
    """Return results as contiguous arrays of MXNet's class. Stored pickles name this function, so it may not move."""
    if isinstance(result, list | tuple):
        items = [adopted(item, copies) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    if not hasattr(result, "_as"):
        return result
    array = result._as(ndarray)
    return array.copy() if copies or array._spec.strides else array


def adopting(function: Function, copies: bool = False) -> Function:
    @_like(function)
    def call(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        return result if result is options.get("out") else adopted(result, copies)

    return call


def handing_out(function: Function, module: str) -> Function:
    """Have a function of `mxlite.npx` make arrays of MXNet's class, as a member of `module`."""
    member = choosing(None, ndarray)(function)
    member.__module__ = module  # For pickle.
    return member


def promoting(function: Function) -> Function:
    """Give results the widest floating-point dtype among the arrays, or float32. Integers and numbers widen nothing."""

    @_like(function)
    def call(*args: Any, **options: Any) -> Any:
        if not _NUMPY_NUMBERS.isdisjoint(map(type, args)):
            args = tuple(arg.item() if type(arg) in _NUMPY_NUMBERS else arg for arg in args)
        result = function(*args, **options)
        if type(result) is not ndarray or result.dtype is _FLOAT32:
            return result
        return _promoted(result, function, args, options)

    return call


def _operator(method: Function) -> Function:
    """`promoting` for two operands, at half the cost."""

    @_like(method)
    def call(self: Any, other: Any) -> Any:
        result = method(self, other.item() if type(other) in _NUMPY_NUMBERS else other)
        if type(result) is not ndarray or result.dtype is _FLOAT32:
            return result
        return _promoted(result, method, (self, other), {})

    return call


def _promoted(result: Any, function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if result.dtype.kind != "f" or options.get("dtype") is not None or any(map(_is_dtype, args)):
        return result
    dtypes = [each.dtype for each in (*args, *options.values()) if isinstance(each, NDArray | numpy.ndarray)]
    wanted = max((each for each in map(numpy.dtype, dtypes) if each.kind == "f"), default=_FLOAT32)
    if result.dtype < wanted:  # NumPy computes on bytes in float16.
        return function(*(arg.astype(wanted) if isinstance(arg, NDArray) else arg for arg in args), **options)
    return result.astype(wanted, copy=False)


def _is_dtype(arg: object) -> bool:
    return arg != "__call__" if isinstance(arg, str) else isinstance(arg, numpy.dtype | type)


def _integral(key: Any) -> Any:
    """Return an index with integers for its float arrays, which is what `np.array([0, 1])` makes here."""
    if type(key) is tuple:
        return tuple(map(_integral, key))
    if isinstance(key, slice):
        return slice(*map(_integral, (key.start, key.stop, key.step)))
    if not isinstance(key, NDArray) or key._spec.dtype.kind != "f":
        return key
    if not (numpy.abs(values := key.asnumpy()) < 2.0**62).all():
        raise InvalidIndexError("an index array holds NaN or a value beyond any axis")
    return np.asarray(values.astype(numpy.int64))


def indexing(function: Function) -> Function:
    @_like(function)
    def call(a: Any, indices: Any, *args: Any, **options: Any) -> Any:
        return function(a, _integral(indices), *args, **options)

    return call


def reducing(function: Function) -> Function:
    """Take a list as the axes."""

    @_like(function)
    def call(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        return function(a, tuple(axis) if type(axis) is list else axis, *args, **options)

    return call


class ndarray(np.ndarray):
    """An np array with MXNet's rules. Only a contiguous slice is a view, and an element is a mutable 0-d array."""

    __slots__ = ()
    __module__ = "mxnet.numpy"

    def __new__(cls, *args: Any, **options: Any) -> Any:
        is_pickled = len(args) == 1 and args[0] is None  # MXNet's pickles fill this placeholder afterwards.
        return (NDArray if is_pickled else np.ndarray)(*args, **options)._as(cls)

    def __getitem__(self, key: Any) -> Any:
        part = _get(self, key)
        if part.ndim:
            return part.copy() if part._spec.strides else part
        items = key if type(key) is tuple else (key,)  # NumPy copies an element, unless the key has an ellipsis.
        return part if any(item is ... for item in items) else _get(self, (*items, ...))

    @property
    def T(self) -> Any:
        """A copy with the axes reversed."""
        return self.transpose()

    def reshape_view(self, *shape: Any, **options: Any) -> Any:
        """Return a view with another shape."""
        return np.ndarray.reshape(self, *shape, **options)

    def argsort(self, axis: Any = -1, *args: Any, **options: Any) -> Any:
        """Return the indices that would sort the values. Equal ones keep their order."""
        return np.argsort(self, axis, "stable")

    def __array_function__(self, function: Any, *call: Any) -> Any:
        return adopted(np.ndarray.__array_function__(self, function, *call), function.__name__ in COPIERS)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return adopted, (self._as(np.ndarray),)


def _apply(rule: Callable[[Function], Function], names: Any) -> None:
    for name in names:
        setattr(ndarray, name, rule(getattr(ndarray, name)))


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_apply(reducing, REDUCTIONS)
_apply(indexing, ["_get_by_numpy", "_set_by_numpy", "take"])
_apply(_operator, [f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")])
_apply(promoting, [*AVERAGES, "__array_ufunc__"])
_apply(_operator, ["__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"])
_apply(functools.partial(adopting, copies=True), ["diagonal", "ravel", "reshape", "squeeze", "swapaxes", "transpose"])
