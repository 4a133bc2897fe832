"""The parts of a transformer. Each is only a few calls of np, which fuse as they would if they were written out."""

import math
from typing import Any

from mxlite import np as _np
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.npx._operators import OPERATORS

np: Any = _np
_leaky_relu, _sigmoid, _softmax = (OPERATORS[name] for name in ("leaky_relu", "sigmoid", "softmax"))


def _widened(function: str, name: str, array: Any) -> Any:
    """Return a floating-point array in at least float32, where its squares and sums have room."""
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        found = f"has dtype {array.dtype}" if isinstance(array, np.ndarray) else f"is a {type(array).__name__}"
        raise InvalidTypeError(f"npx.{function}: {name} {found}, expected a floating-point np array")
    return array.astype("float32") if array.itemsize < 4 else array


def _like(data: Any, result: Any) -> Any:
    return result if result.dtype == data.dtype else result.astype(data.dtype)


def _stretches(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def silu(data: _np.ndarray) -> Any:
    """Return `data * sigmoid(data)`."""
    x = _widened("silu", "data", data)
    return _like(data, x * _sigmoid(x))


def gelu(data: _np.ndarray, approximate: str = "none") -> Any:
    """Multiply each value by the normal distribution function at it, or with 'tanh' by GPT-2's estimate of that."""
    if approximate == "none":
        return _leaky_relu(data, act_type="gelu")
    if approximate != "tanh":
        raise InvalidValueError(f"npx.gelu: approximate is {approximate!r}, expected 'none' or 'tanh'")
    x = _widened("gelu", "data", data)
    # (1 + tanh(z)) / 2 is sigmoid(2 * z), which keeps its digits where it is small.
    return _like(data, x * _sigmoid((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi)))


def rms_norm(data: _np.ndarray, gamma: _np.ndarray | None = None, axis: int = -1, eps: float = 1e-6) -> Any:
    """Return `data / sqrt(mean(data ** 2, axis) + eps) * gamma`, where `gamma` lies along `axis`."""
    x = _widened("rms_norm", "data", data)
    result = x / np.sqrt((x * x).mean(axis, keepdims=True) + float(eps))
    if gamma is not None:
        if gamma.shape != (x.shape[axis],):
            raise InvalidValueError(
                f"npx.rms_norm: gamma has shape {gamma.shape}, expected {(x.shape[axis],)}: "
                f"axis is {axis} and data has shape {x.shape}"
            )
        later_axes = ~axis % x.ndim
        result = result * (gamma.reshape(gamma.shape + (1,) * later_axes) if later_axes else gamma)
    return _like(data, result)


def rotary_embedding(data: _np.ndarray, cos: _np.ndarray, sin: _np.ndarray, interleaved: bool = False) -> Any:
    """Turn pairs of features, along the last axis, by the angles whose cosines and sines are given.

    With n angles, feature i pairs with i + n, or if `interleaved` 2i with 2i + 1. Features from 2n on stay as they are.
    The other axes of `cos` and `sin` broadcast to those of `data`: (length, n) suits (batch, heads, length, depth).
    """
    x, shape, angles = _widened("rotary_embedding", "data", data), data.shape, cos.shape
    fits = angles and shape and angles == sin.shape and 2 * angles[-1] <= shape[-1]
    if not fits or not _stretches(angles[:-1], shape[:-1]):
        raise InvalidValueError(
            f"npx.rotary_embedding: cos and sin have shapes {angles} and {sin.shape}, expected one shape with at most "
            f"an angle for each pair of features, whose other axes broadcast to those of data, {shape}"
        )
    end = 2 * angles[-1]
    a, b = (x[..., 0:end:2], x[..., 1:end:2]) if interleaved else (x[..., : end // 2], x[..., end // 2 : end])
    parts = [a * cos - b * sin, b * cos + a * sin]
    if interleaved:
        parts = [np.stack(parts, axis=-1).reshape(*shape[:-1], end)]
    if end < shape[-1]:
        parts.append(x[..., end:])
    return _like(data, np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0])


def _causal_mask(queries: int, keys: int, dtype: Any) -> Any:
    """Return what to add to the scores. Its rows are windows on one line, so it takes no room."""
    line = np.zeros(keys + queries - 1, dtype)
    line[keys:] = -math.inf
    return np.lib.stride_tricks.sliding_window_view(line, keys)[::-1]


def _added_mask(mask: Any, scores: tuple[int, ...], dtype: Any) -> Any:
    if mask.dtype.kind not in "bf":
        raise InvalidTypeError(f"npx.scaled_dot_product_attention: mask has dtype {mask.dtype}, expected bool or float")
    if not _stretches(mask.shape, scores):
        raise InvalidValueError(
            f"npx.scaled_dot_product_attention: mask has shape {mask.shape}, "
            f"expected one that broadcasts to that of the scores, {scores}"
        )
    if mask.dtype.kind == "b":
        return np.where(mask, dtype.type(0), dtype.type(-math.inf))
    return mask.astype(dtype, copy=False)


def _check_attention(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...], causal: bool) -> None:
    if not 2 <= len(q) == len(k) == len(v) or k[:-1] != v[:-1] or q[-1] != k[-1] or not _stretches(k[:-3], q[:-3]):
        expected = "(..., heads, queries, depth), (..., key heads, keys, depth) and (..., key heads, keys, width)"
    elif len(q) > 2 and q[-3] != k[-3] and (not k[-3] or q[-3] % k[-3]):
        expected = "the same number of query heads for each key head"
    elif causal and q[-2] > k[-2]:
        expected = "no more queries than keys, as the attention is causal"
    else:
        return
    raise InvalidValueError(
        f"npx.scaled_dot_product_attention: query, key and value have shapes {q}, {k} and {v}, expected {expected}"
    )


def scaled_dot_product_attention(
    query: _np.ndarray,
    key: _np.ndarray,
    value: _np.ndarray,
    mask: _np.ndarray | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Any:
    """Return `softmax(query @ key.mT * scale + mask) @ value`, for arrays of shape (..., heads, length, depth).

    `key` and `value` may have fewer heads, each of which then serves a run of query heads. `scale` defaults to
    1 / sqrt(depth). A bool `mask` is true where a query may see a key. If `causal`, the queries are the last positions
    of the keys, and see none after their own. A query that sees no key at all gives NaN.
    """
    q, k, v = _widened("scaled_dot_product_attention", "query", query), key, value
    shape, key_shape = q.shape, k.shape
    _check_attention(shape, key_shape, v.shape, causal)
    (queries, depth), keys = shape[-2:], key_shape[-2]
    added = None if mask is None else _added_mask(mask, (*shape[:-1], keys), q.dtype)
    if causal and queries > 1:
        future = _causal_mask(queries, keys, q.dtype)
        added = future if added is None else added + future
    if is_grouped := len(shape) > 2 and shape[-3] != key_shape[-3]:
        groups = key_shape[-3], shape[-3] // key_shape[-3]
        q, k, v = q.reshape(*shape[:-3], *groups, queries, depth), k[..., None, :, :], v[..., None, :, :]
        if added is not None and added.ndim > 2:
            added = added.reshape(*added.shape[:-3], *(groups if added.shape[-3] != 1 else (1, 1)), *added.shape[-2:])
    scores = q @ k.swapaxes(-1, -2) * (max(depth, 1) ** -0.5 if scale is None else float(scale))
    result = _softmax(scores if added is None else scores + added) @ v
    return _like(query, result.reshape(*shape[:-1], v.shape[-1]) if is_grouped else result)
