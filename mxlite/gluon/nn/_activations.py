"""Elementwise layers."""

import math
from typing import Any

from mxlite import initializer
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError
from mxlite.gluon._hybrid import HybridBlock

_QUARTER = initializer.Constant(0.25)


class Activation(HybridBlock):
    """One of 'relu', 'sigmoid', 'tanh', 'softrelu' and 'softsign'."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"


def optional_activation(activation: str | None) -> Activation | None:
    return None if activation is None else Activation(activation, prefix=f"{activation}_")


class LeakyReLU(HybridBlock):
    """Multiplies negative values by `alpha`."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        if not alpha >= 0:
            raise FailedCheckError(f"alpha is {alpha}, expected 0 or more")
        super().__init__(**kwargs)
        self._alpha = alpha

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


class PReLU(HybridBlock):
    """Multiplies negative values by a learned slope: one for all, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Any = _QUARTER, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, alpha, "prelu", name="fwd")


class ELU(HybridBlock):
    """Gives `alpha * (exp(x) - 1)` for negative values."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """The self-normalizing multiple of ELU."""

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """Multiplies each value by the normal distribution function at it, or with 'tanh' by GPT-2's estimate of that."""

    _approximate = "none"  # For blocks that were pickled without it.

    def __init__(self, prefix: str | None = None, params: Any = None, *, approximate: str = "none") -> None:
        if approximate not in ("none", "tanh"):
            raise FailedCheckError(f"approximate is {approximate!r}, expected 'none' or 'tanh'")
        super().__init__(prefix, params)
        self._approximate = approximate

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._approximate == "tanh":
            near = F.clip(x, -20, 20)  # The sigmoid is 0 or 1 by then, and float16 still holds the cube.
            return x * F.sigmoid((F.square(near) * 0.044715 + 1) * near * math.sqrt(8 / math.pi), name="fwd")
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """Gives `x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x * F.sigmoid(x if self._beta == 1 else x * self._beta, name="fwd")


class SiLU(Swish):
    """Gives `x * sigmoid(x)`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1.0, **kwargs)
