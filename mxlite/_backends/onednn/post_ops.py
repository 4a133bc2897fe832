"""The calls that follow a layer or product, as oneDNN's post-ops.

Each call keeps its own steps in their order, so the fused arithmetic is the unfused arithmetic up to rounding.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from mxlite._backends.onednn.builder import UnsupportedError
from mxlite._core import onednn
from mxlite._ops.layers.normalization import BatchNorm
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise.activation import Activating, LeakyReLU
from mxlite._ops.pointwise.elementwise import AddN, Binary, Unary
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._runtime import Input, Packed, Spec
from mxlite._runtime.region import Leaf, Member, MisfitError


class Reach(enum.Enum):
    """What one value of an operand applies to."""

    ALL = enum.auto()
    CHANNEL = enum.auto()
    ELEMENT = enum.auto()


class Step(NamedTuple):
    """A post-op, before the shape in which the primitive sees its result is known."""

    algorithm: str
    operand: Input | Packed | None = None
    reach: Reach = Reach.CHANNEL
    alpha: float = 0.0


# oneDNN's relu gives 0 for NaN, and its PReLU gives NaN for -inf. Its elu keeps both right, and adding 0 clears the
# sign of the zeros.
_RELU = Step("eltwise_elu"), Step("eltwise_linear", alpha=1)


def post_ops(steps: Sequence[Step], out: Spec, channel_axis: int) -> list[onednn.PostOp]:
    """Describe `steps` to a primitive that sees its result as `out`."""
    along = tuple(extent if axis == channel_axis else 1 for axis, extent in enumerate(out.shape))
    views = {Reach.ALL: Spec((1,) * out.ndim, FLOAT32), Reach.CHANNEL: Spec(along, FLOAT32), Reach.ELEMENT: out}
    for _, operand, reach, _ in steps:
        if isinstance(operand, Input) and operand.spec.size != views[reach].size:
            raise UnsupportedError(f"{operand.spec} does not lie along the {out.shape[channel_axis]} channels")
    return [onednn.PostOp(step.algorithm, step.operand and views[step.reach], step.alpha) for step in steps]


def steps_of(member: Member, channel_axis: int) -> Sequence[Step]:
    """Return the steps of a pointwise call whose operands are leaves, but for the result so far."""
    op, is_first = member.op, isinstance(member.operands[0], Member)
    leaves = [operand for operand in member.operands if isinstance(operand, Leaf)]
    if any(leaf.spec.dtype != FLOAT32 for leaf in leaves):
        raise MisfitError(member, "oneDNN's post-ops read only float32")
    if isinstance(op, BatchNorm) and is_first and op.parameter_axis(member.output) == channel_axis:
        return _normalizing(op, *(Input(leaf.position, leaf.spec.dense()) for leaf in leaves))
    if isinstance(op, Binary | AddN) and len(leaves) == 1:
        row = op.row if isinstance(op, Binary) else FUNCTIONS["add"]
        if row.onednn and (is_first or row.commutes):
            return [_combining(row.onednn, member, leaves[0], channel_axis)]
    if isinstance(op, Activating | Unary) and not leaves:
        # The other functions lose NaN, or digits of small results, which repairs.h can mend only from their input.
        if op.row.name == "relu":
            return _RELU
        if isinstance(op, LeakyReLU) and op.row.name == "leaky" and abs(op.constants[0]) > 1e-30:
            return [Step(op.row.onednn, alpha=op.constants[0])]
    raise MisfitError(member, "oneDNN has no post-op that gives its values")


def _normalizing(op: BatchNorm, gamma: Input, beta: Input, mean: Input, variance: Input) -> list[Step]:
    channels = variance.spec.size
    scales = Packed(
        onednn.batch_norm_scales(channels, not op.fix_gamma, op.eps),
        [variance] if op.fix_gamma else [variance, gamma],
        nbytes=channels * FLOAT32.itemsize,
        key=("onednn", "batch_norm", op.eps),
    )
    return [Step("binary_sub", mean), Step("binary_mul", scales), Step("binary_add", beta)]


def _combining(algorithm: str, member: Member, leaf: Leaf, channel_axis: int) -> Step:
    out, shape = member.output, leaf.spec.shape
    if shape == out.shape:
        return Step(algorithm, Input(leaf.position, out), Reach.ELEMENT)
    if any(extent > 1 and axis != channel_axis for axis, extent in enumerate(shape, out.ndim - len(shape))):
        raise MisfitError(member, f"oneDNN has no fast post-op that broadcasts {shape} to {out.shape}")
    return Step(algorithm, Input(leaf.position, leaf.spec.dense()), Reach.CHANNEL if leaf.spec.size > 1 else Reach.ALL)
