"""Gradients at ties, zeros, NaN and extreme magnitudes."""

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, nd, np

NAN, INF = numpy.nan, numpy.inf

# An expression, the values of x, and the gradient of the expression's sum.
IN_BOTH = [
    ("x.max()", [1, 1, 0, 1, 1], [0.25, 0.25, 0, 0.25, 0.25]),
    ("x.min(axis=1)", [[2, 2], [1, 3]], [[0.5, 0.5], [1, 0]]),
    ("x.max(axis=1)", [[NAN, 2], [-INF, -INF]], [[NAN, NAN], [0.5, 0.5]]),
    ("F.maximum(x, x) + F.minimum(x, x)", [1, INF], [2, 2]),
    ("F.maximum(x, 0)", [NAN, -1, 2], [NAN, 0, 1]),
    ("F.minimum(0, x)", [NAN, -1, 2], [NAN, 1, 0]),
    ("F.clip(x, 0, 1)", [NAN, -1, 0.5], [NAN, 0, 1]),
    ("F.sqrt(F.maximum(x, 0))", [-1, 4], [0, 0.25]),
    ("F.sqrt(x.max())", [-1, 0], [0, INF]),
    ("x ** 0 + x ** 1 + x ** 2", [0, 1, 1e-45], [1, 3, 1]),
    ("x ** F.array([0, 1, 2], dtype=x.dtype)", [0, 0, 0], [0, 1, 0]),
    ("0 ** x + F.zeros_like(x) ** x", [0, 2], [0, 0]),
    ("F.log(x ** -1)", [1e-25], [-1e25]),
    ("F.log(1 / x)", [1e-25, 1e25], [-1e25, -1e-25]),
    ("F.log(F.reciprocal(x))", [1e-25, 1e25], [-1e25, -1e-25]),
    ("F.zeros_like(x) / x", [1e-42], [0]),
    ("F.arcsinh(x) + F.arccosh(x)", [1e30], [2e-30]),
    ("F.arctan(x) * 1e30", [1e25], [1e-20]),
    ("F.log10(x) * 1e30", [3e38], [1e30 / 3e38 / numpy.log(10)]),
    ("x.prod()", [1e-25, 1e-25, 4], [4e-25, 4e-25, 0]),
    ("x.prod()", [1e25, 1e25, 1e-5], [1e20, 1e20, INF]),
    ("x.prod(axis=0)", [[0, 0], [2, 0], [3, 5]], [[6, 0], [0, 0], [0, 0]]),
    ("x.prod()", [1e30] * 20 + [1e-30] * 20, [1e-30] * 20 + [1e30] * 20),
    ("x.astype('int32').astype('float32') * 3 + x", [1.5], [1]),
]
IN_ND = [
    ("x.norm(axis=1)", [[0, 0], [3e30, 4e30], [3e-30, 4e-30]], [[0, 0], [0.6, 0.8], [0.6, 0.8]]),
    ("x.norm() * 1e20", [3e-30, 4e-30], [6e19, 8e19]),
    ("F.broadcast_hypot(x, x * 0)", [0, 3e38, -1e-44], [0, 1, -1]),
    ("F.rsqrt(x) * 1e38", [3e38], [-0.5e38 * 3e38**-1.5]),
    ("12 % x", [0.3], [-39]),
    ("F.softsign(x) * 1e30", [1e25], [1e-20]),
    ("F.nanprod(x)", [NAN, 1e-25, 1e-25], [0, 1e-25, 1e-25]),
    ("F.array([x[0], x[1] * 2, x[0]])", [1, 2], [2, 2]),
    ("F.array([[x], (x * 2,)], dtype='float64')", [1, 2], [3, 3]),
    ("F.full((2, 2), x)", [1, 2], [2, 2]),
]
IN_NP = [
    ("F.linalg.norm(x) ** 2 + x.std() ** 2 + x.var()", [0, 0], [0, 0]),
    ("F.linalg.norm(x, 3, 1)", [[0, 0], [1e30, 0], [0, -1e-30]], [[0, 0], [1, 0], [0, -1]]),
    ("F.linalg.norm(x)", [3e30, 4e30], [0.6, 0.8]),
    ("F.linalg.norm(x, F.inf)", [2, -2], [0.5, -0.5]),
    ("x.std(1)", [[3e38, -3e38], [1e-30, -1e-30], [7, 7]], [[0.5, -0.5], [0.5, -0.5], [0, 0]]),
    ("F.hypot(x, 0)", [0, 2], [0, 1]),
    ("F.logaddexp2(x, x)", [0, 1e30, -INF], [1, 1, 1]),
]
ROWS = [(nd, *row) for row in IN_BOTH + IN_ND] + [(np, *row) for row in IN_BOTH + IN_NP]


def variable(library, values, dtype="float32"):
    x = library.array(values, dtype=dtype)
    x.attach_grad()
    return x


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize(("library", "text", "values", "expected"), ROWS, ids=lambda each: str(each)[:40])
def test_gradient(library, text, values, expected, backend):
    x = variable(library, values)
    with mx.backend(backend), numpy.errstate(all="ignore"):
        with autograd.record():
            y = eval(text, {"F": library, "x": x})
        y.backward()
    numpy.testing.assert_allclose(x.grad.asnumpy(), expected, 1e-5, 1e-44)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (lambda x: x.prod(), [0, 0, 3], [3, 3, 0]),
        (lambda x: x.prod(), [0, 2, 3], [5, 3, 2]),
        (lambda x: x**0 + x**1 + x**2, [0], [2]),
        (lambda x: x[:1] ** nd.arange(4), [0], [2]),
        (lambda x: 1 / x, [2], [0.25]),
    ],
)
def test_second_derivative(function, values, expected):
    x = variable(nd, values)
    with autograd.record():
        (slope,) = autograd.grad(function(x), x, create_graph=True)
    slope.backward()
    assert x.grad.asnumpy().tolist() == expected


@pytest.mark.parametrize("norm", ["BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm"])
def test_a_gradient_penalty_on_an_empty_batch(norm):
    layers = mx.gluon.nn.Sequential()
    layers.add(mx.gluon.nn.Conv2D(2, 3, strides=2), getattr(mx.gluon.nn, norm)())
    layers.initialize()
    x = variable(nd, numpy.zeros((0, 2, 6, 6)))
    with autograd.record():
        (slope,) = autograd.grad(layers(x), x, create_graph=True)
        penalty = slope.square().sum()
    penalty.backward()
    assert slope.shape == x.shape
    assert not layers[0].weight.grad().asnumpy().any()


@pytest.mark.parametrize("backend", mx.available_backends())
def test_a_row_that_is_taken_very_often(backend):
    table, indices = variable(nd, numpy.zeros((2, 5, 3))), numpy.tile([4, 1, 1, 1], 50000)
    indices[0] = 2
    with mx.backend(backend):
        with autograd.record():
            y = nd.take(table, nd.array(indices), axis=1) * 0.1
        y.backward()
    expected = numpy.broadcast_to(numpy.bincount(indices)[:, None] * 0.1, table.shape)
    numpy.testing.assert_allclose(table.grad.asnumpy(), expected, 1e-6)


def test_a_list_of_recorded_arrays_is_not_assigned():
    x, target = variable(nd, [1, 2]), nd.zeros((2, 2))
    with autograd.record(), pytest.raises(mx.MXNetError, match="lose their gradients"):
        target[:] = [x, x]


@pytest.mark.parametrize("function", [np.var, np.std, np.linalg.norm])
def test_recorded_statistics_of_float16(function):
    values = numpy.tile([-100.0, 100], 40000)
    with autograd.record():
        result = function(variable(np, values, "float16"))
    assert result.dtype == numpy.float16
    assert float(result) == pytest.approx(float(function(values)), 1e-3)
