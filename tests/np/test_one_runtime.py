"""np's calls are nd's: they fuse, keep weights packed and explain themselves, recorded or not."""

import numpy
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import autograd, np, npx
from tests.np.agreement import assert_same

BATCH, LENGTH, HEADS, WIDTH = 2, 64, 4, 128


def sample(*shape, dtype="float32"):
    return np.array(numpy.random.default_rng(shape).normal(size=shape) / shape[-1] ** 0.5, dtype)


def encode(ids, table, layers):
    def heads(x):
        return x.reshape(BATCH, LENGTH, HEADS, -1).transpose(0, 2, 1, 3)

    x, gamma, beta = table[ids], np.ones(WIDTH, "float32"), np.zeros(WIDTH, "float32")
    for *projections, (wo, bo), (w1, b1), (w2, b2) in layers:
        q, k, v = (heads(x @ w.T + b) for w, b in projections)
        attended = npx.softmax(q @ k.transpose(0, 1, 3, 2) / (WIDTH // HEADS) ** 0.5) @ v
        x = npx.layer_norm(attended.transpose(0, 2, 1, 3).reshape(x.shape) @ wo.T + bo + x, gamma, beta)
        x = npx.layer_norm(np.maximum(x @ w1.T + b1, 0) @ w2.T + b2 + x, gamma, beta)
    return x


def test_an_encoder_fuses_and_repacks_nothing():
    shapes = [(WIDTH, WIDTH)] * 4 + [(4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
    layers = [[(sample(*shape), sample(shape[0])) for shape in shapes] for _ in range(6)]
    arguments = np.arange(BATCH * LENGTH).reshape(BATCH, LENGTH), sample(500, WIDTH), layers
    with mx.backend("numpy"):
        expected = encode(*arguments).asnumpy()
    with mx.backend("auto"):
        encode(*arguments).wait_to_read()
        with mx.profile() as profile:
            result = encode(*arguments)
    assert_allclose(result.asnumpy(), expected, atol=1e-4)
    kernels = [event.kernel.partition(":")[0] for event in profile.events]
    assert not any(event.repacks or event.reorders or event.is_fallback for event in profile.events), profile
    assert (kernels.count("product"), kernels.count("attention")) == (36, 6), profile
    assert len(kernels) == 1 + 36 + 6 + 12, profile  # The gather and the norms are all else.


@pytest.mark.parametrize(
    "text",
    ["np.einsum('btd,od->bto', x, w)", "np.dot(x, w.T)", "np.tensordot(x, w, (2, 1))", "np.inner(x, w)", "x @ w.T"],
)
def test_a_product_keeps_its_weights_packed_and_takes_a_clip(text):
    names = {"x": sample(4, 64, 128), "w": sample(256, 128)}
    source = f"np.clip({text}, 0, 0.1)"
    with mx.backend("auto"):
        eval(source, names | {"np": np}).wait_to_read()
        with mx.profile() as profile:
            result = eval(source, names | {"np": np})
    ((fused, repacks),) = [(event.fused, event.repacks) for event in profile.events]
    assert (fused[-1], repacks) == ("clip", 0)
    expected = eval(source, {name: each.asnumpy() for name, each in names.items()} | {"np": numpy})
    assert_allclose(result.asnumpy(), expected, atol=1e-6)


LARGE_CALLS = """
    x.sum(0); x.T.sum(0); x.T.mean(); x[::2].sum(1); x[None].T.sum(1); x.var(1); np.where(x > 0, x, 0); x[ids]
    x.take(-ids, 0); np.stack([x, x]); np.einsum('ij,kj->ki', x, x[:9]); np.einsum('bij,bik->jbk', cube, cube)
    np.einsum('ii,ij->j', x[:64], x[:64]); np.einsum('ij,kj->i', x, x); np.einsum('ij,ik->jk', x, x[:1])
    np.tensordot(cube, cube, ([0, 2], [0, 2])); np.dot(cube, cube.mT); np.linalg.vector_norm(x, ord=3, axis=0)
    cube.transpose(1, 2, 0).sum((0, 2)); cube.transpose(2, 0, 1).sum(1); np.linalg.solve(x[:64] + 3 * np.eye(64), x[0])
"""


@pytest.mark.parametrize("text", [text.strip() for text in LARGE_CALLS.strip().replace("\n", ";").split(";")])
def test_a_large_call_is_the_same_recorded_or_not(text):
    def compute(library, x):
        return eval(text, {"np": library, "x": x, "cube": x.reshape(4, 24, 64), "ids": library.arange(90) // 2})

    x, direction = sample(96, 64, dtype="float64"), numpy.random.default_rng(0).normal(size=(96, 64)) * 1e-6
    x.attach_grad()
    with mx.profile() as plain:
        expected = compute(np, x)
    with mx.profile() as recorded, autograd.record():
        result = compute(np, x)
    assert_same(result, compute(numpy, x.asnumpy()))
    assert numpy.array_equal(result.asnumpy(), expected.asnumpy())
    assert {event.op for event in plain.events} <= {event.op for event in recorded.events}
    result.backward(expected)
    ahead, behind = (numpy.sum(compute(numpy, x.asnumpy() + step) ** 2) / 2 for step in (direction, -direction))
    assert (x.grad.asnumpy() * direction).sum() == pytest.approx((ahead - behind) / 2, 1e-5)


@pytest.mark.parametrize(
    "text",
    """x.var(0); x.std(); x.T.prod(0); np.linalg.norm(x, 3, 1); np.einsum('ii,ij->j', x, x); np.outer(x, x); np.sort(x)
    np.where(x > 1, x, 0); np.clip(x.T, 0.8, x[0]); np.diff(x); np.trace(x); x[1, 2] * x[::-1]; x[[0, 0]]; x.cumsum()
    np.swapaxes(x, 0, 1).ravel(); np.concatenate([x.T, x])""".replace("\n", ";").split(";"),
)
def test_second_derivatives(text):
    def slope(values):
        (x := np.array(values)).attach_grad()
        with autograd.record():
            (found,) = autograd.grad((eval(text.strip(), {"np": np, "x": x}) ** 3).sum(), x, create_graph=True)
        return x, found

    values, direction = numpy.random.default_rng(0).uniform(0.5, 2, (2, 3, 3))
    x, found = slope(values)
    found.backward(np.array(direction))
    ahead, behind = (slope(values + step * direction)[1].asnumpy() for step in (1e-6, -1e-6))
    assert_allclose(x.grad.asnumpy(), (ahead - behind) / 2e-6, 1e-5, 1e-5)


def test_a_view_shares_memory_while_recording():
    (x := sample(3, 4)).attach_grad()
    with autograd.record():
        assert all(np.shares_memory(x, view) for view in (x.T, np.flip(x), x[:, ::2], np.split(x, 2, 1)[1]))


def test_a_wrong_call_raises_numpys_error_after_a_right_one():
    x, ids = sample(96, 64), np.arange(96)
    assert x[ids].shape == (96, 64)
    with pytest.raises(IndexError, match="96"):
        x[ids + 1]
    with pytest.raises(numpy.exceptions.AxisError):
        x.sum(2)
    assert np.clip(x, 0.0, 1.0).min() == 0 and np.clip(x, 2.0, 1.0).min() == 1


def test_explain_and_profiles_tell_of_packing():
    x, w = sample(64, 128), sample(256, 128)
    with mx.backend("auto"):
        assert not mx.explain(np.matmul, x, w.T).packings[0].is_cached
        with mx.profile() as profile:
            x @ w.T
            x[:, ::2] @ w[:, ::2].T
        assert mx.explain(np.matmul, x, w.T).packings[0].is_cached
        assert mx.explain(np.einsum, "ij,kj", x, w).kernel == mx.explain(np.matmul, x, w.T).kernel
    assert "repack float32" in profile.summary() and "strided -> dense" in profile.summary()
