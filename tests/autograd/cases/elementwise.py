"""Rows for elementwise operators, reductions and conversions."""

import numpy as np

from mxlite._ops.pointwise.elementwise import Binary, Unary, WithScalar
from mxlite._runtime import operators
from tests.autograd.case import Case, f32
from tests.ops.pointwise.cases import CASES as FUNCTION_CASES


def sample(definition, *shape):
    low, high = FUNCTION_CASES[definition.function].domain
    return f32(*shape, low=low, high=high)


def family(base):
    return [op for op in operators() if issubclass(op, base) and not op.has_zero_gradient and op.name != "_digamma"]


def shapes(definition):
    return [[(2, 3, 1, 2), (3, 4, 1)]] if definition.broadcasts else [[(2, 3), (2, 3)]]


IMAGE = f32(2, 3, 2, 4)

CASES = [
    *(
        Case(op.name, [sample(op, 2, 3, 2)], second="gamma" not in op.name)
        for op in family(Unary)
        if not op.name.endswith("_ste")
    ),
    *(
        Case(op.name, [sample(op, *shape) for shape in pair], second=True)
        for op in family(Binary)
        for pair in shapes(op)
    ),
    *(Case(op.name, [sample(op, 2, 3)], scalar=0.7, second=True) for op in family(WithScalar)),
    *(Case(f"_backward_{name}", [IMAGE, IMAGE]) for name in ("relu", "sigmoid", "tanh")),
    Case("_backward_clip", [IMAGE, IMAGE], a_min=-1, a_max=0.5),
    *(
        Case(f"_backward_{name}", [f32(2, 3), f32(2, 1), f32(3, low=0.5)])
        for name in ("greater", "greater_equal", "divisor")
    ),
    Case("_power_scalar", [IMAGE], scalar=2, accepts="loops"),
    Case("broadcast_mul", [IMAGE, f32(1, 3, 1, 1)], accepts="loops"),
    Case("add_n", [IMAGE] * 3, second=True),
    Case("clip", [IMAGE], a_min=-1, a_max=0.5, second=True, accepts="loops"),
    Case("smooth_l1", [IMAGE], scalar=1.2, second=True),
    Case("_contrib_quadratic", [IMAGE], a=2, b=3, c=4, second=True),
    Case("_contrib_div_sqrt_dim", [IMAGE]),
    Case("where", [f32(2, 3, low=0, whole=True), f32(2, 3), f32(2, 3)], second=True, accepts="loops"),
    Case("where", [f32(4, low=0, whole=True), f32(4, 3), f32(4, 3)]),
    *(
        Case(name, [f32(2, 3, 2, low=0.5)], second=True, **over)
        for name in ("sum", "mean", "prod", "nansum", "nanprod", "max", "min")
        for over in ({}, {"axis": (0, -1), "keepdims": True}, {"axis": 1, "exclude": True})
    ),
    *(Case(name, [f32(2, 3)], axis=(0, 1), exclude=True) for name in ("mean", "prod")),
    Case("mean", [IMAGE], axis=1, accepts="loops"),
    Case("prod", [f32(4, 3, planted=(0, 0, 0, 0, 0))], axis=1, second=True),
    *(Case(name, [f32(3, 3, planted=(np.nan, 0))], axis=1) for name in ("nansum", "nanprod")),
    *(Case("norm", [IMAGE], ord=order, axis=axis, second=True) for order in (1, 2) for axis in (None, (1, 3))),
    Case("_copyto", [IMAGE], second=True),
    Case("_copy", [IMAGE], second=True),
    Case("_contrib_gradientmultiplier", [IMAGE], scalar=-0.5, surrogate=lambda x: -0.5 * x),
    *(Case(f"_contrib_{name}_ste", [IMAGE], surrogate=lambda x: x) for name in ("round", "sign")),
    *(Case("moments", [IMAGE], axes=axes, second=True) for axes in (None, (0, 2))),
    Case("moments", [IMAGE], axes=1, keepdims=True, outputs=1),
    Case("Cast", [IMAGE], dtype="float64", second=True),
    Case("amp_cast", [IMAGE], dtype="float32"),
    Case("amp_multicast", [f32(2), f32(3)], num_outputs=2),
    Case("cast_storage", [f32(2, 3)], stype="default"),
]
