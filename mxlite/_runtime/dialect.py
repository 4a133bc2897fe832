"""Passing between nd and np arrays, and the choice of which kind parameters and loaders hand out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from mxlite._core import NDArray, is_np, ndarray

_Nested = TypeVar("_Nested")
_Method = TypeVar("_Method", bound=Callable[..., Any])

_is_np_shape = False
_process_choice = False
_scoped_choice: ContextVar[bool | None] = ContextVar("mxlite_hands_out_np", default=None)
_process_class = ndarray
_scoped_class: ContextVar[type[ndarray] | None] = ContextVar("mxlite_np_class", default=None)


def np_class() -> type[ndarray]:
    """Return the class of np arrays that no np input decides, such as parameters. Only a call changes it."""
    return _scoped_class.get() or _process_class


def is_np_array() -> bool:
    """Tell whether Gluon's parameters and loaders hand out np arrays."""
    scoped = _scoped_choice.get()
    return _process_choice if scoped is None else scoped


def set_np_shape(active: bool) -> bool:
    """Set what `is_np_shape` tells, and return what it was."""
    global _is_np_shape
    before, _is_np_shape = _is_np_shape, bool(active)
    return before


def is_np_shape() -> bool:
    """Tell whether NumPy's shapes were asked for, under which nd makes 0-d arrays and not ones of shape (1,)."""
    return _is_np_shape or is_np_array()


def is_scoped_np() -> bool:
    return _scoped_choice.get() is True


def choose(is_chosen: bool, kind: type[ndarray] = ndarray) -> None:
    """Choose for the process, or within `choosing` until that ends."""
    global _process_choice, _process_class
    if _scoped_choice.get() is None:
        _process_choice, _process_class = is_chosen, kind if is_chosen else ndarray
    else:
        _scoped_choice.set(is_chosen)
        _scoped_class.set(kind)


@contextmanager
def choosing(is_chosen: bool | None, kind: type[ndarray] = ndarray) -> Iterator[None]:
    """With None, choose only the class."""
    choice = _scoped_choice.set(_scoped_choice.get() if is_chosen is None else is_chosen)
    chosen_class = _scoped_class.set(kind)
    try:
        yield
    finally:
        _scoped_choice.reset(choice)
        _scoped_class.reset(chosen_class)


def map_arrays(convert: Callable[[Any], Any], nested: Any) -> Any:
    """Convert the arrays in lists, tuples and dicts. Sparse ones stay, as they have no np form."""
    kind = type(nested)
    if kind is NDArray or is_np(nested):
        return convert(nested)
    if kind is list or kind is tuple:
        return kind([map_arrays(convert, item) for item in nested])
    if kind is dict:
        return {key: map_arrays(convert, item) for key, item in nested.items()}
    return nested


def as_np(nested: Any, kind: type[ndarray] | None = None) -> Any:
    """Give nd arrays the class `kind`, by default `np_class()`. np arrays keep theirs."""
    return map_arrays(lambda array: array._as(kind or np_class()) if type(array) is NDArray else array, nested)


def as_nd(nested: Any) -> Any:
    return map_arrays(lambda array: array._as(NDArray), nested)


def handed_out(nested: _Nested) -> _Nested:
    return cast(_Nested, as_np(nested)) if is_np_array() else nested


def narrowed(nested: Any, dtype: Any) -> Any:
    """Cast float64 arrays to `dtype`. NumPy's promotion makes them of mere integers, as in `images / 255`."""
    return map_arrays(lambda array: array.astype(dtype, copy=False) if array._spec.dtype == "f8" else array, nested)


def built_in(method: _Method) -> _Method:
    """Mark a method of a block or an optimizer as mxlite's own, which expects nd's semantics. An override is not."""
    vars(method)["_is_built_in"] = True
    return method


def is_built_in(method: object) -> bool:
    return hasattr(method, "_is_built_in")
