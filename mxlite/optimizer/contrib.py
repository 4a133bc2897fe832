"""The optimizer that MXNet kept under `contrib`."""

import functools
from typing import Any

from mxlite._runtime import calls
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError
from mxlite.nd import NDArray, sparse
from mxlite.optimizer._base import Index, Optimizer, register, zeros_like

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """`AdaGrad` with one rate for each row of a matrix, and no weight decay. See `nd.contrib.group_adagrad_update`."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return zeros_like(calls._zeros(shape=(len(weight), 1), dtype=weight.dtype))

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        if wd := self._get_wd(index):
            raise FailedCheckError(f"the weight decay is {wd}, but GroupAdaGrad takes none")
        shared = self._begin_update(index)
        del shared["wd"]
        update = functools.partial(calls._contrib_group_adagrad_update, epsilon=self.float_stable_eps, **shared)
        if grad.stype != "row_sparse":
            update(weight, grad, state, out=(weight, state))
            return
        # The operator would copy the whole weight. So it gives the steps of the stored rows, which SGD adds in place.
        rows, values = grad.indices, grad.data
        history = calls.take(state, rows)
        steps = sparse.row_sparse_array((update(calls.zeros_like(values), values, history), rows), shape=weight.shape)
        state[rows] = history
        calls.sgd_update(weight, steps, lr=-1, out=weight)
