"""`export_model`: reading its arguments, trying other shapes, and checking the result before it is saved."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import autograd, nd, symbol
from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Shape
from mxlite._runtime.attributes import parse
from mxlite._runtime.config import precision
from mxlite._support.files import PathLike, atomic_write, check_writable
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, UnsupportedError, listed
from mxlite.nd._named_files import load_named, without_kind
from mxlite.onnx._export.layers import RULES
from mxlite.onnx._export.writer import Trial, Writer
from mxlite.onnx._session import InferenceSession
from mxlite.symbol._attributes import applied
from mxlite.symbol._binding import bind
from mxlite.symbol._dtypes import infer_dtypes, parse_dtype
from mxlite.symbol._graph import Entry, Graph, Node
from mxlite.symbol._mixed_precision import PRECISION
from mxlite.symbol._shapes import infer_shapes

# Shares of an output's largest value. In float16 and int8, one rounding that goes the other way is a large step.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 3e-2
_LARGEST_FILE = 2**31 - 2**20  # Protocol buffers end at 2 GiB.
_PREDICTIONS = dict.fromkeys(["LinearRegressionOutput", "MAERegressionOutput", "SVMOutput"], "_copy")
_PREDICTIONS |= {"LogisticRegressionOutput": "sigmoid", "SoftmaxOutput": "SoftmaxActivation"}


def export_model(
    sym: Any,
    params: Any = None,
    in_shapes: Sequence[Shape] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: PathLike = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Shape] | None = None,
) -> PathLike:
    """Write a model's predictions as an ONNX file, once that has given the same outputs on a sample. Return the path.

    `sym` is a symbol, its file, or a hybridized block that has run. `params` is a file, a dict, or a list of dicts; a
    block needs none. `in_shapes` and `in_types` describe the inputs, which are the variables without a value.
    With `dynamic`, the extents that are None in `dynamic_input_shapes` may vary, or by default all that can.
    `input_shape` and `input_type` are older names.
    """
    check_writable(onnx_file_path)
    source, stored, names = _read_source(sym, params)
    graph = _without_labels(source)
    names = names or [*dict.fromkeys(node.name for node in graph.variables if node.name not in stored)]
    given = _for_each("in_shapes", in_shapes if input_shape is None else input_shape, names)
    shapes = {name: parse(f"the shape of {name}", shape, tuple[int, ...]) for name, shape in given.items()}
    if any(extent < 1 for shape in shapes.values() for extent in shape):
        raise InvalidValueError(f"in_shapes is {[*shapes.values()]}, expected the positive extents of a sample")
    types = in_types if input_type is None else input_type
    types = _for_each("in_types", types if isinstance(types, list | tuple) else [types] * len(names), names)
    dtypes = {name: np.dtype(parse_dtype(name, dtype)) for name, dtype in types.items()}

    variables = {node.name: Entry(node) for node in graph.variables}
    weights = {node: stored[node.name] for node in graph.variables if node.name not in shapes}
    trials = _Trials(graph, weights, shapes)
    samples = [shapes, trials.vary(dynamic_input_shapes)] if dynamic else [shapes]
    known = {
        entry: dtypes[name] if name in dtypes else np.dtype(stored[name].dtype) for name, entry in variables.items()
    }
    all_dtypes = infer_dtypes(graph, known, FLOAT32)
    writer = Writer([variables[name] for name in names if name in variables], weights, trials.found, all_dtypes)
    is_coarse = any(dtype in ("float16", "uint8", "int8") for entry, dtype in all_dtypes.items() if entry.node.inputs)
    with autograd.pause(), precision("float32"):
        if sum(array.size * np.dtype(array.dtype).itemsize for array in weights.values()) > _LARGEST_FILE:
            raise UnsupportedError("the parameters take over 2 GiB, which is more than one ONNX file holds")
        model = writer.model(graph, [head.name.removesuffix("_output") for head in source.heads], RULES)
        if run_shape_inference:
            model = writer.onnx.shape_inference.infer_shapes(model)
        content = model.SerializeToString()
        session, stream = InferenceSession(content), np.random.default_rng(0)
        for sample in samples:
            feeds = {
                name: (2 * stream.random(sample[name])).astype(dtypes[name]) for name in names if name in variables
            }
            _compare(source, stored, session, feeds, _COARSE_TOLERANCE if is_coarse else _TOLERANCE)
    with atomic_write(onnx_file_path) as file:
        file.write(content)
    if verbose:
        logging.getLogger(__name__).info("Wrote %d nodes to %s", len(model.graph.node), onnx_file_path)
    return onnx_file_path


def _read_source(sym: Any, params: Any) -> tuple[Graph, dict[str, NDArray], list[str]]:
    """Return a copy of the graph in full precision, its parameters, and the inputs' names if it knows them."""
    names, parts = [], params if isinstance(params, list | tuple) else [] if params is None else [params]
    if hasattr(sym, "_exported_trace"):
        trace = sym._exported_trace()
        parts = [{param.name: param._reduce() for param in trace.bind(sym.collect_params()._params)}, *parts]
        sym, names = trace.output, [variable.name for variable in trace.inputs]
    elif isinstance(sym, str | os.PathLike):
        sym = symbol.load(sym)
    if not isinstance(sym, symbol.Symbol):
        raise InvalidTypeError(f"sym is a {type(sym).__name__}, expected a symbol, its file or a hybrid block")
    stored = {}
    for part in parts:
        arrays = load_named(part) if isinstance(part, str | os.PathLike) else part
        if not isinstance(arrays, Mapping):
            raise InvalidTypeError(f"params holds a {type(part).__name__}, expected a file or a dict of arrays")
        for name, array in arrays.items():
            stored[without_kind(name)] = array._as(NDArray) if isinstance(array, NDArray) else _array(array)
    graph = Graph(sym._graph.copy({}))
    for node in graph.nodes:
        node.attrs.pop(PRECISION, None)
    return graph, stored, names


def _array(values: Array) -> NDArray:
    return nd.array(values, dtype=values.dtype)._view(values.shape)


def _for_each(what: str, given: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise InvalidValueError(
            f"{what} is {given!r}, expected a list with an item for each variable without a value: {listed(names)}"
        )
    return dict(zip(names, given, strict=True))


def _without_labels(graph: Graph) -> Graph:
    """Return a copy in which each output layer is the function that it predicts with, and a name is one variable."""
    copies: dict[Entry, Entry] = {}
    variables: dict[str, Node] = {}
    for node in graph.nodes:
        op: Any = node.operator
        inputs = [copies[entry] for entry in node.inputs]
        if node.is_variable:
            twin = variables.setdefault(node.name, node)
        elif op.name == "SoftmaxOutput" and (op.multi_output or op.preserve_shape):
            twin = applied("softmax", node.name, inputs[0], axis=1 if op.multi_output else -1).node
        elif op.name in _PREDICTIONS:
            twin = applied(_PREDICTIONS[op.name], node.name, inputs[0]).node
        else:
            twin = Node(node.name, node.attrs, op, inputs)
        copies.update(zip(node.outputs, twin.outputs, strict=True))
    return Graph(copies[head] for head in graph.heads)


class _Trials:
    """The graph's shapes at several sizes of its inputs, which show the extents that follow the dynamic ones."""

    def __init__(self, graph: Graph, weights: Mapping[Node, NDArray], shapes: dict[str, Shape]) -> None:
        self._graph, self._shapes = graph, shapes
        self._weights = {Entry(node): array.shape for node, array in weights.items()}
        self.found = [self._infer(shapes)]

    def _infer(self, shapes: Mapping[str, Shape]) -> Trial:
        inputs = {Entry(node): shapes[node.name] for node in self._graph.variables if node.name in shapes}
        return infer_shapes(self._graph, self._weights | inputs)

    def _try(self, axes: Sequence[tuple[str, int]], factor: float, more: int = 0) -> dict[str, Shape] | None:
        """Add a trial in which `axes` have other extents. Return its inputs' shapes, if the graph takes them."""
        shapes = {
            name: tuple(max(int(n * factor), 1) + more if (name, axis) in axes else n for axis, n in enumerate(shape))
            for name, shape in self._shapes.items()
        }
        try:
            self.found.append(self._infer(shapes))
        except MXNetError:
            return None
        return shapes

    def vary(self, patterns: Any) -> dict[str, Shape]:
        """Add trials for the axes that are None in `patterns`. Return shapes at which to check the result."""
        extents = {(name, axis): n for name, shape in self._shapes.items() for axis, n in enumerate(shape)}
        asked = [*extents]
        if patterns is not None:
            patterns = _for_each("dynamic_input_shapes", patterns, [*self._shapes])
            for name, shape in self._shapes.items():
                pattern = patterns[name]
                if len(pattern) != len(shape) or any(a not in (None, b) for a, b in zip(pattern, shape, strict=True)):
                    raise InvalidValueError(f"the dynamic shape of {name!r} is {pattern}, which does not fit {shape}")
            asked = [(name, axis) for name, axis in extents if patterns[name][axis] is None]
        free: list[tuple[str, int]] = []
        checked = None
        for place in asked:
            if place in free:
                continue
            # It may have to change together with others, as the batch axes of several inputs do.
            alike = [other for other in asked if extents[other] == extents[place]]
            groups = [[place], [other for other in alike if other[1] == place[1]]]
            groups += [*([place, other] for other in alike), alike]
            for group in groups:
                if doubled := self._try(group, 2):
                    free, checked = free + group, doubled
                    self._try(group, 1, 1)  # Rounding and clipped slices show only at such sizes.
                    self._try(group, 0.5)
                    break
            if place not in free and patterns is not None:
                raise InvalidValueError(f"axis {place[1]} of {place[0]!r} cannot be dynamic: the graph fixes it")
        if checked is None:
            raise InvalidValueError("dynamic is True, but no extent of the inputs may vary")
        return self._try(free, 1, 1) or self._try(free, 2) or checked


def _compare(
    source: Graph, stored: Mapping[str, NDArray], session: InferenceSession, feeds: dict[str, Array], tolerance: float
) -> None:
    arrays = {**stored, **{name: _array(values) for name, values in feeds.items()}}
    expected = bind(source, arrays, None, "null", arrays).forward()
    for head, array, found in zip(source.heads, expected, session.run(None, feeds), strict=True):
        wanted = array.asnumpy().astype(np.float64)
        bound = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) * (found.dtype.kind == "f")
        if found.shape != wanted.shape or not np.allclose(found, wanted, 0, bound, equal_nan=True):
            shapes = listed([f"{name}={values.shape}" for name, values in feeds.items()])
            raise UnsupportedError(f"the ONNX model gives another {head.name!r} for {shapes}, so nothing was written")
