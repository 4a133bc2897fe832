"""Reading every generation of MXNet's graph files, and writing the last."""

import graphlib
import importlib
import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from mxlite._runtime import Operator
from mxlite._runtime.dialect import is_np_array
from mxlite._runtime.operator import find_on_demand, operators_by_name
from mxlite.errors import FileError, InvalidValueError, MXNetError, UnsupportedError
from mxlite.symbol._attributes import HINTS, parse_operator, reserved, variable
from mxlite.symbol._control_flow import DEFINITIONS
from mxlite.symbol._custom import Custom
from mxlite.symbol._fused import FUSED, Codes, inlined, is_quantized
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Node, call, check_nesting, has_np_nodes
from mxlite.symbol._mixed_precision import widened
from mxlite.symbol._shapes import open_shape

Kind = TypeVar("Kind")

_VERSION = 10901
_UNVERSIONED = 800
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # JSON can spell one, but it can be neither printed nor saved.

# MXNet computes outputs that it does not show. It numbers them in `node_row_ptr`, which only other tools read.
_ALL_OUTPUTS = {
    **dict.fromkeys(["BatchNorm", "Correlation", "GroupNorm", "InstanceNorm", "LayerNorm", "SpatialTransformer"], 3),
    **dict.fromkeys(["BilinearSampler", "CTCLoss", "Dropout", "GridGenerator", "L2Normalization", "LRN"], 2),
    **dict.fromkeys(["ROIPooling", "_contrib_MultiProposal", "_contrib_Proposal", "_contrib_box_nms", "sort"], 2),
}


class Unsupported(Operator):
    """Stands for what mxlite cannot run, so that the rest of a graph can be read. Subclasses have the file's name."""

    inputs = ("*data",)
    has_dynamic_shape = True

    def describe(self, reason: str, output_count: int) -> "Unsupported":
        self.reason, self._output_count = reason, output_count
        return self

    def infer(self, *inputs: object) -> None:
        raise UnsupportedError(self.reason)

    def output_names(self) -> list[str]:
        return ["output"] if self._output_count == 1 else [f"output{index}" for index in range(self._output_count)]


def all_nodes(graph: Graph) -> list[Node]:
    """Return the nodes of a graph and of those within it."""
    nodes = list(graph.nodes)
    for node in nodes:
        if isinstance(node.operator, ControlFlow):
            nodes += [inner for subgraph in node.operator.subgraphs for inner in subgraph.nodes]
    return nodes


def unsupported(graph: Graph) -> list[str]:
    """Say what mxlite lacks to run a graph, each thing once."""
    users: dict[str, list[str]] = {}
    for node in all_nodes(graph):
        if isinstance(node.operator, Unsupported):
            users.setdefault(node.operator.reason, []).append(node.name)
    return [
        f"{reason} (node {first!r:.200}{f' and {len(rest)} more' if rest else ''})"
        for reason, (first, *rest) in users.items()
    ]


def read(text: str | bytes, source: str) -> Graph:
    """Read a graph, in which `Unsupported` stands for what mxlite lacks. `source` names it in errors."""
    try:
        document = json.loads(text.encode(errors="surrogatepass") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{source} is not a symbol's JSON: {error}; it begins {text[:40]!r}") from None
    try:
        attrs = _field(_expect(document, dict, "the content"), "attrs", dict, {})
        version = _field(attrs, "mxnet_version", list, ["int", _UNVERSIONED])[-1:]
        is_np = _field(attrs, "is_np_shape", list, [])[-1:] == [1]
        return _Reader(_expect(version[0] if version else None, int, "mxnet_version"), is_np).graph(document, 0)
    except MXNetError as error:
        raise FileError(f"{source} is not a valid symbol: {error}") from None


def _expect(value: object, kind: type[Kind], what: str) -> Kind:
    if type(value) is not kind:
        raise InvalidValueError(
            f"{what} is {value!r:.60}, expected a JSON {'object' if kind is dict else kind.__name__}"
        )
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise InvalidValueError(f"{what} is {value!a:.60}, which is not valid Unicode")
    return value


def _field(record: Mapping[str, Any], key: str, kind: type[Kind], default: Kind | None = None) -> Kind:
    if key not in record and default is None:
        raise InvalidValueError(f"{key!r} is missing")
    return _expect(record.get(key, default), kind, repr(key))


def _texts(record: Mapping[str, Any], key: str) -> dict[str, str]:
    texts = _field(record, key, dict, {}).items()
    return {_expect(name, str, "a key"): _expect(text, str, f"the attribute {name:.200}") for name, text in texts}


def _links(record: Mapping[str, Any], key: str, node_count: int) -> list[tuple[int, int]]:
    """Read a list of [node, output], to which later generations add a version."""
    links = _field(record, key, list)
    for link in links:
        if type(link) is not list or len(link) not in (2, 3) or any(type(n) is not int or n < 0 for n in link):
            raise InvalidValueError(f"{key!r} holds {link!r:.60}, expected the numbers of a node and of its output")
        if link[0] >= node_count:
            raise InvalidValueError(f"{key!r} refers to node {link[0]}, but there are {node_count} nodes")
    return [(link[0], link[1]) for link in links]


def _entry(node: Node, output: int) -> Entry:
    if isinstance(node.operator, Unsupported) and len(node.output_names) <= output < 4096:  # Only its users tell.
        node.output_names = node.operator.describe(node.operator.reason, output + 1).output_names()
    if output >= len(node.output_names):
        raise InvalidValueError(f"output {output} of {node} is used, but it has only {len(node.output_names)}")
    return Entry(node, output)


class _Reader:
    def __init__(self, version: int, is_np: bool) -> None:
        self._version, self._is_np = version, is_np
        self._definitions = operators_by_name() | DEFINITIONS | {"Custom": Custom}
        self._codes = Codes()

    def graph(self, document: Mapping[str, Any], depth: int) -> Graph:
        check_nesting(depth)
        records = [_expect(record, dict, "a node") for record in _field(document, "nodes", list)]
        links = [_links(record, "inputs", len(records)) for record in records]
        sorter = graphlib.TopologicalSorter({number: [n for n, _ in inputs] for number, inputs in enumerate(links)})
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError as error:
            name = records[error.args[1][0]].get("name")
            raise InvalidValueError(f"the graph has a cycle through node {name!r:.100}") from None
        nodes: dict[int, Node] = {}
        for number in order:
            try:
                nodes[number] = self._node(records[number], [_entry(nodes[n], k) for n, k in links[number]], depth)
                self._codes.note(nodes[number])
            except MXNetError as error:
                raise InvalidValueError(f"node {records[number].get('name', number)!r:.100}: {error}") from None
        heads = [_entry(nodes[number], output) for number, output in _links(document, "heads", len(records))]
        if not heads:
            raise InvalidValueError("it has no outputs")
        return widened(Graph(heads))

    def _subgraphs(self, record: Mapping[str, Any], depth: int) -> list[Graph]:
        subgraphs = [_expect(item, dict, "a subgraph") for item in _field(record, "subgraphs", list, [])]
        return [self.graph(subgraph, depth + 1) for subgraph in subgraphs]

    def _definition(self, op: str, attrs: Mapping[str, str]) -> type[Operator] | None:
        if "." not in op and (late := find_on_demand(op)):
            return late
        if not (self._is_np or op.startswith("_np") or op == "Custom"):
            return self._definitions.get(op)
        table = importlib.import_module("mxlite.symbol._np_spellings")  # Only now, as it needs all of `mxlite.np`.
        spelled = table.DEFINITIONS.get(table.RENAMED.get(op, op)) or table.FALLBACKS.get(attrs.get("op_type"))
        return spelled or self._definitions.get(op)

    def _node(self, record: Mapping[str, Any], inputs: Sequence[Entry], depth: int) -> Node:
        op, name = _field(record, "op", str), _field(record, "name", str)
        attrs = _texts(record, "attr") | _texts(record, "attrs")
        if op == "null":
            if inputs:
                raise InvalidValueError("it is a variable, but has inputs")
            return variable(name, attrs)
        if op in FUSED:
            if is_quantized(attrs):
                return self._codes.lowered(name, attrs, self._subgraphs(record, depth), inputs)
            return inlined(name, self._subgraphs(record, depth), inputs)
        if (definition := self._definition(op, attrs)) is None:
            return _placeholder(op, f"the operator {op:.200}", name, attrs, inputs)
        declared: Collection[str] = definition.attributes()
        if getattr(definition, "takes_any_attribute", False):
            declared = {*attrs, *_texts(record, "param")}
        # The first generation kept the operator's attributes apart from the user's. Later ones mix them.
        all_are_users = "param" in record or not declared
        for key in attrs.keys() - declared:
            if all_are_users or key.endswith(HINTS):
                attrs[reserved(key)] = attrs.pop(key)
        attrs |= _texts(record, "param")
        if self._version < 905 and op in ("argmax", "argmin") and attrs.get("axis") == "-1":
            del attrs["axis"]  # It meant all axes.
        if unknown := [key for key in attrs if key not in declared and key != reserved(key)]:
            return _placeholder(op, f"the attribute {', '.join(unknown):.200} of {op}", name, attrs, inputs)
        try:
            operator = parse_operator(definition, attrs)
        except MXNetError as error:
            return _placeholder(op, f"{op} as it is used: {error}", name, attrs, inputs)
        if isinstance(operator, ControlFlow):
            operator.attach(self._subgraphs(record, depth), len(inputs))
        # The first generation did not list auxiliary states, which get their variables here.
        node = call(name, attrs, operator, inputs)
        _hand_hints_to_inputs(node)
        return node


def _placeholder(op: str, reason: str, name: str, attrs: Mapping[str, str], inputs: Sequence[Entry]) -> Node:
    operator = type("Unsupported", (Unsupported,), {"name": op})()
    return Node(name, attrs, operator.describe(reason, 1), inputs)


def _hand_hints_to_inputs(node: Node) -> None:
    """Old files have a layer's `weight_lr_mult` where new ones have its weight's `lr_mult`."""
    if any(key.startswith("__") for key in node.attrs):
        for (name, entry), hint in itertools.product(node.named_inputs().items(), HINTS):
            if entry.node.is_variable and (key := f"__{name}_{hint}__") in node.attrs:
                entry.node.attrs[reserved(hint)] = node.attrs.pop(key)


def is_for_np(graph: Graph) -> bool:
    """Tell whether a graph is saved for MXNet to load under `set_np`, where shapes and arrays have other forms."""
    return is_np_array() or has_np_nodes(graph)


def write(graph: Graph) -> str:
    text = json.dumps(_document(graph) | {"attrs": {"mxnet_version": ["int", _VERSION]}}, indent=2, ensure_ascii=False)
    if found := _SURROGATE.search(text):
        line = text[: found.end()].rpartition("\n")[2].strip()
        raise InvalidValueError(f"a name or an attribute is not valid Unicode, so no file can hold it: {line[-100:]!a}")
    return text


def _document(graph: Graph) -> dict[str, Any]:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    states = set(graph.auxiliary)
    is_np = is_for_np(graph)
    records = []
    for node in graph.nodes:
        record: dict[str, Any] = {"op": node.operator.name, "name": node.name}
        if node.attrs:
            record["attrs"] = dict(sorted(node.attrs.items()))
        if is_np and (shape := open_shape(node)):  # Under `set_np`, 0 would be an empty axis.
            record["attrs"]["shape"] = str(tuple(extent or -1 for extent in shape))
        # The third number counts the writes to a variable.
        record["inputs"] = [[numbers[source], output, int(source in states)] for source, output in node.inputs]
        if isinstance(node.operator, ControlFlow) and node.operator.subgraphs:
            record["subgraphs"] = [_document(subgraph) for subgraph in node.operator.subgraphs]
        records.append(record)
    counts = (_ALL_OUTPUTS.get(node.operator.name, len(node.output_names)) for node in graph.nodes)
    return {
        "nodes": records,
        "arg_nodes": [numbers[node] for node in graph.variables],
        "node_row_ptr": [0, *itertools.accumulate(counts)],
        "heads": [[numbers[source], output, 0] for source, output in graph.heads],
    }
