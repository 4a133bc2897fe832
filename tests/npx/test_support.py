"""No sampler's value leaves its distribution's support when it is rounded to a dtype."""

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, nd, np, npx
from mxlite.alias._supplements import numpy_random as random

COUNT = 4000
UNIFORMS = [
    lambda low, high, dtype: nd.random.uniform(low, high, COUNT, dtype),
    lambda low, high, dtype: nd.random.uniform(*nd.array([[low], [high]], dtype="float64"), COUNT, dtype),
    lambda low, high, dtype: npx.random.uniform_n(low, high, COUNT, dtype),
    lambda low, high, dtype: random.uniform(np.array([low]), high, COUNT, dtype),
    lambda low, high, dtype: random.uniform(low, high, COUNT, out=np.zeros(COUNT, dtype)),
]


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


@pytest.mark.parametrize("draw", UNIFORMS)
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(1e6, 1e6 + 1, "float32"), (0, 1, "float16"), (0.1, 0.1003, "float16"), (-6e4, 6e4, "float16")],
)
def test_uniform_samples_keep_to_their_bounds(draw, low, high, dtype):
    samples = draw(low, high, dtype).asnumpy()
    assert samples.dtype == dtype
    assert low <= float(samples.min()) < float(samples.max()) < high


def test_bounds_may_be_equal_or_in_mxnets_np_reversed():
    assert random.uniform(0.1, 0.1, 2).tolist() == nd.random.uniform(0.1, 0.1, 2).asnumpy().tolist()
    samples = random.uniform(1001, 1000, COUNT, "float16")
    assert set(samples.tolist()) == {1000.5, 1001}


@pytest.mark.parametrize(
    ("draw", "stop"),
    [
        (lambda: nd.random.gamma(0.01, 1, COUNT), numpy.inf),
        (lambda: random.gamma(0.01, size=COUNT), numpy.inf),
        (lambda: random.chisquare(0.01, COUNT), numpy.inf),
        (lambda: random.lognormal(-20, 2, COUNT, "float16"), numpy.inf),
        (lambda: random.beta(0.01, 0.01, COUNT), 1),
        (lambda: random.power(1e7, COUNT), 1),
    ],
)
def test_open_bounds_are_never_reached(draw, stop):
    samples = draw().asnumpy()
    assert 0 < samples.min() <= samples.max() < stop


@pytest.mark.parametrize(
    "draw",
    [
        lambda: nd.random.normal(0, 6e4, COUNT, "float16"),
        lambda: nd.random.uniform(0, 1e5, COUNT, "float16"),
        lambda: nd.random.uniform(1000.1, 1000.2, COUNT, "float16"),
        lambda: nd.random.poisson(1e5, COUNT, "float16"),
        lambda: random.normal(0, 6e4, COUNT, "float16"),
        lambda: random.pareto(0.05, COUNT),
        lambda: random.randint(0, 300, COUNT, dtype="int8"),
        lambda: random.randint(-5, 5, COUNT, out=np.zeros(COUNT, "uint8")),
    ],
)
def test_what_the_dtype_cannot_hold_is_refused(draw):
    with pytest.raises(mx.MXNetError, match="wider dtype"):
        draw().asnumpy()


def test_rounded_samples_keep_their_gradients():
    low = np.array([1000.0], "float16")
    low.attach_grad()
    with autograd.record():
        samples = random.uniform(low, 1001, 400, "float16")
    samples.backward()
    assert samples.max() < 1001
    assert abs(low.grad.item() - 200) < 20


def test_choice_keeps_the_values_that_it_is_given():
    assert set(random.choice(np.array([numpy.inf, 0.1]), 30).tolist()) == {numpy.inf, 0.1}


def test_a_position_is_refused_by_its_value():
    weights = nd.one_hot(nd.array([7, 299]), 300)
    assert nd.random.multinomial(weights[0], dtype="uint8").asscalar() == 7
    with pytest.raises(mx.MXNetError, match="299"):
        nd.random.multinomial(weights[1], dtype="uint8").asnumpy()
