"""Builders that read small weights as they lie: products, fully connected layers, gathers, and plain decoding."""

import math
from typing import NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.formula import is_large
from mxlite._backends.native.movement.gather import INDEX_DTYPES, threads_for_slices
from mxlite._backends.native.pointwise.program import Arrays, leaf_of
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._backends.native.products.epilogue import Epilogue
from mxlite._backends.native.products.layers import in_place
from mxlite._core import Role
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.linalg.products import Dot, MatMul
from mxlite._ops.movement.convert import Convert
from mxlite._ops.movement.gather import Embedding, Take
from mxlite._runtime import Call, Decline, Input, Plan, Spec, Storage, kernel
from mxlite._runtime.plan import Fusible
from mxlite._runtime.region import Leaf, Member, MisfitError, Region
from mxlite._runtime.small import FORMATS, format_name, is_small, is_transposed

_STORAGE = Storage.DENSE | Storage.SMALL


class SmallMatrix(NamedTuple):
    """The struct of that name in kernels/native/small/kernels.h."""

    format: str
    lines: int
    length: int
    line_bytes: int
    is_transposed: bool

    @classmethod
    def of(cls, spec: Spec, transposes: bool = False) -> "SmallMatrix":
        *outer, length = spec.shape[::-1] if is_transposed(spec) else spec.shape
        name = format_name(spec)
        return cls(name, math.prod(outer), length, FORMATS[name].line_bytes(length), is_transposed(spec) != transposes)


class _Form(NamedTuple):
    """A call as `rows @ weights`."""

    weights_at: int  # Among its inputs. The rows are the other of the first two.
    transposes: bool  # The weights.


@kernel(Convert, backend="loops", storage=_STORAGE)
def decode(op: Convert, call: Call) -> Plan | Decline:
    data, out = call.inputs[0], call.outputs[0]
    if is_small(out):
        return Decline(f"it does not encode {out}")
    native = _core.products.decode_small(SmallMatrix.of(data), None, call.threads)
    return require_float32(out) or Plan(native, f"decode_{format_name(data)}", reorders=1)


@kernel(Take, Embedding, backend="loops", storage=_STORAGE)
def gather_small(op: Take | Embedding, call: Call) -> Plan | Decline:
    order, axis, mode = ((0, 1), op.axis, op.mode) if isinstance(op, Take) else ((1, 0), 0, "clip")
    table, indices = (call.inputs[position] for position in order)
    if not is_small(table) or table.ndim < 2 or axis % table.ndim != int(is_transposed(table)):
        return Decline(f"it gathers whole lines of a small array, not along axis {axis} of {table}")
    if indices.dtype.name not in INDEX_DTYPES:
        return Decline(f"there is no loop for indices of {indices.dtype}")
    whole, extent = SmallMatrix.of(table), table.shape[axis]
    lines = whole.lines // extent
    threads = threads_for_slices(call, indices.size, lines * whole.line_bytes)
    slices = 1, extent, indices.size, lines * whole.line_bytes
    picking = _core.movement.gather(slices, False, mode, indices.dtype, threads)
    native = _core.products.decode_small(whole._replace(lines=indices.size * lines), picking, call.threads)
    inputs = [Input(order[0], table), Input(order[1], indices.dense())]
    return require_float32(call.outputs[0]) or Plan(
        native, f"gather_{format_name(table)}", inputs, [call.outputs[0].dense()]
    )


def _form(op: Dot | MatMul | FullyConnected, call: Call) -> _Form | Decline:
    lhs, rhs = call.inputs[:2]
    transposes_left = isinstance(op, Dot) and op.transpose_a
    if is_small(rhs) and rhs.ndim == 2 and not (transposes_left and lhs.ndim > 1):
        return _Form(1, isinstance(op, FullyConnected) or (isinstance(op, Dot) and op.transpose_b))
    if (
        is_small(lhs)
        and lhs.ndim == 2
        and not isinstance(op, FullyConnected)
        and op.dimensions(lhs, rhs)[::3] == (1, 1)
    ):
        return _Form(0, not transposes_left)
    return Decline("it multiplies rows by a small matrix, or a small matrix by a vector")


def _plan(region: Region, layer: Member, threads: int) -> Plan:
    form, shown, made = layer.form, layer.call.inputs, layer.output.dense()
    rows, dense = layer.operands[1 - form.weights_at], shown[1 - form.weights_at].dense()
    source = Input(rows.position, dense) if isinstance(rows, Leaf) else in_place(rows, dense)
    if source is None:
        assert isinstance(rows, Member)
        raise MisfitError(rows if rows.only_moves else layer, "it reads a whole array")
    weights = Input(leaf_of(layer, form.weights_at).position, shown[form.weights_at])
    right, arrays = SmallMatrix.of(weights.spec, form.transposes), Arrays(source, weights)
    columns = right.lines if right.is_transposed else right.length
    epilogue = Epilogue(made, -1 if made.shape[-1:] == (columns,) else None, arrays)
    if len(shown) > 2:
        epilogue.add_bias(Leaf(leaf_of(layer, 2).position, shown[2].dense()))
    native = _core.products.small_product(made.size // columns, right, epilogue.finish(region, layer), threads)
    name = f"product_of_{format_name(weights.spec)}:{_core.active_isa()}"
    outputs = [member.output for member in region.stored]
    return Plan(native, name, arrays.inputs, outputs, why_float32="small weights are multiplied as they are")


@kernel(Dot, MatMul, FullyConnected, backend="loops", storage=_STORAGE)
def small_product(op: Dot | MatMul | FullyConnected, call: Call) -> Plan | Decline:
    if isinstance(form := require_float32(*call.inputs) or _form(op, call), Decline):
        return form
    layer = Member.alone(op, call._replace(outputs=(call.outputs[0].dense(),)), Role.LAYER, form)
    plan = _plan(Region([layer], layer), layer, call.threads)
    # One row takes a few microseconds and has few outputs, so waiting would cost more than fusing saves.
    return plan._replace(fuses=Fusible(Role.LAYER, form, plan.native.releases_gil and is_large(call.outputs[0])))


@kernel(Region, backend="loops", storage=ANY_STORAGE)
def small_region(region: Region, call: Call) -> Plan | Decline:
    if len(region.leaders) != 1 or not isinstance(region.leaders[0].form, _Form):
        return Decline("it is not led by a product with small weights")
    return _plan(region, region.leaders[0], call.threads)
