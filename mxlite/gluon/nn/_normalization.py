"""Layers that standardize their input, and then apply a learned `gamma` and `beta`."""

from typing import Any

import numpy as np

from mxlite._runtime.dialect import built_in
from mxlite.gluon._hybrid import HybridBlock
from mxlite.gluon._parameter import Parameter


class _Normalization(HybridBlock):
    _kwargs: dict[str, Any]
    gamma: Parameter

    def _add_vector(self, name: str, size: int, init: Any, learns: bool, **options: Any) -> None:
        options |= {"grad_req": "write" if learns else "null", "allow_deferred_init": True}
        setattr(self, name, self.params.get(name, shape=(size,), init=init, **options))

    def __repr__(self) -> str:
        shown = self._kwargs | {"in_channels": self.gamma.shape[0] or None}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


class BatchNorm(_Normalization):
    """Standardizes each channel: by the batch's statistics in training, and otherwise by their running averages."""

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"axis": axis, "eps": epsilon, "momentum": momentum}
        self._kwargs |= {"fix_gamma": not scale, "use_global_stats": use_global_stats}
        self.in_channels = in_channels
        for name, init, learns in [
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ]:
            self._add_vector(name, in_channels, init, learns, differentiable=learns)

    def cast(self, dtype: Any) -> None:
        """Change the dtype, except that the parameters for float16 data are float32."""
        super().cast("float32" if np.dtype(dtype) == np.float16 else dtype)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(BatchNorm):
    """BatchNorm and then relu."""

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.Activation(super().hybrid_forward(F, x, gamma, beta, running_mean, running_var), "relu")


class InstanceNorm(_Normalization):
    """Standardizes each channel of each sample."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._add_vector("gamma", in_channels, gamma_initializer, scale)
        self._add_vector("beta", in_channels, beta_initializer, center)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def channels_second(data: Any) -> Any:
            return data if self._kwargs["axis"] == 1 else F.swapaxes(data, 1, self._kwargs["axis"])

        return channels_second(F.InstanceNorm(channels_second(x), gamma, beta, self._kwargs["eps"], name="fwd"))


class LayerNorm(_Normalization):
    """Standardizes along one axis."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._add_vector("gamma", in_channels, gamma_initializer, scale)
        self._add_vector("beta", in_channels, beta_initializer, center)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(x, gamma, beta, axis=self._kwargs["axis"], eps=self._kwargs["eps"])


class RMSNorm(_Normalization):
    """Divides by the root of the mean square along the last axis, and multiplies by `gamma`."""

    def __init__(
        self,
        in_channels: int = 0,
        epsilon: float = 1e-6,
        scale: bool = True,
        gamma_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "scale": scale}
        self._add_vector("gamma", in_channels, gamma_initializer, scale)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any) -> Any:
        if not self.gamma.shape[0]:
            # A broadcast does not tell inference gamma's shape. LayerNorm does, and its values go unused.
            x = F.reshape_like(x, F.stop_gradient(F.LayerNorm(x, gamma, gamma)))
        is_half = np.dtype(self.gamma.dtype) == np.float16  # Its squares would overflow.
        x = F.cast(x, "float32") if is_half else x
        x = F.broadcast_div(x, F.sqrt(F.mean(F.square(x), axis=-1, keepdims=True) + self._kwargs["eps"]))
        return F.broadcast_mul(F.cast(x, "float16") if is_half else x, gamma)


class GroupNorm(_Normalization):
    """Standardizes each group of channels of each sample. `gamma` and `beta` have a value for each group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self._add_vector("gamma", num_groups, gamma_initializer, scale)
        self._add_vector("beta", num_groups, beta_initializer, center)

    @built_in
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(x, gamma, beta, num_groups=self._kwargs["num_groups"], eps=self._kwargs["eps"])
