"""Convolutions and FullyConnected: the choice among Winograd, depthwise and direct kernels, and their regions."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.native.pointwise.nests import UnwalkableError
from mxlite._backends.native.pointwise.program import Arrays, leaf_of
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._backends.native.products.attached import Attached, prologue
from mxlite._backends.native.products.encoding import Encoding, suits_integer_winograd, why_float32
from mxlite._backends.native.products.epilogue import Coding, Epilogue, EpilogueProgram
from mxlite._backends.native.products.geometry import (
    Geometry,
    bars_expansion,
    reads_taps,
    winograd_tile,
)
from mxlite._backends.native.products.strides import read_through, same_order
from mxlite._backends.precision import asks_int8
from mxlite._core import Role
from mxlite._ops.layers.convolution import Convolution, Deconvolution, FilterGradient
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.layers.integer import DEEPEST_INT8, Int8Convolution, Int8FullyConnected, OnCodes
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Decline, Input, Packed, Plan, Spec, kernel
from mxlite._runtime.plan import Fusible
from mxlite._runtime.region import Leaf, Member, MisfitError, Region

if TYPE_CHECKING:
    from mxlite._core.products import LayerKernels

_Layer: TypeAlias = Convolution | Deconvolution | FullyConnected
# Those that the depthwise kernel takes. With 3x3 filters, groups of 4, 8 and 16 take 0.17, 0.4 and 1.0 of the direct
# kernel's time with AVX-512, and groups of 4 and 8 take 0.3 and 0.75 with AVX2 (two threads, Zen 5).
_GROUP_SIZES = {"portable": (1, 2), "avx2": (1, 2, 4, 8), "avx512": (1, 2, 4, 8)}
_DEEPEST_IN_FLOATS = 512  # float32 sums so many products of codes exactly.


class Method(NamedTuple):
    """One way to compute a layer."""

    name: str
    make: Callable[[Attached, EpilogueProgram], "LayerKernels"]
    why_float32: str = ""
    reads_dense_weights: bool = False
    reads_dense_image: bool = False
    has_epilogue: bool = True  # Otherwise it takes the bias as an input, and all that follows is its tail.
    takes_codes: bool = False  # For its residual and its output.
    takes_residual: bool = True
    geometry: Geometry | None = None  # Of those that can share a kernel: a direct one, and a depthwise one after it.


def _geometry(op: _Layer, call: Call) -> Geometry:
    data = call.inputs[0]
    if isinstance(op, FullyConnected):
        return Geometry.of_rows(*op.dimensions(data)[1:])
    geometry = Geometry.of(op.window(data), op.num_group, data, call.outputs[0])
    return geometry.transposed() if isinstance(op, Deconvolution) else geometry


def in_place(operand: Member, image: Spec) -> Input | None:
    """Return the leaf beneath some moves, if that is the very memory that the kernel would read."""
    if not operand.only_moves or operand.output.dtype != image.dtype:
        return None
    try:
        source, pieces, offset = read_through(operand, image.shape)
        in_image = read_through(Leaf(0, image), image.shape)[1]
    except UnwalkableError:
        return None
    return source if not offset and same_order(pieces, in_image) else None


def _parameters(layer: Member) -> list[Input]:
    """Return its weight, and its bias if it has one. Weights are packed from float32, even if they are codes."""
    shown = layer.call.inputs
    return [Input(leaf_of(layer, at).position, Spec(shown[at].shape, FLOAT32)) for at in range(1, len(shown))]


def _packed(layer: Member, pack: _core.Kernel, nbytes: int, call: Call) -> Packed:
    key = layer.form.name, layer.op.name, getattr(layer.op, "num_group", 1)
    return Packed(pack, _parameters(layer)[:1], nbytes, key, is_kept=call.keeps_filters or layer.role is Role.LAYER)


def _plan(region: Region, layer: Member, call: Call) -> Plan:
    method: Method = layer.form
    data, shown, is_image = layer.operands[0], layer.call.inputs, layer.role is not Role.LAYER
    image, made = (spec.in_layout("nhwc" if is_image else "dense") for spec in (shown[0], layer.output))
    image = shown[0] if method.reads_dense_image else image
    weight, *bias = _parameters(layer)
    source = Input(data.position, image) if isinstance(data, Leaf) else in_place(data, image)
    # A prologue leaves the kernel's first input unused, and its second is known only once the kernel has been made.
    stand_in = Input(0, call.inputs[0])
    arrays = Arrays(
        source or stand_in, stand_in, *[weight] * method.reads_dense_weights, *bias * (not method.has_epilogue)
    )

    before: Attached = []
    if source is None:
        assert isinstance(data, Member)
        if not is_image or method.reads_dense_image or isinstance(layer.op, OnCodes):
            raise MisfitError(data if data.only_moves else layer, "it reads a whole array")
        before = prologue(region, layer, image, arrays)
    epilogue = Epilogue(made, 1 if is_image else -1, arrays, method.takes_codes, method.takes_residual)
    if bias and method.has_epilogue:
        epilogue.add_bias(Leaf(*bias[0]))
    program = epilogue.finish(region, layer, method.has_epilogue)
    if isinstance(layer.op, OnCodes):
        sums = None if made.dtype == FLOAT32 else Coding(made.dtype, -1)
        coding = Coding(image.dtype, layer.first_argument)
        program = program._replace(data_coding=coding, out_coding=program.out_coding or sums)
    native, pack, nbytes = method.make(before, program)
    arrays.inputs[1] = _packed(layer, pack, nbytes, call)
    outputs = [member.output for member in region.stored]
    return Plan(native, method.name, arrays.inputs, outputs, why_float32=method.why_float32)


def _plan_pair(region: Region, first: Member, second: Member, call: Call) -> Plan:
    """Plan a depthwise layer together with the convolution that makes its image."""
    if first.form.geometry is None:
        raise MisfitError(second, f"{first.form.name} cannot make its image")
    if reason := bars_expansion(first.form.geometry, second.form.geometry, call.threads):
        raise MisfitError(second, reason)
    before, between = second.ancestors(), first.output.in_layout("nhwc")
    inner = [member for member in before if not member.only_moves]
    if any(member.is_stored or not {second, *before}.issuperset(region.readers(member)) for member in inner):
        raise MisfitError(second, "another call needs what comes before it")
    data, shown = first.operands[0], first.call.inputs[0]
    image = shown if first.form.reads_dense_image else shown.in_layout("nhwc")
    source = Input(data.position, image) if isinstance(data, Leaf) else in_place(data, image)
    if source is None or any(
        spec.dense() != between.dense() for spec in (second.call.inputs[0], second.sources[0].output)
    ):
        raise MisfitError(second, "the convolution before it does not make its image from a whole array")

    arrays = Arrays(source)
    for layer in (first, second):
        _, pack, nbytes = layer.form.make([], EpilogueProgram([]))
        arrays.inputs.append(_packed(layer, pack, nbytes, call))
    epilogues = [Epilogue(layer.output.in_layout("nhwc"), 1, arrays) for layer in (first, second)]
    for layer, epilogue in zip((first, second), epilogues, strict=True):
        for bias in _parameters(layer)[1:]:
            epilogue.add_bias(Leaf(*bias))
    try:
        making = epilogues[0].finish_in_place(region, first, second.sources[0])
    except MisfitError as error:
        raise MisfitError(second, str(error)) from None
    ending = epilogues[1].finish(region, second)
    native = _core.products.expanded_depthwise(first.form.geometry, making, second.form.geometry, ending, call.threads)
    return Plan(native, f"direct_and_{second.form.name}", arrays.inputs, [member.output for member in region.stored])


def _alone(method: Method, op: _Layer, call: Call, role: Role = Role.CONVOLUTION) -> Plan:
    isa = _core.products.microkernel("int8") if method.takes_codes else _core.active_isa()
    method = method._replace(name=f"{method.name}:{isa}")
    role, layout = (Role.LAYER, "dense") if isinstance(op, FullyConnected) else (role, "nhwc")
    layer = Member.alone(op, call._replace(outputs=(call.outputs[0].in_layout(layout),)), role, method)
    plan = _plan(Region([layer], layer), layer, call)
    may_fuse = call.outputs[0].dtype == FLOAT32
    return plan._replace(fuses=Fusible(role, method, plan.native.releases_gil) if may_fuse else None)


@kernel(Region, backend="loops", storage=ANY_STORAGE)
def layer_region(region: Region, call: Call) -> Plan | Decline:
    if not region.leaders or not all(isinstance(leader.form, Method) for leader in region.leaders):
        return Decline("it is not led by a layer")
    if len(region.leaders) > 1:
        return _plan_pair(region, region.leaders[0], region.leaders[1], call)
    return _plan(region, region.leaders[0], call)


@kernel(Convolution, Deconvolution, backend="loops", storage=ANY_LAYOUT)
def winograd(op: Convolution | Deconvolution, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry, window = _geometry(op, call), op.window(call.inputs[0])
    why = why_float32(geometry, call)
    if asks_int8(call) and not why:
        return Decline("it has no int8 form")
    tile = winograd_tile(geometry, window, call, direct_speed=1 if why else 2)
    if isinstance(tile, Decline):
        return tile
    from_taps = reads_taps(geometry, tile)
    make = functools.partial(_core.products.winograd, geometry, tile, from_taps, call.threads)
    why = why or "Winograd's method is faster still"
    name = f"winograd_{tile}x{tile}{'_from_taps' * from_taps}"
    return _alone(Method(name, make, why, reads_dense_weights=not from_taps), op, call)


def _narrow_group_size(geometry: Geometry) -> int:
    """Return the channels in each group, if the depthwise loops take the layer, and otherwise 0."""
    size = geometry.channels // geometry.groups
    fits = geometry.groups > 1 and geometry.channels == geometry.filters and size in _GROUP_SIZES[_core.active_isa()]
    return size if fits else 0


@kernel(Convolution, backend="loops", storage=ANY_LAYOUT)
def depthwise(op: Convolution, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry = _geometry(op, call)
    if not (size := _narrow_group_size(geometry)):
        return Decline(f"num_group is {op.num_group}, for {geometry.channels} channels and {geometry.filters} filters")
    make = functools.partial(_core.products.depthwise, geometry, call.threads)
    why = why_float32(geometry, call) if asks_int8(call) else ""
    method = Method("depthwise" if size == 1 else "narrow_groups", make, why, geometry=geometry)
    return _alone(method, op, call, Role.DEPTHWISE)


def _encoded(geometry: Geometry, encoding: Encoding, call: Call) -> Method:
    is_int8 = encoding.precision == "int8"
    if is_int8 and geometry.groups == 1:
        geometry = geometry.reading(call.inputs[0])
        encoding = encoding._replace(by_winograd=suits_integer_winograd(geometry))
    make = functools.partial(_core.products.encoded, geometry, encoding, call.threads)
    name = f"{'exact_winograd' if encoding.by_winograd else 'direct'}_{encoding.precision}"
    return Method(name, make, reads_dense_image=geometry.is_channels_first, takes_codes=is_int8)


@kernel(Convolution, FullyConnected, backend="loops", storage=ANY_LAYOUT)
def direct(op: Convolution | FullyConnected, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry = _geometry(op, call)
    if declined := geometry.bars_staging():
        return declined
    if not (why := why_float32(geometry, call)):
        return _alone(_encoded(geometry, Encoding(call.settings.precision), call), op, call)
    geometry = geometry.reading(call.inputs[0])
    make = functools.partial(_core.products.direct, geometry, call.threads)
    method = Method("direct", make, why, reads_dense_image=geometry.is_channels_first, geometry=geometry)
    return _alone(method, op, call)


@kernel(Int8Convolution, Int8FullyConnected, backend="loops", storage=ANY_LAYOUT, priority=1)
def of_codes(op: Int8Convolution | Int8FullyConnected, call: Call) -> Plan | Decline:
    geometry, encoding = _geometry(op, call), Encoding("int8", is_integer=call.inputs[1].dtype != FLOAT32)
    if (depth := geometry.channels // geometry.groups * geometry.taps) > DEEPEST_INT8:
        return Decline(f"a sum of {depth} terms might not fit in int32")
    if _narrow_group_size(geometry) and depth <= _DEEPEST_IN_FLOATS and op.dtype == FLOAT32:
        make = functools.partial(_core.products.depthwise_of_codes, geometry, encoding, call.threads)
        return _alone(Method("depthwise_int8", make, takes_codes=True, takes_residual=False), op, call)
    return geometry.bars_staging() or _alone(_encoded(geometry, encoding, call), op, call)


@kernel(Deconvolution, backend="loops", storage=ANY_LAYOUT)
def deconvolution(op: Deconvolution, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    make = functools.partial(_core.products.deconvolution, _geometry(op, call), len(call.inputs) > 2, call.threads)
    return _alone(Method("deconvolution", make, has_epilogue=False), op, call)


@kernel(FilterGradient, backend="loops", storage=ANY_LAYOUT)
def filter_gradient(op: FilterGradient, call: Call) -> Plan | Decline:
    (output, data), window = call.inputs, op.plain_window()
    geometry = Geometry.of(window, op.num_group, data, output).reading(data)
    if declined := require_float32(data) or geometry.bars_staging():
        return declined
    if isinstance(tile := winograd_tile(geometry, window, call), Decline):
        name, native = "direct", _core.products.direct_filter_gradient(geometry, call.threads)
    else:
        name, native = f"winograd_{tile}x{tile}", _core.products.winograd_filter_gradient(geometry, tile, call.threads)
    image = data if geometry.is_channels_first else data.in_layout("nhwc")
    inputs = [Input(0, output.in_layout("nhwc")), Input(1, image)]
    return Plan(native, f"{name}:{_core.active_isa()}", inputs, [call.outputs[0].dense()])
