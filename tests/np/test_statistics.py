"""np's statistics neither drift nor overflow on their way, in any dtype and through any view."""

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, np

STATISTICS = """
    x.sum(0); x.mean(0); x.std(0); x.var(0, ddof=1); x.cumsum(0)[-1]; np.nansum(x, 0); np.nanmean(x, 0); np.nanstd(x, 0)
    np.nanvar(x, 0); np.average(x, 0); np.average(x, 0, x[:, 0], returned=True)[0]; np.add.reduce(x); np.median(x, 0)
    np.linalg.norm(x); np.linalg.norm(x, axis=0); np.linalg.vector_norm(x, axis=0); np.vecdot(x, x, axis=0)
    np.einsum("ij->j", x); np.trapezoid(x, axis=0); np.quantile(x, 0.7, 0); x.sum(0, x.dtype); x[:, 0] @ x[:, 1]
    np.sum(x, 0, out=np.empty(2, x.dtype)); np.dot(x[:, 0], x[:, 1]); x[:, 0] @ x; np.vdot(x, x)
"""
VIEWS = {
    "dense": lambda library, values: library.array(values),
    "transposed": lambda library, values: library.array(values.T.copy()).T,
    "flipped": lambda library, values: library.array(values[::-1].copy())[::-1],
    "broadcast": lambda library, values: library.broadcast_to(library.array(values[:, :1]), values.shape),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 2e-5)])
@pytest.mark.parametrize("text", [text.strip() for text in STATISTICS.strip().replace("\n", ";").split(";")])
def test_long_sums(text, dtype, tolerance):
    values = numpy.tile(numpy.array([[0.1, 0.1], [0.3, 0.3]], dtype), (50_000, 1))
    expected = eval(text, {"np": numpy, "x": values.astype("float64")})
    for name, view in VIEWS.items():
        result = eval(text, {"np": np, "x": view(np, values)})
        assert result.dtype == dtype
        numpy.testing.assert_allclose(result.asnumpy(), expected, tolerance, err_msg=name)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_extreme_magnitudes(dtype):
    huge, tiny = 2.0 ** (numpy.finfo(dtype).maxexp - 1), float(numpy.finfo(dtype).tiny)
    for size in (huge, tiny):
        x = np.array([size, size, -size, -size], dtype)
        for function in (np.std, np.nanstd, lambda x: np.linalg.norm(x / 2)):
            assert float(function(x)) == size
        assert float(np.quantile(x, 0.5)) == 0
        for function in (np.mean, np.nanmean, np.median, np.average):
            assert float(function(x[1::-1])) == size
    assert float(np.array([tiny] * 4 + [1 / tiny] * 4, dtype).prod()) == 1
    assert float(np.linalg.norm(np.zeros((2, 2)), 2)) == 0


def test_the_gradients_of_angles_and_of_sums_of_exponentials():
    x = np.array([1e-30, 1e30], "float32")
    x.attach_grad()
    with autograd.record():
        angle, total = np.arctan2(x, x.detach()), np.logaddexp(x, x)
        slopes = [autograd.grad(each, x)[0].tolist() for each in (angle, total)]
    numpy.testing.assert_allclose(slopes, [[5e29, 5e-31], [1, 1]], 1e-6)


SPELLED = """
    x.var(-1, keepdims=True); np.var(x, axis=(0, 2), ddof=1); x.std(1, ddof=0.5); np.std(a=x, axis=0); x.var(); x.std()
    x.var(keepdims=True); x.T.std(-1); x.cumsum(); np.cumsum(x, axis=-2); np.repeat(x, 3, 1); x.repeat(2, axis=-1)
    np.repeat(x.T, repeats=120, axis=0); x.astype("int64").cumsum(0)
"""


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("text", [text.strip() for text in SPELLED.strip().replace("\n", ";").split(";")])
def test_large_calls_are_made_of_operators(text, dtype):
    values = numpy.random.default_rng(0).normal(30, 1, (6, 20, 33)).astype(dtype)
    x = np.array(values)
    with mx.profile() as profile:
        result = eval(text, {"np": np, "x": x})
    assert not [event.op for event in profile.events if event.op.endswith(("var", "std", "np.cumsum", "np.repeat"))]
    expected = eval(text, {"np": numpy, "x": values})
    assert (result.shape, result.dtype, numpy.isscalar(result)) == (expected.shape, expected.dtype, not expected.ndim)
    numpy.testing.assert_allclose(result.asnumpy(), expected, 2e-5)


def test_the_edges_of_large_calls_stay_numpys():
    x = np.ones((40, 40), "float32")
    with pytest.warns(RuntimeWarning):
        assert numpy.isnan(x.var(0, ddof=40).asnumpy()).all()
    assert x.repeat(0, 0).shape == (0, 40)
    for call in (lambda: x.var(2), lambda: x.std((0, 0)), lambda: x.repeat(-1, 0), lambda: x.repeat(2, 2)):
        with pytest.raises(ValueError, match=r"axis|negative|duplicate"):
            call()
    for size in (2.0**100, 2.0**-100):
        assert float(np.array([size, -size] * 512, "float32").std()) == size
    x.attach_grad()
    with autograd.record():
        total = x.std(0).sum() + x.var(1).sum() + x.var()
    total.backward()
    assert not x.grad.asnumpy().any()


@pytest.mark.parametrize("size", [1e19, 1e-25])
def test_a_deviation_along_an_axis_has_the_range_of_its_data(size):
    values = (numpy.random.default_rng(0).standard_normal((70, 80)) * size).astype("float32")
    for axis in 0, 1:
        found = np.array(values).std(axis)
        assert found.dtype == "float32"
        numpy.testing.assert_allclose(found, values.astype("float64").std(axis), rtol=1e-5)


@pytest.mark.parametrize("options", [{"axis": -1}, {"axis": 0, "keepdims": True}, {"axis": (0, 2)}], ids=str)
def test_norms_along_axes(options):
    values = numpy.random.default_rng(0).standard_normal((7, 8, 9)).astype("float32")
    with mx.profile() as profile:
        found = np.linalg.norm(np.array(values), **options)
    numpy.testing.assert_allclose(found.asnumpy(), numpy.linalg.norm(values, **options), rtol=1e-6, strict=True)
    assert profile.events[0].is_fallback == isinstance(options["axis"], tuple)
