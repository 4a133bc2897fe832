"""dot, batch_dot and `@`, alone and as the leaders of regions."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.formula import Formula, fusible, is_large
from mxlite._backends.native.pointwise.nests import UnwalkableError
from mxlite._backends.native.pointwise.program import Arrays
from mxlite._backends.native.pointwise.regions import has_rows_along
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._backends.native.products import strides
from mxlite._backends.native.products.encoding import Encoding
from mxlite._backends.native.products.epilogue import Epilogue, EpilogueProgram
from mxlite._backends.native.products.geometry import Geometry
from mxlite._backends.native.products.strides import Stack
from mxlite._backends.precision import asks_int8, bars_int8
from mxlite._core import Role
from mxlite._ops.linalg.products import BatchDot, Dot, MatMul
from mxlite._runtime import Call, Decline, Input, Packed, Plan, Storage, kernel
from mxlite._runtime.plan import Fusible
from mxlite._runtime.region import Leaf, Member, MisfitError, Region
from mxlite._runtime.spec import contiguous_strides

Product = Dot | BatchDot | MatMul

_SHORTEST_LINE = 8
_LEAST_KEPT = 64 * 64
_FEW_LINES = 4


class Factor(NamedTuple):
    """An operand: the array, and its matrix for each product of the batch."""

    source: Input
    stack: Stack


@contextlib.contextmanager
def _blaming(member: Member) -> Iterator[None]:
    try:
        yield
    except UnwalkableError as error:
        raise MisfitError(member, str(error)) from None


def factor(product: Member, side: int, is_copied: bool = False) -> Factor:
    """Return an operand where it lies, or else a dense copy: a view must have contiguous rows or columns."""
    operand, shown = product.operands[side], product.call.inputs[side]
    if isinstance(operand, Member):
        if not operand.only_moves:
            raise MisfitError(product, "it needs all of its operand first")
        with _blaming(operand):
            found = _read(product, side, operand)
        if operand.output.dtype != shown.dtype or not found.stack.has_contiguous_lines:
            raise MisfitError(operand, "a product reads contiguous lines of float32")
        return found
    if shown.strides and not is_copied:
        with contextlib.suppress(UnwalkableError):
            if (found := _read(product, side, Leaf(operand.position, shown))).stack.has_contiguous_lines:
                return found
    return _read(product, side, Leaf(operand.position, shown.dense()))


def operand_stack(op: Product, call: Call, side: int) -> Stack:
    """Return the matrices of a call's left (0) or right (1) operand, as a kernel would find them."""
    return factor(Member.alone(op, call, Role.PRODUCT, None), side).stack


def _read(product: Member, side: int, array: Member | Leaf) -> Factor:
    op, shape = product.op, product.call.inputs[side].shape
    source, pieces, offset = strides.read_through(array, shape)
    batch, m, k, n = dimensions(product)
    rows, columns = (k, n) if side else (m, k)
    if isinstance(op, MatMul):
        pieces = strides.broadcast(pieces, shape, op.batch_shape(*product.call.inputs) + shape[-2:])
    elif isinstance(op, Dot | BatchDot) and (op.transpose_b if side else op.transpose_a):
        return Factor(source, strides.as_stack(pieces, batch, columns, rows).transposed()._replace(offset=offset))
    return Factor(source, strides.as_stack(pieces, batch, rows, columns)._replace(offset=offset))


def dimensions(product: Member) -> tuple[int, int, int, int]:
    assert isinstance(product.op, Product)
    return product.op.dimensions(*product.call.inputs)


def left_factor(product: Member, only_copy: bool = False) -> Factor:
    """Return the left operand with contiguous rows, which a transposed one is first copied into."""
    for is_copied in only_copy, True:
        if (left := factor(product, 0, is_copied)).stack.has_contiguous_rows:
            return left
    if isinstance(operand := product.operands[0], Member):
        raise MisfitError(operand, "the rows of a left operand must be contiguous")
    shape, (batch, m, k, _) = left.source.spec.shape, dimensions(product)
    axis = 0 if isinstance(product.op, Dot) else len(shape) - 2
    moved = contiguous_strides((*shape[:axis], *shape[axis + 1 :], k))
    copy = left.source.spec._replace(strides=(*moved[:axis], 1, *moved[axis:-1]))
    return left._replace(source=left.source._replace(spec=copy), stack=Stack([(batch, m * k)], m, k, k, 1))


def _dense_output(product: Member) -> Stack:
    batch, m, _, n = dimensions(product)
    return strides.as_stack([(batch * m * n, 1)], batch, m, n)


def moved_output(region: Region, product: Member, moves: Sequence[Member]) -> tuple[Stack, Member]:
    """Return where a product's results land in the last of the members that follow it, and that member."""
    last = product
    for move in moves:
        if not move.is_move or move.sources != [last] or last.is_stored:
            raise MisfitError(move, "only one run of reshapes and transposes can follow there")
        last = move
    if last.output != last.output.dense():
        raise MisfitError(last, f"it makes {last.output}")
    batch, m, _, n = dimensions(product)
    with _blaming(last):
        stack = strides.as_stack(strides.write_through(last), batch, m, n)
    if not stack.has_contiguous_rows:
        raise MisfitError(last, "the rows of the result would not be contiguous")
    return stack, last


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


def _multiply(region: Region, product: Member, threads: int) -> Plan:
    left, right = left_factor(product), factor(product, 1)
    may_be_packed = may_be_weights(right.stack) and not _is_streamed(left.stack, right.stack)
    arrays = Arrays(left.source, right.source, *[right.source] * may_be_packed)
    after = [member for member in region.members if not member.only_moves and member is not product]
    moves = [member for member in after if member.role is Role.MOVE]
    if moves and all(member.is_move for member in after):
        (out, _), program = moved_output(region, product, after), EpilogueProgram([])
    elif moves:
        raise MisfitError(moves[0], "other calls follow the product too")
    else:
        has_columns = product.output.shape[-1:] == (right.stack.columns,)
        epilogue = Epilogue(product.output.dense(), -1 if has_columns else None, arrays)
        out, program = _dense_output(product), epilogue.finish(region, product)
    rows = left.stack
    if right.stack.repeats_one_matrix and (tall := rows.stacked()) and (tall_out := out.stacked()):
        rows, out = tall, tall_out
    native, pack, nbytes = _core.products.product(rows, right.stack, out, may_be_packed, program, threads)
    name = f"product:{_core.active_isa()}"
    if may_be_packed:
        arrays.inputs[2] = Packed(pack, [right.source], nbytes, (name, *right.stack[1:]), is_optional=True)
    return Plan(native, name, arrays.inputs, [member.output for member in region.stored])


def _round_and_multiply(region: Region, product: Member, threads: int) -> Plan:
    """Multiply in int8, as a fully connected layer whose weights are the right operand."""
    left, right, (batch, m, k, n) = left_factor(product), factor(product, 1), dimensions(product)
    if not _is_dense(left.stack):
        if isinstance(operand := product.operands[0], Member):
            raise MisfitError(operand, "int8 rounds a dense left operand")
        left = left_factor(product, only_copy=True)
    if moves := [member for member in region.members if member.role is Role.MOVE and not member.only_moves]:
        raise MisfitError(moves[0], "int8 makes a dense result")
    arrays = Arrays(left.source, right.source)
    axis = -1 if product.output.shape[-1:] == (n,) else None
    program = Epilogue(product.output.dense(), axis, arrays, takes_codes=True).finish(region, product)
    geometry, encoding = Geometry.of_rows(batch * m, k, n), Encoding("int8", matrix=right.stack)
    native, pack, nbytes = _core.products.encoded(geometry, encoding, threads, [], program)
    name = f"product_int8:{_core.products.microkernel('int8')}"
    arrays.inputs[1] = Packed(pack, [right.source], nbytes, (name, *right.stack[1:]))
    return Plan(native, name, arrays.inputs, [member.output for member in region.stored])


def _is_dense(stack: Stack) -> bool:
    tall = stack.stacked()
    return tall is not None and not tall.offset and (tall.rows == 1 or tall.row_stride == tall.columns)


def why_float32(op: Product, call: Call) -> str:
    """Say why a product cannot use the precision that was asked for, or nothing."""
    if not asks_int8(call) or call.inputs[0].dtype != np.float32:
        return f"a product has no {call.settings.precision} form"
    if isinstance(op, BatchDot) or (isinstance(op, MatMul) and call.inputs[1].ndim > 2):
        return "its right operand is a batch of matrices, and so no weights"
    return bars_int8(call, *op.dimensions(*call.inputs)[2:])


def is_rounded(product: Member) -> bool:
    return product.form is _round_and_multiply


def _stream(region: Region, product: Member, threads: int) -> Plan:
    """Multiply by a vector, which reads each element of the matrix once, where it lies."""
    if readers := region.readers(product):
        raise MisfitError(readers[0], "a product with a vector has no epilogue")
    batch, m, k, n = dimensions(product)
    left, right = factor(product, 0), factor(product, 1)
    if min(m * batch if right.stack.repeats_one_matrix else m, n) > 1:
        raise MisfitError(product, f"neither operand is a vector: the result is {m * batch} by {n}")
    matrices, vectors = (left, right) if n == 1 else (right._replace(stack=right.stack.transposed()), left)
    if not (matrices.stack.has_contiguous_lines and vectors.stack.has_contiguous_lines):
        raise MisfitError(product, "an operand has no contiguous lines")
    if (line := k if matrices.stack.column_stride == 1 else m * n) < _SHORTEST_LINE:
        raise MisfitError(product, f"the matrix lies in lines of {line}, too short for a vector")
    if product.output != product.output.dense():
        raise MisfitError(product, f"it makes {product.output}")
    native = _core.products.matrix_vector(matrices.stack, vectors.stack, product.output.dtype, threads)
    return Plan(native, f"matrix_vector:{_core.active_isa()}", [matrices.source, vectors.source], [product.output])


def _alone(op: Product, call: Call, method: Callable[[Region, Member, int], Plan]) -> Plan | Decline:
    member = Member.alone(op, call._replace(outputs=(call.outputs[0].dense(),)), Role.PRODUCT, method)
    try:
        plan = method(Region([member], member), member, call.threads)
    except MisfitError as error:
        return Decline(str(error))
    may_attend = call.inputs[1].ndim > 2 and is_large(call.inputs[1])  # Even one query of each head is worth fusing.
    fusible = Fusible(Role.PRODUCT, method, plan.native.releases_gil or may_attend)
    return plan._replace(fuses=fusible, why_float32=why_float32(op, call))


@kernel(Dot, BatchDot, MatMul, backend="loops", storage=Storage.DENSE | Storage.STRIDED)
def matrix_vector(op: Product, call: Call) -> Plan | Decline:
    if not why_float32(op, call):
        return Decline("it has no int8 form")
    if call.inputs[0].dtype != np.float64 or call.outputs[0].size == 1:  # BLAS has the best dot of two vectors.
        return require_float32(call.inputs[0]) or _alone(op, call, _stream)
    if isinstance(plan := _alone(op, call, _stream), Decline):
        return plan
    # Only float32 products lead regions. Rows times a vector can still join one, as sums along rows do.
    (lhs, rhs), axes = call.inputs, (call.inputs[0].ndim - 1,)
    joins = isinstance(op, MatMul) and lhs.ndim > rhs.ndim == 1 and has_rows_along(lhs, axes)
    return plan._replace(fuses=fusible(Formula("dot", lhs.dtype, [0, 1], axes=axes), call) if joins else None)


@kernel(Dot, BatchDot, MatMul, backend="loops", storage=Storage.DENSE | Storage.STRIDED)
def product(op: Product, call: Call) -> Plan | Decline:
    method = _multiply if why_float32(op, call) else _round_and_multiply
    return require_float32(call.inputs[0]) or _alone(op, call, method)


@kernel(Region, backend="loops", storage=ANY_STORAGE, priority=1)
def product_region(region: Region, call: Call) -> Plan | Decline:
    for member in region.members:
        # A sweep takes long rows one by one, which is worth it only if it spares storing the matrix.
        is_dot = member.role is Role.ROWS and member.form.function == "dot"
        if is_dot and not (isinstance(matrix := member.operands[0], Member) and not matrix.only_moves):
            raise MisfitError(member, "its own kernel reads a stored matrix faster")
    if [leader.role for leader in region.leaders] != [Role.PRODUCT]:
        return Decline("it is not led by one product")
    plan: Plan = region.leaders[0].form(region, region.leaders[0], call.threads)
    return plan
