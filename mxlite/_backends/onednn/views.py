"""Describing an array's memory to oneDNN in the few plain axes that its fast kernels cover."""

import math

from mxlite._backends import geometry
from mxlite._backends.geometry import physical_shape, places_of, tiles
from mxlite._backends.onednn.builder import LayerViews, UnsupportedError
from mxlite._backends.onednn.guards import MOST_TERMS
from mxlite._core import onednn
from mxlite._ops.layers.window import Window
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Shape, Spec
from mxlite._runtime.spec import contiguous_strides

# oneDNN's generated code reaches within one image by signed 32-bit byte offsets.
_MAX_IMAGE_BYTES = 2**31 - 1
# Each lane of a vector has a sum of its own.
_LONGEST_ROW = 8 * MOST_TERMS


def is_blocked(spec: Spec) -> bool:
    return len(tiles(spec)) > spec.ndim


def flat(spec: Spec) -> Spec:
    """View the whole buffer, padding included, as a vector."""
    return Spec((math.prod(physical_shape(spec)),), spec.dtype)


def around(spec: Spec, axis: int) -> Spec:
    """View the buffer in three axes: all before the outermost tile of `axis`, that tile, and all after it."""
    outermost = places_of(spec, axis % spec.ndim)[0]
    return Spec(tuple(geometry.around(physical_shape(spec), outermost)), spec.dtype)


def rows_along(spec: Spec, axis: int) -> Spec:
    """View the buffer as a matrix whose rows run along `axis`."""
    rows, length, stride = around(spec, axis).shape
    if stride != 1:
        raise UnsupportedError(f"axis {axis} of {spec} is not contiguous, so oneDNN has only its slow reference")
    if length > _LONGEST_ROW:
        raise UnsupportedError(f"oneDNN's sum along a row of {length} loses digits")
    return Spec((rows, length), spec.dtype)


def swapped(spec: Spec, first: int, second: int) -> Spec:
    """View a dense array with two axes exchanged."""

    def exchange(values: Shape) -> Shape:
        result = list(values)
        result[first], result[second] = values[second], values[first]
        return tuple(result)

    return Spec(exchange(spec.shape), spec.dtype, strides=exchange(contiguous_strides(spec.shape)))


def grouped(weight: Spec, groups: int) -> Spec:
    """View dense weights with an axis for the groups, if there are several."""
    return Spec((groups, weight.shape[0] // groups, *weight.shape[1:]) if groups > 1 else weight.shape, weight.dtype)


def matrix_views(rows: int, features: int, filters: int) -> LayerViews:
    """View a layer as a product of matrices."""
    weights = swapped(Spec((filters, features), FLOAT32), 0, 1)
    return LayerViews(Spec((rows, features), FLOAT32), weights, Spec((rows, filters), FLOAT32))


def slide(window: Window, *images: Spec) -> onednn.Window:
    for image in images:
        if math.prod(image.shape[1:]) * image.dtype.itemsize > _MAX_IMAGE_BYTES:
            raise UnsupportedError(f"one sample of {image} takes 2 GiB or more")
    return onednn.Window(window.stride, window.dilation, window.before, window.after)


def opaque_forms(image: Spec) -> list[Spec]:
    """Return the forms in which to offer an image to a kernel: its own if that is opaque, then channels-last."""
    return [image, image.in_layout("nhwc")] if image.layout else [image.in_layout("nhwc")]


def common_layout(call: Call, operands: list[Spec]) -> str:
    """Name the layout in which to combine `operands`: one of theirs, and the destination's or else opaque."""
    names = [operand.layout_name for operand in operands]
    if call.has_destination and call.outputs[0].layout_name in names:
        return call.outputs[0].layout_name
    return next((name for name in names if name != "dense"), "dense")
