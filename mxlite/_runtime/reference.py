"""Running an operator's NumPy reference as a plan, on arrays in any layout."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mxlite import _core
from mxlite._runtime.encoding import encodings
from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call
from mxlite._runtime.spec import Spec
from mxlite.errors import MXNetError, OutOfMemoryError, named

Values: TypeAlias = NDArray[Any]

# It calls its first argument with the others.
_quietly = _core.np.new_error_scope({"all": "ignore"}, False)


def _by_logical_axis(physical: Values, layout: _core.Layout) -> tuple[Values, list[int]]:
    """Return a view that has the tiles of each logical axis side by side, and the padded logical shape."""
    padded = [1] * len(layout.shape)
    for axis, extent in layout.tiles:
        padded[axis] *= extent
    return physical.transpose(np.argsort([axis for axis, _ in layout.tiles], kind="stable")), padded


def read_logical(physical: Values, spec: Spec) -> Values:
    if spec.layout is None:
        return physical
    if spec.layout.is_encoded:
        return encodings[spec.layout.name].decode(physical, spec.shape, spec.dtype)
    view, padded = _by_logical_axis(physical, spec.layout)
    return view.reshape(padded)[tuple(map(slice, spec.shape))]


def write_logical(physical: Any, spec: Spec, values: Values) -> None:
    if spec.is_encoded:
        encodings[spec.layout_name].encode(np.reshape(values, spec.shape).astype(spec.dtype, copy=False), physical)
        return
    if spec.layout is not None:
        physical, padded = _by_logical_axis(physical, spec.layout)
        padding = [(0, room - extent) for room, extent in zip(padded, spec.shape, strict=True)]
        values = np.pad(values, padding).reshape(physical.shape)
    np.copyto(physical, values, casting="unsafe")


def argument_names(op: Operator) -> list[str]:
    return [name for name, attribute in op.attributes().items() if attribute.is_argument]


def with_arguments(op: Operator, names: Sequence[str], values: Sequence[float]) -> Operator:
    """Return `op` with this call's run-time arguments, as a route keeps those of the call that made it."""
    if not names:
        return op
    current = object.__new__(type(op))  # Five times as quick as `copy.copy`.
    vars(current).update(vars(op))
    vars(current).update(zip(names, values, strict=True))
    return current


def reference_kernel(
    op: Operator,
    call: Call,
    method: str = "reference",
    read: Callable[[Values, Spec], Any] = read_logical,
    write: Callable[[Any, Spec, Any], None] = write_logical,
) -> _core.Kernel:
    """Return a plan that reads `call.inputs` and writes `call.outputs`, whatever their storage."""
    names = argument_names(op)
    # Most calls need no converting, which would take longer than a small reference does.
    is_plain = not (names or call.absent or any(spec.layout for spec in (*call.inputs, *call.outputs)))
    is_lone = is_plain and len(call.outputs) == 1

    def converting(arguments: Sequence[float], inputs: Sequence[Values]) -> Any:
        values: list[Values | None] = list(map(read, inputs, call.inputs))
        for position in call.absent:
            values.insert(position, None)
        return getattr(with_arguments(op, names, arguments), method)(*values)

    def run(arguments: Sequence[float], inputs: Sequence[Values], outputs: Sequence[Values]) -> None:
        try:
            results = getattr(op, method)(*inputs) if is_plain else converting(arguments, inputs)
        except MXNetError as error:
            raise named(op.name, error) from error.__cause__
        except MemoryError as error:
            raise OutOfMemoryError(f"{op.name}: {error}") from None
        if is_lone and type(results) is np.ndarray and results.shape == outputs[0].shape:
            outputs[0][...] = results
            return
        results = results if isinstance(results, list | tuple) else [results]
        shapes, inferred = (
            [np.shape(result) or (1,) for result in results],
            [spec.shape or (1,) for spec in call.outputs],
        )
        if shapes != inferred:
            raise MXNetError(f"{op.name}: its reference gave shapes {shapes}, but it inferred {inferred}")
        for output, spec, result in zip(outputs, call.outputs, results, strict=True):
            write(output, spec, result)

    return _core.python_kernel(functools.partial(_quietly, run), call.inputs, call.outputs, len(names))
