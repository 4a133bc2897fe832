"""The nodes that MXNet saves under `set_np`, each as a call of `mxlite.np` or `npx`. Parameters have MXNet's names."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy

from mxlite import nd
from mxlite import np as _np
from mxlite import npx as _npx
from mxlite._runtime import Shape
from mxlite.errors import InvalidValueError
from mxlite.symbol._np_node import NumpyNode, spelled

np: Any = _np
npx: Any = _npx
Function: TypeAlias = Callable[..., Any]

UNARY = """
    absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_not cbrt ceil cos cosh degrees exp expm1 fix floor
    isfinite isinf isnan isneginf isposinf log log10 log1p log2 logical_not negative radians reciprocal rint sign sin
    sinh sqrt square tan tanh trunc
""".split()  # noqa: SIM905
# Each has a node for two arrays, and one that ends in `_scalar`. Those that are reflected have one that begins with r.
REFLECTED = ("arctan2", "copysign", "ldexp", "mod", "power", "subtract", "true_divide")
COMMUTING = ["add", "bitwise_and", "bitwise_or", "bitwise_xor", "equal", "hypot", "lcm", "maximum", "minimum"]
COMMUTING += ["multiply", "not_equal"]
MIRRORED = {"greater": "less", "greater_equal": "less_equal", "less": "greater", "less_equal": "greater_equal"}

# The nodes of nd that treat 0-d or empty arrays in another way under `set_np`. MXNet reads both names.
RENAMED = {name: f"_npi_{name}" for name in ("argsort", "clip", "expand_dims", "slice", "sort", "take", "tile")}
RENAMED |= {f"_linalg_{name}": f"_npi_{name}" for name in ("det", "slogdet")}
RENAMED |= {f"_{name}": f"_npi_{name}" for name in ("full", "random_randint")}
RENAMED |= {"_split_v2": "_npi_split", "repeat": "_np_repeat"}

# So they have gradients, and an exponent may be a fraction.
_COMPOSED: dict[str, Function] = {
    "copysign": lambda a, b: a * np.where(np.signbit(a) == np.signbit(b), np.int8(1), np.int8(-1)),
    "ldexp": lambda a, b: a * 2.0**b,
}

DEFINITIONS: dict[str, type[NumpyNode]] = {}


def _define(functions: Mapping[str, Function], **traits: Any) -> None:
    DEFINITIONS.update({name: spelled(name, function, **traits) for name, function in functions.items()})


def _family(prefix: str, names: Any, spell: Callable[[Any], Function], source: Any = np) -> dict[str, Function]:
    """Spell the functions of these `names` alike."""
    return {prefix + name: spell(getattr(source, name)) for name in (names.split() if type(names) is str else names)}


def _number(scalar: float, is_int: bool) -> float:
    return int(scalar) if is_int and scalar % 1 == 0 else float(scalar)


def _binary(name: str) -> dict[str, Function]:
    f = _COMPOSED.get(name) or getattr(np, name)
    nodes: dict[str, Any] = {
        f"_npi_{name}": lambda lhs, rhs, /: f(lhs, rhs),
        f"_npi_{name}_scalar": lambda data, /, scalar=1, is_int=True: f(data, _number(scalar, is_int)),
    }
    if name in REFLECTED:
        nodes |= {f"_npi_r{name}_scalar": lambda data, /, scalar=1, is_int=True: f(_number(scalar, is_int), data)}
    return nodes


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _cast(array: Any, dtype: Any) -> Any:
    return array if dtype is None else array.astype(dtype, copy=False)


def _slice(data: Any, /, begin: Any, end: Any, step: Any = ()) -> Any:
    bounds = (each if isinstance(each, tuple) else (each,) for each in (begin, end, step))
    return data[(*itertools.starmap(slice, itertools.islice(itertools.zip_longest(*bounds), data.ndim)), ...)]


def _split(data: Any, /, indices: Any = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0) -> Any:
    parts = np.array_split(data, sections, axis) if sections else np.split(data, (*indices,), axis)[1:]
    return [part.squeeze(axis) for part in parts] if squeeze_axis else parts


def _sorted(f: Function, data: Any, axis: int | None, is_ascend: bool) -> Any:
    if is_ascend:
        return f(data, axis, kind="stable")
    mirrored = np.negative if data.dtype.kind == "f" else np.invert  # Not every integer has a negative.
    found = f(mirrored(data), axis, kind="stable")
    return mirrored(found) if f is np.sort else found


def _take(a: Any, indices: Any, /, axis: int = 0, mode: str = "clip") -> Any:
    if indices.dtype.kind == "b":
        raise InvalidValueError("the index is a mask, which no graph can hold; use where")
    return np.take(a, _cast(indices, "int64"), axis, mode=mode)


def _place(obj: Any, start: Any, stop: Any, step: Any, int_ind: Any) -> Any:
    return _cast(obj, "int64") if obj is not None else slice(start, stop, step) if int_ind is None else int_ind


def _insert(
    *arrays: Any,
    val: Any = None,
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    int_ind: Any = None,
    axis: Any = None,
) -> Any:
    arr, values, *obj = arrays if val is None else (arrays[0], val, *arrays[1:])
    return np.insert(arr, _place(obj[0] if obj else None, start, stop, step, int_ind), values, axis)


def _ediff1d(
    *arrays: Any,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: Any = None,
    to_end_scalar: Any = None,
) -> Any:
    end = arrays[-1] if to_end_arr_given else to_end_scalar
    return np.ediff1d(arrays[0], end, arrays[1] if to_begin_arr_given else to_begin_scalar)


def _norm(data: Any, /, ord: Any = 2, axis: Any = None, keepdims: bool = False, flag: int = -1) -> Any:
    if flag == -2:
        return np.linalg.norm(data, keepdims=keepdims)
    axes = tuple(range(data.ndim))[-2:] if axis is None else axis
    return np.linalg.norm(data, {1: None, 2: "nuc"}.get(flag, ord), axes, keepdims)


def _pad(
    data: Any, /, pad_width: Any, mode: str = "constant", constant_value: float = 0, reflect_type: str = "even"
) -> Any:
    if mode in ("reflect", "symmetric") and reflect_type != "even":
        return np.pad(data, pad_width, mode, reflect_type=reflect_type)
    return np.pad(data, pad_width, mode, **({"constant_values": constant_value} if mode == "constant" else {}))


def _average(a: Any, weights: Any = None, /, axis: Any = None, returned: bool = False, weighted: bool = True) -> Any:
    if weights is None:
        mean = np.mean(a, axis)
        total = np.full(mean.shape, a.size / max(mean.size, 1))
    elif weights.shape == a.shape:
        mean = np.sum(a * weights, axis) / (total := np.sum(weights, axis))
    else:
        mean = np.dot(np.moveaxis(a, axis, -1), weights) / (total := np.sum(weights))
    return (mean, np.broadcast_to(total, mean.shape)) if returned else mean


def _eigh(a: Any, /, UPLO: str = "L") -> Any:
    return np.linalg.eigh(a, UPLO)


def _slogdet(a: Any, /) -> Any:
    return [part.reshape(a.shape[:-2]) for part in nd.linalg.slogdet(a)]


def _real(values: Any) -> Any:
    if values.dtype.kind == "c":
        raise InvalidValueError("the eigenvalues are complex, which no graph can hold")
    return values


def _invertible(shape: Shape, dtype: Any) -> Any:
    return np.broadcast_to(np.eye(*shape[-2:], dtype=dtype), shape) if len(shape) > 1 else np.ones(shape, dtype)


def _invertible_tensor(shape: Shape, dtype: Any) -> Any:
    side = math.isqrt(size := math.prod(shape))
    return np.eye(side, dtype=dtype).reshape(shape) if side * side == size else np.ones(shape, dtype)


for _name in (*REFLECTED, *COMMUTING, *MIRRORED):
    _define(_binary(_name), broadcasts=True)
_define(
    _family("_npi_", UNARY, lambda f: lambda x, /: f(x))
    | _family("_npx_", "relu sigmoid", lambda f: lambda data, /: f(data), npx)
    | {
        "_np_copy": lambda a, /: a.copy(),
        "_npi_around": lambda x, /, decimals=0: np.around(x, decimals),
        "_npi_clip": lambda data, /, a_min, a_max: np.clip(data, a_min, a_max).astype(data.dtype, copy=False),
        "_npi_full_like": lambda a, /, fill_value, dtype=None: np.full_like(a.detach(), fill_value, dtype),
        "_npi_nan_to_num": lambda x, /, copy=True, nan=0.0, posinf=None, neginf=None: np.where(
            np.isfinite(x), x, np.nan_to_num(x.detach(), True, nan, posinf, neginf)
        ),
        "_npi_where": lambda condition, x, y, /: np.where(condition, x, y),
        "_npi_where_lscalar": lambda condition, y, /, scalar=0: np.where(condition, scalar, y).astype(
            y.dtype, copy=False
        ),
        "_npi_where_rscalar": lambda condition, x, /, scalar=0: np.where(condition, x, scalar).astype(
            x.dtype, copy=False
        ),
        "_npi_where_scalar2": lambda condition, /, x=0, y=0: np.where(condition, *map(numpy.float32, (x, y))),
    },
    broadcasts=True,
)

# Reductions, products and joins.
_define(
    _family(
        "_np_",
        "all any max min",
        lambda f: (
            lambda a, /, axis=None, *, keepdims=False, initial=None: f(
                a, axis, keepdims=keepdims, **_given(initial=initial)
            )
        ),
    )
    | _family(
        "_np_",
        "prod sum",
        lambda f: (
            lambda a, /, axis=None, dtype=None, *, keepdims=False, initial=None: f(
                a, axis, dtype, keepdims=keepdims, **_given(initial=initial)
            )
        ),
    )
    | _family(
        "_npi_",
        "std var",
        lambda f: (
            lambda a, /, axis=None, dtype=None, *, ddof=0, keepdims=False: f(
                _cast(a, dtype), axis, ddof=ddof, keepdims=keepdims
            )
        ),
    )
    | _family(
        "_npi_", "argmax argmin", lambda f: lambda a, /, axis=None, *, keepdims=False: f(a, axis, keepdims=keepdims)
    )
    | _family("_npi_", "concatenate stack", lambda f: lambda *data, axis=0: f(data, axis))
    | _family("_npi_", "column_stack dstack hstack vstack", lambda f: lambda *data, dim=1: f(data))
    | {
        "_np_cumsum": lambda a, /, axis=None, dtype=None: np.cumsum(_cast(a, dtype), axis),
        "_np_diagflat": lambda v, /, k=0: np.diagflat(v, k),
        "_np_dot": lambda a, b, /: np.dot(a, b),
        "_np_repeat": lambda a, /, repeats, axis=None: np.repeat(a, repeats, axis),
        "_np_roll": lambda a, /, shift, axis=None: np.roll(a, shift, axis),
        "_np_trace": lambda a, /, offset=0, axis1=0, axis2=1: np.trace(a, offset, axis1, axis2),
        "_npi_argsort": lambda a, /, axis=-1, *, is_ascend=True, dtype="float32": _sorted(
            np.argsort, a, axis, is_ascend
        ),
        "_npi_diag_indices_from": lambda arr, /: np.stack(np.diag_indices_from(arr)),
        "_npi_ediff1d": _ediff1d,
        "_npi_insert_scalar": _insert,
        "_npi_insert_slice": _insert,
        "_npi_insert_tensor": _insert,
        "_npi_matmul": lambda a, b, /: a @ b,
        "_npi_mean": lambda a, /, axis=None, dtype=None, *, keepdims=False: np.mean(a, axis, dtype, keepdims=keepdims),
        "_npi_norm": _norm,
        "_npi_pad": _pad,
        "_npi_percentile": lambda a, q=None, /, axis=None, interpolation="linear", keepdims=False, q_scalar=None: (
            np.percentile(a, q_scalar if q is None else q, axis, method=interpolation, keepdims=keepdims)
        ),
        "_npi_polyval": lambda p, x, /: functools.reduce(
            lambda total, term: total * x + term, p, np.zeros(x.shape, x.dtype)
        ),
        "_npi_share_memory": lambda a, b, /: np.shares_memory(a, b),
        "_npi_sort": lambda a, /, axis=-1, *, is_ascend=True: _sorted(np.sort, a, axis, is_ascend),
        "_npi_take": _take,
        "_npi_tensordot": lambda a, b, /, a_axes_summed, b_axes_summed: np.tensordot(
            a, b, (a_axes_summed, b_axes_summed)
        ),
        "_npi_tensordot_int_axes": lambda a, b, /, axes: np.tensordot(a, b, axes),
        "_npi_tile": lambda a, /, reps: np.tile(a, reps),
        "_npi_tril": lambda m, /, k=0: np.tril(m, k),
    }
)
_define(
    {
        "_npi_average": _average,
        "_npx_constraint_check": lambda data, /, msg="Constraint violated.": npx.constraint_check(data, msg),
    },
    sample=np.ones,
    output_count=lambda options: 1 + options.get("returned", 0),
)

# MXNet lacks these.
_define({"_npx_silu": lambda data, /: npx.silu(data)}, broadcasts=True)
_define(
    {
        "_npx_gelu": lambda data, /, approximate="none": npx.gelu(data, approximate),
        "_npx_rms_norm": lambda data, gamma=None, /, axis=-1, eps=1e-6: npx.rms_norm(data, gamma, axis, eps),
        "_npx_rotary_embedding": lambda data, cos, sin, /, interleaved=False: npx.rotary_embedding(
            data, cos, sin, interleaved
        ),
        "_npx_scaled_dot_product_attention": lambda query, key, value, mask=None, /, causal=False, scale=None: (
            npx.scaled_dot_product_attention(query, key, value, mask, causal, scale)
        ),
    }
)

# Moves.
_define(
    {
        "_np_diag": lambda v, /, k=0: np.diag(v, k),
        "_np_diagonal": lambda a, /, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2),
        "_np_moveaxis": lambda a, /, source, destination: np.moveaxis(a, source, destination),
        "_np_reshape": lambda a, /, newshape, order="C": a.reshape(newshape, order=order),
        "_np_squeeze": lambda a, /, axis=None: np.squeeze(a, axis),
        "_np_transpose": lambda a, /, axes=None: np.transpose(a, axes),
        "_npi_broadcast_to": lambda array, /, shape=(): np.broadcast_to(array, _kept_extents(array.shape, shape)),
        "_npi_diff": lambda a, /, n=1, axis=-1: np.diff(a, n, axis),
        "_npi_einsum": lambda *data, subscripts, optimize=0: np.einsum(subscripts, *data, optimize=bool(optimize)),
        "_npi_expand_dims": lambda a, /, axis: np.expand_dims(a, axis),
        "_npi_flip": lambda m, /, axis=None: np.flip(m, axis),
        "_npi_rot90": lambda m, /, k=1, axes=(0, 1): np.rot90(m, k, axes),
        "_npi_slice": _slice,
        "_npx_reshape": lambda a, /, newshape, reverse=False, order="C": npx.reshape(a, newshape, reverse, order),
    },
    may_give_views=True,
)
_define(
    {
        "_npi_split": _split,
        "_npi_dsplit": functools.partial(_split, axis=2),
        "_npi_hsplit": lambda data, /, indices=(), axis=1, squeeze_axis=False, sections=0: _split(
            data, indices, min(data.ndim - 1, 1), squeeze_axis, sections
        ),
    },
    may_give_views=True,
    output_count=lambda options: options["sections"] or len(options["indices"]),
)
_define(
    _family("_np_", "atleast_1d atleast_2d atleast_3d", lambda f: lambda *arys: f(*arys)),
    may_give_views=True,
    output_count=lambda options: options["num_args"],
)


def _kept_extents(old: Shape, new: Any) -> Shape:
    """In MXNet's `broadcast_to`, -2 keeps an extent."""
    extents = new if isinstance(new, tuple) else (new,)
    return tuple(old[axis] if extent == -2 else extent for axis, extent in enumerate(extents, -len(extents)))


# Values decide these shapes.
_define(
    {
        "_npi_bincount": lambda x, weights=None, /, minlength=0, has_weights=False: _cast(
            np.bincount(x, weights, minlength), x.dtype if weights is None else None
        ),
        "_npi_unique": lambda ar, /, return_index=False, return_inverse=False, return_counts=False, axis=None: _unique(
            ar, return_index, return_inverse, return_counts, axis
        ),
        "_npx_nonzero": lambda x, /: npx.nonzero(x),
    },
    has_dynamic_shape=True,
    output_count=lambda options: 1 + sum(value for name, value in options.items() if name.startswith("return_")),
)
_define(
    {
        "_npi_delete": lambda arr, obj=None, /, start=None, stop=None, step=None, int_ind=None, axis=None: np.delete(
            arr, _place(obj, start, stop, step, int_ind), axis
        )
    },
    has_dynamic_shape=property(lambda node: node.options["int_ind"] is None and node.options["step"] is None),
)


def _unique(ar: Any, *options: Any) -> Any:
    found = np.unique(ar, *options)
    return [found[0], *(part.ravel() for part in found[1:])] if isinstance(found, tuple) else found


# Creation.
_define(
    _family("_npi_", "ones zeros", lambda f: lambda shape=(), dtype="float32": f(shape, dtype))
    | _family("_npi_", "blackman hamming hanning", lambda f: lambda M, dtype="float32": f(M))
    | {
        "_npi_arange": lambda start, stop=None, step=1, dtype="float32", *, repeat=1, infer_range=False: np.arange(
            start, stop, step
        ).repeat(repeat),
        "_npi_eye": lambda N, M=None, k=0, dtype="float32": np.eye(N, M, k, dtype),
        "_npi_full": lambda shape, value, dtype="float32": np.full(shape, value, dtype),
        "_npi_identity": lambda shape, dtype="float32": np.eye(*shape, dtype=dtype),
        "_npi_indices": lambda dimensions, dtype="int32": np.indices(dimensions, dtype),
        "_npi_logspace": lambda start, stop, num, endpoint=True, base=10, dtype="float32": np.logspace(
            start, stop, num, endpoint, base
        ),
    }
)

# Linear algebra.
_define(
    {
        "_npi_cholesky": lambda a, /: nd.linalg.potrf(a),
        "_npi_det": lambda a, /: np.linalg.det(a),
        "_npi_eigvals": lambda a, /: _real(np.linalg.eigvals(a)),
        "_npi_eigvalsh": lambda a, /, UPLO="L": np.linalg.eigvalsh(a, UPLO),
        "_npi_pinv": lambda a, rcond, /, hermitian=False: np.linalg.pinv(a, rcond, hermitian),
        "_npi_pinv_scalar_rcond": lambda a, /, rcond=1e-15, hermitian=False: np.linalg.pinv(a, rcond, hermitian),
        # A right side with one axis fewer is a batch of vectors.
        "_npi_solve": lambda a, b, /: (
            np.linalg.solve(a, b[..., None])[..., 0] if b.ndim < a.ndim else np.linalg.solve(a, b)
        ),
    },
    sample=_invertible,
)
_define(
    {
        "_npi_eig": lambda a, /: [_real(part) for part in np.linalg.eig(a)],
        "_npi_eigh": _eigh,
        "_npi_slogdet": _slogdet,
    },
    output_count=lambda options: 2,
)
_define({"_npi_svd": lambda a, /: np.linalg.svd(a, full_matrices=False)}, output_count=lambda options: 3)
_define(
    {
        "_npi_tensorinv": lambda a, /, ind=2: np.linalg.tensorinv(a, ind),
        "_npi_tensorsolve": lambda a, b, /, a_axes=(): np.linalg.tensorsolve(a, b, a_axes or None),
    },
    sample=_invertible_tensor,
)


def _extents(size: Any) -> Shape:
    return () if size is None else size if isinstance(size, tuple) else (size,)


def _sample_shape(*shapes: Shape, size: Any = None, **options: Any) -> Shape:
    return numpy.broadcast_shapes(*shapes, _extents(size))


def _batch_shape(*shapes: Shape, size: Any = None, **options: Any) -> Shape:
    return (*_extents(size), *numpy.broadcast_shapes(*shapes))


def _sampler(name: str, draw: Function, parameters: str, shape_rule: Function = _sample_shape) -> None:
    """Define a node whose `parameters` are attributes, or else in turn its inputs. `draw` takes them and a shape."""

    def sample(first: Any = None, second: Any = None, /, *, size: Any, dtype: Any, **numbers: Any) -> Any:
        arrays = [array for array in (first, second) if array is not None]
        shape = shape_rule(*(array.shape for array in arrays), size=size)
        return draw(*[arrays.pop(0) if numbers[key] is None else numbers[key] for key in parameters.split()], shape)

    defaults = dict.fromkeys([*parameters.split(), "size"]) | {"dtype": "float32"}
    _define({f"_npi_{name}": sample}, is_random=True, shape_rule=shape_rule, more_attributes=defaults)


def _scaled(name: str) -> Function:
    """Shift and scale standard samples, so that the parameters get gradients."""
    standard = getattr(np.random, name)
    return lambda *given: standard(size=given[-1]) * given[-2] + (given[0] if len(given) > 2 else 0)


for _suffix, _rule in [("", _sample_shape), ("_n", _batch_shape)]:
    _sampler(f"normal{_suffix}", lambda *given: npx.random._normal(*given, "float64", None), "loc scale", _rule)
    _sampler(f"uniform{_suffix}", lambda *given: npx.random._uniform(*given, None, None), "low high", _rule)
for _name, _parameters in {
    "exponential": "scale",
    "gumbel": "loc scale",
    "logistic": "loc scale",
    "rayleigh": "scale",
}.items():
    _sampler(_name, _scaled(_name), _parameters)
for _name, _draw in {"pareto": np.random.pareto, "powerd": np.random.power, "weibull": np.random.weibull}.items():
    _sampler(_name, _draw, "a")
_sampler("gamma", np.random.gamma, "shape scale")


def _bernoulli(
    given: Any = None,
    /,
    prob: Any = None,
    logit: Any = None,
    size: Any = None,
    dtype: Any = "float32",
    is_logit: bool = False,
) -> Any:
    if given is not None:
        prob, logit = (None, given.detach()) if is_logit else (given.detach(), None)
    return npx.random.bernoulli(prob, logit, size)


def _shares(weights: Any) -> Any:
    values = np.asarray(weights).detach().astype("float64")
    return values / values.sum()


def _choice(
    first: Any = None,
    second: Any = None,
    /,
    a: Any = None,
    size: Any = None,
    replace: bool = True,
    weighted: bool = False,
    dtype: Any = "int64",
) -> Any:
    shares = _shares(first if second is None else second) if weighted else None
    return np.random.choice(len(first) if a is None else a, size, replace, shares)


_define({"_npi_bernoulli": _bernoulli}, is_random=True, shape_rule=_sample_shape)
_define({"_npi_choice": _choice}, is_random=True, shape_rule=lambda *shapes, size, **options: _extents(size))
_define(
    {
        "_npi_multinomial": lambda given=None, /, n=1, pvals=None, size=None, dtype="int64": np.random.multinomial(
            n, _shares(pvals if given is None else given), size
        )
    },
    is_random=True,
    shape_rule=lambda given=None, *, pvals, size, **options: (*_extents(size), *(given or [len(pvals)])),
)
_define(
    {"_npi_random_randint": lambda low, high, shape=(), dtype="int32": np.random.randint(low, high, shape)},
    is_random=True,
    shape_rule=lambda shape, **options: _extents(shape),
)


def _mvn_shape(mean: Shape, cov: Shape, size: Any, **options: Any) -> Shape:
    return _batch_shape(mean, cov[:-1], size=size)


def _multivariate_normal(mean: Any, cov: Any, /, op_type: str, size: Any = None) -> Any:
    unit = np.random.normal(size=_mvn_shape(mean.shape, cov.shape, size))
    return mean + (nd.linalg.potrf(cov) @ unit[..., None])[..., 0]


# MXNet computes these in Python, and saves them as custom operators with an `op_type`.
FALLBACKS = {
    "empty_like_fallback": spelled(
        "Custom", lambda a, /, op_type, dtype=None, order="C", subok=False, shape=None: np.zeros(a.shape, a.dtype)
    ),
    "mvn_fallback": spelled("Custom", _multivariate_normal, is_random=True, shape_rule=_mvn_shape),
    "resize_fallback": spelled("Custom", lambda a, /, op_type, new_shape: np.resize(a, new_shape)),
    "unravel_index_fallback": spelled(
        "Custom",
        lambda indices, /, op_type, shape: _cast(
            np.stack(np.unravel_index(_cast(indices, "int64"), shape)), indices.dtype
        ),
    ),
}
