"""Binding each node of a graph to its row, once. What depends on no input is computed here."""

import contextlib
import functools
import operator
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from mxlite import autograd
from mxlite._runtime.config import precision
from mxlite._runtime.steps import Constant, Step
from mxlite.errors import FileError, UnsupportedError, listed
from mxlite.onnx import _schemas
from mxlite.onnx._folding import Allowance
from mxlite.onnx._model import check_type, library, read_tensor
from mxlite.onnx._program import FAILURES, Label, Program, as_array, composed, from_host, frozen, on_host, thawed
from mxlite.onnx._table import LOOKERS, Function, Reader, Row, choices_of, find_row, np, reader_of

_MOST_ON_HOST = 64  # Elements of a constant that takes part in shape arithmetic.
_LONGEST_FORMULA = 16  # Of shape arithmetic: its depth, and the values that it reads.
_DEEPEST = 64  # Functions within functions.
_MOST_NODES = 1_000_000  # With the functions in line. A few that each call the next twice would take for ever.


Kind: TypeAlias = Literal["constant", "host", "array"]


class Formula(NamedTuple):
    """Shape arithmetic as one function of the shapes that it starts from, so that all its nodes are one step."""

    function: Function
    reads: tuple["Value", ...]
    label: Label
    depth: int = 0


@dataclass(eq=False)
class Value:
    """What is known at load of one of a graph's values. A run holds an array for it, or on the host a plain value."""

    kind: Kind
    constant: Any = None
    type: Any = None  # A `TypeProto`, if it is known.
    forms: dict[Reader | None, "Value"] = field(default_factory=dict)  # Of a constant, as rows have asked for it.
    is_lazy: bool = False
    formula: Formula | None = None
    counts_axes: bool = False  # It follows from the lengths of shapes, and not from their extents.

    @property
    def fits_host(self) -> bool:
        if self.kind != "constant":
            return self.kind == "host"
        return self.constant is None or (isinstance(self.constant, np.ndarray) and self.constant.size <= _MOST_ON_HOST)


@dataclass
class Scope:
    """The names that the nodes of a graph or of a function's body can see."""

    values: MutableMapping[str, Value]
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # Those of the node that called the function.
    callers: tuple[str, ...] = ()

    def find(self, name: str) -> Value:
        if name and name not in self.values:
            raise FileError(f"the model is damaged: {name!r} is read before anything gives it a value")
        return self.values[name] if name else Value("constant")


class Loading:
    """What the graphs of one model share while they are bound."""

    def __init__(self, model: Any, path: Path | None) -> None:
        self.path, self.allowance = path, Allowance()
        self.functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self.host_calls: dict[object, Function] = {}
        self.unsupported: dict[str, list[str]] = {}
        if (count := self._count_nodes(model.graph, {})) > _MOST_NODES:
            raise UnsupportedError(
                f"the model has {count:,} nodes with its functions in line; the limit is {_MOST_NODES:,}"
            )

    def _count_nodes(self, body: Any, counts: dict[object, int], depth: int = 0) -> int:
        total = len(body.node)
        for node in body.node if depth <= _DEEPEST else ():
            total += sum(self._count_nodes(each.g, counts, depth + 1) for each in node.attribute if each.HasField("g"))
            if (key := (node.domain, node.op_type, node.overload)) in self.functions and key not in counts:
                counts[key] = 0  # Inlining refuses one that calls itself.
                counts[key] = self._count_nodes(self.functions[key], counts, depth + 1)
            total += counts.get(key, 0)
        return total

    @contextlib.contextmanager
    def noting(self, name: str) -> Iterator[None]:
        """Go on after an `UnsupportedError`, so that one error can list them all."""
        try:
            yield
        except UnsupportedError as error:
            self.unsupported.setdefault(str(error), []).append(name)

    def initializers(self, graph: Any) -> dict[str, Value]:
        values = {each.name: Value("array") for each in graph.initializer}
        for tensor in graph.initializer:
            with self.noting(tensor.name):
                values[tensor.name] = constant(read_tensor(tensor, self.path))
        for sparse in graph.sparse_initializer:
            values[sparse.values.name] = Value("array")
            self.unsupported.setdefault("sparse initializer", []).append(sparse.values.name)
        return values

    def program(
        self, graph: Any, opsets: Mapping[str, int], known: Mapping[str, Value], inputs: Sequence[Any]
    ) -> Program:
        """Bind the main graph, whose `inputs` each have a name and a type."""
        with autograd.pause(), precision("float32"):
            program = _Binder(self, is_main=True).graph(graph, inputs, Scope(dict(known), opsets))
        if self.unsupported:
            lines = [
                f"\n  {what}: {listed(dict.fromkeys(names), 3)}" for what, names in sorted(self.unsupported.items())
            ]
            raise UnsupportedError(f"the model needs what mxlite lacks:{''.join(lines)}")
        return program


def constant(value: Any) -> Value:
    value = as_array(value)
    return Value("constant", value, _schemas.type_of(value) if isinstance(value, np.ndarray) else None)


class _Binder:
    """Makes the program of one graph, with the bodies of its functions in line."""

    def __init__(self, loading: Loading, is_main: bool = False) -> None:
        self._loading, self._is_main = loading, is_main
        self._defined: set[Value] = set()
        self._steps: list[Step] = []
        self._shared: dict[object, Value] = {}
        self.captured: list[Value] = []  # The values of outer graphs, which a call gives before the inputs.

    def graph(self, graph: Any, inputs: Sequence[Any], scope: Scope) -> Program:
        for each in (*inputs, *graph.output):
            with self._loading.noting(each.name):
                check_type(each.type)
        scope.values.update({each.name: Value("array", type=each.type) for each in inputs})
        self._defined.update(fed := [scope.values[each.name] for each in inputs])
        declared = {each.name: each.type for each in graph.value_info}
        for node in graph.node:
            self._node(node, scope)
            for name in declared.keys() & node.output:
                scope.values[name].type = scope.values[name].type or declared[name]
        names = [each.name for each in graph.output]
        results = [self._read(self._form(scope.find(name), None, Label("output", name))) for name in names]
        return Program([*self.captured, *fed], self._steps, results, [each.type for each in graph.output])

    def _read(self, value: Value) -> Value | Constant:
        if value.kind == "constant":
            return Constant(value.constant)
        if value not in self._defined:
            self._defined.add(value)
            self.captured.append(value)
        return value

    def _step(self, call: Function, inputs: Sequence[Value], result: Value | list[Value], label: Label) -> None:
        self._steps.append(Step(call, [self._read(each) for each in inputs], result, label))
        self._defined.update(result if isinstance(result, list) else [result])

    def _shared_step(self, call: Function, inputs: Sequence[Value], label: Label, result: Value) -> Value:
        """Exporters repeat the same shape arithmetic wherever they need it, but it runs only once."""
        if (key := (call, *inputs)) not in self._shared:
            self._step(call, inputs, self._shared.setdefault(key, result), label)
        return self._shared[key]

    def _arithmetic(self, call: Function, inputs: Sequence[Value], label: Label, kind: Kind = "host") -> Value:
        """Return `call` of plain values. Its step reads what they were made from, so theirs may not be needed."""
        reads: dict[Value, int] = {}
        parts, depth = list[tuple[Function | None, Any]](), 1
        for each in inputs:
            if each.kind == "constant":
                parts.append((None, each.constant))
                continue
            formula = each.formula or Formula(_itself, (each,), label)
            parts.append((formula.function, tuple(reads.setdefault(read, len(reads)) for read in formula.reads)))
            depth = max(depth, formula.depth + 1)
        function = self._loading.host_calls.setdefault((call, *parts), composed(call, parts))
        is_short = kind == "host" and max(depth, len(reads)) < _LONGEST_FORMULA
        label = label._replace(parts={place: each.formula.label for place, each in enumerate(inputs) if each.formula})
        result = Value(kind, formula=Formula(function, tuple(reads), label, depth) if is_short else None)
        return self._shared_step(function, list(reads), label, result)

    def _form(self, value: Value, reader: Reader | None, label: Label) -> Value:
        """Return `value` as a row's parameter wants it."""
        if value.is_lazy and reader is not _COMPUTED:
            value = self._form(value, _COMPUTED, label)
        if value.kind == "constant":
            if reader is None or value.constant is None:
                return value
            if reader not in value.forms:
                value.forms[reader] = Value("constant", reader.read(value.constant))
            return value.forms[reader]
        if value.kind == "host":
            call = self._loading.host_calls.setdefault(reader, from_host(reader))
            return self._arithmetic(call, [value], label, "array")
        if reader is None or reader.only_if_known:
            return value
        return self._shared_step(reader.read, [value], label, Value("array"))

    def _node(self, node: Any, scope: Scope) -> None:
        node = _schemas.resolved(node, scope.attributes)
        label = Label(node.op_type, "/".join([*scope.callers, node.name or next(iter(node.output), "")]))
        domain, inputs = _schemas.domain_name(node.domain), [scope.find(name) for name in node.input]
        if (opset := scope.opsets.get(domain)) is None:
            raise FileError(f"the model is damaged: it has no opset for the domain {domain!r} of {label.name!r}")
        results: list[Value] = []
        try:
            with self._loading.noting(label.name):
                function = self._loading.functions.get((node.domain, node.op_type, node.overload))
                if function is None and (row := find_row(domain, node.op_type, opset)):
                    results = self._call(row, node, inputs, opset, scope, label)
                else:
                    function = function or _schemas.definition(node, opset, [each.type for each in inputs])
                    results = self._inline(function, node, inputs, scope, label)
            types = _schemas.output_types(node, opset, [each.type for each in inputs]) if results else {}
        except FileError:
            raise
        except FAILURES as error:
            raise label.blame(error) from None
        for place, name in enumerate(node.output):
            if place >= len(results):  # The node is unsupported, so the program will never run.
                results.append(Value("array"))
            scope.values[name] = results[place]
            results[place].type = results[place].type or types.get(name)

    def _inline(self, function: Any, node: Any, inputs: list[Value], scope: Scope, label: Label) -> list[Value]:
        if len(scope.callers) > _DEEPEST:
            raise FileError(f"the model is damaged: function {function.name!r} calls itself")
        given = {each.name: each for each in node.attribute}
        defaults = {each.name: each for each in function.attribute_proto}
        if unknown := given.keys() - {*function.attribute, *defaults}:
            raise UnsupportedError(f"{node.op_type} with attribute {listed(sorted(unknown))}")
        values = {name: Value("constant") for name in function.input} | dict(zip(function.input, inputs, strict=False))
        opsets = {**scope.opsets, **_schemas.opsets_of(function)}
        inner = Scope(values, opsets, defaults | given, (*scope.callers, label.name.rpartition("/")[2]))
        for each in function.node:
            self._node(each, inner)
        if len(node.output) > len(function.output):
            raise FileError(f"the model is damaged: {label.name!r} has more outputs than its function")
        return [inner.find(formal if name else "") for formal, name in zip(function.output, node.output, strict=False)]

    def _attributes(self, row: Row, node: Any, label: Label) -> dict[str, Any]:
        """Return the attributes other than graphs, and note each that is unsupported."""
        attributes = {}
        for each in node.attribute:
            with self._loading.noting(label.name):
                if (parameter := row.attributes.get(each.name)) is None or each.name in ("outputs", "opset"):
                    raise UnsupportedError(f"{node.op_type} with attribute {each.name!r}")
                if each.type == each.GRAPH:
                    continue
                value = library().helper.get_attribute_value(each)
                if each.type == each.TENSOR:
                    value = read_tensor(value, self._loading.path)
                elif isinstance(value, list):
                    value = tuple(item.decode() if isinstance(item, bytes) else item for item in value)
                elif isinstance(value, bytes):
                    value = value.decode()
                if (choices := choices_of(parameter)) and value not in choices:
                    raise UnsupportedError(f"{node.op_type} with {each.name}={value!r}")
                attributes[each.name] = reader.read(value) if (reader := reader_of(parameter)) else value
        if row.declines and (reason := row.declines(attributes)):
            raise UnsupportedError(f"{node.op_type} with {reason}")
        return attributes

    def _call(self, row: Row, node: Any, inputs: list[Value], opset: int, scope: Scope, label: Label) -> list[Value]:
        count = max((place + 1 for place, name in enumerate(node.output) if name), default=1)
        attributes = self._attributes(row, node, label)
        attributes |= {name: value for name, value in (("outputs", count), ("opset", opset)) if name in row.attributes}
        bodies = {each.name: self._body(each.g, scope) for each in node.attribute if each.type == each.GRAPH}
        if row.outputs is not None and count > row.outputs:
            raise UnsupportedError(f"{node.op_type} with {count} outputs")
        parameters = list(row.inputs)
        if parameters and parameters[-1].kind is parameters[-1].VAR_POSITIONAL:
            parameters += [parameters[-1]] * len(inputs)
        while inputs and not node.input[len(inputs) - 1]:
            inputs = inputs[:-1]
        if len(inputs) > len(parameters):
            raise UnsupportedError(f"{node.op_type} with {len(inputs)} inputs")
        readers = [reader_of(parameter) for parameter in parameters[: len(inputs)]]
        call: Function = functools.partial(row.function, **attributes) if attributes else row.function

        varying = [each for each in inputs if each.kind == "host"]
        counts_axes = all(each.counts_axes for each in varying)
        is_arithmetic = row.host or row.measures or (row.fills and counts_axes)
        if is_arithmetic and varying and all(each.fits_host for each in inputs):
            exact = {name: _PLAIN.read(each) if type(each) is np.ndarray else each for name, each in attributes.items()}
            key = row, len(inputs), repr(exact)
            call = self._loading.host_calls.setdefault(key, on_host(call, readers))
            inputs = [self._form(each, _PLAIN, label) if each.kind == "constant" else each for each in inputs]
            result = self._arithmetic(call, inputs, label)
            result.counts_axes = counts_axes or row.measures
            return [result]

        if node.op_type in LOOKERS and not _schemas.domain_name(node.domain) and any(each.is_lazy for each in inputs):
            call = functools.partial(LOOKERS[node.op_type], **attributes)
            inputs = [each if each.is_lazy else self._form(each, None, label) for each in inputs]
        else:
            inputs = [self._form(each, reader, label) for each, reader in zip(inputs, readers, strict=True)]
        if bodies:
            call = _with_bodies(call, len(inputs), {name: (body, len(outer)) for name, (body, outer) in bodies.items()})
            inputs += [each for _, outer in bodies.values() for each in outer]
        if row.outputs != 1:
            call = _first_results(call, count)
        is_known = not (row.is_random or bodies) and all(each.kind == "constant" for each in inputs)
        allowance, given = self._loading.allowance, [scope.find(name) for name in node.input]
        if is_known and not self._loading.unsupported and (not given or allowance.admits(node, opset, given)):
            # A branch that is never taken may hold what cannot be computed.
            with contextlib.suppress(*(() if self._is_main else FAILURES)):
                known = call(*(each.constant for each in inputs))
                if row.is_lazy:
                    return [Value("constant", known, is_lazy=True)]
                known = np.array(thawed(known)) if row.measures else known
                results = [constant(each) for each in ([known] if row.outputs == 1 else known)]
                allowance.spend(results if given else [])  # With no inputs, it is stored in the file.
                return results
        if row.measures:
            call = self._loading.host_calls.setdefault((row, repr(attributes)), call)
            return [self._shared_step(call, inputs, label, Value("host"))]
        results = [Value("array", is_lazy=row.is_lazy) for _ in range(count)]
        self._step(call, inputs, results[0] if row.outputs == 1 else results, label)
        return results

    def _body(self, graph: Any, scope: Scope) -> tuple[Program, list[Value]]:
        binder, known = _Binder(self._loading), self._loading.initializers(graph)
        inputs = [each for each in graph.input if each.name not in known]
        return binder.graph(graph, inputs, replace(scope, values=ChainMap(known, scope.values))), binder.captured


_COMPUTED = Reader(operator.attrgetter("array"))
_PLAIN = Reader(lambda array: frozen(array.asnumpy()))


def _itself(plain: Any) -> Any:
    return plain


def _first_results(call: Function, count: int) -> Function:
    def first(*inputs: Any) -> list[Any]:
        if len(results := call(*inputs)) < count:
            raise ValueError(f"it gives {len(results)} outputs, expected {count}")
        return [as_array(each) for each in results[:count]]

    return first


def _with_bodies(call: Function, count: int, bodies: Mapping[str, tuple[Program, int]]) -> Function:
    """Return what takes a node's `count` inputs, and then the values that each of its graphs captures."""

    def closed(*values: Any) -> Any:
        start, functions = count, {}
        for name, (body, captured) in bodies.items():
            functions[name] = functools.partial(body, *values[start : start + captured])
            start += captured
        return call(*values[:count], **functions)

    return closed
