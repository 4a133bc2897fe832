"""The tape: a graph whose nodes are recorded calls, and whose leaves are the arrays that collect gradients.

An array on the tape has an `_origin`: the node that made it, and which of its outputs it is. Nodes point to those of
their inputs, and never to arrays that have an origin, so the graph has no cycles and dies with its last array.

A backward pass carries float16 as float32, in gradients and in all that rules read, and rounds once, as it delivers.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import Spec, calls
from mxlite._runtime.attributes import parse
from mxlite._runtime.config import UNRECORDED
from mxlite._runtime.sparse import densified
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, MXNetError

Origin: TypeAlias = "tuple[Node, int]"
Gradients: TypeAlias = Sequence[NDArray | None]  # None stands for zeros.

ages = itertools.count()  # Inputs are older than what is made of them.
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


class Node:
    """A recorded step. Once backward has freed it, its outputs count as constants."""

    __slots__ = ("age", "inputs", "is_freed", "outputs", "specs")

    request = "write"  # Only a variable can refuse its gradient.

    def __init__(self, inputs: Sequence[NDArray | None], outputs: Sequence[NDArray]) -> None:
        self.age = next(ages)
        self.inputs: Sequence[Origin | None] = [None if array is None else origin_of(array) for array in inputs]
        self.specs: list[Spec | None] = dense_specs(inputs)
        self.outputs: list[Spec] = dense_specs(outputs)
        self.is_freed = False
        for origin in self.inputs:  # This node may close a cycle, as by a write to a variable's gradient.
            _core.track_history(origin)
        for index, array in enumerate(outputs):
            array._origin = (self, index)

    @property
    def has_zero_gradient(self) -> bool:
        """Whether nothing flows back through it, whatever its outputs' gradients are."""
        return False

    @property
    def starts_gradient(self) -> bool:
        """Whether something flows back from it even if its outputs have no gradients."""
        return False

    @property
    def takes_sparse_gradient(self) -> bool:
        return False

    def gradients(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        """Return the inputs' gradients from the outputs', of which one is there unless it `starts_gradient`."""
        raise NotImplementedError

    def free(self) -> None:
        self.inputs, self.is_freed = (), True


class Variable(Node):
    """A leaf, and the array that receives its gradient."""

    __slots__ = ("grad", "is_fresh", "request")

    def __init__(self, array: NDArray, grad: NDArray, request: str) -> None:
        super().__init__([], [array])
        self.grad, self.request = grad, request
        _core.track_history(grad._origin)
        self.is_fresh = False  # Backward sets it, and a trainer clears it once it has used the gradient.


class Linear(Node):
    """A step with one input and one output, whose gradient is a function of the output's alone."""

    __slots__ = ("_transpose",)

    def __init__(self, source: NDArray, result: NDArray, transpose: Callable[[NDArray], NDArray]) -> None:
        super().__init__([source], [result])
        self._transpose = transpose

    def gradients(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        return [self._transpose(grad) for grad in grads if grad is not None]


def origin_of(array: NDArray) -> "Origin | None":
    origin: Origin | None = array._origin
    return None if origin is None or origin[0].is_freed else origin


def dense_specs(arrays: Sequence[NDArray | None]) -> list[Any]:
    return [None if array is None else array._dense_spec for array in arrays]


def overwritten(name: str, subject: str) -> MXNetError:
    return MXNetError(
        f"the gradient of {name} needs its {subject}, which was overwritten after the call was recorded. "
        "Call backward before that write, or write to a copy"
    )


def holds_recorded(value: object) -> bool:
    """Tell whether `value` is a recorded array, or nested lists that hold one."""
    if isinstance(value, list | tuple):
        return any(map(holds_recorded, value))
    return isinstance(value, NDArray) and origin_of(value) is not None


def carried_spec(spec: Spec) -> Spec:
    """Return the spec that stands for `spec` within a backward pass."""
    return spec._replace(dtype=_SINGLE) if spec.dtype == _HALF else spec


def carried(array: NDArray) -> NDArray:
    """Return the array that stands for `array` within a backward pass."""
    return array.astype(_SINGLE) if array.dtype is np.float16 else array


def handed_out(grad: NDArray, spec: Spec) -> NDArray:
    """Return a copy of the gradient of an array of `spec`, in that array's dtype."""
    return grad.astype(_HALF) if spec.dtype == _HALF else grad.copy()


def in_dialect_of(like: NDArray, array: NDArray) -> NDArray:
    """Return `array` as an np array if `like` is one. Within a backward pass, all are nd's."""
    return densified(array)._as(type(_core.as_np(like))) if _core.is_np(like) else array


def variable_of(array: NDArray) -> Variable | None:
    origin = array._origin
    return origin[0] if origin is not None and isinstance(origin[0], Variable) else None


def as_arrays(name: str, given: object) -> list[NDArray]:
    arrays: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    for array in arrays:
        if not isinstance(array, NDArray):
            raise InvalidTypeError(f"{name} holds a {type(array).__name__}, expected NDArrays")
    return arrays


def mark_variables(
    variables: NDArray | Sequence[NDArray],
    gradients: NDArray | Sequence[NDArray],
    grad_reqs: str | Sequence[str] = "write",
) -> None:
    """Let `backward` 'write' or 'add' the gradient of each variable to its array in `gradients`, or with 'null' not."""
    variables, gradients = as_arrays("variables", variables), as_arrays("gradients", gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    if not len(variables) == len(gradients) == len(requests):
        counts = f"{len(variables)} variables, {len(gradients)} gradients and {len(requests)} requests"
        raise FailedCheckError(f"mark_variables: there are {counts}, expected as many of each")
    for array, grad, request in zip(variables, gradients, requests, strict=True):
        if grad.shape != array.shape:
            raise InvalidValueError(f"mark_variables: a gradient has shape {grad.shape}, expected {array.shape}")
        Variable(array, grad, parse("grad_req", request, Literal["write", "add", "null"]))


def _refuse_write(subject: str, destination: NDArray, is_whole: bool = True) -> None:
    advice = "Compute a new array, as in `y = y + x` or with nd.concat or nd.where, or write under `autograd.pause()`"
    if origin_of(destination):
        raise MXNetError(f"{subject}: a recorded array cannot be overwritten while recording. {advice}")
    if not is_whole or _core.is_view(destination):
        raise MXNetError(
            f"{subject}: recorded values cannot be written into part of an array, or one with views. {advice}"
        )


def record_write(subject: str, results: Any, destinations: list[NDArray], adds: bool) -> None:
    """Finish a recorded call that has `out=`, which the core has run without it."""
    for result, destination in zip(as_arrays("out", results), destinations, strict=True):
        if origin_of(result) or origin_of(destination):
            _refuse_write(subject, destination)
        result = destination + result if adds else result
        with UNRECORDED:
            result.copyto(destination)
        if origin_of(result):
            is_stepped = result._spec.dtype.kind == "f" and destination._spec.dtype.kind in "iub"
            Linear(result, destination, calls.zeros_like if is_stepped else lambda grad: grad)


def record_assignment(array: NDArray, key: object, value: object) -> bool:
    """Serve `array[key] = value` if it concerns the tape, and tell whether it did."""
    if not origin_of(array) and not (isinstance(value, NDArray) and origin_of(value)):
        return False
    _refuse_write("assignment", array, is_whole=key is ... or (isinstance(key, slice) and key == slice(None)))
    assert isinstance(value, NDArray)
    value = value._view((1,) * (array.ndim - value.ndim) + value.shape)
    (calls.broadcast_like(value, array) if array.ndim else value).copyto(array)
    return True


def record_view(base: NDArray, keys: tuple[Any, ...], view: NDArray) -> None:
    """Record that `view` is `base[keys[0]]`, or without a key that it is `base` reshaped."""
    if origin_of(base):
        spec, keys = carried_spec(base._dense_spec), frozen(keys)
        kind = _core.ndarray if _core.is_np(base) else NDArray
        Linear(base, view, lambda grad: _placed(grad, spec, kind, *keys) if keys else grad._view(spec.shape))


def frozen(key: Any) -> Any:
    """Return `key` with integers in place of the arrays that stand for them, which could change before backward."""
    if isinstance(key, tuple):
        return tuple(map(frozen, key))
    if isinstance(key, slice):
        return slice(frozen(key.start), frozen(key.stop), frozen(key.step))
    return key if key is None or key is ... else operator.index(key)


def _placed(part: NDArray, spec: Spec, kind: type[NDArray], key: Any) -> NDArray:
    """Return zeros with `part` at `key`, which is read as arrays of type `kind` read it."""
    whole = _core.empty(spec)
    with UNRECORDED:
        whole._as(kind)[...] = 0
        whole._as(kind)[key] = part
    if origin_of(part) and _core.is_recording():
        Linear(part, whole, lambda grad: grad._as(kind)[key]._as(NDArray))
    return whole
