"""dot, batch_dot and `@`: reading through pending views, absorbing epilogues, and growing into attention."""

import itertools
from typing import NamedTuple

from mxlite import _core
from mxlite.backends.gemm import strides
from mxlite.backends.gemm.epilogue import Epilogue, UnfusableError, declining, require_float32, trunk
from mxlite.backends.gemm.strides import Pieces, Stack
from mxlite.dispatch import Call, Decline, Input, Operator, Plan, Spec, kernel
from mxlite.dispatch.chain import Hold, Leaf, Node
from mxlite.dispatch.spec import contiguous_strides
from mxlite.ops.elementwise import Binary, WithScalar
from mxlite.ops.identity import Identity
from mxlite.ops.products import BatchDot, Dot, MatMul
from mxlite.ops.reshape import Reshaping
from mxlite.ops.softmax import Softmax

Product = Dot | BatchDot | MatMul


class Factor(NamedTuple):
    """An operand of a product: the array, its matrices, and which of them each product of the batch takes."""

    source: Input
    stack: Stack
    choice: Pieces

    def for_each_product(self) -> Stack:
        """Return the stack with a matrix, perhaps repeated, for every product."""
        if all(stride for extent, stride in self.choice if extent > 1):
            return self.stack
        axes = iter(strides.split(self.stack.batch, tuple(extent for extent, stride in self.choice if stride)))
        pieces = (next(axes) if stride else [(extent, 0)] for extent, stride in self.choice)
        return self.stack._replace(batch=list(itertools.chain.from_iterable(pieces)))


def _is_product(op: Operator) -> bool:
    return isinstance(op, Product)


def _factor(product: Node, side: int) -> Factor:
    op, (lhs, rhs) = product.op, product.inputs
    source, pieces = strides.read_through(product.operands[side])
    batch, m, k, n = _dimensions(product)
    rows, columns = (k, n) if side else (m, k)
    if isinstance(op, Dot | BatchDot):
        choice, is_transposed = [(batch, 1)], op.transpose_b if side else op.transpose_a
    else:
        batch_shape = MatMul.batch_shape(lhs, rhs)
        choice, is_transposed = strides.broadcast(product.inputs[side].shape[:-2], batch_shape), False
    count = product.inputs[side].size // (rows * columns)
    if is_transposed:
        return Factor(source, strides.as_stack(pieces, count, columns, rows).transposed(), choice)
    return Factor(source, strides.as_stack(pieces, count, rows, columns), choice)


def _dimensions(product: Node) -> tuple[int, int, int, int]:
    assert isinstance(product.op, Product)
    return product.op.dimensions(*product.inputs)


def _left_factor(product: Node) -> Factor:
    """Return the left operand with contiguous rows, which a transposed one is first copied into."""
    left = _factor(product, 0)
    if left.stack.has_contiguous_rows:
        return left
    if not isinstance(product.operands[0], Leaf):
        raise UnfusableError("the rows of its left operand would not be contiguous")
    shape, (batch, m, k, _) = left.source.spec.shape, _dimensions(product)
    axis = 0 if isinstance(product.op, Dot) else len(shape) - 2
    moved = contiguous_strides((*shape[:axis], *shape[axis + 1 :], k))
    copy = left.source.spec._replace(strides=(*moved[:axis], 1, *moved[axis:-1]))
    return left._replace(source=left.source._replace(spec=copy), stack=Stack([(batch, m * k)], m, k, k, 1))


def _output(product: Node, views: list[Node]) -> Stack:
    batch, m, _, n = _dimensions(product)
    stack = strides.as_stack(strides.write_through(batch * m * n, views), batch, m, n)
    if not stack.has_contiguous_rows:
        raise UnfusableError("the rows of the result would not be contiguous")
    return stack


def _is_view(call: Node) -> bool:
    return call.op.is_view and len(call.inputs) == 1


def _multiply(product: Node, followers: list[Node], call: Call) -> Plan:
    left, right = _left_factor(product), _factor(product, 1)
    has_columns = product.output.shape[-1] == right.stack.columns
    epilogue = Epilogue(product.output.dense(), -1 if has_columns else None, own_inputs=2)
    views = followers if all(map(_is_view, followers)) else []
    for follower in followers[len(views) :]:
        epilogue.absorb(follower)
    out = _output(product, views)
    native = _core.gemm.product(left.for_each_product(), right.stack, right.choice, out, epilogue.recipe, call.threads)
    name, inputs = f"product:{_core.loops.active_isa()}", [left.source, right.source, *epilogue.inputs]
    return Plan(native, name, inputs, [(followers or [product])[-1].output.dense()], fuses=_fuse)


class Scores(NamedTuple):
    """The first half of attention, as far as a chain has got."""

    product: Node
    epilogue: Epilogue
    mask: Stack
    softmax: Softmax | None


def _scores(product: Node, followers: list[Node]) -> Scores:
    """Match a scale, an added mask and a softmax along the keys, each optional, with reshapes anywhere between."""
    batch, m, _, n = _dimensions(product)
    epilogue, mask, softmax = Epilogue(product.output.dense(), None, own_inputs=3), Stack([], m, n, 0, 1), None
    for call in followers:
        op, leaves = call.op, [operand for operand in call.operands if isinstance(operand, Leaf)]
        if (isinstance(op, Reshaping) and not leaves) or (isinstance(op, Identity) and op.is_identity):
            continue
        if softmax or call.output != Spec(call.output.shape, product.output.dtype) or call.output.size != batch * m * n:
            raise UnfusableError("it is no part of attention")
        if isinstance(op, WithScalar):
            epilogue.absorb(call)
        elif isinstance(op, Binary) and op.function == "add" and len(leaves) == 1:
            mask = strides.as_stack(strides.broadcast(leaves[0].spec.shape, call.output.shape), batch, m, n)
            if not mask.has_contiguous_rows:
                raise UnfusableError(f"a mask of shape {leaves[0].spec.shape} has no value for each key")
            epilogue.add_residual(Input(leaves[0].position, leaves[0].spec.dense()))
        elif isinstance(op, Softmax) and op.function == "softmax" and not leaves and 1e-30 < abs(op.scale) < 1e30:
            if op.axis % call.output.ndim != call.output.ndim - 1 or call.output.shape[-1] != n:
                raise UnfusableError(f"axis {op.axis} of {call.output.shape} is not that of the keys")
            softmax = op
        else:
            raise UnfusableError("it is neither an epilogue nor a part of attention")
    return Scores(product, epilogue, mask, softmax)


def _attend(weights: Node, product: Node, views: list[Node], call: Call) -> Plan:
    first, *followers = trunk(weights, _is_product)
    scores = _scores(first, followers)
    batch, m, _, n = _dimensions(first)
    if scores.softmax is None or _dimensions(product)[:3] != (batch, m, n) or getattr(product.op, "transpose_a", False):
        raise UnfusableError("its left operand is not a softmax of scores")
    if not all(map(_is_view, views)):
        raise UnfusableError("only reshapes and transposes can follow attention")
    factors = _left_factor(first), _factor(first, 1), _factor(product, 1)
    queries, keys, values = (factor.for_each_product() for factor in factors)
    out, scale = _output(product, views), scores.softmax.scale
    native = _core.gemm.attention(queries, keys, values, scores.mask, out, scale, scores.epilogue.recipe, call.threads)
    inputs = [*(factor.source for factor in factors), *scores.epilogue.inputs]
    return Plan(native, f"attention:{_core.loops.active_isa()}", inputs, [(views or [product])[-1].output.dense()])


@declining
def _fuse(chain: Node, call: Call) -> Plan | Hold:
    product, *followers = trunk(chain, _is_product)
    weights = product.operands[0]
    if isinstance(weights, Node) and not weights.is_view:
        return _attend(weights, product, followers, call)
    try:
        return _multiply(product, followers, call)
    except UnfusableError as error:
        if not followers:
            raise
        try:
            _scores(product, followers)
        except UnfusableError:
            raise error from None
    return Hold()


@kernel(Dot, BatchDot, MatMul, backend="loops", priority=1)
def product(op: Product, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    return _multiply(Node.alone(op, call.inputs, call.outputs[0]), [], call)
