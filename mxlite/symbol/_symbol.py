"""`Symbol`, and how operators are applied to symbols."""

import functools
import importlib
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import attribute
from mxlite import name as naming
from mxlite._core import NDArray
from mxlite._runtime import Operator, find_operator
from mxlite._runtime.attributes import parse
from mxlite._runtime.operator import operators_by_name
from mxlite._support.files import PathLike, atomic_write, open_to_read
from mxlite.context import Context
from mxlite.errors import (
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    MXNetError,
    UnsupportedError,
    suggestion,
)
from mxlite.nd._methods import OPERATOR_METHODS
from mxlite.symbol import _binding, _json
from mxlite.symbol._attributes import as_text, parse_operator, reserved, shown, user_attrs, variable
from mxlite.symbol._dtypes import infer_dtypes, parse_dtype
from mxlite.symbol._executor import Arrays, Executor, Requests
from mxlite.symbol._graph import Entry, Graph, Node, Partial, by_variable, call, describe, input_order
from mxlite.symbol._shapes import complete, infer_shapes, parse_shape, show_shape

# What is inferred for the arguments, the outputs and the auxiliary states.
Inferred: TypeAlias = tuple[Any, Any, Any]

_NUMBERS = (numbers.Real, np.bool_)


def binary(on_symbols: str, number_last: str, number_first: str | None = None) -> Callable[[Any, Any], Any]:
    """Make a function of two symbols, or of a symbol and a number, from the operators of these names."""

    def method(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, Symbol) and isinstance(rhs, Symbol):
            return apply(on_symbols, lhs, rhs)
        # Multiplying makes a number of a bool and, unlike adding 0, keeps the sign of -0.0.
        if isinstance(lhs, Symbol) and isinstance(rhs, _NUMBERS):
            return apply(number_last, lhs, scalar=rhs * 1)
        if isinstance(lhs, _NUMBERS) and isinstance(rhs, Symbol):
            return apply(number_first or number_last, rhs, scalar=lhs * 1)
        return NotImplemented

    return method


def _both_ways(stem: str, commutes: bool = False) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    method = binary(f"_{stem}", f"_{stem}Scalar", None if commutes else f"_R{stem}Scalar")
    return method, lambda self, other: method(other, self)


class Symbol:
    """One or more outputs of a graph of operators. Make them with `var`, the operators, `Group` and `load`.

    Python's operators work elementwise and, as in MXNet, do not broadcast.
    """

    __array_priority__ = 1000.0  # Makes NumPy's scalars leave `a * x` to us.
    _is_np = False

    def __init__(self, heads: Sequence[Entry]) -> None:
        self._heads = tuple(heads)

    @functools.cached_property
    def _graph(self) -> Graph:
        return Graph(self._heads)

    @property
    def _node(self) -> Node | None:
        """The node that all the outputs come from, if there is one."""
        nodes = {head.node for head in self._heads}
        return nodes.pop() if len(nodes) == 1 else None

    __add__, __radd__ = _both_ways("Plus", commutes=True)
    __sub__, __rsub__ = _both_ways("Minus")
    __mul__, __rmul__ = _both_ways("Mul", commutes=True)
    __truediv__, __rtruediv__ = _both_ways("Div")
    __mod__, __rmod__ = _both_ways("Mod")
    __pow__ = binary("_Power", "_PowerScalar")
    __eq__ = binary("_equal", "_equal_scalar")
    __ne__ = binary("_not_equal", "_not_equal_scalar")
    __gt__ = binary("_greater", "_greater_scalar")
    __ge__ = binary("_greater_equal", "_greater_equal_scalar")
    __lt__ = binary("_lesser", "_lesser_scalar")
    __le__ = binary("_lesser_equal", "_lesser_equal_scalar")
    __hash__ = object.__hash__

    def __rpow__(self, base: float) -> Any:
        return apply("_rpower_scalar", self, scalar=base) if isinstance(base, _NUMBERS) else NotImplemented

    def __neg__(self) -> "Symbol":
        return apply("_MulScalar", self, scalar=-1.0)

    def __abs__(self) -> "Symbol":
        return apply("abs", self)

    def as_np_ndarray(self) -> Any:
        """Return the same outputs with the methods, indexing and arithmetic of an np array."""
        return importlib.import_module("mxlite.symbol._np_symbol").NumpySymbol(self._heads)

    def as_nd_ndarray(self) -> "Symbol":
        """Return the same outputs as a plain symbol."""
        return Symbol(self._heads)

    def __bool__(self) -> bool:
        raise UnsupportedError("a symbol has no value to be true or false; use sym.contrib.cond, or test `is None`")

    def astype(self, dtype: object, **options: Any) -> "Symbol":
        """Return the values in `dtype`."""
        return apply("cast", self, dtype, **options)

    def split_v2(self, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> "Symbol":
        """Split into a number of equal parts along `axis`, or into the parts between a tuple of indices."""
        if isinstance(indices_or_sections, int | np.integer):
            return apply("_split_v2", self, (), axis, squeeze_axis, indices_or_sections)
        indices = parse("indices", indices_or_sections, tuple[int, ...])
        return apply("_split_v2", self, (0, *indices), axis, squeeze_axis)

    def __repr__(self) -> str:
        if self._node is not None:
            return f"<Symbol {self.name}>"
        return f"<Symbol group [{', '.join(head.node.name for head in self._heads)}]>"

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator["Symbol"]:
        return (Symbol([head]) for head in self._heads)

    def __getitem__(self, index: int | str | slice) -> "Symbol":
        """Select outputs by position, or one by its name in `list_outputs`."""
        if isinstance(index, slice):
            return Symbol(self._heads[index])
        if isinstance(index, str):
            found = {head for head in self._heads if head.name == index}
            if len(found) > 1:
                raise InvalidValueError(f"{len(found)} outputs are named {index!r}; select one by position")
            if not found:
                raise InvalidValueError(f"there is no output {index!r}.{suggestion(index, self.list_outputs())}")
            return Symbol(list(found))
        if not isinstance(index, int | np.integer):
            raise InvalidTypeError(f"the index is {index!r:.100}, expected the position or name of an output")
        if not -len(self) <= index < len(self):
            raise InvalidIndexError(f"the index is {index}, but the symbol has {len(self)} outputs")
        return Symbol([self._heads[index]])

    def __call__(self, *args: "Symbol", name: str | None = None, **kwargs: "Symbol") -> "Symbol":
        """Return a copy with symbols in the place of variables, given in the order of `list_arguments` or by name."""
        given = by_variable(self._graph, self._by_name(args, kwargs), single_entry)
        result = Symbol(self._graph.copy({entry.node: source for entry, source in given.items()}))
        if name and (node := result._node) and not self._heads[0].node.is_variable:
            node.name = name
        return result

    def copy(self) -> "Symbol":
        """Return a copy of the whole graph."""
        return self()

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self()

    def __reduce__(self) -> tuple[Callable[[str], "Symbol"], tuple[str]]:
        return load_json, (self.tojson(),)

    @property
    def name(self) -> str | None:
        """The name of the node. A group of several has none."""
        return self._node.name if self._node else None

    def attr(self, key: str) -> str | None:
        """Return an attribute of the node, or None."""
        attrs = self._node.attrs if self._node else {}
        return attrs.get(key, attrs.get(reserved(key)))

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """Return the attributes of the node."""
        if recursive:
            raise InvalidValueError("recursive is True; use attr_dict for the attributes of all nodes")
        return shown(self._node.attrs) if self._node else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """Return the attributes of each node that has any, by its name."""
        return {node.name: shown(node.attrs) for node in self._graph.nodes if node.attrs}

    def _set_attr(self, **attrs: str) -> None:
        if (node := self._node) is None:
            raise InvalidValueError("a group has no attributes; set them on its members")
        attrs = attribute.AttrScope(**attrs).get(None)
        if node.is_variable:
            node.attrs |= variable(node.name, attrs).attrs
            return
        declared = node.operator.attributes()
        changed = node.attrs | {key if key in declared else reserved(key): value for key, value in attrs.items()}
        if attrs.keys() & declared.keys():
            operator = parse_operator(type(node.operator), changed)
            if (operator.used_inputs(), operator.output_names()) != (node.operator.used_inputs(), node.output_names):
                raise InvalidValueError(f"{node}: setting {', '.join(attrs)} would change its inputs or outputs")
            node.operator = operator
        node.attrs = changed

    def list_arguments(self) -> list[str]:
        """Name the variables that are not auxiliary states: data, weights and labels."""
        return [node.name for node in self._graph.arguments]

    def list_auxiliary_states(self) -> list[str]:
        """Name the variables that operators keep their state in, such as BatchNorm's statistics."""
        return [node.name for node in self._graph.auxiliary]

    def list_inputs(self) -> list[str]:
        """Name all variables."""
        return [node.name for node in self._graph.variables]

    def list_outputs(self) -> list[str]:
        """Name the outputs."""
        return [head.name for head in self._heads]

    def get_internals(self) -> "Symbol":
        """Return a group of all variables and of all outputs of each operator."""
        return Symbol([entry for node in self._graph.nodes for entry in node.outputs])

    def get_children(self) -> "Symbol | None":
        """Return a group of the direct inputs, or None if there are none."""
        inputs = [entry for node in dict.fromkeys(head.node for head in self._heads) for entry in node.inputs]
        return Symbol(inputs) if inputs else None

    def debug_str(self) -> str:
        """Describe the graph, node by node."""
        return describe(self._graph)

    def infer_shape(self, /, *args: object, **kwargs: object) -> Inferred:
        """Return the shapes of the arguments, outputs and auxiliary states, from those of some, by position or name.

        An extent of 0 is unknown. If any stays so, warn and return three Nones.
        """
        shapes = self._shapes(args, kwargs)
        return self._whole("shape", lambda entry: complete(shapes.get(entry)))

    def infer_shape_partial(self, /, *args: object, **kwargs: object) -> Inferred:
        """Do as `infer_shape`, but return 0 for an extent and () for a shape that stays unknown."""
        shapes = self._shapes(args, kwargs)
        return self._each(lambda entry: show_shape(shapes.get(entry)))

    def infer_type(self, /, *args: object, **kwargs: object) -> Inferred:
        """Do as `infer_shape`, for dtypes."""
        return self._whole("type", self._types(args, kwargs).get)

    def infer_type_partial(self, /, *args: object, **kwargs: object) -> Inferred:
        """Do as `infer_type`, but return None for each that stays unknown."""
        return self._each(self._types(args, kwargs).get)

    def _shapes(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[Entry, Partial]:
        return infer_shapes(self._graph, by_variable(self._graph, self._by_name(args, kwargs), parse_shape))

    def _types(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[Entry, type]:
        known = by_variable(self._graph, self._by_name(args, kwargs), parse_dtype)
        return {entry: dtype.type for entry, dtype in infer_dtypes(self._graph, known, None).items()}

    def _by_name(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Mapping[str, object]:
        if args and kwargs:
            raise InvalidValueError("arguments are given both by position and by name, expected one way")
        if len(args) > len(self._graph.arguments):
            raise InvalidValueError(f"{len(args)} arguments are given, but the symbol has {len(self._graph.arguments)}")
        return kwargs or dict(zip(self.list_arguments(), args, strict=False))

    def _each(self, found: Callable[[Entry], object]) -> Inferred:
        arguments, states = (map(Entry, nodes) for nodes in (self._graph.arguments, self._graph.auxiliary))
        return list(map(found, arguments)), list(map(found, self._heads)), list(map(found, states))

    def _whole(self, what: str, found: Callable[[Entry], object]) -> Inferred:
        entries = [*map(Entry, self._graph.variables), *self._heads]
        if unknown := [entry.name for entry in entries if found(entry) is None]:
            more = ", ..." if len(unknown) > 10 else ""
            warnings.warn(f"Cannot decide the {what} of {', '.join(unknown[:10])}{more}", stacklevel=3)
            return None, None, None
        return self._each(found)

    def bind(
        self,
        ctx: Context | None,
        args: Arrays,
        args_grad: Arrays = None,
        grad_req: Requests = "write",
        aux_states: Arrays = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """Return an executor that reads these very arrays, given in lists or by name. Labels may be left out."""
        _check_contexts(ctx, group2ctx)
        return _binding.bind(self._graph, args, args_grad, grad_req, aux_states)

    def simple_bind(
        self,
        ctx: Context | None,
        grad_req: Requests = "write",
        type_dict: Mapping[str, object] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **shapes: object,
    ) -> Executor:
        """Return an executor with arrays of zeros, whose shapes follow from `shapes`.

        It shares the auxiliary states of `shared_exec`, and its arguments in `shared_arg_names`.
        """
        _check_contexts(ctx, group2ctx)
        shared = {}
        if shared_exec is not None:
            names = shared_exec.arg_dict.keys() & (shared_arg_names or ())
            shared = shared_exec.aux_dict | {name: shared_exec.arg_dict[name] for name in names}
        gradients = shared_exec.grad_dict if shared_exec else {}
        return _binding.simple_bind(self._graph, shapes, type_dict or {}, grad_req, shared, gradients, stype_dict)

    def eval(self, ctx: Context | None = None, **arrays: NDArray) -> list[NDArray]:
        """Compute the outputs from an array for each variable."""
        return self.bind(ctx, arrays, aux_states=arrays).forward()

    def get_backend_symbol(self, backend: str) -> "Symbol":
        """Return a copy. Operators are fused as they run, so there is nothing to rewrite."""
        return self.copy()

    def optimize_for(self, backend: str, *args: object, **options: object) -> "Symbol":
        """Return a copy. Operators are fused as they run, so there is nothing to rewrite."""
        return self.copy()

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """Return the graph in the JSON of MXNet 1.9.1. Casts always stay."""
        return _json.write(self._graph)

    def save(self, fname: PathLike, remove_amp_cast: bool = True) -> None:
        """Write `tojson` to a file, whole or not at all."""
        with atomic_write(fname) as file:
            file.write(self.tojson().encode())


def _check_contexts(ctx: Context | None, group2ctx: Mapping[str, Context] | None) -> None:
    for context in (ctx, *(group2ctx or {}).values()):
        parse("ctx", context, Context | None)


def single_entry(name: str, symbol: object) -> Entry:
    if not isinstance(symbol, Symbol):
        raise InvalidTypeError(f"{name} is a {type(symbol).__name__}, expected a Symbol")
    if len(symbol._heads) != 1:
        raise InvalidValueError(f"{name} has {len(symbol._heads)} outputs, expected one; select it by index")
    return symbol._heads[0]


def apply(operator: str, /, *args: Any, **kwargs: Any) -> Symbol:
    """Apply the operator of that name, which is also the stem of the node's automatic name."""
    return _apply(find_operator(operator), operator, *args, **kwargs)


def _apply(
    definition: type[Operator],
    hint: str,
    /,
    *args: Any,
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
    out: None = None,
    **kwargs: Any,
) -> Symbol:
    if not isinstance(name, str | None):
        raise InvalidTypeError(f"{definition.name}: name is {name!r:.100}, expected a string")
    name = naming.current().get(name, hint.lower())
    try:
        listed, named, given = _sort_arguments(definition, args, kwargs)
        attrs = user_attrs(attr) | as_text(definition, given)
        if definition.is_variadic() and "num_args" in definition.attributes():
            attrs.setdefault("num_args", str(len(listed) + len(named)))
        operator = parse_operator(definition, attrs)
        inputs: list[Entry | None] = [*listed]
        inputs += [named.pop(key, None) for key in input_order(operator)[len(listed) :]]
        while inputs and inputs[-1] is None:
            inputs.pop()
        # As with arrays, an np operand gives an np result.
        kind = next((type(arg) for arg in (*args, *kwargs.values()) if isinstance(arg, Symbol) and arg._is_np), Symbol)
        return kind(call(name, attrs, operator, [*inputs, *named.values()]).outputs)
    except MXNetError as error:
        raise type(error)(f"{definition.name} {name!r}: {error}") from None


def _sort_arguments(
    definition: type[Operator], args: Sequence[object], kwargs: dict[str, object]
) -> tuple[list[Entry], dict[str, Entry], dict[str, object]]:
    """Tell apart the inputs in a variadic list, the inputs that have a name, and the attributes."""
    names, listed = definition.input_names(), []
    if definition.is_variadic():
        listed = [single_entry(f"input {position}", symbol) for position, symbol in enumerate(args)]
        names += [key for key, value in kwargs.items() if isinstance(value, Symbol)]
    else:
        parameters = [*names, *definition.attributes()]
        if len(args) > len(parameters):
            raise InvalidTypeError(f"it takes at most {len(parameters)} positional arguments, not {len(args)}")
        for key in kwargs.keys() & parameters[: len(args)]:
            raise InvalidTypeError(f"{key} is given twice")
        kwargs = dict(zip(parameters, args, strict=False)) | kwargs
    named = {key: single_entry(key, value) for key, value in kwargs.items() if key in names and value is not None}
    return listed, named, {key: value for key, value in kwargs.items() if key not in names}


def function(definition: type[Operator], name: str) -> Callable[..., Symbol]:
    """Return an operator's function on symbols, under one of its names."""

    def compose(*args: Any, **kwargs: Any) -> Symbol:
        return _apply(definition, name, *args, **kwargs)

    compose.__name__ = compose.__qualname__ = name
    compose.__doc__ = definition.__doc__
    return compose


def functions(prefix: str = "") -> dict[str, Callable[..., Symbol]]:
    """Return the functions of the operators whose name or alias begins with `prefix`, by the rest of that name."""
    return {name: function(definition, name) for name, definition in operators_by_name(prefix).items()}


for _name in [*OPERATOR_METHODS.split(), "expand_dims", "flatten", "reshape", "squeeze"]:
    setattr(Symbol, _name, function(find_operator(_name), _name))


def Group(symbols: Sequence[Symbol]) -> Symbol:
    """Make one symbol of the outputs of several."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise InvalidTypeError(f"symbols is {members!r:.100}, expected a list of one or more Symbols")
    return Symbol([head for member in members for head in member._heads])


def _runnable(graph: Graph, source: str) -> Symbol:
    if lacks := _json.unsupported(graph):
        raise UnsupportedError("\n  ".join([f"{source} needs what mxlite lacks:", *lacks]))
    return Symbol(graph.heads)


def read_graph(fname: PathLike) -> Graph:
    with open_to_read(fname) as file:
        return _json.read(file.read(), str(fname))


def load(fname: PathLike) -> Symbol:
    """Read a symbol file of any version of MXNet. An error lists all that it needs and mxlite lacks."""
    return _runnable(read_graph(fname), str(fname))


def load_json(json_str: str | bytes) -> Symbol:
    """Read a symbol from the content of a file."""
    if not isinstance(json_str, str | bytes):
        raise InvalidTypeError(f"json_str is a {type(json_str).__name__}, expected a string")
    return _runnable(_json.read(json_str, "the text"), "the symbol")
