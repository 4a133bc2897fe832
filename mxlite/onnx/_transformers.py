"""Rows for the operators that ONNX Runtime's tools write into transformers."""

import functools
import itertools
import math
from typing import Literal

from numpy.lib.array_utils import normalize_axis_index

from mxlite.onnx._table import Array, Ints, Number, cast, np, npx, row

microsoft = functools.partial(row, domain="com.microsoft")

microsoft("Gelu")(lambda x: npx.gelu(x))
microsoft("BiasGelu")(lambda x, bias: npx.gelu(x + bias))
microsoft("FastGelu")(lambda x, bias=None: npx.gelu(_plus(x, bias), "tanh"))
microsoft("QuickGelu")(lambda x, *, alpha=1.702: x * npx.sigmoid(x * alpha))


def _plus(x: Array, term: Array) -> Array:
    return term if x is None else x if term is None else x + term


@microsoft("FusedMatMul")
def _product(
    a: Array,
    b: Array,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    def turned(x: Array, transposes: int, leads_with_rows: int) -> Array:
        x = np.moveaxis(x, 0, -2) if leads_with_rows else x
        return x.swapaxes(-1, -2) if transposes and x.ndim > 1 else x

    y = turned(a, transA, transBatchA) @ turned(b, transB, transBatchB)
    return y if alpha == 1 else y * alpha


def _layer_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> Array:
    return npx.layer_norm(x, gamma, np.zeros_like(gamma) if beta is None else beta, eps=epsilon)


def _inverse_root_mean_square(x: Array, epsilon: float) -> Array:
    x = cast(x, "float32")
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


@row("SimplifiedLayerNormalization")
def _rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1) -> Array:
    rows = x.reshape(*x.shape[: normalize_axis_index(axis, x.ndim)], -1) if axis != -1 else x
    return cast(npx.rms_norm(rows, eps=epsilon).reshape(x.shape), scale.dtype) * scale


@microsoft("SkipLayerNormalization", outputs=4)
def _skip_layer_norm(
    x: Array, skip: Array, gamma: Array, beta: Array = None, bias: Array = None, *, epsilon: float = 1e-12, outputs: int
) -> list[Array]:
    x = _plus(x, bias) + skip
    y = _layer_norm(x, gamma, beta, epsilon)
    if outputs == 1:
        return [y]
    mean = cast(x, "float32").mean(-1, keepdims=True)
    return [y, mean, _inverse_root_mean_square(x - mean, epsilon), x]


@microsoft("SkipSimplifiedLayerNormalization", outputs=4)
def _skip_rms_norm(
    x: Array, skip: Array, gamma: Array, bias: Array = None, *, epsilon: float = 1e-12, outputs: int
) -> list[Array]:
    x = _plus(x, bias) + skip
    y = npx.rms_norm(x, gamma, eps=epsilon)
    return (
        [y] if outputs == 1 else [y, np.zeros((*x.shape[:-1], 1), "float32"), _inverse_root_mean_square(x, epsilon), x]
    )


@microsoft("EmbedLayerNormalization", outputs=3)
def _embed(
    ids: Array,
    segment_ids: Array,
    words: Array,
    positions: Array,
    segments: Array,
    gamma: Array,
    beta: Array,
    mask: Array = None,
    position_ids: Array = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,
) -> list[Array]:
    x = np.take(words, ids, 0) + np.take(
        positions, np.arange(ids.shape[1]) if position_ids is None else position_ids, 0
    )
    x = x if segment_ids is None else x + np.take(segments, segment_ids, 0)
    lengths = np.zeros(len(ids), "int32") if mask is None else cast((mask == 1).sum(1), "int32")
    return [_layer_norm(x, gamma, beta, epsilon), lengths, x]


def _heads(x: Array, count: int) -> Array:
    """Return (batch, heads, length, depth), for an array that is so already or is (batch, length, features)."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def _merged(x: Array) -> Array:
    batch, heads, length, depth = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * depth)


def _rotated(x: Array, positions: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """Turn heads by `positions`, which are (batch, length) or only the first of a run."""
    if positions.size == 1:
        positions = positions.reshape(1, 1) + np.arange(x.shape[2])
    return npx.rotary_embedding(x, *(np.take(each, positions, 0)[:, None] for each in (cos, sin)), bool(interleaved))


@microsoft("RotaryEmbedding")
def _rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
) -> Array:
    if rotary_embedding_dim:
        cos, sin = (each[:, : rotary_embedding_dim // 2] for each in (cos, sin))
    y = _rotated(_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[1])), positions, cos, sin, interleaved)
    return y if x.ndim == 4 else _merged(y)


def _padding(mask: Array, q: Array, keys: int, fill: float) -> Array:
    """Return what to add to the scores, for a mask of ones and zeros, or for each sequence's end and perhaps start."""
    if mask is None:
        return None
    if mask.shape == (3 * len(q) + 2,):  # After the ends come offsets, which they imply.
        mask = mask[: len(q)]
    if mask.shape in ((len(q),), (2 * len(q),)):
        places, bounds = np.arange(keys), mask.reshape(-1, len(q), 1)
        mask = (places < bounds[0]) & (places >= (bounds[1] if len(bounds) == 2 else 0))
    if mask.ndim == 4 and mask.shape[1] == 1:  # It is a square for the longest sequence.
        mask = mask[:, 0, keys - q.shape[2] : keys, :keys]
    if mask.ndim not in (2, 3):
        raise ValueError(f"the mask has shape {mask.shape}, expected 2 to 4 axes, or 1 or 2 bounds for each sequence")
    added = np.where(mask > 0, q.dtype.type(0), q.dtype.type(fill))
    return added[:, None, None] if mask.ndim == 2 else added[:, None]


def _attend(q: Array, k: Array, v: Array, added: Array, causal: int, scale: float) -> Array:
    return _merged(npx.scaled_dot_product_attention(q, k, v, added, bool(causal), scale or None))


def _unpacked(x: Array) -> list[Array]:
    """Return (batch, length, features) for each part of (batch, length, heads, parts, depth)."""
    batch, length, heads, parts, depth = x.shape
    return [x[:, :, :, part].reshape(batch, length, heads * depth) for part in range(parts)]


@microsoft("MultiHeadAttention", outputs=3)
def _multi_head_attention(
    q: Array,
    k: Array = None,
    v: Array = None,
    bias: Array = None,
    mask: Array = None,
    score_bias: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000,
    scale: float = 0,
    unidirectional: int = 0,
) -> list[Array]:
    if v is None:
        q, k, v = _unpacked(q) if k is None else (q, *_unpacked(k))
    if bias is not None:
        width = q.shape[2]
        q = q + bias[:width]
        if k.ndim == 3:  # Keys and values that come as heads have their bias already.
            k, v = k + bias[width : 2 * width], v + bias[2 * width :]
    q, k, v = (_heads(each, num_heads) for each in (q, k, v))
    if unidirectional and q.shape[2] not in (1, k.shape[2]):
        raise ValueError(f"there are {q.shape[2]} queries and {k.shape[2]} new keys, but it is unidirectional")
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    added = _plus(_padding(mask, q, k.shape[2], mask_filter_value), score_bias)
    return [_attend(q, k, v, added, unidirectional, scale), k, v]


@microsoft("Attention", outputs=2)
def _attention(
    x: Array,
    weights: Array,
    bias: Array = None,
    mask: Array = None,
    past: Array = None,
    score_bias: Array = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: tuple[int, ...] = (),
    scale: float = 0,
    unidirectional: int = 0,
    outputs: int,
) -> list[Array]:
    q, k, v = np.split(_plus(x @ weights, bias), list(itertools.accumulate(qkv_hidden_sizes[:2])) or 3, 2)
    y, *present = _multi_head_attention(
        *(q, k, v, None, mask, score_bias, *(() if past is None else past)),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    return [y] if outputs == 1 else [y, np.stack(present)]


def _cached(past: Array, new: Array, start: int, capacity: int) -> Array:
    """Return a cache with `new` after the first `start` positions of `past`, and then zeros."""
    batch, heads, length, depth = new.shape
    parts = [past[:, :, :start], new] if start else [new]
    if spare := capacity - start - length:
        parts.append(np.zeros((batch, heads, spare, depth), new.dtype))
    return np.concatenate(parts, 2)


@microsoft("GroupQueryAttention", outputs=3)
def _group_query_attention(
    q: Array,
    k: Array,
    v: Array,
    past_key: Array,
    past_value: Array,
    last_positions: Ints,
    total: Number,
    cos: Array = None,
    sin: Array = None,
    positions: Array = None,
    score_bias: Array = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[1] = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    smooth_softmax: Literal[-1, 0] = 0,
    softcap: Literal[0] = 0,
) -> list[Array]:
    if k is None:
        q, k, v = np.split(_heads(q, num_heads + 2 * kv_num_heads), [num_heads, num_heads + kv_num_heads], 1)
    q, k, v = _heads(q, num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    length, held = q.shape[2], 0 if past_key is None else past_key.shape[2]
    is_prompt = length == total  # Then a shorter sequence is padded at its end.
    starts = [0 if is_prompt else last + 1 - length for last in last_positions]
    fits = all(0 <= last < total and 0 <= start <= held for start, last in zip(starts, last_positions, strict=True))
    if len(starts) != len(q) or not fits:
        raise ValueError(f"seqlens_k is {last_positions}, for {held} past and {length} new positions of {total} in all")
    if do_rotary:
        positions = np.array(starts)[:, None] + np.arange(length) if positions is None else positions
        q, k = (_rotated(each, positions, cos, sin, rotary_interleaved) for each in (q, k))

    def attend(samples: slice, start: int, last: int) -> list[Array]:
        end = start + length
        keys, values = (
            _cached(past[samples] if start else None, new[samples], start, max(total, held))
            for past, new in ((past_key, k), (past_value, v))
        )
        added = None if score_bias is None else score_bias[samples if len(score_bias) > 1 else slice(1), ..., :end]
        if last + 1 < end or 0 <= local_window_size < end:
            places, newest = np.arange(end), np.minimum(np.arange(start, end), last)[:, None]
            oldest = 0 if local_window_size < 0 else newest + 1 - local_window_size
            added = _plus(added, np.where((oldest <= places) & (places <= newest), 0.0, -math.inf))
        return [_attend(q[samples], keys[:, :, :end], values[:, :, :end], added, causal, scale), keys, values]

    if len(set(last_positions)) == 1:
        return attend(slice(None), starts[0], last_positions[0])
    results = [attend(slice(sample, sample + 1), starts[sample], last) for sample, last in enumerate(last_positions)]
    return [np.concatenate(each) for each in zip(*results, strict=True)]
