"""A product, any calls on the rows of its scores, and a second product are one kernel."""

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np, npx
from mxlite._backends.native.products import attention as builder
from mxlite._backends.native.products.masks import find_mask
from tests.backends.machine import ISAS, machine
from tests.runtime.fusion.support import in_both_dialects, kernels_run, normal, one_kernel
from tests.runtime.fusion.test_rows import softmax as written_out


def attention(batch, heads, queries, keys, depth, mask_shape, copies):
    def reshape(x, *shape):
        return nd.reshape(x, shape=shape) if copies else x.reshape(shape)

    def split(length, seed):
        x = normal(batch, length, heads * depth, seed=seed)
        return reshape(nd.transpose(reshape(x, 0, 0, heads, -1), axes=(0, 2, 1, 3)), -3, 0, 0)

    q, k, v = split(queries, 0), split(keys, 1), split(keys, 2)
    scores = nd.batch_dot(q, k, transpose_b=True) / depth**0.5
    if mask_shape:
        mask = nd.array(numpy.random.default_rng(0).choice([0, 0, 0, -1e4], mask_shape))
        scores = reshape(reshape(scores, -4, batch, heads, 0, 0) + mask, -3, 0, 0)
    context = nd.batch_dot(nd.Dropout(nd.softmax(scores, axis=-1), p=0.1), v)
    return reshape(nd.swapaxes(reshape(context, -4, batch, heads, 0, 0), 1, 2), 0, 0, -1)


def assert_attends(program):
    assert one_kernel(program).kernel.startswith("attention")


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 12, 128, 128, 32, (1, 1, 1, 128)), (3, 4, 37, 101, 20, (3, 1, 37, 101)), (2, 2, 700, 45, 33, None)],
    ids=str,
)
def test_heads_are_split_and_joined_by_strides(sizes, copies, isa):
    with machine(isa, 3):
        assert_attends(lambda: attention(*sizes, copies))


def attend(xp, q, k, v, mask=lambda scores: scores, softmax=None):
    softmax = softmax or (nd if xp is nd else npx).softmax
    return softmax(mask(q @ k.swapaxes(k.ndim - 2, k.ndim - 1) / 6)) @ v


def heads(xp, *shape):
    return [normal(*shape, seed=seed, xp=xp) for seed in range(3)]


def causal(xp, shape):
    return xp.array(numpy.broadcast_to(numpy.tri(*shape[-2:]), shape), dtype="float32" if xp is nd else bool)


def filled(xp, scores, value):
    return xp.array(numpy.full(scores.shape, value), dtype="float32")


MASKS = {
    "none": lambda xp, s: s,
    "added": lambda xp, s: s + normal(2, 1, 1, 70, xp=xp),
    "causal": lambda xp, s: s + normal(3, 70, 70, xp=xp) + xp.array(numpy.tri(70) * 1e4 - 1e4, dtype="float32"),
    "where": lambda xp, s: xp.where(causal(xp, s.shape), s, filled(xp, s, -numpy.inf)),
    "computed on the spot": lambda xp, s: s - (normal(70, 1, xp=xp) < normal(2, 3, 70, 70, xp=xp) * 0.5) * s,
    "capped": lambda xp, s: xp.tanh(s / 3) * 3,
}


@in_both_dialects
@pytest.mark.parametrize("is_written_out", [False, True])
@pytest.mark.parametrize("mask", MASKS)
def test_masks(mask, is_written_out, xp):
    q, k, v = heads(xp, 2, 3, 70, 36)
    softmax = (lambda scores: written_out(xp, scores)) if is_written_out else None
    assert_attends(lambda: attend(xp, q, k, v, lambda scores: MASKS[mask](xp, scores), softmax))


@pytest.mark.parametrize("number", [-1e9, -numpy.inf])
def test_where_with_a_mask_that_broadcasts_and_a_number(number):
    (q, k, v), mask = heads(np, 2, 3, 70, 36), causal(np, (70, 70))
    assert_attends(lambda: attend(np, q, k, v, lambda scores: np.where(mask, scores, number)))
    places = np.array(numpy.arange(70))
    events = kernels_run(lambda: attend(np, q, k, v, lambda s: np.where(places <= places[:, None], s, number)))
    assert events[-1].kernel.startswith("attention")


@in_both_dialects
def test_lengths(xp):
    q, k, v = heads(xp, 6, 70, 36)
    lengths = xp.array(numpy.arange(6 * 70).reshape(6, 70) % 71, dtype="int32")
    softmax = (nd if xp is nd else npx).softmax
    assert_attends(lambda: attend(xp, q, k, v, softmax=lambda s: softmax(s, length=lengths, use_length=True)))


@in_both_dialects
def test_heads_that_share_repeated_keys(xp):
    q, (_, k, v) = normal(8, 70, 36, xp=xp), heads(xp, 2, 70, 36)
    *copies, event = kernels_run(lambda: attend(xp, q, xp.repeat(k, 4, axis=0), xp.repeat(v, 4, axis=0)))
    assert event.kernel.startswith("attention")
    assert len(copies) <= (xp is np)  # Its transpose is a view, which needs the repeated keys in memory.


def test_heads_that_share_broadcast_keys():
    q, (_, k, v) = normal(2, 4, 70, 36, xp=np), heads(np, 2, 1, 70, 36)
    assert_attends(lambda: attend(np, q, k, v))


@pytest.mark.parametrize(("xp", "queries"), [(nd, 1), (nd, 5), (nd, 70), (np, 5), (np, 70)])
def test_a_slice_of_a_cache(queries, xp):
    q, (_, k, v) = normal(12, queries, 64, xp=xp), heads(xp, 12, 400, 64)
    assert_attends(lambda: attend(xp, q, k[:, :333], v[:, :333]))


def test_one_query_over_a_growing_cache():
    q, (_, k, v) = normal(12, 1, 64, xp=np), heads(np, 12, 400, 64)
    for length in 1, 2, 63, 333, 400:
        events = kernels_run(lambda n=length: attend(np, q, k[:, :n], v[:, :n]))
        assert not [event.op for event in events if "copy" in event.kernel]


def test_np_splits_heads_without_a_copy_and_merges_them_with_one():
    q, k, v = (each.reshape(70, 6, 36).transpose(1, 0, 2) for each in heads(np, 70, 216))
    event, *copies = kernels_run(lambda: attend(np, q, k, v).transpose(1, 0, 2).reshape(70, 216))
    assert event.kernel.startswith("attention")
    assert len(copies) <= 1


@in_both_dialects
def test_nan_reaches_only_its_own_query_or_head(xp):
    q, k, v = heads(xp, 6, 70, 36)
    q[0, 3, 4], k[2, 69, 0], v[4, 5, 6] = numpy.nan, numpy.nan, numpy.nan
    assert_attends(lambda: attend(xp, q, k, v))


def test_weights_that_another_call_needs_are_stored_by_the_same_kernel():
    q, k, v = heads(nd, 6, 70, 36)

    def program():
        weights = nd.softmax(nd.batch_dot(q, k, transpose_b=True) / 6)
        return nd.batch_dot(weights, v), weights.sum(axis=1)

    assert [event.kernel.partition(":")[0] for event in kernels_run(program)] == ["attention", "reduce"]


def test_unfinished_attention_ends_with_its_product():
    q, k, _ = heads(nd, 4, 90, 32)
    events = kernels_run(lambda: nd.softmax(nd.batch_dot(q, k, transpose_b=True) * 0.2))
    assert [event.title for event in events] == ["batch_dot + _mul_scalar", "softmax"]


def test_an_operand_that_gives_only_its_shape_is_not_mistaken_for_data():
    a, b, c = heads(nd, 128, 128)

    def program():
        scores = nd.dot(a, b) * 0.1
        return nd.dot(nd.softmax(nd.reshape_like(scores, scores * 0.01)), c)

    assert not any(event.kernel.startswith("attention") for event in kernels_run(program))


def attended(q, k, v, mask=lambda scores: scores):
    q, k, v = (each.asnumpy().astype("float64") for each in (q, k, v))
    with numpy.errstate(invalid="ignore"):
        scores = mask(q @ k.swapaxes(-1, -2) / 6)
        weights = numpy.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("group", "queries", "depth"), [(3, 1, 64), (1, 2, 37), (7, 5, 83), (2, 30, 20)])
def test_groups_of_heads_over_a_cache(group, queries, depth, is_transposed, dtype, isa):
    q, (_, k, v) = normal(3, group, queries, depth, xp=np), heads(np, 3, 1, 700, depth)
    k, v = (each.swapaxes(2, 3).copy().swapaxes(2, 3) if is_transposed else each for each in (k, v))
    k, v = k.astype(dtype), v.astype(dtype)
    k[0, 0, 200, 1], v[1, 0, 3, 2], v[2, 0, :, 0] = numpy.nan, numpy.inf, 1e-6
    for length, threads in (1, 1), (131, 2), (132, 2), (133, 64), (699, 5):
        arrays = q, k[:, :, :length], v[:, :, :length]
        with machine(isa, threads), mx.profile() as profile:
            result = attend(np, *arrays).asnumpy()
        numpy.testing.assert_allclose(result, attended(*arrays), rtol=1e-4, atol=2e-6)
        numpy.testing.assert_allclose(result[2, ..., 0], float(v[2, 0, 0, 0]), rtol=1e-5)
    (event,) = profile.events
    assert event.kernel.startswith("attention")
    assert queries > 8 or not event.extra_work


HIDINGS = {
    "added": lambda xp, s, seen: s + xp.array(numpy.where(seen, 0.5, -numpy.inf), "float32"),
    "kept": lambda xp, s, seen: xp.where(xp.array(seen), s, -numpy.inf),
    "dropped": lambda xp, s, seen: xp.where(xp.array(~seen), -numpy.inf, s),
    "replaced": lambda xp, s, seen: xp.where(xp.array(seen), s, -2.0),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("is_written_out", [False, True])
@pytest.mark.parametrize("hiding", HIDINGS)
def test_the_hidden_ends_of_rows_are_skipped_with_no_effect(hiding, is_written_out, isa, monkeypatch):
    found = []
    monkeypatch.setattr(builder, "find_mask", lambda *given: found.append(find_mask(*given)) or found[-1])
    q, (_, k, v) = normal(2, 3, 150, 36, xp=np), heads(np, 2, 3, 201, 36)
    k[0, 1, 200, 0], v[1, 2, 200, 5] = numpy.nan, numpy.inf
    past = numpy.tri(150, 201, dtype=bool)
    holed, padded = (
        past & (normal(3, 150, 201).asnumpy() > 0),
        numpy.arange(201) < numpy.reshape([3, 130], (2, 1, 1, 1)),
    )
    softmax = (lambda scores: written_out(np, scores)) if is_written_out else None
    for seen, threads in (past, 1), (holed, 64), (padded, 3):
        with machine(isa, threads):
            result = attend(np, q, k, v, lambda s, seen=seen: HIDINGS[hiding](np, s, seen), softmax).asnumpy()
        expected = attended(q, k, v, lambda s, seen=seen: HIDINGS[hiding](numpy, s, seen))
        numpy.testing.assert_allclose(result, expected, rtol=1e-4, atol=2e-6)
    assert found
    assert all(found)
