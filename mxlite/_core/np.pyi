# Types of the submodule that kernels/python/arrays/ufunc.cc, delegate.cc and scalar.cc define.
import enum
from collections.abc import Callable
from typing import Any

from mxlite._core import Function, Kernel

class Access(enum.Enum):
    READ = 0
    READ_UNFLAGGED = 1
    WRITE = 2

class ScalarType(type): ...

scalar_types: list[tuple[Any, Any]]  # For each dtype: the subtype of NumPy's, and its lookalike.

def as_scalar(value: Any, /) -> Any: ...
def avoid_scalar_subtypes() -> None: ...
def reports_errors() -> bool: ...
def new_ufunc(
    arrays: Function,
    scalar_second: Function | None,
    scalar_first: Function | None,
    general: Callable[..., Any],
    keeps_dtype: bool,
    is_dot: bool,
) -> Any: ...
def bind_operators(ufuncs: dict[str, Any], with_foreign: Callable[..., Any]) -> None: ...
def map_in_place(loop: str, values: Any, /) -> None: ...
def inner_loop(nest: tuple[Any, ...]) -> Kernel | None: ...
def new_delegate(
    target: Callable[..., Any],
    computes: bool,
    refuses_others: bool,
    first: Access,
    out_place: int,
    is_intercepted: bool,
) -> Any: ...
def new_spelling(decide: Callable[..., Any], general: Callable[..., Any], least_size: int) -> Any: ...
def new_converter(of_lists: Callable[..., Any], general: Callable[..., Any], copies: bool) -> Any: ...
def set_hooks(policy: Callable[..., Any], intercept: Callable[..., Any]) -> None: ...
