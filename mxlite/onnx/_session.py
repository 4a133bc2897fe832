"""A loaded model, with ONNX Runtime's interface."""

import contextlib
import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from mxlite import autograd
from mxlite._core import NDArray
from mxlite._runtime import threads
from mxlite.errors import InvalidTypeError, InvalidValueError, listed, suggestion
from mxlite.onnx._binding import Loading
from mxlite.onnx._model import describe, dtype_of, library, read_model
from mxlite.onnx._options import RunOptions, SessionOptions, get_available_providers
from mxlite.onnx._program import Program
from mxlite.onnx._schemas import opsets_of
from mxlite.onnx._table import Function, np

_OLDEST_OPSET = 7


class NodeArg(NamedTuple):
    """An input or output. An extent is a number, a name, or None if nothing is known of it."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model, from a path, bytes or a `ModelProto`. Threads may share it.

    `run` takes and returns NumPy's arrays, as in ONNX Runtime. Calling the session takes and returns ours.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
    ) -> None:
        names = [each if isinstance(each, str) else each[0] for each in providers or ()]
        if names and "CPUExecutionProvider" not in names:
            warnings.warn(f"mxlite has no {listed(names)}, so the model runs on the CPU", stacklevel=2)
        self._options = sess_options or SessionOptions()
        if not isinstance(count := self._options.intra_op_num_threads, int | numpy.integer) or count < 0:
            raise InvalidValueError(f"intra_op_num_threads is {count!r}, expected a number of threads or 0")
        self._most_threads = int(count)
        model, self._path = read_model(path_or_bytes)
        loading, self._opsets = Loading(model, self._path), opsets_of(model)
        newest = library().defs.onnx_opset_version()
        if not _OLDEST_OPSET <= (opset := self._opsets.get("", newest)) <= newest:
            loading.unsupported[f"opsets other than {_OLDEST_OPSET} to {newest}"] = [f"opset {opset}"]
        self._initializers = loading.initializers(model.graph)
        # Only a new message gives back the memory of the old one's weights.
        model.graph.ClearField("initializer")
        self._model = type(model).FromString(model.SerializeToString())
        graph = self._model.graph
        self._inputs = [each for each in graph.input if each.name not in self._initializers]
        self._overridable = [each for each in graph.input if each.name in self._initializers]
        self._outputs = {each.name: place for place, each in enumerate(graph.output)}
        self._trained: dict[str, Any] = {}
        self._plain = loading.program(graph, self._opsets, self._initializers, self._inputs)
        self._feeders = {each.name: _feeder(each.name, each.type) for each in graph.input}
        self._required = dict.fromkeys(each.name for each in self._inputs)
        self._variant: tuple[tuple[str, ...], Program] = (), self._plain

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(each) for each in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(each) for each in self._model.graph.output]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(each) for each in self._overridable]

    def get_modelmeta(self) -> ModelMetadata:
        model, graph = self._model, self._model.graph
        custom = {each.key: each.value for each in model.metadata_props}
        return ModelMetadata(
            model.producer_name,
            graph.name,
            graph.doc_string,
            model.domain,
            model.doc_string,
            model.model_version,
            custom,
        )

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Return the named outputs, or all of them, as NumPy's arrays."""
        for name in output_names or ():
            if name not in self._outputs:
                raise InvalidValueError(f"the model has no output {name!r}, only {listed(self._outputs)}")
        if autograd.is_recording():
            with autograd.pause():
                return self.run(output_names, input_feed)
        with self._thread_limit():
            results = self._compute(input_feed)
            wanted = [results[self._outputs[name]] for name in output_names] if output_names else results
            return [_each_array(lambda array: array.asnumpy(), each) for each in wanted]

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Return the output as an np array, or a list if there are several. Gradients are recorded as for any call."""
        feeds = dict(zip(self._required, inputs, strict=False))
        if len(inputs) > len(feeds) or not feeds.keys().isdisjoint(named):
            raise InvalidValueError(f"there are too many inputs, expected one each for {listed(self._required)}")
        with self._thread_limit():
            # An output may be a view of an input or of a weight.
            results = [_each_array(lambda array: array.copy(), each) for each in self._compute(feeds | named)]
            if self._most_threads:  # Calls that still waited would run outside the limit.
                _each_array(lambda array: array.wait_to_read(), results)
        return results[0] if len(results) == 1 else results

    def parameters(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """Make initializers trainable, and return them by name. Later runs see what is written to these arrays.

        By default they are all those that have a floating-point dtype and an axis.
        """
        arrays = {
            name: value.constant for name, value in self._initializers.items() if value.constant.dtype.kind == "f"
        }
        names = [name for name, array in arrays.items() if array.ndim] if names is None else list(names)
        if unknown := [name for name in names if name not in arrays]:
            raise InvalidValueError(
                f"no floating-point initializer is named {unknown[0]!r}.{suggestion(unknown[0], arrays)}"
            )
        for name in names:
            if name not in self._trained:
                arrays[name].attach_grad()
                self._trained[name] = arrays[name]
        return {name: arrays[name] for name in names}

    def _thread_limit(self) -> contextlib.AbstractContextManager[None]:
        return threads.at_most(self._most_threads) if self._most_threads else contextlib.nullcontext()

    def _compute(self, feeds: Mapping[str, Any]) -> list[Any]:
        if not isinstance(feeds, Mapping):
            raise InvalidTypeError(f"the feeds are a {type(feeds).__name__}, expected a dict of arrays by name")
        if unknown := [name for name in feeds if name not in self._feeders]:
            raise InvalidValueError(f"the model has no input {unknown[0]!r}, only {listed(self._required)}")
        inputs = [self._feeders[name](feeds.get(name)) for name in self._required]
        varied = self._trained | {
            name: self._feeders[name](feeds[name]) for name in feeds if name not in self._required
        }
        return self._varying(tuple(varied))(*inputs, *varied.values()) if varied else self._plain(*inputs)

    def _varying(self, names: tuple[str, ...]) -> Program:
        """Return a program that takes these initializers as inputs, and so has computed nothing from them."""
        known, program = self._variant
        if known != names:
            types = {name: self._initializers[name].type for name in names}
            types |= {each.name: each.type for each in self._overridable}
            inputs = [*self._inputs, *(library().helper.make_value_info(name, types[name]) for name in names)]
            program = Loading(self._model, self._path).program(
                self._model.graph, self._opsets, self._initializers, inputs
            )
            self._variant = names, program
        return program


def _each_array(function: Function, value: Any) -> Any:
    if isinstance(value, list):
        return [_each_array(function, each) for each in value]
    return None if value is None else function(value)


def _extents(kind: Any) -> list[int | str | None]:
    dims = kind.tensor_type.shape.dim
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or None
        for each in dims
    ]


def _node_arg(info: Any) -> NodeArg:
    return NodeArg(info.name, describe(info.type), _extents(info.type))


def _feeder(name: str, kind: Any) -> Function:
    """Return what checks a feed against its declared type, and makes it ours."""
    if kind.HasField("optional_type"):
        present = _feeder(name, kind.optional_type.elem_type)
        return lambda value: None if value is None else present(value)
    if kind.HasField("sequence_type"):
        element = type(kind)()
        element.CopyFrom(kind.sequence_type.elem_type)
        if element.HasField("tensor_type"):
            element.tensor_type.ClearField("shape")  # Files give one shape for elements that differ.
        return functools.partial(_fed_sequence, name, _feeder(name, element))
    extents = _extents(kind) if kind.tensor_type.HasField("shape") else None
    return functools.partial(_fed_tensor, name, dtype_of(kind.tensor_type.elem_type), extents)


def _fed_sequence(name: str, element: Function, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise InvalidTypeError(f"input {name!r} is a {type(value).__name__}, expected a list of arrays")
    return [element(each) for each in value]


def _fed_tensor(name: str, dtype: Any, extents: list[int | str | None] | None, value: Any) -> Any:
    if value is None:
        raise InvalidValueError(f"input {name!r} is missing, expected {dtype} of shape {extents}")
    if not isinstance(value, NDArray | numpy.ndarray | numpy.generic):
        try:
            if numpy.asarray(value).dtype.kind not in {"f": "biuf", "b": "b"}.get(dtype.kind, "biu"):
                raise TypeError
            value = numpy.array(numpy.asarray(value).tolist(), dtype)  # Only Python's integers are held to its range.
        except (TypeError, ValueError, OverflowError):
            raise InvalidTypeError(f"input {name!r} is {value!r:.60}, expected an array of {dtype}") from None
    if value.dtype != dtype:
        raise InvalidTypeError(f"input {name!r} has dtype {numpy.dtype(value.dtype)}, expected {dtype}")
    if extents is not None and (
        len(extents) != value.ndim or any(type(a) is int and a != b for a, b in zip(extents, value.shape, strict=True))
    ):
        raise InvalidValueError(f"input {name!r} has shape {value.shape}, expected {extents}")
    # A copy, since calls on memory that NumPy shares neither wait nor fuse.
    return np.asarray(value) if isinstance(value, NDArray) else np.array(value, order="C")
