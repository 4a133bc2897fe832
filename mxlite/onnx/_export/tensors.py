"""The rules for pointwise functions, reductions, products and moves, in `nd`'s spelling and in `np`'s."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from mxlite._runtime import Shape
from mxlite.errors import UnsupportedError
from mxlite.onnx._export.writer import Rule, Site, refuse

RULES: dict[str, Rule] = {}
_END = 2**63 - 1


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def define(rules: dict[str, Rule]) -> None:
    for names, function in rules.items():
        rule(names)(function)


def plain(kind: str) -> Rule:
    return lambda n, op: n(kind, *n.inputs())


def gelu(n: Site, x: str) -> str:
    return n("Mul", n("Mul", x, n("Add", n("Erf", n("Div", x, math.sqrt(2))), 1)), 0.5)


def _axes(given: int | Sequence[int] | None, rank: int) -> list[int]:
    """Return the axes as positive numbers. None stands for all."""
    return [axis % rank for axis in ([given] if isinstance(given, int) else range(rank) if given is None else given)]


# Pointwise functions.

for _name in ("ceil", "cos", "erf", "exp", "floor", "log", "reciprocal", "sign", "sin", "sqrt", "tan", "tanh"):
    rule(f"{_name} _npi_{_name}")(plain(_name.title()))
for _name in ("cos", "sin", "tan", "cosh", "sinh", "tanh"):
    rule(f"arc{_name} _npi_arc{_name}")(plain(f"A{_name}"))


def _with_scalar(kind: str, reflected: bool = False) -> Rule:
    return lambda n, op: n(kind, *[n.input(0), op.scalar][:: -1 if reflected else 1])


def _comparison(kind: str, negated: bool, promotes: bool) -> Rule:
    def write(n: Site, op: Any) -> str:
        scalars = [op.scalar] if len(n.specs) == 1 else []
        # np compares integers with any number, even one that their dtype cannot hold.
        numbers = [each if each % 1 else np.min_scalar_type(int(each)) for each in scalars if promotes]
        numbers = numbers if n.specs[0].dtype.kind != "f" else []
        dtype = np.result_type(*(spec.dtype for spec in n.specs), *numbers)
        dtype = np.dtype(np.int32) if dtype.kind == "b" else dtype
        truth = n(kind, *n.inputs(dtype), *(np.array(scalar).astype(dtype) for scalar in scalars))
        return n.cast(n("Not", truth) if negated else truth, n.dtype)

    return write


for _kind, _arrays, _scalar, _np in [
    ("Add", "elemwise_add broadcast_add", "plus", "add"),
    ("Sub", "elemwise_sub broadcast_sub", "minus", "subtract"),
    ("Mul", "elemwise_mul broadcast_mul", "mul", "multiply"),
    ("Div", "elemwise_div broadcast_div", "div", "true_divide"),
    ("Pow", "_power broadcast_power", "power", "power"),
    ("Max", "_maximum broadcast_maximum", "maximum", "maximum"),
    ("Min", "_minimum broadcast_minimum", "minimum", "minimum"),
]:
    rule(f"{_arrays} _npi_{_np}")(plain(_kind))
    rule(f"_{_scalar}_scalar _npi_{_np}_scalar")(_with_scalar(_kind))
    if _kind in ("Sub", "Div", "Pow"):
        rule(f"_r{_scalar}_scalar _npi_r{_np}_scalar")(_with_scalar(_kind, reflected=True))
for _name, _kind in {
    "equal": "Equal",
    "not_equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "lesser": "Less",
    "lesser_equal": "LessOrEqual",
}.items():
    _np = _name.replace("lesser", "less")
    rule(f"_{_name} broadcast_{_name} _{_name}_scalar")(_comparison(_kind, _name == "not_equal", promotes=False))
    rule(f"_npi_{_np} _npi_{_np}_scalar")(_comparison(_kind, _name == "not_equal", promotes=True))


@rule("where")
def _where(n: Site, op: Any) -> str:
    condition = n.input(0, bool)
    if n.rank < len(n.shape):  # It chooses whole rows.
        condition = n("Unsqueeze", condition, [*range(1, len(n.shape))])
    return n("Where", condition, n[1], n[2])


define(
    {
        "_copy _np_copy BlockGrad MakeLoss make_loss Cast amp_cast": lambda n, op: n.input(0),
        "abs _npi_absolute": plain("Abs"),
        "negative _npi_negative": plain("Neg"),
        "cosh _npi_cosh": plain("Cosh"),
        "sinh _npi_sinh": plain("Sinh"),
        "relu _npx_relu": plain("Relu"),
        "sigmoid _npx_sigmoid": plain("Sigmoid"),
        "softsign": plain("Softsign"),
        "add_n": plain("Sum"),
        "square _npi_square": lambda n, op: n("Mul", n.input(0), n.input(0)),
        "rsqrt": lambda n, op: n("Reciprocal", n("Sqrt", n[0])),
        "log2 _npi_log2": lambda n, op: n("Div", n("Log", n.input(0)), math.log(2)),
        "log10 _npi_log10": lambda n, op: n("Div", n("Log", n.input(0)), math.log(10)),
        "logical_not _npi_logical_not": lambda n, op: n.cast(n("Not", n.input(0, bool)), n.dtype),
        "clip _npi_clip": lambda n, op: n("Clip", n[0], op.a_min, op.a_max),
        "hard_sigmoid": lambda n, op: n("HardSigmoid", n[0], alpha=float(op.alpha), beta=float(op.beta)),
        "_npx_silu": lambda n, op: n("Mul", n[0], n("Sigmoid", n[0])),
        "_npi_where": lambda n, op: n("Where", n.input(0, bool), n.input(1), n.input(2)),
        "_npi_where_lscalar": lambda n, op: n("Where", n.input(0, bool), op.scalar, n[1]),
        "_npi_where_rscalar": lambda n, op: n("Where", n.input(0, bool), n[1], op.scalar),
        "_zeros zeros_like": lambda n, op: _filled(n, 0),
        "_ones ones_like": lambda n, op: _filled(n, 1),
        "_full": lambda n, op: _filled(n, op.value),
        "_npi_full_like": lambda n, op: _filled(n, op.fill_value),
    }
)


@rule("_npx_gelu")
def _np_gelu(n: Site, op: Any) -> str:
    refuse(op, approximate="none")
    return gelu(n, n[0])


def _filled(n: Site, value: float) -> str:
    return n("Expand", value, n("Shape", n[0]) if n.specs else n.extents())


# Reductions and products. Where `nd` gives a vector of one for a scalar, the result is reshaped.


def _reduction(kind: str) -> Rule:
    def write(n: Site, op: Any) -> str:
        refuse(op, initial=None)
        has_exclude = hasattr(op, "exclude")  # Only `nd` has it, and there () is all axes.
        axes = _axes(None if has_exclude and op.axis == () else op.axis, n.rank)
        if has_exclude and op.exclude and op.axis not in (None, ()):
            axes = [axis for axis in range(n.rank) if axis not in axes]
        result = n(kind, n.input(0), axes, keepdims=int(op.keepdims)) if axes else n.input(0)
        return n.reshaped(result) if len(axes) == n.rank else result

    return write


def _arg_reduction(kind: str) -> Rule:
    def write(n: Site, op: Any) -> str:
        data = n("Reshape", n[0], [-1]) if op.axis is None else n[0]
        return n.reshaped(n.cast(n(kind, data, axis=op.axis or 0), n.dtype))

    return write


for _name in ("sum", "mean", "max", "min", "prod"):
    rule(f"{_name} {'_npi' if _name == 'mean' else '_np'}_{_name}")(_reduction(f"Reduce{_name.title()}"))
define({"argmax _npi_argmax": _arg_reduction("ArgMax"), "argmin _npi_argmin": _arg_reduction("ArgMin")})


def _swapped(n: Site, position: int, first: int, second: int) -> str:
    order = list(range(n.specs[position].ndim))
    order[first], order[second] = order[second], order[first]
    return n("Transpose", n.input(position), perm=order)


@rule("dot batch_dot _np_dot _npi_matmul")
def _product(n: Site, op: Any) -> str:
    flags = getattr(op, "transpose_a", False), getattr(op, "transpose_b", False)
    is_dot = n.operator_name in ("dot", "_np_dot")
    if is_dot and (n.specs[1].ndim > 2 or (flags[0] and n.rank > 2) or 0 in (n.rank, n.specs[1].ndim)):
        raise UnsupportedError("only a product by a matrix or a vector has an ONNX form")
    sides = [
        _swapped(n, side, -1, -2) if flag and n.specs[side].ndim > 1 else n.input(side)
        for side, flag in enumerate(flags)
    ]
    return n.reshaped(n("MatMul", *sides)) if n.rank == 1 else n("MatMul", *sides)


rule("_npi_einsum")(lambda n, op: n("Einsum", *n.inputs(), equation=op.subscripts))

# Moves.


def _sliced(n: Site, axes: Iterable[int], begin: Any, end: Any, step: Any = ()) -> str:
    columns = ((each,) if isinstance(each, int) else each or () for each in (begin, end, step))
    data, rows = n[0], []
    for axis, (start, stop, by) in zip(axes, itertools.zip_longest(*columns), strict=False):
        by = by or 1
        if by < 0 and (start or 0) < -1:  # Should that be before the first element, ONNX would still take that one.
            data = n("Slice", data, [_END], [-_END], [axis], [-1])
            start, stop, by = ~start, None if stop is None else ~stop, -by
        first, last = (0, _END) if by > 0 else (_END, -_END)
        rows.append((first if start is None else start, last if stop is None else stop, axis, by))
    return n("Slice", data, *zip(*rows, strict=True)) if rows else data


@rule("slice_like")
def _slice_like(n: Site, op: Any) -> str:
    axes = _axes(op.axes or None, n.rank)
    return n("Slice", n[0], [0] * len(axes), n.extents(axes), axes)


@rule("Crop")
def _crop(n: Site, op: Any) -> str:
    def middle(data: Shape, *others: Shape) -> list[int]:
        return [(data[axis] - others[-1][axis]) // 2 for axis in (2, 3)]

    corner = n.fixed(middle) if op.center_crop else op.offset
    return n("Slice", n[0], corner, n("Add", n.extents([2, 3]), corner), [2, 3])


@rule("reverse _npi_flip")
def _reverse(n: Site, op: Any) -> str:
    axes = _axes(op.axis, n.rank)
    return _sliced(n, axes, (), (), (-1,) * len(axes))


@rule("SliceChannel _npi_split")
def _split(n: Site, op: Any) -> list[str]:
    if getattr(op, "sections", None) == 0:
        bounds = zip(op.indices, [*op.indices[1:], None], strict=True)
        parts = [_sliced(n, [op.axis], (start,), (stop,)) for start, stop in bounds]
    elif n.fixed(lambda data, result: data[op.axis] % n.output_count):
        raise UnsupportedError("its sections differ in size")
    else:
        parts = n.several(n.output_count, "Split", n[0], axis=op.axis, num_outputs=n.output_count)
    return [n("Squeeze", part, [op.axis]) for part in parts] if op.squeeze_axis else parts


@rule("Concat _npi_concatenate")
def _concat(n: Site, op: Any) -> str:
    if (axis := op.dim if hasattr(op, "dim") else op.axis) is None:
        return n("Concat", *(n("Reshape", part, [-1]) for part in n.inputs()), axis=0)
    return n("Concat", *n.inputs(), axis=axis)


@rule("tile _npi_tile")
def _tile(n: Site, op: Any) -> str:
    counts, added = [op.reps] if isinstance(op.reps, int) else op.reps, [*range(len(n.shape) - n.rank)]
    return n("Tile", n("Unsqueeze", n[0], added) if added else n[0], [*[1] * (n.rank - len(counts)), *counts])


@rule("repeat _np_repeat")
def _repeat(n: Site, op: Any) -> str:
    if not isinstance(op.repeats, int):
        raise UnsupportedError(f"repeats is {op.repeats}, expected one number")
    after = n.rank if op.axis is None else op.axis % n.rank + 1
    counts = [op.repeats if axis == after else 1 for axis in range(n.rank + 1)]
    return n.reshaped(n("Tile", n("Unsqueeze", n[0], [after]), counts))


def _gathered(n: Site, table: int, indices: int, axis: int, mode: str) -> str:
    places, axis = n.input(indices, np.int64), axis % n.specs[table].ndim
    extent = n.fixed(lambda *shapes: shapes[table][axis])
    if mode == "clip":
        places = n("Clip", places, np.int64(0), np.int64(extent - 1))
    elif mode == "wrap":
        places = n("Mod", places, np.int64(extent))
    return n("Gather", n[table], places, axis=axis)


@rule("Pad")
def _pad(n: Site, op: Any) -> str:
    value = op.constant_value if op.mode == "constant" else None
    return n("Pad", n[0], [*op.pad_width[::2], *op.pad_width[1::2]], value, mode=op.mode)


define(
    {
        # Inference has already resolved their codes and options.
        "Reshape reshape_like squeeze _np_squeeze": lambda n, op: n.reshaped(n[0]),
        "Flatten": lambda n, op: n("Flatten", n[0]),
        "expand_dims _npi_expand_dims": lambda n, op: n("Unsqueeze", n[0], _axes(op.axis, len(n.shape))),
        "transpose _np_transpose": lambda n, op: n("Transpose", n[0], perm=_axes(op.axes, n.rank) if op.axes else None),
        "SwapAxis": lambda n, op: _swapped(n, 0, op.dim1, op.dim2),
        "broadcast_to broadcast_axis broadcast_like _npi_broadcast_to": lambda n, op: n("Expand", n[0], n.extents()),
        "slice _npi_slice": lambda n, op: _sliced(n, range(n.rank), op.begin, op.end, op.step),
        "slice_axis": lambda n, op: _sliced(n, [op.axis], (op.begin,), (op.end,)),
        "stack _npi_stack": lambda n, op: n(
            "Concat", *(n("Unsqueeze", part, [op.axis]) for part in n.inputs()), axis=op.axis
        ),
        "take _npi_take": lambda n, op: _gathered(n, 0, 1, op.axis, op.mode),
        "Embedding": lambda n, op: _gathered(n, 1, 0, 0, "clip"),
        "depth_to_space": lambda n, op: n("DepthToSpace", n[0], blocksize=op.block_size),
        "space_to_depth": lambda n, op: n("SpaceToDepth", n[0], blocksize=op.block_size),
    }
)


@rule("_np_reshape _npx_reshape")
def _np_reshape(n: Site, op: Any) -> str:
    refuse(op, order="C")
    return n.reshaped(n[0])
