"""The update steps of optimizers."""

import numpy as np

from mxlite.dispatch import Argument, Operator, Spec, operator
from mxlite.ops.arithmetic import Array, widened
from mxlite.ops.checks import check_alike, check_floating


@operator("sgd_update", inputs=["weight", "grad"])
class SgdUpdate(Operator):
    """Return `weight - lr * (rescale_grad * grad + wd * weight)`. Pass `out=weight` to update it in place.

    Unless `clip_gradient` is negative, it limits the magnitude of the rescaled gradient.
    """

    lr: Argument
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    lazy_update: bool = True  # Concerns sparse gradients only.

    def infer(self, weight: Spec, grad: Spec) -> Spec:
        check_floating(weight, "weight")
        return check_alike({"weight": weight, "grad": grad})

    def reference(self, weight: Array, grad: Array) -> Array:
        step = self.rescale_grad * widened(grad)
        if self.clip_gradient >= 0:
            step = np.clip(step, -self.clip_gradient, self.clip_gradient)
        return (1 - self.lr * self.wd) * widened(weight) - self.lr * step
