"""MXNet's custom operators: Python classes that `nd.Custom` and `sym.Custom` run by name."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import numpy as np

from mxlite import _core, autograd
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime import DTYPES, Argument, DType, Shape, Spec, canonical
from mxlite._runtime.attributes import parse, plain
from mxlite._runtime.operator import REQUIRED, find_operator, operators_by_name
from mxlite._runtime.sparse import from_parts
from mxlite.autograd._function import load_saved, record_custom
from mxlite.autograd._tape import origin_of
from mxlite.context import cpu
from mxlite.errors import (
    FailedCheckError,
    InvalidTypeError,
    InvalidValueError,
    MXNetError,
    UnsupportedError,
    suggestion,
)

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "OperatorArguments",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]


class CustomOp:
    """The computation. Its methods fill `out_data` and `in_grad`, usually through `assign`."""

    def forward(self, is_train: bool, req: Sequence[str], in_data: Any, out_data: Any, aux: Any) -> None:
        raise UnsupportedError(f"{type(self).__name__} does not define forward")

    def backward(self, req: Sequence[str], out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
        """By default, leave the gradients at zero."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Write `src` to `dst`, add it, or do nothing, as the request says."""
        if req != "null":
            dst[:] = dst + dst._as_value(src) if req == "add" else src


class CustomOpProp:
    """Describes an operator, and makes it. Its constructor gets the call's attributes as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: list[Any]) -> tuple[Any, ...]:
        """Return the shapes of the arguments, the outputs and the auxiliary states. An unknown one is empty."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> tuple[Any, ...]:
        """Return the dtypes of the arguments, the outputs and the auxiliary states."""
        return in_type, [in_type[0]] * len(self.list_outputs()), [in_type[0]] * len(self.list_auxiliary_states())

    def infer_storage_type(self, in_stype: list[str]) -> tuple[Any, ...]:
        """Return the storage types of the arguments, the outputs and the auxiliary states. Only the outputs' count."""
        return in_stype, ["default"] * len(self.list_outputs()), ["default"] * len(self.list_auxiliary_states())

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> tuple[Any, ...]:
        """Return the same five lists. The fourth decides the storage types of `in_grad`."""
        return ograd_stype, in_stype, out_stype, igrad_stype, aux_stype

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """Return those of the numbers whose arrays `backward` reads. The others are not kept."""
        return [*out_grad, *in_data, *out_data]

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return CustomOp()


_Prop = TypeVar("_Prop", bound=type[CustomOpProp])

_registry: dict[str, Callable[..., CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """Let `op_type=reg_name` stand for the decorated subclass of `CustomOpProp`."""

    def add(prop: _Prop) -> _Prop:
        _registry[reg_name] = prop
        return prop

    return add


def get_all_registered_operators() -> list[str]:
    """Name the built-in operators. All the custom ones are `Custom`."""
    return sorted(["Custom", *operators_by_name()])


class OperatorArguments(NamedTuple):
    """The number of an operator's inputs and attributes, their names, and their types as MXNet writes them."""

    narg: int
    names: list[str]
    types: list[str]


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """Describe the inputs and then the attributes of a built-in operator."""
    if op_name == "Custom":
        return OperatorArguments(2, ["data", "op_type"], ["NDArray-or-Symbol[]", "string"])
    definition = find_operator(op_name)
    kinds = {
        name.strip("*?"): "NDArray-or-Symbol[]" if "*" in name else "NDArray-or-Symbol" for name in definition.inputs
    }
    for name, (annotation, default) in definition.attributes().items():
        need = "required" if default is REQUIRED else f"optional, default={plain(default)!r}"
        kinds[name] = f"{_type_text(annotation)}, {need}"
    return OperatorArguments(len(kinds), list(kinds), list(kinds.values()))


def _type_text(annotation: Any) -> str:
    origin, members = get_origin(annotation), get_args(annotation)
    if annotation == DType or origin is Literal:
        return f"{{{', '.join(map(repr, sorted(members if origin is Literal else map(str, DTYPES))))}}}"
    if origin in (Union, UnionType):
        return f"{_type_text(members[0])} or None"
    if origin is tuple:
        return "Shape(tuple)" if members[0] is int else f"tuple of <{_type_text(members[0])}>"
    return {int: "int", bool: "boolean", float: "float", Argument: "float"}.get(annotation, "string")


def _stypes(arrays: Sequence[NDArray]) -> list[str]:
    return [array.stype for array in arrays]


def _zeros(spec: Spec, stype: str) -> NDArray:
    if parse("a storage type", stype, Literal["default", "csr", "row_sparse"]) == "default":
        return zeros(spec)
    return from_parts(canonical.no_entries(stype, spec.shape, spec.dtype))


class _Runner:
    """One use of a custom operator. Its `CustomOp` serves the next call too, unless backward still needs it."""

    def __init__(self, op_type: str, attributes: Mapping[str, object]) -> None:
        if op_type not in _registry:
            hint = suggestion(str(op_type), _registry)
            raise InvalidValueError(f"no custom operator is registered as {op_type!r}; import its module first.{hint}")
        self.name = op_type
        with self._users_code("the constructor"):
            self.prop = _registry[op_type](**{key: str(value) for key, value in attributes.items()})
        self.arguments, self.states = list(self.prop.list_arguments()), list(self.prop.list_auxiliary_states())
        self.outputs = list(self.prop.list_outputs())
        self._kept: tuple[list[Spec], CustomOp, Callable[[], object]] | None = None

    @contextlib.contextmanager
    def _users_code(self, method: str) -> Iterator[None]:
        """As in MXNet, whatever goes wrong in the user's classes is an `MXNetError`."""
        try:
            yield
        except MXNetError:
            raise
        except Exception as error:
            raise MXNetError(f"{self.name}: {method} raised {error!r}") from error

    def shapes(self, arguments: Sequence[Shape]) -> list[Shape]:
        """Return the shapes of the arguments, the states and the outputs."""
        with self._users_code("infer_shape"):
            found = self._in_order("infer_shape", self.prop.infer_shape(list(map(list, arguments))))
            return [tuple(map(int, shape)) for shape in found]

    def dtypes(self, arguments: Sequence[DType]) -> list[DType]:
        with self._users_code("infer_type"):
            found = self._in_order("infer_type", self.prop.infer_type([dtype.type for dtype in arguments]))
            return list(map(np.dtype, found))

    def _new_outputs(self, specs: Sequence[Spec], arguments: Sequence[NDArray]) -> list[NDArray]:
        with self._users_code("infer_storage_type"):
            stypes = self._in_order("infer_storage_type", self.prop.infer_storage_type(_stypes(arguments)))
            return list(map(_zeros, specs, stypes[len(self.arguments) + len(self.states) :]))

    def _in_order(self, method: str, answer: Sequence[Any]) -> list[Any]:
        arguments, outputs, states = (*answer, ())[:3]
        counts = len(arguments), len(outputs), len(states)
        if counts != (expected := (len(self.arguments), len(self.outputs), len(self.states))):
            raise FailedCheckError(f"{self.name}: {method} gave lists of {counts} items, expected {expected}")
        return [*arguments, *states, *outputs]

    def __call__(self, *inputs: NDArray) -> list[NDArray]:
        names, count = self.arguments + self.states, len(self.arguments)
        if len(inputs) != len(names) or not all(isinstance(array, NDArray) for array in inputs):
            raise InvalidTypeError(f"{self.name}: expected an NDArray for each of {', '.join(names)}")
        specs = [array._dense_spec for array in inputs]
        shapes, dtypes = [spec.shape for spec in specs[:count]], [spec.dtype for spec in specs[:count]]
        inferred = list(map(Spec, self.shapes(shapes), self.dtypes(dtypes)))
        for name, given, wanted in zip(names, specs, inferred, strict=False):
            if given.shape != wanted.shape:
                raise InvalidValueError(f"{self.name}: {name} has shape {given.shape}, expected {wanted.shape}")
        if self._kept is not None and self._kept[0] == specs and self._kept[2]() is None:
            op = self._kept[1]
        else:
            with self._users_code("create_operator"):
                op = self.prop.create_operator(cpu(), list(map(list, shapes)), [dtype.type for dtype in dtypes])

        arguments, states = [array.detach() for array in inputs[:count]], list(inputs[count:])
        is_train = autograd.is_training()
        with autograd.pause(is_train), self._users_code("forward"):
            made = [spec._replace(shape=spec.shape or (1,)) for spec in inferred[len(names) :]]
            outputs = self._new_outputs(made, arguments)
            op.forward(is_train=is_train, req=["write"] * len(outputs), in_data=arguments, out_data=outputs, aux=states)
        self._kept = specs, op, lambda: None
        if not autograd.is_recording() or not any(map(origin_of, inputs[:count])):
            return outputs
        backward = self._backward(op, arguments, outputs, states)
        self._kept = specs, op, weakref.ref(backward)
        is_loss = not getattr(self.prop, "need_top_grad_", True)  # A subclass may not have called the constructor.
        return record_custom(self.name, inputs[:count], outputs, backward, is_loss)

    def _backward(
        self, op: CustomOp, arguments: list[NDArray], outputs: list[NDArray], states: list[NDArray]
    ) -> Callable[..., list[NDArray]]:
        count, arrays = len(arguments), [*arguments, *outputs]
        numbers = list(range(len(arrays) + len(outputs)))
        read = self.prop.declare_backward_dependency(
            numbers[len(arrays) :], numbers[:count], numbers[count : len(arrays)]
        )
        saved = [_core.Saved(array) if number in read else None for number, array in enumerate(arrays)]
        specs, stypes = [array._dense_spec for array in arguments], _stypes(arrays)

        def backward(*out_grad: NDArray) -> list[NDArray]:
            values = [kept and load_saved(self.name, kept) for kept in saved]
            with self._users_code("infer_storage_type_backward"):
                known = _stypes(out_grad), stypes[:count], stypes[count:], ["default"] * count, _stypes(states)
                found = self.prop.infer_storage_type_backward(*known)[3]
                in_grad = [_zeros(spec, stype) for spec, stype in zip(specs, found, strict=True)]
            given = {"in_data": values[:count], "out_data": values[count:], "aux": states}
            with self._users_code("backward"):
                op.backward(req=["write"] * count, out_grad=list(out_grad), in_grad=in_grad, **given)
            return in_grad

        return backward
