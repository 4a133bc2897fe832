"""A symbol with the methods, indexing and arithmetic of an np array."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from mxlite import name as naming
from mxlite._runtime.attributes import plain
from mxlite.errors import InvalidTypeError, MXNetError, UnsupportedError
from mxlite.symbol._attributes import parse_operator, user_attrs
from mxlite.symbol._graph import call
from mxlite.symbol._np_spellings import DEFINITIONS, MIRRORED, REFLECTED
from mxlite.symbol._symbol import Symbol, apply, single_entry

NUMBERS = (numbers.Real, numpy.bool_)


def node(op: str, /, *inputs: Any, **options: Any) -> "NumpySymbol":
    """Add one of MXNet's np nodes. Attributes that are None keep their defaults, except an axis."""
    definition, name = DEFINITIONS[op], naming.current().get(None, op)
    if options.get("dtype") is not None:
        options["dtype"] = numpy.dtype(options["dtype"])
    if definition.is_variadic() and not op.startswith(("_npi_insert", "_npi_ediff1d")):
        options["num_args"] = len(inputs)
    options.pop("ctx", None)
    try:
        for key, value in options.items():
            if isinstance(value, Symbol) or hasattr(plain(value), "shape"):
                raise InvalidTypeError(f"{key} is an array or a symbol, but a graph can hold only numbers there")
        own = {key: str(plain(value)) for key, value in options.items() if value is not None or key == "axis"}
        entries = [single_entry("an operand", symbol) for symbol in inputs]
        return NumpySymbol(call(name, user_attrs(None) | own, parse_operator(definition, own), entries).outputs)
    except MXNetError as error:
        raise type(error)(f"{op}: {error}") from None


def function(op: str) -> Callable[..., Any]:
    """Return the function of a node whose inputs and attributes are NumPy's parameters, in their order."""
    definition = DEFINITIONS[op]
    code = definition.function.__code__
    names, count = code.co_varnames[: code.co_argcount], code.co_posonlyargcount
    # MXNet's nodes have other defaults than its functions, or none.
    defaults = dict(zip(names[::-1], (definition.function.__defaults__ or ())[::-1], strict=False))
    # NumPy's `out` stands where the node has its `*`.
    order = (*names, "out", *(definition.function.__kwdefaults__ or ()))

    def compose(*args: Any, **options: Any) -> Any:
        options = defaults | dict(zip(order, args, strict=False), **options)
        if options.pop("out", None) is not None or len(args) > len(order):
            raise InvalidTypeError(f"{op}: a symbol takes no out, and by position only {', '.join(order)}")
        inputs = {name: options.pop(name, None) for name in names[:count]}
        return node(op, *[each for name, each in inputs.items() if each is not None or name not in defaults], **options)

    compose.__doc__ = f"Add a node of `{op}`."
    return compose


def binary(name: str) -> Callable[[Any, Any], Any]:
    """Return the broadcasting function of two symbols, or of a symbol and a number."""
    reflected = f"r{name}" if name in REFLECTED else MIRRORED.get(name, name)

    def compose(x1: Any, x2: Any) -> Any:
        if isinstance(x1, NUMBERS) and isinstance(x2, NUMBERS):
            return getattr(numpy, name)(x1, x2).item()
        for stem, symbol, number in [(name, x1, x2), (reflected, x2, x1)]:
            if isinstance(number, NUMBERS):
                is_int = isinstance(number, numbers.Integral)
                return node(f"_npi_{stem}_scalar", symbol, scalar=float(number), is_int=is_int)
        return node(f"_npi_{name}", x1, x2)

    compose.__doc__ = f"Add a node of `_npi_{name}`, or of its form for a number."
    return compose


def sampler(op: str, **defaults: Any) -> Callable[..., Any]:
    """Return the function of a distribution, whose parameters are numbers or symbols."""

    def compose(*args: Any, **options: Any) -> Any:
        given = defaults | dict(zip(list(defaults)[: len(args)], args, strict=True), **options)
        if "batch_shape" in given:
            given["size"] = given.pop("batch_shape")
        inputs = {name: value for name, value in given.items() if isinstance(value, Symbol)}
        return node(op, *inputs.values(), **given | dict.fromkeys(inputs, "None"))

    compose.__doc__ = f"Add a node of `{op}`."
    return compose


def _both_ways(name: str) -> tuple[Any, Any]:
    method = binary(name)
    return method, lambda self, other: method(other, self)


def _one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else items


class NumpySymbol(Symbol):
    """What a block computes on in the place of an np array. It has no shape, so a graph holds for every batch size."""

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("true_divide")
    __mod__, __rmod__ = _both_ways("mod")
    __pow__, __rpow__ = _both_ways("power")
    __and__, __or__, __xor__ = map(binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __eq__, __ne__ = map(binary, ("equal", "not_equal"))
    __gt__, __ge__, __lt__, __le__ = map(binary, ("greater", "greater_equal", "less", "less_equal"))
    __neg__, __abs__, __invert__ = map(function, ("_npi_negative", "_npi_absolute", "_npi_bitwise_not"))
    __matmul__, dot, round, copy = map(function, ("_npi_matmul", "_np_dot", "_npi_around", "_np_copy"))
    all, any, max, min = map(function, ("_np_all", "_np_any", "_np_max", "_np_min"))
    sum, prod, cumsum, trace = map(function, ("_np_sum", "_np_prod", "_np_cumsum", "_np_trace"))
    mean, std, var = map(function, ("_npi_mean", "_npi_std", "_npi_var"))
    argmax, argmin = map(function, ("_npi_argmax", "_npi_argmin"))
    squeeze, repeat, diagonal = map(function, ("_np_squeeze", "_np_repeat", "_np_diagonal"))
    __hash__ = object.__hash__
    _is_np = True

    def __len__(self) -> int:
        if len(self._heads) == 1:
            raise UnsupportedError("a symbol has no length, and its rows cannot be counted or looped over")
        return len(self._heads)

    def __iter__(self) -> Iterator[Symbol]:
        return (NumpySymbol([self._heads[index]]) for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Index as NumPy does, or select among several outputs."""
        if len(self._heads) > 1:
            return self.as_nd_ndarray()[key].as_np_ndarray()
        keys = key if isinstance(key, tuple) else (key,)
        if isinstance(key, Symbol):
            return self.take(key, 0, "wrap")  # In no other mode does MXNet count from the end.
        if keys and all(isinstance(item, Symbol) for item in keys):
            return apply("gather_nd", self, node("_npi_stack", *(item.astype("int64") for item in keys), axis=0))
        if places := [place for place, item in enumerate(keys) if item is ...]:
            # The rank is not known, so the last axes are indexed while they are the first.
            first, last = self._indexed(keys[: places[0]]), keys[: places[0] : -1]
            return first.T._indexed(last).T if last else first
        return self._indexed(keys)

    def _indexed(self, keys: Sequence[Any]) -> "NumpySymbol":
        slices, codes, new_axes = list[slice](), list[int](), list[int]()
        for key in keys:
            if key is None:
                new_axes.append(codes.count(-2) + len(new_axes))
            elif isinstance(key, slice) and not any(isinstance(n, Symbol) for n in (key.start, key.stop, key.step)):
                slices.append(key)
                codes.append(-2)
            elif isinstance(key, numbers.Integral) and not isinstance(key, bool):
                slices.append(slice(int(key), int(key) + 1 or None))
                codes.append(-3)
            else:
                raise UnsupportedError(f"an index holds {key!r:.60}, expected integers and slices, or only symbols")
        result = self
        if any(each != slice(None) for each in slices):
            begin, end, step = zip(*((each.start, each.stop, each.step) for each in slices), strict=True)
            result = node("_npi_slice", result, begin=begin, end=end, step=step)
        if -3 in codes:
            result = node("_npx_reshape", result, newshape=(*codes, -4))
        for axis in new_axes:
            result = node("_npi_expand_dims", result, axis=axis)
        return result

    @property
    def T(self) -> "NumpySymbol":
        """The axes reversed."""
        return self.transpose()

    def transpose(self, *axes: Any) -> "NumpySymbol":
        """Permute the axes."""
        return node("_np_transpose", self, axes=_one_or_all(axes) if axes else None)

    def reshape(self, *shape: Any, order: str = "C") -> "NumpySymbol":
        """Give another shape, in which one extent may be -1."""
        if order != "C":
            raise UnsupportedError(f"reshape: order is {order!r}, but a graph has only 'C'")
        return node("_np_reshape", self, newshape=_one_or_all(shape))

    def flatten(self) -> "NumpySymbol":
        """Give one axis."""
        return self.reshape(-1)

    ravel = flatten

    def swapaxes(self, axis1: int, axis2: int) -> Symbol:
        """Exchange two axes."""
        return apply("SwapAxis", self, dim1=axis1, dim2=axis2)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:  # type: ignore[override]
        """Give the values in `dtype`."""
        return apply("cast", self, numpy.dtype(dtype))

    def detach(self) -> Symbol:
        """Give the values, through which no gradient flows."""
        return apply("BlockGrad", self)

    def clip(self, a_min: Any = None, a_max: Any = None) -> Any:
        """Limit the values. Each bound is a number, a symbol or None."""
        low, high = -numpy.inf if a_min is None else a_min, numpy.inf if a_max is None else a_max
        if isinstance(low, Symbol) or isinstance(high, Symbol):
            return binary("minimum")(binary("maximum")(self, low), high)
        return node("_npi_clip", self, a_min=low, a_max=high)

    def take(self, indices: Any, axis: int | None = None, mode: str = "raise") -> "NumpySymbol":
        """Select along `axis`, or among all the elements."""
        return node("_npi_take", self.ravel() if axis is None else self, indices, axis=axis or 0, mode=mode)

    def argsort(self, axis: int | None = -1) -> "NumpySymbol":
        """Give the indices that would sort the values."""
        return node("_npi_argsort", self, axis=axis, dtype="int64")

    def sort(self, *args: Any, **options: Any) -> None:
        """Refuse, as a graph changes nothing in place."""
        raise UnsupportedError("a symbol cannot be sorted in place; use F.np.sort")
