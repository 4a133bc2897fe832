"""Running a function of NumPy's on our arrays, as a fallback that profiles, logs and guard rails see.

The core lends the function read-only views, and takes its results back as np arrays without a copy.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy

from mxlite import _core
from mxlite._runtime import config, guards
from mxlite._runtime.entry import Stopped
from mxlite._runtime.explain import Candidate, Explanation
from mxlite._runtime.profile import Event, origin, publish
from mxlite.np._carrying import carrying
from mxlite.np._histogram import histogram
from mxlite.np._operator_calls import spelled
from mxlite.np._recording import arrays_in, record

Function: TypeAlias = Callable[..., Any]

_Access = _core.np.Access
# They only read, but are lent a writable view: two would copy another, and the rest mark the views that they give.
_LENT_WRITABLE = {"argmax", "argmin", "broadcast_to", "diag", "diagonal", "sliding_window_view"}
_QUICKER_AS_METHODS = {"sum", "mean", "max", "min"}
_OUT_PLACES = {"dot": 2, "reduce": 3, "accumulate": 3, "reduceat": 4}  # These are written in C.


def _out_place(target: Any) -> int:
    """Return where `out` comes among the positional arguments, or -1. A signature would take too long to make."""
    name = getattr(target, "__name__", "")
    if name in _OUT_PLACES:
        return _OUT_PLACES[name]
    # A method has the arguments of its function, except that `choose` takes any number of choices.
    if getattr(target, "__objclass__", None) is numpy.ndarray and name != "choose":
        target = getattr(getattr(numpy, name, None), "__wrapped__", None)
    code = getattr(target, "__code__", None)
    names: tuple[str, ...] = code.co_varnames[: code.co_argcount] if code else ()
    return names.index("out") if "out" in names else -1


def _method_first(function: Function, method: Function) -> Function:
    return lambda a, *args, **options: (method if type(a) is numpy.ndarray else function)(a, *args, **options)


def delegate(name: str, target: Any, computes: bool = True, writes_first: bool = False) -> Any:
    """Return `target` for our arrays, behind the spelling of that `name` if there is one.

    Unless it `computes`, it makes views or new arrays, and is no fallback.
    """
    bare = getattr(target, "__wrapped__", target)  # Without NumPy's search for other array types.
    is_lent_writable = name.rpartition(".")[2] in _LENT_WRITABLE
    first = _Access.WRITE if writes_first else _Access.READ_UNFLAGGED if is_lent_writable else _Access.READ
    out_place = _out_place(bare)
    bare = _method_first(bare, getattr(numpy.ndarray, name)) if name in _QUICKER_AS_METHODS else bare
    bare = histogram if name == "histogram" else bare
    # The Array API has making an array of strings, dates or objects raise. Computing with another's gives NumPy's.
    refuses_others = name.endswith("astype") or not (computes or name.startswith("random."))
    make = functools.partial(
        _core.np.new_delegate, name, carrying(name, bare), computes, refuses_others, first, out_place
    )
    result, unwatched = make(True), make(False)
    result._out_place = out_place
    vars(result).update(
        _name=name, _unwatched=unwatched, _computes=computes, _writes_first=writes_first, __wrapped__=target
    )
    return named(spelled(name, result), name, f"As NumPy's `{name}`.")


def named(function: Any, name: str, doc: str | None = None) -> Any:
    """Give a function its place in the namespace, under which it is pickled."""
    *modules, short = name.split(".")
    is_method = len(modules) == 1 and callable(getattr(numpy, modules[0], None))  # Of the array type or of a ufunc.
    function.__name__, function.__qualname__ = short, name if is_method else short
    function.__module__ = ".".join(["mxlite.np", *([] if is_method else modules)])
    function.__doc__ = doc or function.__doc__
    return function


def is_numpys(value: object) -> bool:
    """Tell whether it really is NumPy's array, which `isinstance` also says of ours."""
    return issubclass(type(value), numpy.ndarray)


def is_numpy_subclass(value: object) -> bool:
    """Tell whether it means more than its values, as a masked array does, so that NumPy must see it as it is."""
    return is_numpys(value) and type(value) is not numpy.ndarray


def _policy(modes: int) -> tuple[bool, bool, bool, bool]:
    """Tell whether calls are recorded, whether explained, whether a fallback is announced, and whether counted."""
    settings = config.decode(modes)
    is_fallback = settings.base_backend != "numpy"
    is_announced = settings.log or (is_fallback and settings.fallback != "allow")
    return settings.recording, settings.explaining, is_announced, is_fallback


def _watched(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    settings, name = config.settings(), f"np.{function._name}"
    if not function._computes and function._name == "array":  # An operand is converted, ahead of the call of interest.
        return function._unwatched(*args, **kwargs)
    inputs = tuple(array._spec for array in arrays_in([args, list(kwargs.values())]))
    is_fallback = function._computes and settings.base_backend != "numpy"
    reason = f"backend {settings.backend} has no kernel for this call" if is_fallback else "the backend is numpy"
    reason = reason if function._computes else "it only makes a view or a new array"
    if settings.explaining:
        row = Candidate("numpy", "delegate", "FCompute", "chosen", "NumPy's own function, on views")
        raise Stopped(Explanation(name, "numpy", "delegate", reason, is_fallback, (row,), inputs))
    if is_fallback and settings.fallback != "allow":
        guards.object_to_fallback(name, inputs, reason, settings)
    start = time.monotonic()
    result = function._unwatched(*args, **kwargs)
    seconds, (caller, node, profiles) = time.monotonic() - start, origin()
    outputs, thread = tuple(array._spec for array in arrays_in(result)), threading.get_native_id()
    event = Event(
        name, "numpy", "delegate", reason, seconds, start, inputs, outputs, 0, 0, is_fallback, *caller, thread, (), ""
    )
    publish(event._replace(node=node), settings.log, profiles)
    return result


def _intercept(function: Any, is_recorded: bool) -> Function:
    return functools.partial(record if is_recorded else _watched, function)


_core.np.set_hooks(_policy, _intercept)
