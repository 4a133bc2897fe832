"""The node of a custom operator."""

from collections.abc import Sequence

from mxlite._core import NDArray
from mxlite._runtime import DType
from mxlite.errors import InvalidTypeError
from mxlite.operator import _Runner
from mxlite.symbol._graph import ControlFlow, Graph, Partial
from mxlite.symbol._shapes import complete, parse_shape, show_shape


class Custom(ControlFlow):
    """Run the operator that `mx.operator.register` knows as `op_type`. It gets all other attributes as strings."""

    name, aliases, subgraphs = "Custom", (), ()
    takes_any_attribute = True

    def __init__(self, op_type: str | None = None, num_args: object = None, **attributes: object) -> None:
        if op_type is None:
            raise InvalidTypeError("the attribute op_type is required")
        self._runner = _Runner(op_type, attributes)
        self.auxiliary = tuple(self._runner.states)  # type: ignore[misc]

    def attach(self, subgraphs: Sequence[Graph], input_count: int) -> None:
        """Take nothing: the user's class stands in for a graph."""

    def used_inputs(self) -> list[str]:
        return self._runner.arguments + self._runner.states

    def output_names(self) -> list[str]:
        return self._runner.outputs

    def expand(self, *inputs: NDArray) -> list[NDArray]:
        return self._runner(*inputs)

    def shapes(self, inputs: tuple[Partial | None, ...]) -> list[Partial | None]:
        arguments = inputs[: len(self._runner.arguments)]
        try:
            if not arguments or complete(arguments[0]):
                return [parse_shape("it", shape) for shape in self._runner.shapes(list(map(show_shape, arguments)))]
        except Exception:  # Users' rules are seldom written for shapes that are not known yet.
            if all(map(complete, arguments)):
                raise
        return [*inputs, *[None] * len(self._runner.outputs)]

    def dtypes(self, inputs: tuple[DType | None, ...], default: DType | None) -> list[DType | None]:
        arguments = inputs[: len(self._runner.arguments)]
        usual = next((dtype for dtype in (*arguments, default) if dtype is not None), None)
        if usual is None:
            return []
        found = self._runner.dtypes([usual if dtype is None else dtype for dtype in arguments])
        return [*(new if old is None else old for old, new in zip(inputs, found, strict=False)), *found[len(inputs) :]]
