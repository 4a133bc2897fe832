"""NumPy's functions that take callbacks, which may read recorded arrays that are not among the arguments."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy

from mxlite import _core
from mxlite._runtime import config
from mxlite.autograd._tape import origin_of
from mxlite.np import _table
from mxlite.np._creation import asarray
from mxlite.np._delegation import Function, delegate, named
from mxlite.np._recording import arrays_in, refuse_gradient

_vectorized = delegate("vectorize", numpy.vectorize.__call__)


def _is_recorded(value: object) -> bool:
    return any(map(origin_of, arrays_in(value)))


class _Results(list[Any]):
    """What callbacks have given. They run while recording, and NumPy's function around them does not."""

    def of(self, callback: Function, /, *args: Any, **options: Any) -> Any:
        with config.Override(recording=True):
            self.append(result := callback(*args, **options))
        return result

    def watching(self, argument: Any) -> Any:
        """Return a callback, or a list that has some, with their results noted."""
        if isinstance(argument, list | tuple) and any(map(callable, argument)):
            return list(map(self.watching, argument))
        return functools.wraps(argument)(functools.partial(self.of, argument)) if callable(argument) else argument

    def yielding(self, items: Iterable[Any]) -> Iterator[Any]:
        remaining, end = iter(items), object()
        while (item := self.of(next, remaining, end)) is not end:
            yield item

    def call(self, name: str, function: Function, /, *args: Any, **options: Any) -> Any:
        with config.UNRECORDED:
            result = function(*args, **options)
        arguments = [args, list(options.values())]
        if _is_recorded(result) and _is_recorded(arguments):  # A callback's own, which saw only their values.
            result = result.detach()
        refuse_gradient(name, [self, arguments], result)
        return result


def _with_callbacks(by_numpy: Any, /, *args: Any, **options: Any) -> Any:
    results = _Results()
    options = {key: results.watching(value) for key, value in options.items()}
    return results.call(by_numpy._name, by_numpy, *map(results.watching, args), **options)


def _fromiter(by_numpy: Function, /, iter: Iterable[Any], *args: Any, **options: Any) -> Any:
    results = _Results()
    return results.call("fromiter", by_numpy, results.yielding(iter), *args, **options)


def _apply_along_axis(by_numpy: Function, /, func1d: Function, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    """NumPy checks the call and gives the result's form. The values are then joined again, by recorded calls."""
    results, np = _Results(), _table.FUNCTIONS
    lines = np["moveaxis"](asarray(arr), axis, -1) if _is_recorded(arr) else None
    places = numpy.ndindex(() if lines is None else lines.shape[:-1])

    def on_line(line: Any) -> Any:
        return results.of(lambda: func1d(line if lines is None else lines[next(places)], *args, **options))

    plain = results.call("apply_along_axis", lambda arr, *_: by_numpy(on_line, axis, arr), arr, args)
    if not _is_recorded(results) or plain.dtype.kind != "f":
        return plain
    parts = list(map(asarray, results))
    shape, first = parts[0].shape, axis % numpy.ndim(arr)
    joined = np["stack"]([np["broadcast_to"](part.astype(plain.dtype), shape) for part in parts])
    joined = joined.reshape(plain.shape[:first] + plain.shape[first + len(shape) :] + shape)
    return np["moveaxis"](joined, range(-len(shape), 0), range(first, first + len(shape)))


def _while_recording(name: str, serve: Callable[..., Any]) -> Any:
    by_numpy = _table.FUNCTIONS[name]

    def function(*args: Any, **options: Any) -> Any:
        return serve(by_numpy, *args, **options) if _core.is_recording() else by_numpy(*args, **options)

    vars(function)["__wrapped__"] = by_numpy
    return named(function, name, by_numpy.__doc__)


class vectorize(numpy.vectorize):
    """As NumPy's `vectorize`. The function gets NumPy's scalars, and the results are np arrays."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (_core.is_recording() and callable(self.pyfunc)):
            return _vectorized(self, *args, **kwargs)
        results, watched = _Results(), copy.copy(self)
        vars(watched).update(pyfunc=results.watching(self.pyfunc), _ufunc={})  # NumPy keeps the function there too.
        return results.call("vectorize", _vectorized, watched, *args, **kwargs)


FUNCTIONS: dict[str, Any] = {
    "apply_along_axis": _while_recording("apply_along_axis", _apply_along_axis),
    "apply_over_axes": _while_recording("apply_over_axes", _with_callbacks),
    "fromiter": _while_recording("fromiter", _fromiter),
    "piecewise": _while_recording("piecewise", _with_callbacks),
    "vectorize": named(vectorize, "vectorize"),
}
