"""Loops and branches over symbols: Python functions are called once, and what they build becomes a subgraph."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

from mxlite import attribute
from mxlite import name as naming
from mxlite._runtime.attributes import parse
from mxlite.errors import FailedCheckError
from mxlite.nd._control_flow import Nested, flatten, regroup
from mxlite.symbol._attributes import parse_operator, user_attrs
from mxlite.symbol._control_flow import Cond, Foreach, WhileLoop
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Node
from mxlite.symbol._symbol import Symbol, apply, single_entry

_TAG = "__subgraph_name__"
_serials = itertools.count()


class _Cut(NamedTuple):
    graph: Graph
    sources: list[Entry]  # What each of its variables stands for.


@contextmanager
def _tagging(name: str) -> Iterator[str]:
    with attribute.AttrScope(**{_TAG: (tag := f"{name}{next(_serials)}")}):
        yield tag


def _entries(nested: Nested, name: str) -> list[Entry]:
    return [single_entry(name, symbol) for symbol in flatten([] if nested is None else nested, name, Symbol)]


def _stand_ins(entries: Sequence[Entry]) -> list[Entry]:
    return [Entry(Node(f"{entry.name}-{next(_serials)}", {})) for entry in entries]


def _symbols(entries: Sequence[Entry], like: Nested) -> Nested:
    return regroup([Symbol([entry]) for entry in entries], [] if like is None else like)


def _cut(heads: Sequence[Entry], tag: str, stand_ins: Sequence[Entry] = ()) -> _Cut:
    """Copy the operators that were made under `tag` or depend on `stand_ins`. All else that they read is a variable."""
    # MXNet needs each output to be an operator's, and to be given once.
    heads = list(heads)
    for index, head in enumerate(heads):
        if head.node.is_variable or head.node.attrs.get(_TAG) != tag or head in heads[:index]:
            (heads[index],) = apply("identity", Symbol([head]), attr={_TAG: tag})._heads
    varying, copies, sources = set(stand_ins), {}, {}
    for node in Graph(heads).nodes:
        if not node.is_variable and (node.attrs.get(_TAG) == tag or varying.intersection(node.inputs)):
            for entry in node.inputs:
                if entry not in copies:
                    copies[entry] = Entry(Node(entry.name, {}))
                    sources[copies[entry].node] = entry
            twin = Node(node.name, node.attrs, node.operator, [copies[entry] for entry in node.inputs])
            copies.update(zip(node.outputs, twin.outputs, strict=True))
            varying.update(node.outputs)
    graph = Graph(copies[head] for head in heads)
    return _Cut(graph, [sources[node] for node in graph.variables])


def _locate(entries: Sequence[Entry], among: Sequence[Entry], what: str = "") -> list[int]:
    positions = {entry: position for position, entry in enumerate(among)}
    if not positions.keys() >= set(entries):
        raise FailedCheckError(f"the body does not use all of {what}, as MXNet's files require")
    return [positions[entry] for entry in entries]


def _outputs(
    definition: type[ControlFlow], cuts: Sequence[_Cut], inputs: Sequence[Entry], given: Mapping[str, object]
) -> list[Entry]:
    attrs = {"num_args": len(cuts) + len(inputs), "num_outputs": len(cuts[-1].graph.heads), **given}
    texts = user_attrs(None) | {key: str(value) for key, value in attrs.items()}
    operator = cast(ControlFlow, parse_operator(definition, texts))  # From the text, as when the graph is loaded.
    operator.attach([cut.graph for cut in cuts], len(inputs))
    return Node(naming.current().get(None, definition.name), texts, operator, inputs).outputs


def foreach(
    body: Callable[[Nested, Nested], tuple[Nested, Nested]], data: Nested, init_states: Nested, name: str = "foreach"
) -> tuple[Nested, Nested]:
    """Run `outputs, states = body(data[i], states)` for each `i` along the first axis, as `nd.contrib.foreach` does."""
    sequences, first = _entries(data, "foreach: data"), _entries(init_states, "foreach: init_states")
    if not sequences:
        raise FailedCheckError("foreach: data is empty, expected at least one Symbol")
    items, states = _stand_ins(sequences), _stand_ins(first)
    with _tagging(name) as tag:
        outputs, updated = body(_symbols(items, data), _symbols(states, init_states))
    stacked = _entries(outputs, "foreach: the output of body")
    cut = _cut(stacked + _entries(updated, "foreach: the states of body"), tag, items + states)
    rest = [source for source in cut.sources if source not in items + states]
    attrs = {
        "num_out_data": len(stacked),
        "in_data_locs": _locate(items, cut.sources, "data"),
        "in_state_locs": _locate(states, cut.sources, "init_states"),
        "remain_locs": _locate(rest, cut.sources),
    }
    results = _outputs(Foreach, [cut], sequences + first + rest, attrs)
    return _symbols(results, outputs), _symbols(results[len(stacked) :], updated)


def while_loop(
    cond: Callable[..., Symbol],
    func: Callable[..., tuple[Nested, Nested]],
    loop_vars: Nested,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Nested, Nested]:
    """Run `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)` holds, as `nd.contrib.while_loop` does."""
    first = _entries(loop_vars, "while_loop: loop_vars")
    if not first:
        raise FailedCheckError("while_loop: loop_vars is empty, expected at least one Symbol")
    states = _stand_ins(first)
    arguments = _symbols(states, [loop_vars] if isinstance(loop_vars, Symbol) else loop_vars)
    with _tagging(f"{name}_cond") as tag:
        test = _cut([single_entry("while_loop: the result of cond", cond(*arguments))], tag, states)
    with _tagging(f"{name}_func") as tag:
        outputs, updated = func(*arguments)
    stacked = _entries(outputs, "while_loop: the output of func")
    step = _cut(stacked + _entries(updated, "while_loop: the loop_vars of func"), tag, states)
    sources = list(dict.fromkeys(test.sources + step.sources))
    attrs = {
        "num_out_data": len(stacked),
        "max_iterations": parse("max_iterations", max_iterations, int),
        "cond_input_locs": _locate(test.sources, sources),
        "func_input_locs": _locate(step.sources, sources),
        "func_var_locs": _locate(states, step.sources, "loop_vars"),
    }
    initial = dict(zip(states, first, strict=True))
    results = _outputs(WhileLoop, [test, step], [initial.get(source, source) for source in sources], attrs)
    return _symbols(results, outputs), _symbols(results[len(stacked) :], loop_vars)


def cond(pred: Symbol, then_func: Callable[[], Nested], else_func: Callable[[], Nested], name: str = "cond") -> Nested:
    """Give `then_func()` if the one value in `pred` is not zero, and otherwise `else_func()`. Only that branch runs."""
    cuts = {}
    parts: dict[str, Callable[[], Nested]] = {"cond": lambda: pred, "then": then_func, "else": else_func}
    for role, function in parts.items():
        with _tagging(f"{name}_{role}") as tag:
            outputs = function()
        cuts[f"{role}_input_locs"] = _cut(_entries(outputs, f"cond: the {role} part"), tag)
    sources = list(dict.fromkeys(source for cut in cuts.values() for source in cut.sources))
    attrs = {key: _locate(cut.sources, sources) for key, cut in cuts.items()}
    return _symbols(_outputs(Cond, list(cuts.values()), sources, attrs), outputs)
