"""Rows for Fourier transforms. A last axis of 2 holds complex numbers. The windows come from ONNX's definitions."""

import functools

import numpy
from numpy.lib.array_utils import normalize_axis_index

from mxlite.onnx._table import Array, Number, cast, np, row

_LONGEST_BY_PRODUCT = 512


def _numbers(x: Array) -> Array:
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"the signal has shape {x.shape}, expected a last axis of 1 or 2")
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _transformed(x: Array, length: int | None, axis: int, inverse: int, onesided: int) -> Array:
    if inverse and onesided:
        return np.fft.irfft(x, length, axis)[..., None]
    y = (np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft)(x, length, axis)
    return np.stack([y.real, y.imag], -1)


@row("DFT", since=20)
def _dft(x: Array, length: Number = None, axis: Number = None, *, inverse: int = 0, onesided: int = 0) -> Array:
    axis = normalize_axis_index(-2 if axis is None else axis, x.ndim)
    return cast(_transformed(_numbers(x), length, axis, inverse, onesided), x.dtype)


@row("DFT", since=17)
def _dft_along(x: Array, length: Number = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Array:
    return _dft(x, length, axis, inverse=inverse, onesided=onesided)


@functools.lru_cache(8)
def _waves(length: int, bins: int, dtype: numpy.dtype) -> Array:
    """Return the matrix that takes a real frame to the real and the imaginary part of each bin."""
    angles = numpy.outer(numpy.arange(length), numpy.arange(bins)) * (-2 * numpy.pi / length)
    return np.array(numpy.stack([numpy.cos(angles), numpy.sin(angles)], -1).reshape(length, -1), dtype)


@row("STFT")
def _stft(x: Array, step: Number, window: Array = None, length: Number = None, *, onesided: int = 1) -> Array:
    if step < 1:
        raise ValueError(f"frame_step is {step}, expected at least 1")
    if length is None:
        length = x.shape[1] if window is None else len(window)
    frames = np.lib.stride_tricks.sliding_window_view(x if x.ndim == 2 else _numbers(x), length, 1)[:, ::step]
    frames = frames if window is None else frames * window
    if frames.dtype.kind == "c" or length > _LONGEST_BY_PRODUCT:
        return cast(_transformed(frames, None, -1, 0, onesided), x.dtype)
    # Vocoders take a phase as atan(imaginary / real). In a steady stretch an FFT's symmetry makes that 0 / 0, where a
    # product leaves rounding errors, as ONNX Runtime does.
    bins = length // 2 + 1 if onesided else length
    return (frames @ _waves(length, bins, x.dtype)).reshape(*frames.shape[:2], bins, 2)
