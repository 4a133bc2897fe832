"""Convolutions and FullyConnected: the choice among Winograd, depthwise and direct kernels, and their chains."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.native.products.epilogue import Epilogue, Program, UnfusableError, declining, trunk
from mxlite._backends.native.products.geometry import Geometry, winograd_tile
from mxlite._ops.layers.convolution import Convolution, Deconvolution, FilterGradient
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._runtime import Call, Decline, Input, Packed, Plan, kernel
from mxlite._runtime.chain import Leaf, Node

if TYPE_CHECKING:
    from mxlite._core.products import LayerKernels

_Layer: TypeAlias = Convolution | Deconvolution | FullyConnected


class Method(NamedTuple):
    """One way to compute a layer."""

    name: str
    make: Callable[[Program], "LayerKernels"]
    why_float32: str = ""
    reads_dense_weights: bool = False
    reads_dense_image: bool = False


def _geometry(op: _Layer, call: Call) -> Geometry:
    data = call.inputs[0]
    if isinstance(op, FullyConnected):
        _, samples, features, outputs = op.dimensions(data)
        return Geometry(1, features, outputs, 1, (1, 1, samples), (1, 1, samples))
    geometry = Geometry.of(op.window(data), op.num_group, data, call.outputs[0])
    return geometry.transposed() if isinstance(op, Deconvolution) else geometry


def _plan(method: Method, chain: Node, call: Call) -> Plan:
    layer, *followers = trunk(chain, lambda op: isinstance(op, _Layer))
    leaves = [operand for operand in layer.operands if isinstance(operand, Leaf)]
    if len(leaves) < len(layer.operands):
        raise UnfusableError("a layer reads whole arrays")
    data, weight, *bias = leaves
    is_image = not isinstance(layer.op, FullyConnected)
    image, output = (spec.in_layout("nhwc" if is_image else "dense") for spec in (data.spec, layer.output))
    dense_weight = Input(weight.position, weight.spec.dense())

    epilogue = Epilogue(output, 1 if is_image else -1, own_inputs=2 + method.reads_dense_weights)
    if bias:
        epilogue.add_bias(bias[0])
    for follower in followers:
        epilogue.absorb(follower)
    native, pack, nbytes = method.make(epilogue.program)
    key = method.name, layer.op.name, getattr(layer.op, "num_group", 1)
    packed = Packed(pack, [dense_weight], nbytes, key, is_kept=call.keeps_filters or not is_image)
    inputs: list[Input | Packed] = [Input(data.position, data.spec if method.reads_dense_image else image), packed]
    inputs += [*[dense_weight] * method.reads_dense_weights, *epilogue.inputs]
    rule = declining(functools.partial(_plan, method))
    return Plan(native, method.name, inputs, [epilogue.output], fuses=rule, why_float32=method.why_float32)


def _alone(method: Method, op: _Layer, call: Call) -> Plan:
    named = method._replace(name=f"{method.name}:{_core.active_isa()}")
    return _plan(named, Node.alone(op, call.inputs, call.outputs[0]), call)


def _bars_bfloat16(geometry: Geometry) -> str:
    """Say why the direct kernel could not use bfloat16, or nothing."""
    if geometry.is_transposed:
        return "a deconvolution has no bfloat16 form"
    if not _core.products.has_bfloat16():
        return "this CPU has no bfloat16 instructions"
    if (channels := geometry.channels // geometry.groups) % 2:
        return f"bfloat16 takes channels in pairs, and a group has {channels}"
    return ""


def _uses_bfloat16(geometry: Geometry, call: Call) -> bool:
    return call.settings.precision == "bfloat16" and not _bars_bfloat16(geometry)


@kernel(Convolution, Deconvolution, backend="loops", storage=ANY_LAYOUT)
def winograd(op: Convolution | Deconvolution, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry, window = _geometry(op, call), op.window(call.inputs[0])
    tile = winograd_tile(geometry, window, call, direct_speed=2 if _uses_bfloat16(geometry, call) else 1)
    if isinstance(tile, Decline):
        return tile
    make = functools.partial(_core.products.winograd, geometry, tile, call.threads)
    why = _bars_bfloat16(geometry) or "Winograd's method is faster still"
    return _alone(Method(f"winograd_{tile}x{tile}", make, why, reads_dense_weights=True), op, call)


@kernel(Convolution, backend="loops", storage=ANY_LAYOUT)
def depthwise(op: Convolution, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry = _geometry(op, call)
    if not 1 < geometry.groups == geometry.channels == geometry.filters:
        return Decline(f"num_group is {op.num_group}, for {geometry.channels} channels and {geometry.filters} filters")
    return _alone(Method("depthwise", functools.partial(_core.products.depthwise, geometry, call.threads)), op, call)


@kernel(Convolution, FullyConnected, backend="loops", storage=ANY_LAYOUT)
def direct(op: Convolution | FullyConnected, call: Call) -> Plan | Decline:
    if declined := require_float32(call.inputs[0]):
        return declined
    geometry = _geometry(op, call)
    if declined := geometry.bars_staging():
        return declined
    if _uses_bfloat16(geometry, call):
        method = Method("direct_bfloat16", functools.partial(_core.products.direct, geometry, True, call.threads))
        return _alone(method, op, call)
    geometry = geometry.reading(call.inputs[0])
    make = functools.partial(_core.products.direct, geometry, False, call.threads)
    return _alone(
        Method("direct", make, _bars_bfloat16(geometry), reads_dense_image=geometry.is_channels_first), op, call
    )


@kernel(Deconvolution, backend="loops", storage=ANY_LAYOUT)
def deconvolution(op: Deconvolution, call: Call) -> Plan | Decline:
    data, weight, *bias = call.inputs
    if declined := require_float32(data):
        return declined
    name = f"deconvolution:{_core.active_isa()}"
    native, pack, nbytes = _core.products.deconvolution(_geometry(op, call), bool(bias), call.threads)
    packed = Packed(pack, [Input(1, weight.dense())], nbytes, (name, op.num_group), call.keeps_filters)
    inputs: list[Input | Packed] = [Input(0, data.in_layout("nhwc")), packed, *(Input(2, spec) for spec in bias)]
    return Plan(native, name, inputs, [call.outputs[0].in_layout("nhwc")])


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
