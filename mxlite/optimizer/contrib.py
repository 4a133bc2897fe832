"""The optimizer that MXNet kept under `contrib`."""

from typing import Any

from mxlite._runtime import calls
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError
from mxlite.nd import NDArray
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
        shared["epsilon"] = self.float_stable_eps
        calls._contrib_group_adagrad_update(weight, grad, state, out=(weight, state), **shared)
