"""Applying an optimizer to Gluon's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._runtime.dialect import as_nd
from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, TrainingError, UnsupportedError
from mxlite.gluon._parameter import Parameter
from mxlite.gluon._parameter_dict import ParameterDict
from mxlite.kvstore import KVStore
from mxlite.optimizer import Optimizer, Updater, create


def _listed(params: Any) -> list[Parameter]:
    """Return each parameter once. Those of a dict come in the order of their names, which numbers their states."""
    if isinstance(params, Mapping | ParameterDict):
        params = [params[name] for name in sorted(params.keys())]
    if not isinstance(params, list | tuple):
        raise InvalidTypeError(f"params is of type {type(params).__name__}, expected a list or dict of Parameters")
    for param in params:
        if not isinstance(param, Parameter):
            raise InvalidTypeError(f"params has an item of type {type(param).__name__}, expected only Parameters")
    return list({id(param): param for param in params}.values())


class Trainer:
    """Updates `params` from their gradients, with an optimizer or the name of one and its `optimizer_params`.

    Where a parameter has a copy for each of several contexts, their gradients are summed, and all get the same
    update. That needs no store, so `kvstore` need only be a local one. With None, the caller must do the summing.
    With `update_on_kvstore=False`, `step` leaves the sum in each context's gradient.
    """

    _sums_grads = True
    _sums_in_place = False
    _owes_sums = False  # The next update is to sum the gradients, and leave them as they are.

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: Optimizer | str,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: KVStore | str | None = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _listed(params)
        contexts = [param.list_ctx() for param in self._params]
        for param, own in zip(self._params, contexts, strict=True):
            if own != contexts[0]:
                raise FailedCheckError(f"{param.name} is on {own}, but {self._params[0].name} is on {contexts[0]}")
        self._has_copies = any(len(own) > 1 for own in contexts)
        self._sums_grads, self._sums_in_place = bool(kvstore), update_on_kvstore is False
        if kvstore and not isinstance(kvstore, KVStore):
            KVStore(kvstore)  # It refuses a distributed type.
        if compression_params and self._has_copies:
            raise UnsupportedError("mxlite does not compress gradients; leave out compression_params")
        self._optimizer = create(optimizer, **optimizer_params or {})
        self._optimizer.param_dict = dict(enumerate(self._params))
        keys = {id(params[key]): key for key in params} if isinstance(params, Mapping | ParameterDict) else {}
        self._updater = Updater(self._optimizer, [str(keys[id(param)]) for param in self._params if keys])
        self._scale = self._optimizer.rescale_grad

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An optimizer is copied and pickled without the parameters, whose multipliers it reads."""
        vars(self).update(state)
        self._optimizer.param_dict = dict(enumerate(self._params))

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters, from their gradients divided by `batch_size`. Call it after `backward`.

        A gradient that no `backward` has written since the last step is an error, unless `ignore_stale_grad`
        says to leave its parameter as it is.
        """
        self._rescale(batch_size)
        self._allreduce_grads()
        self._update(ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """Give each context the sum of all contexts' gradients. With `update` it makes a `step`."""
        self._allreduce_grads()
        if self._owes_sums:
            self._sum_in_place()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Do the rest of a `step`, after `allreduce_grads` and any change to the gradients, such as clipping."""
        self._rescale(batch_size)
        self._update(ignore_stale_grad)

    def save_states(self, fname: PathLike) -> None:
        """Write the optimizer's states, settings and schedule to a file, whole or not at all."""
        self._updater.save(fname, dump_optimizer=True)

    def load_states(self, fname: PathLike) -> None:
        """Restore what `save_states` wrote, for the same parameters and the same kinds of optimizer and scheduler."""
        weights = [None if param._data is None else param._copies()[0] for param in self._params]
        by_name = dict(zip(self._updater.names, self._params, strict=False))
        self._updater.load(fname, dict(enumerate(weights)))
        if by_name:
            self._params = [by_name[name] for name in self._updater.names]
            self._optimizer.param_dict = dict(enumerate(self._params))

    def _rescale(self, batch_size: float) -> None:
        if not batch_size:
            raise InvalidValueError(f"batch_size is {batch_size}, but the gradients are divided by it")
        self._optimizer.rescale_grad = self._scale / batch_size

    def _sum_in_place(self) -> None:
        self._owes_sums = False
        for grads in (_grads(param) for param in self._params if param.grad_req != "null"):
            _spread(nd.add_n(*grads), grads)

    # Subclasses written for MXNet replace these two halves of a step.

    def _allreduce_grads(self) -> None:
        self._owes_sums = self._has_copies and self._sums_grads
        if self._owes_sums and self._sums_in_place:
            self._sum_in_place()

    def _update(self, ignore_stale_grad: bool = False) -> None:
        sums_grads, self._owes_sums = self._owes_sums, False
        # Nothing changes until every gradient is known to be usable.
        indices, copies, grads, used = [], [], [], []
        for index, param in enumerate(self._params):
            if param.grad_req == "null":
                continue
            weights = param._copies()
            stale = [weight for weight in weights if not weight._fresh_grad]
            if stale and not ignore_stale_grad:
                raise TrainingError(
                    f"the gradient of {param.name} is stale: no backward has written it since the last step. "
                    "Call backward first. If the loss is meant not to depend on it, pass ignore_stale_grad=True "
                    "to leave it unchanged, or set its grad_req to 'null'"
                )
            if len(stale) == len(weights):
                continue
            fresh = [grad for weight, grad in zip(weights, _grads(param), strict=True) if weight._fresh_grad]
            if len(fresh) > 1 and not sums_grads:
                _check_equal(param, fresh)
            indices.append(index)
            used += weights
            copies.append(as_nd(param.list_data()) if param._overrides("list_data") else weights)
            grads.append(nd.add_n(*fresh) if sums_grads else fresh[0])
        self._updater(indices, grads, [weights[0] for weights in copies])
        for weight in used:
            weight._fresh_grad = False
        for weights in copies if self._has_copies else ():
            _spread(weights[0], weights[1:])


def _grads(param: Parameter) -> Any:
    return as_nd(param.list_grad()) if param._overrides("list_grad") else param._grads()


def _check_equal(param: Parameter, grads: Sequence[nd.NDArray]) -> None:
    first, *others = (grad.asnumpy() for grad in grads)
    if not all(np.allclose(other, first, 1e-4, 1e-5 * np.abs(first).max(initial=0), True) for other in others):
        raise UnsupportedError(
            f"the gradients of {param.name} differ between contexts, but all its copies get one update. "
            "Give the trainer a kvstore, and call step() or allreduce_grads()"
        )


def _spread(source: nd.NDArray, copies: Sequence[nd.NDArray]) -> None:
    for copy in copies:
        source.copyto(copy)
