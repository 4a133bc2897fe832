"""Putting a call that NumPy has served on the tape. The call is the same recorded or not; a rule adds its gradient."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import config
from mxlite._runtime.dialect import map_arrays
from mxlite.autograd._tape import Gradients, Node, carried, origin_of, overwritten
from mxlite.errors import MXNetError, UnsupportedError

Function: TypeAlias = Callable[..., Any]

_signature = functools.cache(inspect.signature)
_rules: dict[str, Function] = {}


def gradient(names: str) -> Callable[[Function], Function]:
    """Register the gradient rule of the named functions.

    It gets the `Served` call and then its arguments, and tells `pull` how each gradient follows from the result's.
    If it does not take the arguments or returns NotImplemented, the call has no gradient.
    """

    def register(rule: Function) -> Function:
        _rules.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def arrays_in(value: object) -> Iterator[NDArray]:
    if isinstance(value, NDArray):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from arrays_in(item)


def _quietly() -> contextlib.AbstractContextManager[Any]:
    """The errors to report are those of NumPy's function, and not those of a rule's steps."""
    return numpy.errstate(all="ignore") if _core.np.reports_errors() else contextlib.nullcontext()


class _Step(Node):
    __slots__ = ("first", "pullbacks")

    first: Function | None
    pullbacks: Sequence[Function]

    def gradients(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        with _quietly():
            (grad,) = (_core.as_np(each) for each in grads if each is not None)
            grad = self.first(grad) if self.first else grad
            pairs = zip(self.pullbacks, wanted, strict=True)
            return [_core.as_np(pull(grad)).as_nd_ndarray() if is_wanted else None for pull, is_wanted in pairs]

    def free(self) -> None:
        super().free()
        self.first, self.pullbacks = None, ()


class _WithoutGradient(Node):
    """It lets a recorded array be printed or measured, and refuses only when a gradient reaches it."""

    __slots__ = ("name",)

    name: str

    def gradients(self, grads: Gradients, wanted: object) -> Gradients:
        raise UnsupportedError(
            f"np.{self.name} has no gradient for this call. "
            "Call `detach()` on its inputs, or write one with autograd.Function"
        )


class Served:
    """A call that has run. A pullback must not hold this, or the tape would hold the result."""

    def __init__(self, function: Any, out: Any) -> None:
        self._function, self.out = function, out

    def again(self, *args: Any, **options: Any) -> Any:
        """Call the function on other arguments, unseen by the tape and by profiles."""
        return self._function._unwatched(*args, **options)

    def pull(self, *pairs: tuple[Any, Function], out: Any = None, first: Function | None = None) -> None:
        """Give each operand its pullback: the function of the gradient of `out`, or of `first` of it, that is its own.

        Pullbacks call np's functions, and so have gradients in their turn.
        """
        out = self.out if out is None else out
        recorded = [(each, pullback) for each, pullback in pairs if isinstance(each, NDArray) and origin_of(each)]
        if not recorded or origin_of(out):
            return
        if out.dtype.kind == "f":
            step = _Step([each for each, _ in recorded], [out])
            step.first, step.pullbacks = first, [pullback for _, pullback in recorded]
        elif out.dtype.kind == "c":
            _WithoutGradient([each for each, _ in recorded], [out]).name = self._function._name

    def saved(self, array: NDArray) -> Callable[[], Any]:
        """Return what gives a pullback the present values of `array`."""
        values, origin, name = _core.Saved(array), origin_of(array), f"np.{self._function._name}"

        def load() -> Any:
            if (loaded := values.load()) is None:
                raise overwritten(name, "operand")
            loaded._origin = origin
            return _core.as_np(carried(loaded))

        return load


def _takes(rule: Function, args: Sequence[Any], options: dict[str, Any]) -> bool:
    try:
        _signature(rule).bind(None, *args, **options)
    except TypeError:
        return False
    return True


def _made(result: Any, arguments: Sequence[NDArray]) -> list[NDArray]:
    """An argument that comes back as it is, as from broadcast_arrays, is no result, and must stay off the tape."""
    made = [array for array in arrays_in(result) if not any(array is argument for argument in arguments)]
    return [array for array in made if array._spec.dtype.kind in "fc" and not origin_of(array)]


def refuse_gradient(name: str, sources: Any, result: Any) -> None:
    """Have backward raise if it reaches a result that follows from recorded `sources`."""
    arrays = list(arrays_in(sources))
    inputs = [array for array in arrays if origin_of(array)]
    if inputs and (outputs := _made(result, arrays)):
        _WithoutGradient(inputs, outputs).name = name


def record(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a delegate, one of whose arguments has or had a place on the tape."""
    arrays = list(arrays_in([args, list(kwargs.values())]))
    inputs = [array for array in arrays if origin_of(array)]
    out = args[function._out_place] if 0 <= function._out_place < len(args) else kwargs.get("out")
    if inputs and (function._writes_first or out is not None):
        raise MXNetError(
            f"np.{function._name}: this write cannot be recorded. Compute a new array, as with np.where, "
            "or write under `autograd.pause()`"
        )
    with config.UNRECORDED:
        result = function(*args, **kwargs)
    if inputs and issubclass(type(result), numpy.ndarray) and result.dtype.kind in "fcO":
        raise UnsupportedError(f"np.{function._name}: a result of dtype {result.dtype} cannot be recorded")
    if not inputs or not (outputs := _made(result, arrays)):
        return result
    rule = _rules.get(function._name.removeprefix("ndarray."))
    given = {name: value for name, value in kwargs.items() if value is not None or name not in ("out", "dtype")}
    if rule and all(array._spec.dtype.kind != "c" for array in arrays) and _takes(rule, args, given):
        call = Served(function, map_arrays(_core.as_np, result))  # A scalar is made anew once it has its origin.
        with _quietly():
            if rule(call, *args, **given) is not NotImplemented:
                return _with_scalars_of(result, call.out)
    _WithoutGradient(inputs, outputs).name = function._name
    return result


def _with_scalars_of(like: Any, arrays: Any) -> Any:
    if isinstance(like, list | tuple):
        return type(like)(map(_with_scalars_of, like, arrays))
    return _core.np.as_scalar(arrays) if isinstance(type(like), _core.np.ScalarType) else arrays
