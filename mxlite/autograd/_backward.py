"""Walking the tape from results to variables."""

import heapq
from collections.abc import Callable, Collection, Sequence
from typing import Any

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime import Spec, calls
from mxlite._runtime.config import Override
from mxlite._runtime.sparse import densified
from mxlite.autograd import _calls, _tape
from mxlite.autograd._tape import Node, Origin, Variable, as_arrays, carried_spec, handed_out, in_dialect_of, origin_of
from mxlite.errors import FailedCheckError, InvalidValueError, MXNetError

_core.set_tape_hooks(_calls.record_call, _tape.record_write, _tape.record_view, _tape.record_assignment)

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
    with Override(recording=False, training=bool(train_mode)):
        walk = _Walk(_seeds(heads, head_grads))
        targets = {(node, 0) for node in walk.nodes if isinstance(node, Variable) and node.request != "null"}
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
    found: dict[Origin, NDArray] = {}
    with Override(recording=bool(create_graph), training=bool(train_mode)):
        walk = _Walk(_seeds(heads, head_grads))
        targets = []
        for index, variable in enumerate(variables := as_arrays("variables", variables)):
            origin = origin_of(variable)
            if origin is None or getattr(origin[0], "request", "") == "null":
                raise InvalidValueError(f"grad: variable {index} is not recorded; call its attach_grad() first")
            if origin[0] not in walk.nodes:
                raise InvalidValueError(f"grad: the heads do not depend on variable {index}")
            targets.append(origin)
        walk.run(set(targets), found.__setitem__, create_graph if retain_graph is None else retain_graph)
        pairs = zip(variables, targets, strict=True)
        return [in_dialect_of(like, handed_out(found[origin], like._spec)) for like, origin in pairs]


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


def _deliver(origin: Origin, grad: NDArray) -> None:
    variable = origin[0]
    assert isinstance(variable, Variable)
    if variable.request == "add":
        variable.grad += grad.astype(variable.grad.dtype, copy=False)
    elif not _core.move(grad, variable.grad):
        grad.copyto(variable.grad)
    variable.is_fresh = True


class _Walk:
    """One backward pass.

    Each waiting gradient has an NDArray object of its own. So one that is the sole owner of its storage is known to
    nobody else, and can be added to in place or handed over.
    """

    def __init__(self, seeds: Sequence[tuple[Origin, NDArray]]) -> None:
        self.nodes: dict[Node, int] = {node: 0 for (node, _), _ in seeds}  # With the number of uses still to come.
        self._grads: dict[Origin, NDArray] = {}
        unvisited = list(self.nodes)
        while unvisited:
            node = unvisited.pop()
            if node.is_freed:
                raise MXNetError(f"backward: {_FREED}")
            for source, _ in filter(None, node.inputs):
                if source not in self.nodes:
                    unvisited.append(source)
                self.nodes[source] = self.nodes.get(source, 0) + 1
        for origin, grad in seeds:
            self._add(origin, grad)

    def run(self, targets: Collection[Origin], receive: Callable[[Origin, NDArray], None], retains: bool) -> None:
        """Call `receive` for each target as soon as its gradient is complete."""
        useful = {node for node, _ in targets}
        for node in sorted(self.nodes, key=lambda node: node.age):
            if any(origin[0] in useful for origin in node.inputs if origin):
                useful.add(node)
        # Variables go first, as that frees memory; otherwise the newest node does.
        ready = [(_turn(node), node) for node, uses in self.nodes.items() if uses == 0]
        heapq.heapify(ready)
        while ready:
            _, node = heapq.heappop(ready)
            grads = [self._grads.pop((node, index), None) for index in range(len(node.outputs))]
            for index, spec in enumerate(node.outputs):
                if (node, index) in targets:
                    receive((node, index), zeros(spec) if (grad := grads[index]) is None else grad)
            wanted = [origin is not None and origin[0] in useful for origin in node.inputs]
            if any(wanted) and any(grad is not None for grad in grads):
                self._pass_on(node, grads, wanted)
            for source, _ in filter(None, node.inputs):
                self.nodes[source] -= 1
                if self.nodes[source] == 0:
                    heapq.heappush(ready, (_turn(source), source))
            if not retains and not isinstance(node, Variable):
                node.free()

    def _pass_on(self, node: Node, grads: list[NDArray | None], wanted: Sequence[bool]) -> None:
        for index, grad in enumerate(grads):
            if grad is not None and type(grad) is not NDArray and not node.takes_sparse_gradient:
                grads[index] = densified(grad)
        found = node.gradients(grads, wanted)
        grads.clear()
        for origin, grad, is_wanted in zip(node.inputs, found, wanted, strict=True):
            if origin and is_wanted and grad is not None:
                self._add(origin, grad)

    def _add(self, origin: Origin, grad: NDArray) -> None:
        grad = _own_object(grad, carried_spec(origin[0].outputs[origin[1]]))
        total = self._grads.get(origin)
        if total is None:
            self._grads[origin] = grad
        elif type(total) is NDArray and _core.is_sole_owner(total) and total._origin is None and grad._origin is None:
            total += grad
        else:
            self._grads[origin] = total + grad


def _turn(node: Node) -> tuple[bool, int]:
    return not isinstance(node, Variable), -node.age


def _own_object(grad: NDArray, spec: Spec) -> NDArray:
    if grad.shape != spec.shape:
        raise MXNetError(f"backward: a gradient has shape {grad.shape}, but its array has shape {spec.shape}")
    if grad.dtype != spec.dtype:
        converted: NDArray = grad.astype(spec.dtype)
        return converted
    alias = grad.detach()
    if _core.is_recording():
        alias._origin = grad._origin
    return alias
