"""Elementwise operators and those that only move data, which the native loops serve."""

from mxlite._ops.pointwise.elementwise import Binary, Unary, WithScalar
from mxlite._runtime import operators
from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed
from tests.ops.pointwise.cases import CASES as FUNCTION_CASES

# 11 channels leave padding in every blocked layout, and 16 leave none.
SHAPE = (2, 11, 3, 5)
IMAGE, WHOLE_BLOCKS = f32(*SHAPE), f32(2, 16, 3, 5)
WILD = f32(*SHAPE, planted=SPECIAL_VALUES)
TIES = f32(*SHAPE, whole=True, planted=SPECIAL_VALUES)


def loops(name, *inputs, **attributes):
    return Case(name, inputs, accepts="loops", **attributes)


def family(base, *inputs, **attributes):
    return [
        Case(member.name, inputs, accepts="loops" * FUNCTION_CASES[member.function].has_loop, **attributes)
        for member in operators()
        if issubclass(member, base)
    ]


CASES = [
    *family(Unary, WILD),
    *family(Binary, TIES, TIES),
    *family(WithScalar, TIES, scalar=-1),
    *(loops("broadcast_sub", IMAGE, f32(*shape)) for shape in [(1,), (5,), (11, 1, 1), (2, 11, 1, 1), (2, 1, 3, 5)]),
    loops("broadcast_mul", f32(1, 16, 1, 1), WHOLE_BLOCKS),
    loops("broadcast_add", f32(2, 1, 3, 1), f32(11, 1, 5)),
    *(loops("broadcast_div", typed(dtype, *SHAPE), typed(dtype, 11, 1, 1)) for dtype in ["float64", "int32", "int8"]),
    loops("broadcast_logical_xor", typed("bool", *SHAPE, low=0), typed("bool", 5, low=0)),
    loops("add_n", IMAGE),
    loops("add_n", IMAGE, WILD, IMAGE, IMAGE),
    loops("clip", WILD, a_min=0.5, a_max=1),
    loops("where", TIES, IMAGE, WILD),
    loops("where", typed("int32", 2, low=0), IMAGE, IMAGE),
    *(loops("Activation", WILD, act_type=name) for name in ["relu", "sigmoid", "tanh", "softrelu", "softsign"]),
    *(loops("LeakyReLU", WILD, act_type=name) for name in ["leaky", "rrelu", "elu", "selu", "gelu"]),
    loops("LeakyReLU", WILD, f32(11), act_type="prelu"),
    loops("hard_sigmoid", WILD, alpha=0.4),
    *(loops("Cast", IMAGE, dtype=dtype) for dtype in ["float16", "float64", "int32", "bool"]),
    loops("cast_storage", IMAGE, stype="default"),
    *(loops(name, IMAGE) for name in ["_copyto", "_copy", "BlockGrad", "Dropout", "zeros_like", "ones_like"]),
    *(loops(name, shape=SHAPE) for name in ["_zeros", "_ones"]),
    loops("_full", shape=SHAPE, value=-2.5, dtype="float16"),
    loops("Reshape", IMAGE, shape=(0, 3, -1)),
    loops("Flatten", IMAGE),
    loops("expand_dims", IMAGE, axis=2),
    loops("squeeze", f32(2, 11, 1, 5)),
    loops("reshape_like", IMAGE, f32(3, 10, 11)),
    loops("transpose", IMAGE, axes=(0, 2, 3, 1)),
    loops("SwapAxis", IMAGE, dim1=0, dim2=3),
    loops("reverse", IMAGE, axis=(1, 3)),
    loops("slice", IMAGE, begin=(None, 9, 1), end=(None, 0, 3), step=(1, -2, 1)),
    loops("slice_axis", IMAGE, axis=1, begin=2, end=-1),
    loops("slice_like", IMAGE, f32(1, 9, 2, 5)),
    loops("SliceChannel", WHOLE_BLOCKS, num_outputs=2),
    loops("broadcast_to", f32(2, 11, 1, 1), shape=SHAPE),
    loops("broadcast_axis", f32(2, 1, 3, 5), axis=1, size=11),
    loops("broadcast_like", f32(1, 11, 3, 1), IMAGE),
    loops("Concat", WHOLE_BLOCKS, IMAGE),
    loops("Concat", IMAGE, WHOLE_BLOCKS, IMAGE),
    loops("Concat", IMAGE, IMAGE, dim=-1),
    loops("stack", IMAGE, IMAGE, axis=1),
]
