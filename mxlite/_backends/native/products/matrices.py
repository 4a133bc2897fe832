"""dot, batch_dot and `@`: reading through pending views, absorbing epilogues, and growing into attention."""

import contextlib
import math
from typing import NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.native.products import strides
from mxlite._backends.native.products.epilogue import Epilogue, UnfusableError, declining, trunk
from mxlite._backends.native.products.strides import Stack
from mxlite._ops.layers.softmax import Softmax
from mxlite._ops.linalg.products import BatchDot, Dot, MatMul
from mxlite._ops.movement.identity import Identity
from mxlite._ops.movement.reshape import Reshaping
from mxlite._ops.pointwise.elementwise import Binary, WithScalar
from mxlite._runtime import Call, Decline, Input, Operator, Packed, Plan, Spec, Storage, kernel
from mxlite._runtime.chain import Hold, Leaf, Node, Repeat
from mxlite._runtime.spec import contiguous_strides

Product = Dot | BatchDot | MatMul

_SHORTEST_LINE = 8
_LEAST_KEPT = 64 * 64
_FEW_LINES = 4


class Factor(NamedTuple):
    """An operand: the array, and its matrix for each product of the batch."""

    source: Input
    stack: Stack


def _is_product(op: Operator) -> bool:
    return isinstance(op, Product)


def _factor(product: Node, side: int, is_copied: bool = False) -> Factor:
    """Return an operand where it lies, or else a dense copy: a view must have contiguous rows or columns."""
    operand = product.operands[side]
    if isinstance(operand, Leaf) and operand.spec.strides:
        with contextlib.suppress(UnfusableError):
            if not is_copied and (factor := _read(product, side, operand)).stack.has_contiguous_lines:
                return factor
        operand = operand.with_specs(Spec.dense)
    return _read(product, side, operand)


def operand_stack(op: Product, call: Call, side: int) -> Stack:
    """Return the matrices of a call's left (0) or right (1) operand, as a kernel would find them."""
    return _factor(Node.alone(op, call.inputs, call.outputs[0]), side).stack


def _read(product: Node, side: int, array: Node | Leaf | Repeat) -> Factor:
    op, operand = product.op, product.inputs[side]
    source, pieces = strides.read_through(array)
    batch, m, k, n = _dimensions(product)
    rows, columns = (k, n) if side else (m, k)
    if isinstance(op, MatMul):
        own_batch, matrix = operand.shape[:-2], operand.shape[-2:]
        pieces = strides.broadcast(pieces, own_batch + matrix, op.batch_shape(*product.inputs) + matrix)
    elif isinstance(op, Dot | BatchDot) and (op.transpose_b if side else op.transpose_a):
        return Factor(source, strides.as_stack(pieces, batch, columns, rows).transposed())
    return Factor(source, strides.as_stack(pieces, batch, rows, columns))


def _dimensions(product: Node) -> tuple[int, int, int, int]:
    assert isinstance(product.op, Product)
    return product.op.dimensions(*product.inputs)


def _left_factor(product: Node) -> Factor:
    """Return the left operand with contiguous rows, which a transposed one is first copied into."""
    for is_copied in False, True:
        if (left := _factor(product, 0, is_copied)).stack.has_contiguous_rows:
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


def may_be_weights(right: Stack) -> bool:
    """Tell whether a packed copy could repay keeping it: later calls may bring the same matrix again."""
    is_whole = right.row_stride and right.column_stride  # A broadcast one would grow.
    fits = _LEAST_KEPT <= right.rows * right.columns <= _core.physical_memory // 64
    return bool(right.repeats_one_matrix and is_whole and fits)


def _is_streamed(left: Stack, right: Stack) -> bool:
    """Tell whether dot products of the operands' own lines serve so well that a packed copy is not worth its memory.

    (m, k, n) of (2, 1000, 1000) and (1000, 1000, 2) take 48 and 45 us, where one column takes 38 (one thread, Zen 5).
    """
    rows = left.rows * math.prod(extent for extent, _ in left.batch)
    return right.columns <= _FEW_LINES or (right.row_stride == 1 and right.rows >= 64 and rows <= _FEW_LINES)


def _multiply(product: Node, followers: list[Node], call: Call) -> Plan:
    left, right = _left_factor(product), _factor(product, 1)
    has_columns = product.output.shape[-1:] == (right.stack.columns,)
    may_be_packed = may_be_weights(right.stack) and not _is_streamed(left.stack, right.stack)
    epilogue = Epilogue(product.output.dense(), -1 if has_columns else None, own_inputs=2 + may_be_packed)
    views = followers if all(follower.only_moves for follower in followers) else []
    for follower in followers[len(views) :]:
        epilogue.absorb(follower)
    rows, out = left.stack, _output(product, views)
    if right.stack.repeats_one_matrix and (tall := rows.stacked()) and (tall_out := out.stacked()):
        rows, out = tall, tall_out
    native, pack, nbytes = _core.products.product(rows, right.stack, out, may_be_packed, epilogue.program, call.threads)
    name = f"product:{_core.active_isa()}"
    packed = Packed(pack, [right.source], nbytes, (name, *right.stack[1:]), is_optional=True)
    inputs: list[Input | Packed] = [left.source, right.source, *[packed] * may_be_packed, *epilogue.inputs]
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
        if (isinstance(op, Reshaping) and call.only_moves) or (isinstance(op, Identity) and op.is_identity):
            continue
        if softmax or call.output != Spec(call.output.shape, product.output.dtype) or call.output.size != batch * m * n:
            raise UnfusableError("it is no part of attention")
        if isinstance(op, WithScalar):
            epilogue.absorb(call)
        elif isinstance(op, Binary) and op.function == "add" and len(leaves) == 1:
            source, pieces = strides.read_through(leaves[0].with_specs(Spec.dense))
            mask = strides.as_stack(strides.broadcast(pieces, source.spec.shape, call.output.shape), batch, m, n)
            if not mask.has_contiguous_rows:
                raise UnfusableError(f"a mask of shape {source.spec.shape} has no value for each key")
            epilogue.add_residual(source)
        elif (
            isinstance(op, Softmax)
            and op.function == "softmax"
            and len(call.inputs) == 1
            and 1e-30 < abs(op.scale) < 1e30
        ):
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
    if not all(view.only_moves for view in views):
        raise UnfusableError("only reshapes and transposes can follow attention")
    factors = _left_factor(first), _factor(first, 1), _factor(product, 1)
    queries, keys, values = (factor.stack for factor in factors)
    out, scale = _output(product, views), scores.softmax.scale
    native = _core.products.attention(
        queries, keys, values, scores.mask, out, scale, scores.epilogue.program, call.threads
    )
    inputs = [*(factor.source for factor in factors), *scores.epilogue.inputs]
    return Plan(native, f"attention:{_core.active_isa()}", inputs, [(views or [product])[-1].output.dense()])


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


@declining
def _stream(product: Node, call: Call) -> Plan:
    """Multiply by a vector, which reads each element of the matrix once, where it lies."""
    if not _is_product(product.op) or not all(each.is_view for each in product.operands if isinstance(each, Node)):
        raise UnfusableError("a product with a vector has no epilogue")
    batch, m, k, n = _dimensions(product)
    left, right = _factor(product, 0), _factor(product, 1)
    if min(m * batch if right.stack.repeats_one_matrix else m, n) > 1:
        raise UnfusableError(f"neither operand is a vector: the result is {m * batch} by {n}")
    matrices, vectors = (left, right) if n == 1 else (right._replace(stack=right.stack.transposed()), left)
    if not (matrices.stack.has_contiguous_lines and vectors.stack.has_contiguous_lines):
        raise UnfusableError("an operand has no contiguous lines")
    if (line := k if matrices.stack.column_stride == 1 else m * n) < _SHORTEST_LINE:
        raise UnfusableError(f"the matrix lies in lines of {line}, too short for a vector")
    native = _core.products.matrix_vector(matrices.stack, vectors.stack.batch, call.threads)
    name, inputs = f"matrix_vector:{_core.active_isa()}", [matrices.source, vectors.source]
    return Plan(native, name, inputs, [product.output.dense()], fuses=_stream)


@kernel(Dot, BatchDot, MatMul, backend="loops", storage=Storage.DENSE | Storage.STRIDED)
def matrix_vector(op: Product, call: Call) -> Plan | Decline:
    answer = require_float32(call.inputs[0]) or _stream(Node.alone(op, call.inputs, call.outputs[0]), call)
    assert not isinstance(answer, Hold)
    return answer


@kernel(Dot, BatchDot, MatMul, backend="loops", storage=Storage.DENSE | Storage.STRIDED)
def product(op: Product, call: Call) -> Plan | Decline:
    return require_float32(call.inputs[0]) or _multiply(Node.alone(op, call.inputs, call.outputs[0]), [], call)
