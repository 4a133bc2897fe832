"""Running a function of NumPy's on our arrays, as a fallback that profiles, logs and guard rails see.

The core lends the function read-only views, and takes its results back as np arrays without a copy.
"""

import functools
import inspect
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import config, guards
from mxlite._runtime.entry import Stopped
from mxlite._runtime.explain import Candidate, Explanation
from mxlite._runtime.profile import Event, origin, publish
from mxlite.autograd._tape import Gradients, Node, origin_of
from mxlite.errors import MXNetError, UnsupportedError
from mxlite.np._carrying import carrying

Function: TypeAlias = Callable[..., Any]

_Access = _core.np.Access
# They only read, but are lent a writable view: two would copy another, and the rest mark the views that they give.
_LENT_WRITABLE = {"argmax", "argmin", "broadcast_to", "diag", "diagonal", "sliding_window_view"}
_GIVING_ARRAYS = {"astype", "copy", "tensordot", "where"}  # They compute, but give no scalars.
_OUT_PLACES = {"dot": 2, "reduce": 3, "accumulate": 3, "reduceat": 4}  # These are written in C.

_signature = functools.cache(inspect.signature)
_recorded_forms: dict[str, Function] = {}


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


def delegate(name: str, target: Any, computes: bool = True, writes_first: bool = False) -> Any:
    """Return `target` for our arrays. Unless it `computes`, it makes views or new arrays, and is no fallback."""
    bare = getattr(target, "__wrapped__", target)  # Without NumPy's search for other array types.
    is_lent_writable = name.rpartition(".")[2] in _LENT_WRITABLE
    first = _Access.WRITE if writes_first else _Access.READ_UNFLAGGED if is_lent_writable else _Access.READ
    out_place = _out_place(bare)
    # The Array API has making an array of strings, dates or objects raise. Computing with another's gives NumPy's.
    refuses_others = name.endswith("astype") or not (computes or name.startswith("random."))
    make = functools.partial(_core.np.new_delegate, carrying(name, bare), computes, refuses_others, first, out_place)
    result, unwatched = make(True), make(False)
    result._out_place = out_place
    vars(result).update(
        _name=name, _unwatched=unwatched, _computes=computes, _writes_first=writes_first, __wrapped__=target
    )
    return named(result, name, f"As NumPy's `{name}`.")


def recorded(names: str) -> Callable[[Function], Function]:
    """Register what serves the named functions on recorded arrays.

    It gets `plain`, which is the function unrecorded, and then the arguments. It answers with calls that have
    gradients. If it does not take the arguments or returns NotImplemented, the call has no gradient.
    """

    def register(form: Function) -> Function:
        _recorded_forms.update(dict.fromkeys(names.split(), form))
        return form

    return register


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


def arrays_in(value: object) -> Iterator[NDArray]:
    if isinstance(value, NDArray):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from arrays_in(item)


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
    seconds, (caller, profiles) = time.monotonic() - start, origin()
    outputs, thread = tuple(array._spec for array in arrays_in(result)), threading.get_native_id()
    event = Event(
        name, "numpy", "delegate", reason, seconds, start, inputs, outputs, 0, 0, is_fallback, *caller, thread, (), ""
    )
    publish(event, settings.log, profiles)
    return result


class _WithoutGradient(Node):
    """It lets a recorded array be printed or measured, and refuses only when a gradient reaches it."""

    __slots__ = ("name",)

    name: str

    def gradients(self, grads: Gradients, wanted: object) -> Gradients:
        raise UnsupportedError(
            f"np.{self.name} has no gradient for this call. "
            "Call `detach()` on its inputs, or write one with autograd.Function"
        )


def _takes(form: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        _signature(form).bind(None, *args, **kwargs)
    except TypeError:
        return False
    return True


def _composed(form: Function, plain: Function, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if not _core.np.reports_errors():
        return form(plain, *args, **options)
    plain(*args, **options)  # The errors to report are those of NumPy's function, not those of the form's steps.
    with numpy.errstate(all="ignore"):
        return form(plain, *args, **options)


def _gives_scalars(function: Any, args: Sequence[Any]) -> bool:
    """What makes views or new arrays does not, and nor does an index with an ellipsis."""
    if function._name == "getitem":
        return not any(item is ... for item in (args[1] if isinstance(args[1], tuple) else args[1:]))
    return function._computes and function._name.rpartition(".")[2] not in _GIVING_ARRAYS


def _as_array(result: Any) -> Any:
    return _core.as_np(result) if _core.is_np(result) else result


def _recorded(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    def unrecorded(*args: Any, **kwargs: Any) -> Any:
        with config.Override(recording=False):
            return function(*args, **kwargs)

    arrays = list(arrays_in([args, list(kwargs.values())]))
    inputs = [array for array in arrays if origin_of(array)]
    out = args[function._out_place] if 0 <= function._out_place < len(args) else kwargs.get("out")
    if inputs and (function._writes_first or out is not None):
        raise MXNetError(
            f"np.{function._name}: this write cannot be recorded. Compute a new array, as with np.where, "
            "or write under `autograd.pause()`"
        )
    is_real = all(array._spec.dtype.kind != "c" for array in arrays)
    form = _recorded_forms.get(function._name.removeprefix("ndarray.")) if inputs and is_real else None
    given = {name: value for name, value in kwargs.items() if value is not None or name not in ("out", "dtype")}
    if form and _takes(form, args, given):
        result = _composed(form, unrecorded, args, given)
        if result is not NotImplemented:
            return _core.np.as_scalar(result) if _gives_scalars(function, args) else _as_array(result)
    result = unrecorded(*args, **kwargs)
    if inputs and is_numpys(result) and result.dtype.kind in "fcO":
        raise UnsupportedError(f"np.{function._name}: a result of dtype {result.dtype} cannot be recorded")
    # An argument that comes back as it is, as from broadcast_arrays, is no result, and must stay off the tape.
    made = [array for array in arrays_in(result) if not any(array is argument for argument in arrays)]
    outputs = [array for array in made if array._spec.dtype.kind in "fc" and not origin_of(array)]
    if inputs and outputs:
        _WithoutGradient(inputs, outputs).name = function._name
    return result


def _intercept(function: Any, is_recorded: bool) -> Function:
    return functools.partial(_recorded if is_recorded else _watched, function)


_core.np.set_hooks(_policy, _intercept)
