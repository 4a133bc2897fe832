"""Functions whose gradient the user writes."""

from collections.abc import Callable, Sequence
from typing import Any

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime.config import UNRECORDED
from mxlite._runtime.dialect import as_nd, as_np
from mxlite.autograd._modes import is_recording
from mxlite.autograd._tape import Gradients, Node, as_arrays, handed_out, origin_of
from mxlite.errors import FailedCheckError, MXNetError


class Function:
    """A subclass defines `forward` and `backward` on NDArrays. An instance keeps the state of one call."""

    _is_used = False
    _saved: Sequence[Any] = ()
    _saved_kinds: Sequence[type[_core.ndarray] | None] = ()

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def backward(self, *output_grads: Any) -> Any:
        """Return a gradient for each input of `forward`."""
        raise NotImplementedError

    def save_for_backward(self, *args: Any) -> None:
        self._saved_kinds = list(map(_np_kind, args))
        self._saved = [_core.Saved(value) if isinstance(value, NDArray) else value for value in args]

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        name = type(self).__name__
        values = [load_saved(name, value) if isinstance(value, _core.Saved) else value for value in self._saved]
        return tuple(
            as_np(value, kind) if kind else value for value, kind in zip(values, self._saved_kinds, strict=True)
        )

    @saved_tensors.setter
    def saved_tensors(self, values: Sequence[Any]) -> None:
        self.save_for_backward(*values)

    def __call__(self, *inputs: NDArray) -> Any:
        name = type(self).__name__
        if self._is_used:
            raise FailedCheckError(f"{name} has been called already; make a new instance for each call")
        self._is_used = True
        with UNRECORDED:
            results = self.forward(*inputs)
        if not is_recording() or not any(map(origin_of, as_arrays(f"the input of {name}", inputs))):
            return results
        kind = next(filter(None, map(_np_kind, inputs)), None)
        backward = (lambda *grads: as_nd(self.backward(*as_np(grads, kind)))) if kind else self.backward
        outputs = record_custom(name, inputs, as_arrays(f"the result of {name}", results), backward)
        return outputs[0] if isinstance(results, NDArray) else type(results)(outputs)


def _np_kind(value: Any) -> type[_core.ndarray] | None:
    return type(_core.as_np(value)) if _core.is_np(value) else None


def load_saved(name: str, saved: _core.Saved) -> NDArray:
    if (array := saved.load()) is None:
        raise MXNetError(f"{name}: an array that its backward needs was overwritten; write to a copy")
    return array


def record_custom(
    name: str,
    inputs: Sequence[NDArray],
    results: Sequence[NDArray],
    backward: Callable[..., Any],
    is_loss: bool = False,
) -> list[NDArray]:
    """Return `results` as recorded arrays. `backward` takes the gradient of each, and returns one for each input.

    That of a loss runs even if no gradient reaches it.
    """
    outputs = [result.detach() for result in results]  # The user's own objects may be kept by `backward`.
    (_CustomLoss if is_loss else _CustomNode)(name, inputs, outputs, backward)
    return outputs


class _CustomNode(Node):
    __slots__ = ("_backward", "_name")

    def __init__(
        self, name: str, inputs: Sequence[NDArray], outputs: Sequence[NDArray], backward: Callable[..., Any]
    ) -> None:
        super().__init__(inputs, outputs)
        self._name, self._backward = name, backward

    def free(self) -> None:
        super().free()
        del self._backward

    def gradients(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        # The user's code gets copies, as it may write to them.
        pairs = zip(grads, self.outputs, strict=True)
        given = [zeros(spec) if grad is None else handed_out(grad, spec) for grad, spec in pairs]
        with UNRECORDED:
            found = as_arrays(f"the result of {self._name}.backward", self._backward(*given))
        shapes, expected = [grad.shape for grad in found], [spec and spec.shape for spec in self.specs]
        if shapes != expected:
            raise FailedCheckError(
                f"{self._name}.backward gave shapes {shapes}, expected those of the inputs, {expected}"
            )
        if not is_recording():
            return found
        # What it read is not on the tape, so a second derivative through it would silently lack terms.
        outputs = record_custom(f"the gradient of {self._name}", given, found, self._refuse)
        outputs[0]._origin[0].inputs += self.inputs
        return outputs

    def _refuse(self, *_: NDArray) -> None:
        raise MXNetError(f"{self._name} has no second derivative; write it with operators in place of a Function")


class _CustomLoss(_CustomNode):
    __slots__ = ()
    starts_gradient = True
