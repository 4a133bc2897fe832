"""The node that calls a function of `mxlite.np`. Its shapes and dtypes are what that function gives on samples."""

import ast
import copy
import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy

from mxlite import autograd, np
from mxlite._core import NDArray
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Shape
from mxlite._runtime.attributes import parse, plain
from mxlite._runtime.operator import REQUIRED, Attribute
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError
from mxlite.symbol._attributes import MAX_OUTPUTS
from mxlite.symbol._graph import ControlFlow, Graph, Partial

_MAX_SAMPLE = 2**28  # Elements. Inference leaves larger shapes open.
_TRIAL_SHAPES = [(2, 2), (6,), (6, 6, 6), (2, 2, 2, 2), (1, 1, 1)]
_WORD = re.compile(r"[A-Za-z]\w*")
_CONSTANTS = {"None": None, "True": True, "true": True, "False": False, "false": False}
# What NumPy raises about bad arguments. A file may hold any.
_REFUSALS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError)


def _value(name: str, text: str) -> Any:
    """Read an attribute: a number, a word, or tuples of them."""
    if name == "dtype":
        return parse(name, text, DType | None)
    if name in ("subscripts", "msg"):
        return text
    if _WORD.fullmatch(text):
        return float(text) if text in ("inf", "nan") else _CONSTANTS.get(text, text)
    try:
        return -math.inf if text == "-inf" else plain(ast.literal_eval(text[:10_000]))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise InvalidValueError(f"{name} is {text!r:.100}, expected a number, a word or a tuple") from None


class NumpyNode(ControlFlow):
    """A subclass has one function. Its positional-only parameters are the inputs, and the others the attributes."""

    aliases, subgraphs = (), ()
    function: ClassVar[Callable[..., Any]]
    # It takes what the function takes, with shapes for arrays. Without one, a sample tells.
    shape_rule: ClassVar[Callable[..., Shape] | None] = None
    output_count: ClassVar[Callable[[Mapping[str, Any]], int]] = staticmethod(lambda options: 1)
    more_attributes: ClassVar[Mapping[str, Any]] = {}  # The defaults of those that it takes as `**keywords`.
    broadcasts: ClassVar[bool] = False
    may_give_views: ClassVar[bool] = False

    def __init__(self, **texts: str) -> None:
        declared = self.attributes()
        self.options = {name: attribute.default for name, attribute in declared.items()}
        self.options |= {name: _value(name, text) for name, text in texts.items()}
        for name in self.options:
            if name not in declared or self.options[name] is REQUIRED:
                raise InvalidTypeError(f"the attribute {name} is {'required' if name in declared else 'unknown'}")
        try:
            self._count = range(type(self).output_count(self.options)).stop
        except TypeError:
            self._count = 0
        if not 0 < self._count <= MAX_OUTPUTS:
            raise InvalidValueError(f"its attributes are {texts!r:.200}, which give no valid number of outputs")
        del self.options["ctx"], self.options["num_args"]
        # Inference visits a node several times.
        self.shapes, self.dtypes = functools.lru_cache(64)(self._shapes), functools.lru_cache(8)(self._dtypes)

    @classmethod
    @functools.cache
    def attributes(cls) -> Mapping[str, Attribute]:
        own = {
            name: Attribute(str, REQUIRED if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(cls.function).parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }
        more = {"ctx": None, "num_args": None, **cls.more_attributes}
        return own | {name: Attribute(str, default) for name, default in more.items()}

    def attach(self, subgraphs: Sequence[Graph], input_count: int) -> None:
        """Take nothing: the function stands in for a graph."""

    def output_names(self) -> list[str]:
        return ["output"] if self._count == 1 else [f"output{index}" for index in range(self._count)]

    def expand(self, *inputs: NDArray) -> list[NDArray]:
        try:
            results = self._call([array._as(np.ndarray) for array in inputs])
        except MXNetError:
            raise
        except _REFUSALS as error:
            raise InvalidValueError(str(error)) from error
        if len(results) != self._count:
            raise InvalidValueError(f"it gives {len(results)} outputs, but its attributes say {self._count}")
        # The arrays of a graph are contiguous, and share no memory.
        return [(each.copy() if self.may_give_views or each._spec.strides else each)._as(NDArray) for each in results]

    def _call(self, arrays: Sequence[Any]) -> list[Any]:
        """As in MXNet, fractions have the widest floating-point dtype among the inputs, or else float32."""
        found = type(self).function(*arrays, **self.options)
        parts = found if isinstance(found, list | tuple) else [found]
        results = [(part if hasattr(part, "_as") else np.asarray(part))._as(np.ndarray) for part in parts]
        if (dtype := self.options.get("dtype")) is not None:
            return [result.astype(dtype, copy=False) for result in results]
        if all(result.dtype == FLOAT32 for result in results):
            return results
        wanted = max((array.dtype for array in arrays if array.dtype.kind == "f"), default=FLOAT32)
        if self.broadcasts and results[0].dtype == "f2" != wanted:  # NumPy computes on bytes in float16.
            return self._call([array.astype(wanted) for array in arrays])
        return [result.astype(wanted, copy=False) if result.dtype.kind == "f" else result for result in results]

    def _on_samples(self, shapes: Sequence[Shape], dtypes: Sequence[Any]) -> list[NDArray]:
        node = copy.copy(self)
        if "ddof" in self.options:  # It changes no shape, and NumPy warns if a sample has too few elements for it.
            node.options = self.options | {"ddof": 0}
        with autograd.pause(), numpy.errstate(all="ignore"):
            return node.expand(*map(self.sample, shapes, dtypes))

    @staticmethod
    def sample(shape: Shape, dtype: Any) -> Any:
        """Return values that the function accepts."""
        return np.zeros(shape, dtype)

    def _shapes(self, inputs: tuple[Any, ...]) -> list[Partial | None]:
        outputs: list[Partial | None] = [None] * self._count
        if None in inputs or self.has_dynamic_shape:
            return [*inputs, *outputs]
        if self.broadcasts:
            return [*inputs, _broadcast(inputs)]
        if any(None in shape or math.prod(shape) > _MAX_SAMPLE for shape in inputs):
            return [*inputs, *outputs]
        if rule := type(self).shape_rule:
            try:
                shape = rule(*inputs, **self.options)
            except _REFUSALS as error:
                raise InvalidValueError(str(error)) from None
            if any(isinstance(extent, str | bytes | float | complex | tuple | list) for extent in shape):
                raise InvalidValueError(f"its attributes give the shape {shape!r:.100}, expected integers")
            return [*inputs, shape]
        return [*inputs, *(result.shape for result in self._on_samples(inputs, [FLOAT32] * len(inputs)))]

    def _dtypes(self, inputs: tuple[DType | None, ...], default: DType | None) -> list[DType | None]:
        known = [dtype for dtype in inputs if dtype is not None]
        if inputs and not known and default is None:
            return []
        usual = max((dtype for dtype in known if dtype.kind == "f"), default=FLOAT32)
        filled = [usual if dtype is None else dtype for dtype in inputs]
        own = self.options.get("dtype")
        for shape in _TRIAL_SHAPES if own is None and not self.is_random else ():
            try:
                results = self._on_samples([shape] * len(filled), filled)
            except MXNetError:
                continue
            return [*filled, *(numpy.dtype(result.dtype) for result in results)]
        # No made-up shape suits it, or a sample would use up random numbers.
        kept = usual if self.is_random or not filled else filled[0]
        return [*filled, *[kept if own is None else numpy.dtype(own)] * self._count]


def _broadcast(shapes: Sequence[Partial]) -> Partial:
    extents = []
    for axis in range(-max(map(len, shapes)), 0):
        found = {shape[axis] for shape in shapes if len(shape) >= -axis}
        if len(sizes := found - {1, None}) > 1:
            raise InvalidValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        extents.append(sizes.pop() if sizes else None if None in found else 1)
    return tuple(extents)


def spelled(name: str, function: Callable[..., Any], **traits: Any) -> type[NumpyNode]:
    """Return the definition of the nodes called `name`. `traits` override members of `NumpyNode`."""
    inputs = []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            inputs.append(f"*{key}")
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            inputs.append(key if parameter.default is parameter.empty else f"{key}?")
    members = {key: staticmethod(value) if callable(value) else value for key, value in traits.items()}
    return type(name, (NumpyNode,), {"name": name, "inputs": tuple(inputs), "function": function, **members})
