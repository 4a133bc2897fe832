"""AdamW's updates, which take their `rescale_grad` as a number too."""

from typing import Any

from mxlite._core import NDArray
from mxlite._runtime import calls
from mxlite.nd._creation import full


def as_array(rescale_grad: NDArray | float) -> NDArray:
    return rescale_grad if isinstance(rescale_grad, NDArray) else full(1, rescale_grad)


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    **options: Any,
) -> Any:
    """Return the weight after a step of Adam with decoupled weight decay, and update `mean` and `var`."""
    return calls._adamw_update(weight, grad, mean, var, as_array(rescale_grad), lr=lr, eta=eta, **options)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    **options: Any,
) -> Any:
    """Apply `adamw_update` to `weight32`, a float32 copy of the weight."""
    return calls._mp_adamw_update(weight, grad, mean, var, weight32, as_array(rescale_grad), lr=lr, eta=eta, **options)
