"""Dtype inference over a graph. It needs no shapes: each operator's `infer` is asked about made-up ones."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from mxlite._ops.layers.layer import Layer
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Operator, Spec
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidTypeError, MXNetError
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Node, input_order
from mxlite.symbol._shapes import blame, infer_specs

# A variable's `__dtype__` is a position in this list.
DTYPE_CODES = tuple(map(np.dtype, ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]))

_BY_CODE = {str(code): dtype for code, dtype in enumerate(DTYPE_CODES)}
_TRIAL_SHAPES = [(extent,) * rank for extent in (12, 3, 1) for rank in (4, 2, 3, 1, 5)]


def infer_dtypes(graph: Graph, known: Mapping[Entry, DType | None], default: DType | None) -> dict[Entry, DType]:
    """Return all that follows from the `known` dtypes and the declared ones. What nothing decides is `default`."""
    dtypes = {entry: dtype for entry, dtype in known.items() if dtype is not None}
    for node in graph.variables:
        if Entry(node) not in dtypes and (declared := _declared(node)) is not None:
            dtypes[Entry(node)] = declared
    calls = [node for node in graph.nodes if not node.is_variable]
    for node in calls:
        _forwards(node, dtypes, None)
    if any(Entry(node) not in dtypes for node in graph.variables):
        for node in reversed(calls):
            _backwards(node, dtypes)
        for node in calls:
            _forwards(node, dtypes, default)
    return dtypes if default is None else dict.fromkeys(map(Entry, graph.variables), default) | dtypes


def variable_dtypes(graph: Graph) -> dict[str, DType]:
    """Return by name what the graph alone tells of its variables' dtypes."""
    try:
        dtypes = infer_dtypes(graph, {}, None)
    except InvalidTypeError:  # An input was taken for float32, and may be integers. A run will show any real conflict.
        return {node.name: dtype for node in graph.variables if (dtype := _declared(node)) is not None}
    return {node.name: dtypes[Entry(node)] for node in graph.variables if Entry(node) in dtypes}


def _declared(node: Node) -> DType | None:
    code = node.attrs.get("__dtype__", "-1")
    if code != "-1" and code not in _BY_CODE:
        raise InvalidTypeError(f"{node.name!r} has the dtype code {code:.20}, expected 0 to {len(_BY_CODE) - 1}")
    return _BY_CODE.get(code)


def _forwards(node: Node, dtypes: dict[Entry, DType], default: DType | None) -> None:
    operator, inputs = node.operator, [dtypes.get(entry) for entry in node.inputs]
    try:
        if isinstance(operator, ControlFlow):
            found: Sequence[DType | None] = operator.dtypes(tuple(inputs), default)
        elif inputs and all(dtype is None for dtype in inputs):
            found = _fixed(operator, len(inputs)) if default is None else _complete(operator, (default, *inputs[1:]))
        else:
            found = _complete(operator, tuple(inputs))
    except MXNetError as error:
        raise blame(node, error) from None
    for entry, dtype in zip([*node.inputs, *node.outputs], found, strict=False):
        if dtype is not None:
            dtypes[entry] = dtype


def _fixed(operator: Operator, count: int) -> list[DType | None]:
    """Return, in the form of `_complete`, the outputs' dtypes that hold whatever the inputs are, as a cast's does."""
    try:
        narrow, wide = (_complete(operator, (dtype, *[None] * (count - 1)))[count:] for dtype in DTYPE_CODES[:2])
    except InvalidTypeError:
        return []
    return [*[None] * count, *(one if one == other else None for one, other in zip(narrow, wide, strict=True))]


def _backwards(node: Node, dtypes: dict[Entry, DType]) -> None:
    """Give the first input the dtype of the output, if the operator hands dtypes on."""
    operator, result = node.operator, dtypes.get(Entry(node))
    if result is None or isinstance(operator, ControlFlow) or any(entry in dtypes for entry in node.inputs):
        return
    if node.inputs and _own_dtype(operator) is None and not operator.usual_dtypes():
        dtypes[node.inputs[0]] = result


def _own_dtype(operator: Operator) -> DType | None:
    dtype = getattr(operator, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else None


@functools.lru_cache(maxsize=4096)
def _complete(operator: Operator, inputs: tuple[DType | None, ...]) -> list[DType]:
    """Return the dtypes of the inputs and then of the outputs. An open input is float32 unless it has to differ."""
    if len(usual := operator.usual_dtypes()) >= len(inputs):
        inputs = tuple(guess if dtype is None else dtype for dtype, guess in zip(inputs, usual, strict=False))
    own = _own_dtype(operator)
    known = [dtype for dtype in inputs if dtype is not None]
    candidates = [FLOAT32, *known[:1], np.dtype(np.int32)]
    if own is not None and isinstance(operator, Layer) and inputs[0] is not None:  # It is that of the weights.
        candidates.insert(0, own)
    refusals = []
    for candidate in candidates if len(known) < len(inputs) else [FLOAT32]:
        filled = [candidate if dtype is None else dtype for dtype in inputs]
        try:
            if outputs := _try_shapes(operator, filled):
                return filled + outputs
        except InvalidTypeError as error:
            refusals.append(error)
        else:
            refusals.clear()
    if refusals:
        raise refusals[0]
    # No made-up shape suits the operator, so it is taken to be of the usual kind.
    filled = [known[0] if dtype is None else dtype for dtype in inputs]
    return filled + [(*filled, FLOAT32)[0] if own is None else own] * len(operator.output_names())


def _try_shapes(operator: Operator, dtypes: Sequence[DType]) -> list[DType] | None:
    for shape in _TRIAL_SHAPES:
        try:
            weights = operator.parameters(Spec(shape, dtypes[0])) if dtypes else {}
            shapes = [weights.get(name, shape) for name in input_order(operator)] + [shape] * len(dtypes)
            return [spec.dtype for spec in infer_specs(operator, list(map(Spec, shapes, dtypes)))]
        except InvalidTypeError:
            raise
        except MXNetError:
            continue
    return None


def parse_dtype(name: str, dtype: object) -> DType | None:
    parsed: DType | None = parse(f"the dtype of {name}", dtype, DType | None)
    return parsed
