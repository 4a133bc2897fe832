"""Folding the calls that follow a product into its epilogue: activation((sum + before) * scale + after + residual).

Only one call may scale, and the terms are not multiplied out. So the fused arithmetic is the unfused arithmetic
up to rounding, also where a scale is zero or infinite.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from mxlite._core.products import Change, Ending, Target
from mxlite._ops.layers.normalization import BatchNorm
from mxlite._ops.movement.identity import Identity
from mxlite._ops.pointwise.activation import Activating, LeakyReLU
from mxlite._ops.pointwise.elementwise import AddN, Binary, Clip, Unary, WithScalar
from mxlite._runtime import Call, Decline, Input, Operator, Plan, Spec
from mxlite._runtime.chain import Hold, Leaf, Node, Repeat, Rule

_ARITHMETIC = {"add": Change.ADD, "subtract": Change.SUBTRACT, "multiply": Change.MULTIPLY, "divide": Change.DIVIDE}


class Operand(NamedTuple):
    """An input of the plan, a run-time argument, or a constant."""

    input: int = -1
    per_channel: bool = False
    argument: int = -1
    constant: float = 0.0


_UNBOUNDED = Operand(constant=math.inf)


class Program(NamedTuple):
    stages: list[tuple[Target, Change, Operand, float]]
    residual: int
    ending: Ending
    low: Operand
    high: Operand


class UnfusableError(Exception):
    """A chain does not fit the kernel. Rules turn it into a Decline."""


def trunk(last: Node, is_first: Callable[[Operator], bool]) -> list[Node]:
    """Return the calls from the nearest one that `is_first` to `last`, each the only pending operand of the next."""
    calls = [last]
    while not is_first(calls[-1].op):
        pending = [operand for operand in calls[-1].operands if isinstance(operand, Node)]
        if len(pending) != 1:
            raise UnfusableError("it has two pending operands")
        calls.append(pending[0])
    return calls[::-1]


def declining(rule: Rule) -> Rule:
    """Wrap a rule that raises UnfusableError, from however deep in its matching."""

    def wrapped(chain: Node, call: Call) -> Plan | Hold | Decline:
        try:
            return rule(chain, call)
        except UnfusableError as error:
            return Decline(str(error))

    return wrapped


class Epilogue:
    """Absorbs calls one by one. `inputs` lists the arrays that it needs, which follow the kernel's own."""

    def __init__(self, output: Spec, channel_axis: int | None, own_inputs: int) -> None:
        self.output = output  # In the kernel's layout.
        self.inputs: list[Input] = []
        self._channel_axis, self._own_inputs = channel_axis, own_inputs
        self.program = Program([], -1, Ending.NONE, Operand(), Operand())
        self._is_scaled = False

    def add_bias(self, bias: Leaf) -> None:
        self._arithmetic(Change.ADD, self._vector(bias))

    def add_residual(self, residual: Input) -> None:
        self._require_open()
        if self.program.residual >= 0:
            raise UnfusableError("the chain has added a whole array already")
        self.program = self.program._replace(residual=self._take(residual))

    def absorb(self, call: Node) -> None:
        op, first = call.op, call.operands[0]
        # Nothing may come between a sigmoid and the product that makes it a swish.
        if isinstance(op, Identity) and op.is_identity and self.program.ending != Ending.SIGMOID:
            return self._follow_reshape(call.inputs[0], call.output)
        position = next(index for index, operand in enumerate(call.operands) if isinstance(operand, Node))
        self._follow_reshape(call.inputs[position], call.output)
        others = [operand for operand in call.operands if not isinstance(operand, Node)]
        if isinstance(op, Binary | AddN) and len(others) == 1:
            self._combine(op.function if isinstance(op, Binary) else "add", others[0], position == 0)
        elif not isinstance(first, Node) or any(isinstance(other, Repeat) for other in others):
            raise UnfusableError("the result is not its data")
        elif isinstance(op, WithScalar) and op.function in _ARITHMETIC and not op.scalar_first:
            self._arithmetic(_ARITHMETIC[op.function], Operand(argument=call.first_argument))
        elif isinstance(op, BatchNorm):
            self._normalize(op, [leaf for leaf in others if isinstance(leaf, Leaf)])
        else:
            self._activate(call)

    def _follow_reshape(self, seen: Spec, result: Spec) -> None:
        """A view may have regrouped the leading axes of a dense result, which leaves its columns as they are."""
        if seen.shape != self.output.shape:
            if self._channel_axis == 1 or seen.shape[-1] != self.output.shape[-1]:
                raise UnfusableError(f"it sees the result reshaped to {seen.shape}")
            self.output = seen.dense()
        if (result.shape, result.dtype) != (seen.shape, seen.dtype):
            raise UnfusableError("it changes the shape or the dtype")

    def _combine(self, function: str, other: Leaf | Repeat, is_first: bool) -> None:
        if isinstance(other, Repeat):
            if function != "multiply" or self.program.ending != Ending.SIGMOID:
                raise UnfusableError("it uses the result twice")
            self.program = self.program._replace(ending=Ending.SWISH)
        elif function not in _ARITHMETIC or (function in ("subtract", "divide") and not is_first):
            raise UnfusableError(f"an epilogue cannot {function} that way")
        elif self._is_vector(other.spec.shape):
            self._arithmetic(_ARITHMETIC[function], self._vector(other))
        elif function == "add" and other.spec.shape == self.output.shape:
            self.add_residual(Input(other.position, self.output))
        else:
            raise UnfusableError(
                f"an operand of shape {other.spec.shape} is neither a residual nor one value a channel"
            )

    def _normalize(self, op: BatchNorm, parameters: list[Leaf]) -> None:
        if op.parameter_axis(self.output) != self._axis():
            raise UnfusableError(f"axis is {op.axis}, not that of the channels")
        gamma, beta, mean, variance = parameters
        self._arithmetic(Change.SUBTRACT, self._vector(mean))
        self._arithmetic(Change.DIVIDE_BY_ROOT, self._vector(variance), op.eps)
        if not op.fix_gamma:
            self.program.stages.append((Target.SCALE, Change.MULTIPLY, self._vector(gamma), 0.0))
        self._arithmetic(Change.ADD, self._vector(beta))

    def _arithmetic(self, change: Change, operand: Operand, epsilon: float = 0.0) -> None:
        self._require_open()
        if change in (Change.ADD, Change.SUBTRACT):
            target = Target.AFTER if self._is_scaled else Target.BEFORE
        elif self._is_scaled or self.program.residual >= 0:
            raise UnfusableError("an epilogue scales once, before it adds a residual")
        else:
            target, self._is_scaled = Target.SCALE, True
        self.program.stages.append((target, change, operand, epsilon))

    def _activate(self, call: Node) -> None:
        op, low, high = call.op, Operand(), _UNBOUNDED
        name = op.row.name if isinstance(op, Activating | Unary | WithScalar) else op.name
        if isinstance(op, Clip):
            ending, low, high = Ending.CLIP, *(Operand(argument=call.first_argument + index) for index in range(2))
        elif isinstance(op, WithScalar) and name == "maximum":
            ending, low = Ending.CLIP, Operand(argument=call.first_argument)
        elif isinstance(op, WithScalar) and name == "minimum":
            ending, low, high = Ending.CLIP, Operand(constant=-math.inf), Operand(argument=call.first_argument)
            if (self.program.ending, self.program.high) == (Ending.CLIP, _UNBOUNDED):  # As relu6 is often written.
                low, self.program = self.program.low, self.program._replace(ending=Ending.NONE)
        elif isinstance(op, Activating | Unary) and op.row.ending:
            ending = getattr(Ending, op.row.ending)
            if isinstance(op, LeakyReLU) and ending == Ending.LEAKY:
                self.program.stages.append((Target.SLOPE, Change.MULTIPLY, self._slope(op, call), 0.0))
        else:
            raise UnfusableError(f"{name} is not among the activations that fuse")
        self._require_open()
        self.program = self.program._replace(ending=ending, low=low, high=high)

    def _slope(self, op: LeakyReLU, call: Node) -> Operand:
        gamma = call.operands[-1]
        if not isinstance(gamma, Leaf):
            return Operand(constant=op.negative_slope)
        if not self._is_vector(op.gamma_shape(self.output, gamma.spec)):
            raise UnfusableError(f"gamma has shape {gamma.spec.shape}, not one value a channel")
        return self._vector(gamma)

    def _require_open(self) -> None:
        if self.program.ending != Ending.NONE:
            raise UnfusableError("nothing can follow the activation")

    def _axis(self) -> int | None:
        return None if self._channel_axis is None else self._channel_axis % self.output.ndim

    def _is_vector(self, shape: tuple[int, ...]) -> bool:
        """Tell whether an operand of this shape broadcasts as one value, or as one a channel."""
        first_axis = self.output.ndim - len(shape)
        return all(extent == 1 or axis == self._axis() for axis, extent in enumerate(shape, first_axis))

    def _vector(self, leaf: Leaf) -> Operand:
        return Operand(self._take(Input(leaf.position, leaf.spec.dense())), per_channel=leaf.spec.size > 1)

    def _take(self, array: Input) -> int:
        self.inputs.append(array)
        return self._own_inputs + len(self.inputs) - 1
