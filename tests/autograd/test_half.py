"""A backward pass carries float16 as float32."""

import numpy
import pytest

from mxlite import autograd, nd, np


def gradient(function, values, library=nd):
    x = library.array(values, dtype="float16")
    x.attach_grad()
    with autograd.record():
        y = function(x)
        (returned,) = autograd.grad(y, x, retain_graph=True)
    y.backward()
    assert returned.dtype == x.grad.dtype == numpy.float16
    assert returned.asnumpy().tolist() == x.grad.asnumpy().tolist()
    return x.grad.asnumpy().tolist()


def test_the_gradients_of_many_uses_add_up():
    def uses(x):
        return nd.add_n(*[x * 0.25] * 16, *[x] * 2048, *[x * 0.5] * 8)

    assert gradient(uses, [0]) == [2056]


@pytest.mark.parametrize("library", [nd, np])
def test_terms_may_pass_the_largest_float16(library):
    signs = library.array([300, -300, 1], dtype="float16")
    assert gradient(lambda x: x * signs * 300, [2**-10], library) == [300]
    assert gradient(lambda x: x[::-1][:1] * signs * 300, [0, 2**-10], library) == [0, 300]


def test_a_mean_of_many_does_not_flush_its_shares():
    many = nd.ones(2**18, dtype="float16")
    assert gradient(lambda x: (x * many).mean() * 2**-10, [1]) == [2**-10]


def test_moments_of_many():
    values = numpy.tile([-100, 100], 40000)
    found = gradient(lambda x: nd.moments(x)[1], values)
    numpy.testing.assert_allclose(found, values * 2 / len(values), 1e-3)


def test_a_function_sees_its_own_dtype():
    class Twice(autograd.Function):
        def forward(self, x):
            return x * 2

        def backward(self, grad):
            return grad * nd.full(1, 2, dtype="float16")

    assert gradient(lambda x: Twice()(x) * 3, [1]) == [6]
