"""Which nodes each function of `sym.np` adds."""

from collections.abc import Callable, Sequence
from typing import Any

from mxlite._runtime.attributes import plain
from mxlite.errors import UnsupportedError
from mxlite.symbol._functions import histogram
from mxlite.symbol._np_spellings import COMMUTING, MIRRORED, REFLECTED, UNARY
from mxlite.symbol._np_symbol import NUMBERS, NumpySymbol, binary, function, node
from mxlite.symbol._symbol import Symbol, apply

_NP = """
    all any copy cumsum diag diagflat diagonal dot max min moveaxis prod repeat roll squeeze sum trace transpose
"""
_NPI = """
    argmax argmin around blackman broadcast_to diag_indices_from diff expand_dims eye flip full_like hamming hanning
    indices matmul mean nan_to_num ones polyval rot90 sort std tile tril unique var zeros
"""
_SYNONYMS = {"abs": "absolute", "amax": "max", "amin": "min", "deg2rad": "radians", "divide": "true_divide"}
_SYNONYMS |= {"fabs": "absolute", "invert": "bitwise_not", "rad2deg": "degrees", "remainder": "mod", "round": "around"}
_SYNONYMS |= {"row_stack": "vstack"}


def _where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(x, NUMBERS):
        if isinstance(y, NUMBERS):
            return node("_npi_where_scalar2", condition, x=float(x), y=float(y))
        return node("_npi_where_lscalar", condition, y, scalar=float(x))
    if isinstance(y, NUMBERS):
        return node("_npi_where_rscalar", condition, x, scalar=float(y))
    return node("_npi_where", condition, x, y)


def _split(ary: Any, indices_or_sections: int | Sequence[int], axis: int = 0, op: str = "_npi_split") -> list[Any]:
    cuts: Any = plain(indices_or_sections)
    sections, indices = (cuts, ()) if isinstance(cuts, int) else (0, (0, *cuts))
    return [NumpySymbol([head]) for head in node(op, ary, indices=indices, axis=axis, sections=sections)._heads]


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if isinstance(axes, int):
        return node("_npi_tensordot_int_axes", a, b, axes=axes)
    first, second = ((each,) if isinstance(each, int) else each for each in axes)
    return node("_npi_tensordot", a, b, a_axes_summed=first, b_axes_summed=second)


def _average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False) -> Any:
    inputs = [a] if weights is None else [a, weights]
    return node("_npi_average", *inputs, axis=axis, returned=returned, weighted=weights is not None)


def _percentile(a: Any, q: Any, axis: Any = None, *, interpolation: str = "linear", keepdims: bool = False) -> Any:
    inputs, number = ([a, q], None) if isinstance(q, Symbol) else ([a], float(q))
    return node("_npi_percentile", *inputs, axis=axis, interpolation=interpolation, keepdims=keepdims, q_scalar=number)


def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Any:
    if mode not in ("constant", "edge", "maximum", "minimum", "reflect", "symmetric"):
        raise UnsupportedError(f"pad: no graph can hold the mode {mode!r}")
    if isinstance(pad_width, int) or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pad_width):
        raise UnsupportedError(f"pad: pad_width is {pad_width}, but a graph needs a pair for each axis")
    return node("_npi_pad", array, pad_width=pad_width, mode=mode, constant_value=float(constant_values))


def _full(shape: Any, fill_value: Any, dtype: Any = None, ctx: Any = None) -> Any:
    return node(
        "_npi_full", shape=shape, value=fill_value * 1, dtype=dtype or (bool if type(fill_value) is bool else "f4")
    )


def _arange(start: float, stop: float | None = None, step: float = 1, dtype: Any = None, ctx: Any = None) -> Any:
    return node(
        "_npi_arange", start=0 if stop is None else start, stop=start if stop is None else stop, step=step, dtype=dtype
    )


def _linspace(start: float, stop: float, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    return apply("_linspace", start=start, stop=stop, num=num, endpoint=endpoint, dtype=dtype or "f4").as_np_ndarray()


def _join(name: str) -> Callable[..., Any]:
    return lambda arrays: node(f"_npi_{name}", *arrays)


def _method(name: str) -> Callable[..., Any]:
    return lambda a, *args, **options: getattr(a.as_np_ndarray(), name)(*args, **options)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: function(f"_np_{name}") for name in _NP.split()},
    **{name: function(f"_npi_{name}") for name in (*_NPI.split(), *UNARY)},
    **{name: binary(name) for name in (*REFLECTED, *COMMUTING, *MIRRORED)},
    **{name: _join(name) for name in ("column_stack", "dstack", "hstack", "vstack")},
    **{name: _method(name) for name in ("argsort", "clip", "ravel", "swapaxes", "take")},
    "append": lambda arr, values, axis=None: node("_npi_concatenate", arr, values, axis=axis),
    "arange": _arange,
    "array_split": _split,
    "atleast_1d": lambda *arys: node("_np_atleast_1d", *arys),
    "atleast_2d": lambda *arys: node("_np_atleast_2d", *arys),
    "atleast_3d": lambda *arys: node("_np_atleast_3d", *arys),
    "average": _average,
    "bincount": lambda x, weights=None, minlength=0: node(
        "_npi_bincount",
        x,
        *([] if weights is None else [weights]),
        minlength=minlength,
        has_weights=weights is not None,
    ),
    "concatenate": lambda seq, axis=0: node("_npi_concatenate", *seq, axis=axis),
    "dsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2),
    "einsum": lambda subscripts, *operands, optimize=False: node(
        "_npi_einsum", *operands, subscripts=subscripts, optimize=int(bool(optimize))
    ),
    "fliplr": lambda m: node("_npi_flip", m, axis=1),
    "flipud": lambda m: node("_npi_flip", m, axis=0),
    "full": _full,
    "histogram": histogram,
    "hsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, 1, "_npi_hsplit"),
    "identity": lambda n, dtype=None: node("_npi_identity", shape=(n, n), dtype=dtype),
    "inner": lambda a, b: _tensordot(a, b, (-1, -1)),
    "linspace": _linspace,
    "logspace": lambda start, stop, num=50, **options: node(
        "_npi_logspace", start=start, stop=stop, num=num, **options
    ),
    "ones_like": lambda a, dtype=None: node("_npi_full_like", a, fill_value=1, dtype=dtype),
    "outer": lambda a, b: _tensordot(a.ravel(), b.ravel(), 0),
    "pad": _pad,
    "percentile": _percentile,
    "quantile": lambda a, q, *args, **options: _percentile(a, q * 100, *args, **options),
    "reshape": lambda a, newshape, order="C": a.as_np_ndarray().reshape(newshape, order=order),
    "split": _split,
    "stack": lambda arrays, axis=0: node("_npi_stack", *arrays, axis=axis),
    "tensordot": _tensordot,
    "vdot": lambda a, b: _tensordot(a.ravel(), b.ravel(), 1),
    "vsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections),
    "where": _where,
    "zeros_like": lambda a, dtype=None: node("_npi_full_like", a, fill_value=0, dtype=dtype),
}
FUNCTIONS |= {synonym: FUNCTIONS[name] for synonym, name in _SYNONYMS.items()}
