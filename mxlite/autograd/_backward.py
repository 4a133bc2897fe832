"""Walking the tape from results to variables."""

from collections.abc import Sequence
from typing import Any

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime import Spec, calls
from mxlite._runtime.config import Override, settings
from mxlite._runtime.sparse import densified
from mxlite.autograd import _calls, _tape
from mxlite.autograd._tape import Origin, Variable, as_arrays, carried_spec, handed_out, in_dialect_of, origin_of
from mxlite.errors import FailedCheckError, InvalidValueError, MXNetError

_core.set_tape_hooks(_calls.record_call, _tape.record_write, _tape.record_view, _tape.record_assignment)
_core.set_tape_nodes(_calls.CallNode, Variable, _tape.ages)

_FREED = "an earlier backward pass has freed this graph. Give that one retain_graph=True, or record the calls again"


def backward(
    heads: NDArray | Sequence[NDArray],
    head_grads: NDArray | Sequence[NDArray | None] | None = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Compute the gradients of the recorded `heads`, and deliver them to the variables that they depend on.

    A head's own gradient is all ones unless `head_grads` gives it. The graph is freed unless `retain_graph`.
    """
    with _modes(False, train_mode):
        walk = _walk(_seeds(heads, head_grads))
        targets = {(node, 0) for node in walk.variables() if node.request != "null"}
        walk.run(targets, _deliver, retain_graph)


def grad(
    heads: NDArray | Sequence[NDArray],
    variables: NDArray | Sequence[NDArray],
    head_grads: NDArray | Sequence[NDArray | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """Return the gradients of `heads` with respect to `variables` as a list of new arrays, and change no `.grad`.

    With `create_graph` they are recorded in their turn, and `retain_graph` is the default.
    """
    found: dict[Origin, NDArray | None] = {}
    with _modes(create_graph, train_mode):
        walk = _walk(_seeds(heads, head_grads))
        targets = []
        for index, variable in enumerate(variables := as_arrays("variables", variables)):
            origin = origin_of(variable)
            if origin is None or origin[0].request == "null":
                raise InvalidValueError(f"grad: variable {index} is not recorded; call its attach_grad() first")
            if not walk.reaches(origin[0]):
                raise InvalidValueError(f"grad: the heads do not depend on variable {index}")
            targets.append(origin)
        walk.run(set(targets), found.__setitem__, create_graph if retain_graph is None else retain_graph)
        pairs = zip(variables, targets, strict=True)
        return [in_dialect_of(like, handed_out(_or_zeros(origin, found[origin]), like._spec)) for like, origin in pairs]


def _modes(records: bool, trains: bool) -> Override:
    """Return the settings of a backward pass. int8 is only for prediction: recorded calls did not use it either."""
    precision = settings().precision.replace("int8", "float32")
    return Override(recording=bool(records), training=bool(trains), precision=precision)


def _seeds(heads: object, head_grads: Any) -> list[tuple[Origin, NDArray]]:
    heads = as_arrays("heads", heads)
    grads = (
        [None] * len(heads) if head_grads is None else [head_grads] if isinstance(head_grads, NDArray) else head_grads
    )
    if len(grads) != len(heads):
        raise FailedCheckError(f"backward: there are {len(grads)} head gradients, expected {len(heads)}")
    seeds = []
    for head, given in zip(heads, grads, strict=True):
        if head._origin is None:
            raise MXNetError(
                "backward: the array is not recorded. Compute it inside `with autograd.record():`, "
                "from arrays that have had attach_grad() called"
            )
        (grad,) = as_arrays("head_grads", calls._ones(shape=head.shape, dtype=head.dtype) if given is None else given)
        if grad.size != head.size:
            if not head._origin[0].has_zero_gradient:
                raise InvalidValueError(f"backward: a head gradient has shape {grad.shape}, expected {head.shape}")
            grad = zeros(head._dense_spec)  # Scripts give any placeholder for a head that reads none.
        elif given is not None:
            # It may be some variable's `grad`, which the pass would overwrite while it is in use.
            grad = grad.copy().as_nd_ndarray()
        seeds.append((head._origin, grad if grad.shape == head.shape else densified(grad)._view(head.shape)))
    return seeds


def _deliver(origin: Origin, grad: NDArray | None) -> None:
    variable, grad = origin[0], _or_zeros(origin, grad)
    assert isinstance(variable, Variable)
    if variable.request == "add":
        variable.grad += grad.astype(variable.grad.dtype, copy=False)
    elif not _core.move(grad, variable.grad):
        grad.copyto(variable.grad)
    variable.is_fresh = True


def _walk(seeds: Sequence[tuple[Origin, NDArray]]) -> _core.Walk:
    walk = _core.Walk([origin for origin, _ in seeds], _conformed, densified)
    if walk.has_freed:
        raise MXNetError(f"backward: {_FREED}")
    for origin, grad in seeds:
        walk.seed(origin, grad)
    return walk


def _conformed(grad: NDArray, spec: Spec) -> NDArray:
    if grad.shape != spec.shape:
        raise MXNetError(f"backward: a gradient has shape {grad.shape}, but its array has shape {spec.shape}")
    converted: NDArray = grad.astype(carried_spec(spec).dtype, copy=False)
    return converted


def _or_zeros(origin: Origin, grad: NDArray | None) -> NDArray:
    return zeros(origin[0].outputs[origin[1]]) if grad is None else grad
