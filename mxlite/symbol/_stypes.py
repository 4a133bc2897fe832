"""Storage types over a graph: of its results, and of the gradients of its variables."""

from collections.abc import Mapping

from mxlite._runtime import DType, Spec
from mxlite.errors import InvalidValueError, MXNetError
from mxlite.symbol._graph import Entry, Graph, Node, Partial, as_declared
from mxlite.symbol._shapes import blame, complete

# A variable's `__storage_type__` is a position in this list.
STYPE_CODES = ("default", "row_sparse", "csr")

_BY_CODE = {"-1": "default"} | {str(code): stype for code, stype in enumerate(STYPE_CODES)}


def declared_stype(node: Node) -> str:
    code = node.attrs.get("__storage_type__", "-1")
    if code not in _BY_CODE:
        raise InvalidValueError(f"{node.name!r} has the storage type code {code:.20}, expected 0, 1 or 2")
    return _BY_CODE[code]


class StorageTypes:
    """What follows from the storage types of the variables. An array whose shape is not known counts as dense."""

    def __init__(
        self, graph: Graph, known: Mapping[Node, str], shapes: Mapping[Entry, Partial], dtypes: Mapping[Entry, DType]
    ) -> None:
        self._graph, self._shapes, self._dtypes = graph, shapes, dtypes
        self._stypes = {Entry(node): stype for node, stype in known.items()}
        self._inputs: dict[Node, list[Spec | None]] = {}
        for node in graph.nodes:
            if not node.is_variable and all(map(self._is_known, node.inputs)):
                try:
                    self._forwards(node)
                except MXNetError as error:
                    raise blame(node, error) from None

    def __getitem__(self, entry: Entry) -> str:
        return self._stypes.get(entry, "default")

    def _is_known(self, entry: Entry) -> bool:
        return bool(complete(self._shapes.get(entry))) and entry in self._dtypes

    def _forwards(self, node: Node) -> None:
        specs = [Spec(complete(self._shapes[e]) or (), self._dtypes[e]).in_stype(self[e]) for e in node.inputs]
        inputs = self._inputs[node] = list(as_declared(node.operator, specs))
        found = node.operator.infer_stype(*inputs) or "default"
        stypes = [found] * len(node.outputs) if isinstance(found, str) else found
        self._stypes.update(zip(node.outputs, stypes, strict=False))

    def with_sparse_gradients(self) -> set[Node]:
        """Return the variables that get a row_sparse gradient from each of their readers."""
        is_sparse = {head: self[head] == "row_sparse" for head in self._graph.heads}
        for node in reversed(self._graph.nodes):
            operator = node.operator
            if node.is_variable or operator.has_zero_gradient:
                continue
            names = operator.sparse_gradients(*self._inputs[node]) if node in self._inputs else None
            stypes = {self[entry] for entry in (Entry(node), *node.inputs)}
            keeps_rows = operator.takes_sparse_gradient or stypes == {"row_sparse"}
            hands_on = names is None and keeps_rows and is_sparse.get(Entry(node), False)
            sources = [entry for name, entry in node.named_inputs().items() if name in (names or ())]
            for entry in node.inputs:
                is_sparse[entry] = (hands_on or entry in sources) and is_sparse.get(entry, True)
        return {node for node in self._graph.variables if is_sparse.get(Entry(node))}
