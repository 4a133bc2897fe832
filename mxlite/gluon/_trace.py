"""A hybrid block as a graph. It runs as any bound symbol does: as a list of calls into the dispatcher."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxlite import autograd, symbol
from mxlite.context import Context
from mxlite.errors import FailedCheckError, InvalidValueError
from mxlite.gluon import _parameter
from mxlite.gluon._parameter import Parameter
from mxlite.nd import NDArray
from mxlite.symbol import Symbol
from mxlite.symbol._dtypes import infer_dtypes
from mxlite.symbol._graph import Entry, Graph
from mxlite.symbol._program import Program
from mxlite.symbol._shapes import infer_shapes, show_shape


def flatten(nested: Any, what: str) -> tuple[list[Any], Any]:
    """Return the arrays or symbols in nested lists, and a form in which 0 stands for each, and -1 for a None.

    A symbol with several outputs has their number as its form.
    """
    if nested is None:
        return [], -1
    if isinstance(nested, NDArray):
        return [nested], 0
    if isinstance(nested, Symbol):
        return [plain := nested.as_nd_ndarray()], len(plain) if len(plain) > 1 else 0
    if not isinstance(nested, list | tuple):
        raise InvalidValueError(
            f"the {what} of a hybridized block holds a {type(nested).__name__}, expected arrays in lists or tuples"
        )
    parts = [flatten(item, what) for item in nested]
    return [leaf for leaves, _ in parts for leaf in leaves], [form for _, form in parts]


def regroup(leaves: Iterator[Any], form: Any) -> Any:
    if isinstance(form, list):
        return [regroup(leaves, part) for part in form]
    return None if form < 0 else next(leaves) if form == 0 else [next(leaves) for _ in range(form)]


def _without_trailing_nones(form: list[Any]) -> list[Any]:
    return _without_trailing_nones(form[:-1]) if form[-1:] == [-1] else form


def map_symbols(convert: Callable[[Symbol], Symbol], nested: Any) -> Any:
    """Convert the symbols in lists and tuples."""
    if type(nested) in (list, tuple):
        return type(nested)(map_symbols(convert, item) for item in nested)
    return convert(nested) if isinstance(nested, Symbol) else nested


class OpHook(NamedTuple):
    """What `register_op_hook` was given."""

    callback: Callable[[str, str, NDArray], object]
    sees_inputs: bool

    def report(self, graph: Graph, values: Mapping[Entry, NDArray]) -> None:
        for node in graph.nodes:
            if node.is_variable:
                continue
            names = [] if node.operator.is_variadic() else list(node.named_inputs())
            for place, entry in enumerate(node.inputs if self.sees_inputs else ()):
                name = names[place] if names else f"arg{place}"
                self.callback(f"{node.name}_{name}", node.operator.name, values[entry])
            for entry in node.outputs:
                self.callback(entry.name, node.operator.name, values[entry])


class Trace:
    """The graph from the variables `inputs` to `outputs`, which may be nested. Other variables are parameters."""

    _kept_weights: tuple[object, list[NDArray]] = None, []

    def __init__(self, inputs: Sequence[Any], outputs: Any) -> None:
        self.inputs, self._input_form = flatten(inputs, "input")
        heads, self._output_form = flatten(outputs, "output")
        self.output = symbol.Group(heads)
        self._params: list[Parameter] = []

    @classmethod
    def of(cls, compute: Callable[..., Any], args: Sequence[Any]) -> "Trace":
        """Call `compute` on variables in the place of the arrays in `args`."""
        leaves, form = flatten(args, "input")
        names = ["data"] if len(leaves) == 1 else [f"data{index}" for index in range(len(leaves))]
        variables = list(map(symbol.var, names))
        outputs = compute(*regroup(iter(variables), form))  # It gets lists of its own, which it may change.
        return cls(regroup(iter(variables), form), outputs)

    def __getstate__(self) -> dict[str, Any]:
        derived = "_program", "_watched_program", "_kept_weights"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def as_json(self) -> dict[str, Any]:
        """Return the graph as MXNet's `Block.load` reads it."""
        forms = {"in_format": self._input_form, "out_format": self._output_form}
        return {**forms, "inputs": [variable.tojson() for variable in self.inputs], "symbol": self.output.tojson()}

    def _leaves(self, args: Sequence[Any]) -> list[Any]:
        leaves, form = flatten(args, "input")
        if form != self._input_form and _without_trailing_nones(form) != _without_trailing_nones(self._input_form):
            raise InvalidValueError(
                f"the block was traced with inputs of the form {self._input_form}, but now gets {form}, "
                "where 0 is an array and -1 is None. Call hybridize() again to trace it anew"
            )
        return leaves

    def parameter_names(self) -> list[str]:
        inputs = {variable.name for variable in self.inputs}
        return [name for name in dict.fromkeys(self.output.list_inputs()) if name not in inputs]

    def infer(self, args: Sequence[NDArray], attribute: str, params: Mapping[str, Parameter]) -> None:
        """Set the 'shape' or the 'dtype' of the parameters from that of the inputs."""
        graph = self.output._graph
        given = {variable.name: array for variable, array in zip(self.inputs, self._leaves(args), strict=True)}
        arrays = {Entry(node): given[node.name] for node in graph.variables if node.name in given}
        own = {Entry(node): params[node.name] for node in graph.variables if node.name in params.keys() - given.keys()}
        if attribute == "shape":
            known = {entry: tuple(n or None for n in param.shape) for entry, param in own.items() if param.shape}
            shapes = infer_shapes(graph, known | {entry: array.shape for entry, array in arrays.items()})
            for entry in own.keys() & shapes.keys():
                own[entry].shape = show_shape(shapes[entry])
        else:
            dtypes = infer_dtypes(graph, {entry: np.dtype(array.dtype) for entry, array in arrays.items()}, None)
            for entry in own.keys() & dtypes.keys():
                own[entry].dtype = dtypes[entry].type

    def bind(self, params: Mapping[str, Parameter]) -> list[Parameter]:
        """Find the parameter for each variable that is no input, and return those."""
        if unknown := [name for name in self.parameter_names() if name not in params]:
            raise FailedCheckError(
                f"the graph reads {', '.join(unknown)}, which is neither an input nor a parameter of the block. "
                "Give every operator all its arrays, and register every layer as a child"
            )
        self._params = [params[name] for name in self.parameter_names()]
        self._kept_weights = None, []
        return self._params

    def _weights(self, ctx: Context) -> list[NDArray]:
        epoch, weights = self._kept_weights
        if epoch is not _parameter.epoch:
            epoch, weights = _parameter.epoch, [param._on(ctx) for param in self._params]
            if all(param._is_fixed() for param in self._params):
                self._kept_weights = epoch, weights
        return weights

    @functools.cached_property
    def _program(self) -> tuple[Program, list[int]]:
        """The calls, and for each variable its place among the inputs and then the parameters."""
        graph = self.output._graph
        names = [*(variable.name for variable in self.inputs), *self.parameter_names()]
        places = {name: place for place, name in enumerate(names)}
        return Program(graph, graph.variables), [places[node.name] for node in graph.variables]

    @functools.cached_property
    def _watched_program(self) -> tuple[Program, list[Entry]]:
        """The same calls with every entry as a result, so that a hook sees the very run that gives the outputs."""
        graph = self.output._graph
        entries = [entry for node in graph.nodes for entry in node.outputs]
        return Program(Graph(entries), graph.variables), entries

    def run(self, args: Sequence[Any], ctx: Context, hook: OpHook | None = None) -> Any:
        program, places = self._program
        arrays = self._leaves(args) + self._weights(ctx)
        inputs = [arrays[place] for place in places]
        if hook is None:
            return regroup(iter(program(inputs)), self._output_form)
        graph, (program, entries) = self.output._graph, self._watched_program
        values = dict(zip(entries, program(inputs), strict=True))
        with autograd.pause(autograd.is_training()):
            hook.report(graph, values)
        return regroup((values[head] for head in graph.heads), self._output_form)

    def compose(self, args: Sequence[Any]) -> Any:
        """Return a copy of the graph that reads the symbols `args`."""
        given = {variable.name: source for variable, source in zip(self.inputs, self._leaves(args), strict=True)}
        used = self.output.list_inputs()
        copy = self.output(**{str(name): source for name, source in given.items() if name in used})
        return regroup(iter(copy), self._output_form)
