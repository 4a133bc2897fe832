"""The parts of a transformer, against their formulas in float64."""

import math

import numpy
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import autograd, gluon, np, npx
from mxlite.gluon import nn

attention = npx.scaled_dot_product_attention


def normal(*shape, seed=0):
    return numpy.random.default_rng([seed, *shape]).standard_normal(shape)


def assert_follows(function, formula, *inputs):
    """Compare the values, and each gradient with the formula's slope in a random direction."""
    arrays, expected = [np.array(each, "float32") for each in inputs], formula(*inputs)
    assert_allclose(function(*arrays).asnumpy(), expected.astype("float32"), rtol=2e-5, atol=2e-6, strict=True)
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = function(*arrays)
    head = normal(*expected.shape, seed=8)
    result.backward(np.array(head, "float32"))
    for place, array in enumerate(arrays):
        step = normal(*array.shape, seed=9)
        ahead, behind = (
            formula(*inputs[:place], inputs[place] + size * step, *inputs[place + 1 :]) for size in (1e-6, -1e-6)
        )
        assert_allclose((array.grad.asnumpy() * step).sum(), ((ahead - behind) * head).sum() / 2e-6, 1e-4, 1e-4)


def tanh_gelu(x):
    return x / 2 * (1 + numpy.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def rms_norm(x, gamma=1, axis=-1):
    return x / numpy.sqrt((x * x).mean(axis, keepdims=True) + 1e-6) * gamma


@pytest.mark.parametrize(
    ("functions", "formula"),
    [
        ((npx.silu, nn.SiLU()), lambda x: x / (1 + numpy.exp(-x))),
        ((npx.gelu, nn.GELU()), lambda x: x / 2 * (1 + numpy.vectorize(math.erf)(x / math.sqrt(2)))),
        ((lambda x: npx.gelu(x, "tanh"), nn.GELU(approximate="tanh")), tanh_gelu),
    ],
)
def test_activations(functions, formula):
    for function in functions:
        assert_follows(function, formula, normal(5, 40) * 8)


def test_rms_norm():
    assert_follows(npx.rms_norm, rms_norm, normal(3, 5, 8), normal(8))
    assert_follows(
        lambda x, g: npx.rms_norm(x, g, axis=1), lambda x, g: rms_norm(x, g[:, None], 1), normal(3, 5, 8), normal(5)
    )


@pytest.mark.parametrize("channels", [0, 8])
@pytest.mark.parametrize("is_hybrid", [False, True])
def test_the_layer_of_rms_norm(channels, is_hybrid):
    layer = nn.RMSNorm(channels, gamma_initializer=mx.init.Constant(2))
    layer.initialize()
    layer.hybridize(is_hybrid)
    assert_follows(layer, lambda x: rms_norm(x, 2), normal(3, 5, 8) + 1)
    assert layer.gamma.shape == (8,)


def test_float16_has_room_for_its_squares():
    x, layer = (normal(3, 8) * 3000).astype("float16"), nn.RMSNorm(8)
    layer.initialize()
    layer.cast("float16")
    for function in npx.rms_norm, layer:
        assert_allclose(function(np.array(x)).asnumpy(), rms_norm(x.astype(float)).astype(x.dtype), 2e-3, strict=True)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("depth", [8, 11])
def test_rotary_embedding(interleaved, depth):
    real, imaginary = (slice(0, 8, 2), slice(1, 8, 2)) if interleaved else (slice(4), slice(4, 8))

    def formula(x, cos, sin):
        turned, result = (x[..., real] + 1j * x[..., imaginary]) * (cos + 1j * sin), x.copy()
        result[..., real], result[..., imaginary] = turned.real, turned.imag
        return result

    inputs = normal(2, 3, 5, depth), numpy.cos(normal(5, 4)), numpy.sin(normal(5, 4))
    assert_follows(lambda *arrays: npx.rotary_embedding(*arrays, interleaved), formula, *inputs)


def attended(q, k, v, added=0):
    k, v = (each.repeat(q.shape[1] // k.shape[1], axis=1) for each in (k, v))
    weights = numpy.exp(q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3]) + added)
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("key_heads", [1, 2, 6])
@pytest.mark.parametrize("queries", [1, 3, 150])
def test_attention(key_heads, queries):
    inputs = normal(2, 6, queries, 16), normal(2, key_heads, 170, 16), normal(2, key_heads, 170, 20)
    future = numpy.where(numpy.tri(queries, 170, 170 - queries), 0, -numpy.inf)
    assert_follows(lambda *each: attention(*each, causal=True), lambda *each: attended(*each, future), *inputs)
    assert_follows(attention, attended, *inputs, normal(6, queries, 170))
    seen = normal(2, 1, 1, 170) > -0.5
    assert_follows(
        lambda *each: attention(*each, np.array(seen), causal=True),
        lambda *each: attended(*each, numpy.where(seen, future, -numpy.inf)),
        *inputs,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: npx.gelu(np.ones(2), "sigmoid"), "approximate"),
        (lambda: nn.GELU(approximate="sigmoid"), "approximate"),
        (lambda: npx.rms_norm(np.ones((2, 3)), np.ones(1)), "gamma has shape"),
        (lambda: npx.rms_norm(np.arange(3)), "floating-point"),
        (lambda: npx.rotary_embedding(np.ones((2, 4)), *np.ones((2, 2, 4))), "an angle for each pair"),
        (lambda: npx.rotary_embedding(np.ones((1, 4)), *np.ones((2, 3, 2))), "broadcast"),
        (lambda: attention(np.ones((3, 2, 4)), *np.ones((2, 2, 2, 4))), "for each key head"),
        (lambda: attention(np.ones((3, 4)), *np.ones((2, 2, 4)), causal=True), "no more queries"),
        (lambda: attention(*np.ones((3, 2, 4)), np.ones((2, 2), "int32")), "bool or float"),
        (lambda: attention(*np.ones((3, 2, 4)), np.ones((3, 2, 2))), "broadcasts"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, mx.base.MXNetError), match=message):
        call()


def test_a_block_of_them_is_inferred_and_exported(tmp_path):
    class Decoder(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(3)

        def hybrid_forward(self, F, x, angles):
            q = F.npx.rotary_embedding(F.npx.rms_norm(x), F.np.cos(angles), F.np.sin(angles))
            return self.dense(F.npx.scaled_dot_product_attention(q, F.npx.silu(x), F.npx.gelu(x, "tanh"), causal=True))

    net, inputs = Decoder(), [np.array(normal(*shape), "float32") for shape in [(2, 5, 8), (5, 4)]]
    net.initialize()
    net.hybridize()
    expected = net(*inputs).asnumpy()
    net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", ["data0", "data1"], tmp_path / "net-0000.params")
    assert_allclose(loaded(*inputs).asnumpy(), expected, atol=1e-6)


def test_silu_refuses_integers():
    with pytest.raises(TypeError, match="silu: data has dtype int64"):
        npx.silu(np.arange(4))
