"""The nodes that symbols are made of, and walks over them. Nothing here recurses, as graphs are deep."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias, TypeVar

from mxlite._runtime import DType, Operator
from mxlite.errors import InvalidTypeError, InvalidValueError, listed, suggestion

Item = TypeVar("Item")

# A shape in which None stands for an extent that is not known.
Partial: TypeAlias = tuple[int | None, ...]

_MAX_NESTING = 32  # Each level of control flow is a level of Python calls.

# The `__init__` of the variables that MXNet makes for these inputs.
_INITIALIZERS = {
    ("BatchNorm", "moving_mean"): '["zero", {}]',
    ("BatchNorm", "moving_var"): '["one", {}]',
    ("LeakyReLU", "gamma"): '["Constant", {"value": 0.25}]',
    ("UpSampling", "weight"): '["bilinear", {}]',
}


class Entry(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int = 0

    @property
    def name(self) -> str:
        node = self.node
        return node.name if node.is_variable else f"{node.name}_{node.output_names[self.output]}"


class Variable(Operator):
    """The operator of a graph's inputs."""

    name = "null"
    inputs = ()


_VARIABLE = Variable()


class ControlFlow(Operator):
    """An operator that runs graphs or Python of its own. `expand` takes its inputs and returns a list of outputs."""

    inputs = ("*data",)
    takes_any_attribute: ClassVar[bool] = False
    nesting = 0  # The levels of graphs within it.

    if TYPE_CHECKING:  # `attach` sets these, which are no attributes of the operator.
        subgraphs: Sequence["Graph"]
        # Each returns all that the inputs tell about the inputs and then the outputs.
        shapes: Callable[[tuple[Partial | None, ...]], list[Partial | None]]
        dtypes: Callable[[tuple[DType | None, ...], DType | None], list[DType | None]]

    def attach(self, subgraphs: Sequence["Graph"], input_count: int) -> None:
        """Take the graphs, and check that they fit the attributes."""
        raise NotImplementedError


class Node:
    """A variable, or a call of an operator. `attrs` holds its attributes and the user's as text, as files do."""

    __slots__ = ("attrs", "inputs", "name", "operator", "output_names")

    def __init__(
        self, name: str, attrs: Mapping[str, str], operator: Operator = _VARIABLE, inputs: Iterable[Entry] = ()
    ) -> None:
        self.name = name
        self.attrs = dict(attrs)
        self.operator = operator
        self.inputs = tuple(inputs)
        self.output_names = operator.output_names()

    @property
    def is_variable(self) -> bool:
        return self.operator is _VARIABLE

    @property
    def outputs(self) -> list[Entry]:
        return [Entry(self, index) for index in range(len(self.output_names))]

    def named_inputs(self) -> dict[str, Entry]:
        """Return the inputs that the operator has a name for."""
        return dict(zip(input_order(self.operator), self.inputs, strict=False))

    def states(self) -> list[Entry]:
        """Return the inputs that are auxiliary states."""
        names = self.operator.auxiliary
        return [entry for name, entry in self.named_inputs().items() if name in names] if names else []

    def __str__(self) -> str:
        return f"{self.operator.name:.200} {self.name!r:.200}"


class Graph:
    """All that some outputs depend on, with each node after its inputs, in MXNet's order."""

    def __init__(self, heads: Iterable[Entry]) -> None:
        self.heads = tuple(heads)
        self.nodes = _in_order(self.heads)
        self.variables = [node for node in self.nodes if node.is_variable]
        states = {entry.node for node in self.nodes for entry in node.states()}
        self.arguments = [node for node in self.variables if node not in states]
        self.auxiliary = [node for node in self.variables if node in states]

    def copy(self, replacements: Mapping[Node, Entry]) -> list[Entry]:
        """Return the heads of a copy, in which `replacements` stand for some variables."""
        copies = {Entry(node): entry for node, entry in replacements.items()}
        for node in self.nodes:
            if node not in replacements:
                twin = Node(node.name, node.attrs, node.operator, [copies[entry] for entry in node.inputs])
                copies.update(zip(node.outputs, twin.outputs, strict=True))
        return [copies[head] for head in self.heads]


def _in_order(heads: Sequence[Entry]) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(head.node, False) for head in reversed(heads)]
    while stack:
        node, has_inputs = stack.pop()
        if has_inputs:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((entry.node, False) for entry in reversed(node.inputs))
    return order


def has_np_nodes(graph: Graph) -> bool:
    return any(node.operator.name.startswith("_np") for node in graph.nodes)


def check_nesting(depth: int) -> None:
    if depth > _MAX_NESTING:
        raise InvalidValueError(f"control flow is nested more than {_MAX_NESTING} deep, which is the limit")


def input_order(operator: Operator) -> list[str]:
    """Name a node's inputs in order: those that the attributes call for, and then any that are optional."""
    used = operator.used_inputs()
    return used if operator.is_variadic() else used + [name for name in operator.input_names() if name not in used]


def as_declared(operator: Operator, inputs: Sequence[Item]) -> list[Item | None]:
    """Put what stands for a node's inputs in the operator's own order, with None for those that are absent."""
    if operator.is_variadic():
        return list(inputs)
    by_name = dict(zip(input_order(operator), inputs, strict=False))
    return [by_name.get(name) for name in operator.input_names()]


def call(name: str, attrs: Mapping[str, str], operator: Operator, given: Sequence[Entry | None]) -> Node:
    """Make an operator's node, with a new variable for each input that it needs and is not given."""
    order = input_order(operator)
    if len(given) > len(order) and not operator.is_variadic():
        raise InvalidTypeError(f"it has {len(given)} inputs, expected at most {len(order)}")
    inputs = []
    for position, entry in enumerate([*given, *[None] * (len(operator.used_inputs()) - len(given))]):
        if entry is None:
            entry = Entry(Node(f"{name}_{order[position]}", attrs))
            if initializer := _INITIALIZERS.get((operator.name, order[position])):
                entry.node.attrs.setdefault("__init__", initializer)
        inputs.append(entry)
    if operator.is_variadic() and not inputs:
        raise InvalidTypeError("it needs at least one input")
    return Node(name, attrs, operator, inputs)


def names_of(nodes: Iterable[Node]) -> list[str]:
    return [node.name for node in nodes]


def present(nodes: Sequence[Node], values: Iterable[Item | None]) -> dict[Node, Item]:
    return {node: value for node, value in zip(nodes, values, strict=True) if value is not None}


def by_node(what: str, nodes: Sequence[Node], given: Sequence[Item | None] | Mapping[str, Item]) -> dict[Node, Item]:
    """Read a list with an item for each of `nodes`, or a dict by their names."""
    if isinstance(given, Mapping):
        return present(nodes, map(given.get, names_of(nodes)))
    if not isinstance(given, list | tuple):
        raise InvalidTypeError(f"{what} is a {type(given).__name__}, expected a list or a dict")
    if len(given) != len(nodes):
        raise InvalidValueError(f"{what} has {len(given)} items, expected {len(nodes)}: {listed(names_of(nodes))}")
    return present(nodes, given)


def by_variable(graph: Graph, named: Mapping[str, object], read: Callable[[str, object], Item]) -> dict[Entry, Item]:
    """Read what a caller says about variables by name."""
    names = names_of(graph.variables)
    for name in named.keys() - names:
        raise InvalidValueError(f"there is no argument {name!r} among {listed(names)}.{suggestion(name, names)}")
    return {Entry(node): read(node.name, named[node.name]) for node in graph.variables if node.name in named}


def describe(graph: Graph) -> str:
    lines = ["Symbol Outputs:"]
    lines += [f"\toutput[{index}]={node.name}({output})" for index, (node, output) in enumerate(graph.heads)]
    for node in graph.nodes:
        if node.is_variable:
            lines.append(f"Variable:{node.name}")
            continue
        lines += ["-" * 20, f"Op:{node.operator.name}, Name={node.name}", "Inputs:"]
        lines += [f"\targ[{index}]={source.name}({output})" for index, (source, output) in enumerate(node.inputs)]
        if node.attrs:
            lines += ["Attrs:", *(f"\t{key}={value}" for key, value in sorted(node.attrs.items()))]
    return "\n".join(lines) + "\n"
