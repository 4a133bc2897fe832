"""Turning a graph into ONNX nodes, by a rule for each operator."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._runtime import DType, Shape, Spec
from mxlite._support.extras import require
from mxlite.errors import UnsupportedError
from mxlite.symbol._graph import Entry, Graph, Node
from mxlite.symbol._np_node import NumpyNode
from mxlite.symbol._program import Program
from mxlite.symbol._shapes import open_shape

OPSET, IR_VERSION = 18, 8

# It takes a `Site` and the node's attributes, and returns the name of each output.
Rule: TypeAlias = Callable[["Site", Any], str | list[str]]
# The shape of every entry, for one choice of the inputs' shapes.
Trial: TypeAlias = Mapping[Entry, Any]
Result = TypeVar("Result")


class Writer:
    """The ONNX nodes of a graph. An extent is open if it differs between `trials`, of which the first is the user's."""

    def __init__(
        self,
        inputs: Sequence[Entry],
        weights: Mapping[Node, NDArray],
        trials: Sequence[Trial],
        dtypes: Mapping[Entry, DType],
    ) -> None:
        self.onnx = require("onnx", "onnx", "exporting to ONNX")
        self.inputs, self.trials, self.dtypes = inputs, trials, dtypes
        self._weights, self._constants = weights, set(weights)
        self._names = {entry: entry.name for entry in inputs}
        self._taken = dict.fromkeys(self._names.values(), 0)
        self._graph = self.onnx.GraphProto(name="main")

    def model(self, graph: Graph, output_names: Sequence[str], rules: Mapping[str, Rule]) -> Any:
        outputs = list(map(self._unique, output_names))
        faults = [f"\n  {node}: {fault}" for node in graph.nodes if (fault := self._write(node, rules))]
        if faults:
            raise UnsupportedError(f"these nodes cannot be exported to ONNX:{''.join(faults)}")
        helper = self.onnx.helper
        for head, name in zip(graph.heads, outputs, strict=True):
            self._graph.node.append(helper.make_node("Identity", [self.name_of(head)], [name], name))
        self._graph.input.extend(self._declared(entry, entry.name) for entry in self.inputs)
        self._graph.output.extend(map(self._declared, graph.heads, outputs))
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="mxlite")

    def _write(self, node: Node, rules: Mapping[str, Rule]) -> str | None:
        """Add the node, or say why not."""
        if node.is_variable:
            return None
        if not self._has_shapes(node.inputs):  # An earlier node is to blame.
            return None if node.operator.name in rules else "it has no ONNX form"
        if self._is_foldable(node):
            self._constants.add(node)
            return None
        self._names |= dict.fromkeys(node.outputs, "")  # So that its readers are still checked, should it fail.
        if node.operator.name not in rules:
            return "it has no ONNX form"
        if not self._has_shapes(node.outputs):
            return "the shapes of the inputs do not decide its shape"
        operator = node.operator
        attributes = SimpleNamespace(**operator.options) if isinstance(operator, NumpyNode) else operator
        try:
            found = rules[operator.name](Site(self, node), attributes)
        except UnsupportedError as error:
            return str(error)
        names = [found] if isinstance(found, str) else found
        if len(names) < len(node.outputs):
            return "only its first output has an ONNX form"
        self._names.update(zip(node.outputs, names, strict=False))
        return None

    def _has_shapes(self, entries: Sequence[Entry]) -> bool:
        return all(entry in trial and None not in trial[entry] for entry in entries for trial in self.trials)

    def _is_foldable(self, node: Node) -> bool:
        return (
            not node.operator.is_random
            and not open_shape(node)  # Its readers decide its shape, so it cannot run alone.
            and all(entry.node in self._constants for entry in node.inputs)
            and self._has_shapes(node.outputs)
            and all(len({trial[entry] for trial in self.trials}) == 1 for entry in node.outputs)
        )

    def _unique(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def _declared(self, entry: Entry, name: str) -> Any:
        axes = self.axes_of(self.inputs)
        shape = [
            sizes[0] if len(set(sizes)) == 1 else f"{axes[sizes][0].name}_{axes[sizes][1]}" if sizes in axes else None
            for sizes in self.sizes(entry)
        ]
        return self.onnx.helper.make_tensor_value_info(name, self.type_code(self.dtypes[entry]), shape)

    def type_code(self, dtype: DTypeLike) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, entry: Entry) -> list[Shape]:
        """Return, for each axis, its extents in all trials."""
        return list(zip(*(trial[entry] for trial in self.trials), strict=True))

    def axes_of(self, entries: Sequence[Entry]) -> dict[Shape, tuple[Entry, int]]:
        """Return, by its `sizes`, the first axis among `entries` that has them."""
        return {sizes: (entry, axis) for entry in entries[::-1] for axis, sizes in enumerate(self.sizes(entry))}

    def value_of(self, entry: Entry) -> Array | None:
        """Return the values, if they follow from the parameters alone."""
        if entry.node not in self._constants:
            return None
        graph = Graph([entry])
        (result,) = Program(graph, graph.variables)([self._weights[node] for node in graph.variables])
        return result.asnumpy().reshape(self.trials[0][entry])

    def name_of(self, entry: Entry) -> str:
        if entry not in self._names:
            values = self.value_of(entry)
            self._names[entry] = "" if values is None else self.store(entry.name, values)
        return self._names[entry]

    def store(self, stem: str, values: Array) -> str:
        self._graph.initializer.append(self.onnx.numpy_helper.from_array(values, name := self._unique(stem)))
        return name

    def add(self, stem: str, kind: str, inputs: Sequence[str], count: int, attributes: Mapping[str, Any]) -> list[str]:
        outputs = [self._unique(stem) for _ in range(count)]
        self._graph.node.append(self.onnx.helper.make_node(kind, inputs, outputs, outputs[0], **attributes))
        return outputs


class Site:
    """One node, as its rule sees it. `site[0]` names its first input, and a call adds an ONNX node.

    A call's operands are names, NumPy arrays, lists (as int64), numbers (in the dtype of the node's result), or None.
    """

    def __init__(self, writer: Writer, node: Node) -> None:
        self._writer, self._node = writer, node
        self.dtype = writer.dtypes[Entry(node)]
        self.specs = [Spec(writer.trials[0][entry], writer.dtypes[entry]) for entry in node.inputs]
        self.shape: Shape = writer.trials[0][Entry(node)]
        self.rank = self.specs[0].ndim if self.specs else 0  # Of the first input.
        self.operator_name, self.output_count = node.operator.name, len(node.outputs)

    def __getitem__(self, position: int) -> str:
        return self._writer.name_of(self._node.inputs[position])

    def __call__(self, kind: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, kind, *operands, **attributes)[0]

    def several(self, count: int, kind: str, *operands: Any, **attributes: Any) -> list[str]:
        return self._writer.add(self._node.name, kind, list(map(self._operand, operands)), count, attributes)

    def _operand(self, given: Any) -> str:
        if given is None or isinstance(given, str):
            return given or ""
        if not isinstance(given, np.ndarray | np.generic):
            given = np.array(given, np.int64) if isinstance(given, list | tuple) else np.array(given).astype(self.dtype)
        return self._writer.store(f"{self._node.name}_constant", np.asarray(given))

    def cast(self, name: str, dtype: DTypeLike) -> str:
        return self("Cast", name, to=self._writer.type_code(dtype))

    def input(self, position: int, dtype: DTypeLike | None = None) -> str:
        """Name an input in `dtype`, by default that of the result."""
        wanted = self.dtype if dtype is None else dtype
        return self[position] if self.specs[position].dtype == wanted else self.cast(self[position], wanted)

    def inputs(self, dtype: DTypeLike | None = None) -> list[str]:
        return [self.input(position, dtype) for position in range(len(self.specs))]

    def value(self, position: int) -> Array | None:
        return self._writer.value_of(self._node.inputs[position])

    def parameter(self, position: int) -> Array:
        if (values := self.value(position)) is None:
            raise UnsupportedError(f"{self._node.inputs[position].name!r} must follow from the parameters alone")
        return values

    def fixed(self, compute: Callable[..., Result]) -> Result:
        """Call `compute` on the shapes of the inputs and the result. No open extent may change its answer."""
        entries = [*self._node.inputs, Entry(self._node)]
        first, *others = (compute(*(trial[entry] for entry in entries)) for trial in self._writer.trials)
        if any(other != first for other in others):
            raise UnsupportedError("its ONNX form depends on an extent that is dynamic")
        return first

    def extents(self, axes: Sequence[int] | None = None, may_infer: bool = False) -> Any:
        """Return an operand with the result's extents along `axes`. With `may_infer`, one of them may be -1."""
        writer = self._writer
        wanted = writer.sizes(Entry(self._node))
        wanted = wanted if axes is None else [wanted[axis] for axis in axes]
        parts: list[Any] = [[sizes[0]] for sizes in wanted]
        open_places = [place for place, sizes in enumerate(wanted) if len(set(sizes)) > 1]
        known = writer.axes_of([*self._node.inputs, *writer.inputs])
        if may_infer and open_places:
            open_places.sort(key=lambda place: wanted[place] not in known)
            parts[open_places.pop()] = [-1]
        if not open_places:
            return [extent for (extent,) in parts]
        for place in open_places:
            parts[place] = self._extent(wanted[place], known)
        return self("Concat", *parts, axis=0)

    def _extent(self, wanted: Shape, known: Mapping[Shape, tuple[Entry, int]]) -> str:
        """Read an open extent from the axis that it is a multiple of."""
        for sizes in sorted(known, key=lambda sizes: sizes != wanted):
            factor = wanted[0] // max(sizes[0], 1)
            if tuple(factor * size for size in sizes) == wanted:
                entry, axis = known[sizes]
                extent = self("Shape", self._writer.name_of(entry), start=axis, end=axis + 1)
                return extent if factor == 1 else self("Mul", extent, [factor])
        raise UnsupportedError("an extent of its result is dynamic, and no multiple of an input's")

    def reshaped(self, name: str) -> str:
        """Give the result's shape to an array of its size."""
        return self("Reshape", name, self.extents(may_infer=True))


def refuse(attributes: Any, **supported: Any) -> None:
    """Raise unless each of these attributes has the one value that is supported."""
    for name, value in supported.items():
        if (found := getattr(attributes, name, value)) != value:
            raise UnsupportedError(f"{name} is {found!r}, which has no ONNX form")
