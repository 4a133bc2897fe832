"""A flat list of calls, which the core makes one after another. Symbols and ONNX models both run so."""

import array
import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from mxlite import _core
from mxlite._runtime.caller import runs_layers


class Constant(NamedTuple):
    value: Any


class Step(NamedTuple):
    """A call. It reads constants and values, and any hashable object can name a value."""

    call: Callable[..., Any]
    reads: Sequence[Any]
    writes: Hashable | list[Any]  # A list takes the items of the result.
    node: Any  # Profiles show its `name`.


class _Running:
    """The node that a run has reached."""

    __slots__ = ("_nodes", "position")

    def __init__(self, nodes: Sequence[Any]) -> None:
        self._nodes, self.position = nodes, bytearray(4)

    @property
    def node(self) -> Any:
        return self._nodes[int.from_bytes(self.position, sys.byteorder)]

    @property
    def name(self) -> str:
        return self.node.name if self.node else ""


class Steps:
    """Computes `results` from `inputs`, and frees each value after its last use. Threads may share it.

    One of the `failures` of a step is raised as `blame(node, error)`. `from_scalar` is given results that are scalars.
    """

    def __init__(
        self,
        inputs: Sequence[Hashable],
        steps: Sequence[Step],
        results: Sequence[Any],
        failures: tuple[type[Exception], ...],
        blame: Callable[[Any, Any], Exception],
        from_scalar: Callable[[Any], Any] | None = None,
    ) -> None:
        self._failures, self._blame, self._from_scalar = failures, blame, from_scalar
        self._input_count, self._nodes = len(inputs), []
        slots, numbers = {value: slot for slot, value in enumerate(inputs)}, itertools.count(len(inputs))
        # For each step: its arguments, with -1 for the next constant; its results; and the slots that it frees.
        code, constants = array.array("i"), list[Any]()
        for (call, reads, writes, node), spent in reversed([*_needed(steps, results)]):
            names = None
            if type(call) is functools.partial:  # Or each call would copy its keywords.
                reads = [*map(Constant, call.args), *reads, *map(Constant, call.keywords.values())]
                names, call = tuple(call.keywords) or None, call.func
            constants += [call, names, *(each.value for each in reads if type(each) is Constant)]
            code.extend([len(reads), *(-1 if type(each) is Constant else slots[each] for each in reads)])
            self._nodes.append(node)
            if spent is not None:
                slots.update(zip(written := _listed(writes), numbers, strict=False))
                code.extend([len(written) if written is writes else -1, *map(slots.__getitem__, written)])
                code.extend([len(spent), *map(slots.__getitem__, spent)])
        code.insert(0, next(numbers))
        self._code, self._constants = code.tobytes(), tuple(constants)

    def __len__(self) -> int:
        return len(self._nodes) - 1

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != self._input_count:
            raise ValueError(f"the graph is given {len(inputs)} values, expected {self._input_count}")
        node = _Running(self._nodes)
        try:
            return _core.run_steps(self._code, self._constants, inputs, self._from_scalar, node.position)
        except self._failures as error:
            raise self._blame(node.node, error) from None


runs_layers(Steps.__call__, "node")


def _gathered(*values: Any) -> list[Any]:
    return list(values)


def _listed(writes: Any) -> list[Any]:
    return writes if isinstance(writes, list) else [writes]


def _needed(steps: Sequence[Step], results: Sequence[Any]) -> Iterator[tuple[Step, list[Any] | None]]:
    """Yield the steps that the results need, last first, each with the values that no later one reads."""
    yield Step(_gathered, results, [], None), None
    needed = {each for each in results if type(each) is not Constant}
    for step in reversed(steps):
        if not needed.isdisjoint(written := _listed(step.writes)):
            values = dict.fromkeys([*(each for each in step.reads if type(each) is not Constant), *written])
            yield step, [each for each in values if each not in needed]
            needed.update(values)
