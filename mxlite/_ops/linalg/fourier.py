"""Fourier transforms along the last axis, on which real and imaginary parts alternate."""

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_floating
from mxlite._runtime import Operator, Spec, calls, operator
from mxlite.errors import InvalidValueError


@operator("_contrib_fft", inputs=["data"])
class FFT(Operator):
    """Transform real `data` along its last axis, which doubles: real and imaginary parts alternate."""

    compute_size: int = 128

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        if data.shape[-1] == 0:
            raise InvalidValueError(f"data has shape {data.shape}, expected a last axis that is not empty")
        return Spec((*data.shape[:-1], 2 * data.shape[-1]), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.fft.fft(data.astype(np.float64)).view(np.float64)

    def gradient(self, grad: NDArray) -> NDArray:
        return calls._contrib_ifft(grad)


@operator("_contrib_ifft", inputs=["data"])
class IFFT(Operator):
    """Return the real part of the inverse of `fft`, not divided by the length: `ifft(fft(x))` is length times x."""

    compute_size: int = 128

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        if data.shape[-1] == 0 or data.shape[-1] % 2:
            raise InvalidValueError(f"data has shape {data.shape}, expected (real, imaginary) pairs on the last axis")
        return Spec((*data.shape[:-1], data.shape[-1] // 2), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.fft.ifft(data.astype(np.float64).view(np.complex128), norm="forward").real

    def gradient(self, grad: NDArray) -> NDArray:
        return calls._contrib_fft(grad)
