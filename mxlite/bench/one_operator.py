"""Benchmarking any operator at a user's shapes, dtype, layout and attributes."""

import ast
import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._ops.arithmetic import Array
from mxlite._ops.layers.layer import Layer
from mxlite._runtime import DType, Operator, Shape, Spec, function
from mxlite._runtime.attributes import plain
from mxlite.bench.cases import Statement, as_numpy, backend_case, in_layout, running_as
from mxlite.bench.results import Key, Run
from mxlite.bench.timing import Progress, control_cases, measure, new_run, no_progress
from mxlite.errors import InvalidValueError, MXNetError, named

_INDEX_DTYPE: DType = np.dtype(np.int32)

# Values come from the first of these on which the reference is finite: `log` needs the second, `arccosh` the third,
# and inputs that must be in order, such as a distribution's bounds, the last.
_FLOAT_RANGES = ((-1.0, 1.0), (0.1, 0.9), (1.0, 2.0), (1.0, 1.0))


def _index_limit(op: Any, name: str, first: Shape) -> int | None:
    """Return how many positions an input may point to, or None if it holds no indices."""
    match op.name, name:
        case "Embedding", "data":
            return int(op.input_dim)
        case "one_hot", "indices":
            return int(op.depth)
        case _, "indices" | "index" | "length":
            return first[op.axis % len(first)] if hasattr(op, "axis") else min(first)
    return None


def input_specs(op: Operator, shapes: Sequence[Shape], dtype: DType, layout: str) -> dict[str, Spec]:
    """Name the inputs, and add those left out: a layer's parameters, or else more arrays of the last shape."""
    names = [f"data{number}" for number in range(len(shapes))] if op.is_variadic() else op.input_names()
    if op.inputs and not shapes:
        raise InvalidValueError(f"give the shape of {op.input_names()[0]}, such as 32x64")
    if len(shapes) > len(names):
        raise InvalidValueError(f"too many shapes; its inputs are: {', '.join(names) or 'none'}")
    given = dict(zip(names, shapes, strict=False))
    parameters = op.parameters(Spec(shapes[0], dtype)) if isinstance(op, Layer) else {}
    required = {name: shapes[-1] for name in names if name in op.inputs}
    all_shapes = required | parameters | given

    def spec(name: str) -> Spec:
        shape = all_shapes[name]
        result = Spec(shape, dtype if _index_limit(op, name, shapes[0]) is None else _INDEX_DTYPE)
        _core.check_spec(result)
        return result.in_layout(layout) if name not in parameters and len(shape) == len(shapes[0]) else result

    return {name: spec(name) for name in names if name in all_shapes}


def input_values(op: Operator, specs: Mapping[str, Spec], bounds: tuple[float, float]) -> dict[str, Array]:
    generator = np.random.default_rng(0)

    def values(name: str, spec: Spec) -> Array:
        if (limit := _index_limit(op, name, next(iter(specs.values())).shape)) is not None:
            return generator.integers(0, max(limit, 1), spec.shape)
        if spec.dtype.kind == "b" or name == "condition":
            return generator.integers(0, 2, spec.shape)
        if spec.dtype.kind != "f":
            return generator.integers(1, 10 if bounds[0] < bounds[1] else 2, spec.shape)
        return generator.uniform(*((0.5, 1.5) if name.endswith("_var") else bounds), spec.shape)

    return {name: values(name, spec).astype(spec.dtype) for name, spec in specs.items()}


def _valid_call(op: Operator, specs: Mapping[str, Spec], attributes: Mapping[str, object]) -> tuple[Statement, Any]:
    """Return a call on values that the operator is defined for, and the reference's result."""
    source = f"z = _function({', '.join([*specs, *(f'{name}={name}' for name in attributes)])})"
    for bounds in _FLOAT_RANGES:
        values = input_values(op, specs, bounds)
        arrays = {name: in_layout(values[name], spec.layout_name) for name, spec in specs.items()}
        statement = Statement(source, {"_function": function(type(op)), **arrays, **attributes})
        try:
            with running_as("numpy"):
                expected = statement.evaluate()
        except InvalidValueError:
            if bounds == _FLOAT_RANGES[-1]:
                raise
        else:
            if all(np.isfinite(output).all() for output in as_numpy(expected)):
                break
    wait = "; z[0].wait_to_read()" if isinstance(expected, list) else "; z.wait_to_read()"
    return statement._replace(source=source + wait), expected


def run_operator(
    definition: type[Operator],
    shapes: Sequence[Shape],
    attributes: Mapping[str, object],
    dtype: DType,
    layout: str,
    backends: Sequence[str],
    seconds: float,
    progress: Progress = no_progress,
) -> Run:
    """Check and time one call, warm and cold, on each backend. Attributes may be text, as in a symbol file."""
    if not definition.inputs and "dtype" in definition.attributes() and dtype != np.float32:
        attributes = {"dtype": dtype, **attributes}
    try:
        op = definition(**attributes)
        specs = input_specs(op, shapes, dtype, layout)
    except MXNetError as error:
        raise named(definition.name, error) from None
    parsed = {name: plain(value) for name, value in vars(op).items()}
    arguments = [*map(str, specs.values()), *(f"{name}={value!r}" for name, value in parsed.items())]
    name = f"{op.name}({', '.join(arguments)})"
    size = max((spec.size for spec in specs.values()), default=0)

    progress("checking results", 0)
    statement, expected = _valid_call(op, specs, parsed)
    return _timed(name, size, statement, None if op.is_random else expected, backends, seconds, progress)


def run_function(
    name: str, shapes: Sequence[Shape], attributes: Mapping[str, str], dtype: DType, layout: str, *timing: Any
) -> Run:
    """As `run_operator`, for a function of `np` or `npx` by its dotted name. Attributes are Python's literals."""
    try:
        target = pkgutil.resolve_name(f"mxlite.{name}")
    except (AttributeError, ImportError, ValueError):
        raise InvalidValueError(f"there is no function named {name!r}") from None
    if isinstance(operator := inspect.unwrap(target), _core.Function):  # One of nd's, under npx's name.
        return run_operator(vars(operator)["_definition"], shapes, attributes, dtype, layout, *timing)
    if not shapes:
        raise InvalidValueError(f"{name}: give the shape of each array, such as 32x64")
    specs = [Spec(shape, dtype) for shape in [*shapes, *[shapes[-1]] * (getattr(target, "nin", 0) - len(shapes))]]
    for spec in specs:
        _core.check_spec(spec)
    generator, (low, high) = np.random.default_rng(0), _FLOAT_RANGES[1] if dtype.kind == "f" else (1, 10)
    arrays = [
        in_layout(generator.uniform(low, high, spec.shape).astype(dtype), layout).as_np_ndarray() for spec in specs
    ]
    options = {key: _literal(text) for key, text in attributes.items()}
    leading = [options.pop("subscripts")] if "subscripts" in options else []
    arguments = [arrays] if name.endswith(("stack", "concatenate", "concat")) else [*leading, *arrays]
    statement = Statement(
        "z = _function(*args, **options)", {"_function": target, "args": arguments, "options": options}
    )
    try:
        with running_as("numpy"):
            expected = statement.evaluate()
    except (TypeError, ValueError, IndexError) as error:
        raise InvalidValueError(f"{name}: {error}") from None
    if isinstance(expected, _core.NDArray):
        statement = statement._replace(source=f"{statement.source}; z.wait_to_read()")
    title = f"{name}({', '.join([*map(str, specs), *(f'{key}={text}' for key, text in attributes.items())])})"
    size, is_checked = max(spec.size for spec in specs), isinstance(expected, _core.NDArray) and ".random." not in name
    return _timed(title, size, statement, expected if is_checked else None, *timing)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _timed(
    name: str,
    size: int,
    statement: Statement,
    expected: Any,
    backends: Sequence[str],
    seconds: float,
    progress: Progress,
) -> Run:
    warm = [backend_case(Key("op", name, size, backend), statement, expected) for backend in backends]
    cases = [*control_cases(), *warm, *(case.cold() for case in warm)]
    return new_run(measure(cases, seconds, "timing", progress).items())
