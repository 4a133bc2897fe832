"""The calls that sit in the middle of expressions reach operators, whatever their views, dtypes and scalars."""

import itertools

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, np

SHAPE = 70, 90


def arrays():
    rng = numpy.random.default_rng(0)
    x, y = rng.normal(scale=9, size=(2, *SHAPE))
    named = {"x": x, "y": y, "f": x.astype("f4"), "h": y.astype("f2"), "i": y.astype("i4"), "n": x.astype("i8")}
    x[3, 4] = numpy.nan
    return named | {"b": y.astype("i1"), "m": x > y}


def both(text):
    """Return our result, NumPy's, and the names of the calls that NumPy served for us."""
    ours = {name: np.array(values) for name, values in arrays().items()}
    with mx.profile() as profile:
        result = numpy.asarray(eval(text, {"np": np, "numpy": numpy} | ours))
    delegated = [event.op for event in profile.events if event.is_fallback and event.kernel == "delegate"]
    return result, eval(text, {"np": numpy, "numpy": numpy} | arrays()), delegated


BRANCHES = "x", "f[::-1]", "h", "i[0]", "b[:, :1]", "m", "3", "-2.5", "True", "numpy.float32(2)", "n[1, 2]"


@pytest.mark.parametrize("condition", ["m", "m[:, 5:6]", "x[::-1] * m"])
def test_where_promotes_and_broadcasts(condition):
    for first, second in itertools.product(BRANCHES, repeat=2):
        result, expected, delegated = both(f"np.where({condition}, {first}, {second})")
        numpy.testing.assert_array_equal(result, expected, f"{first} or {second}", strict=True)
        assert not delegated


@pytest.mark.parametrize(
    "text",
    [
        *("np.clip(x[1:, ::2], -1, 2.5)", "np.clip(n, 2, 10)", "np.clip(i, -3, None)", "np.clip(i, 0.5, 4)"),
        *("np.clip(f, numpy.float64(-1), 2)", "np.clip(f.T, f[0, 0], f[0, 1])", "np.clip(x, y, 3)", "x.clip(max=y[0])"),
        *("np.clip(y, x, None)", "h.clip(-0.1, 3.3)", "np.clip(n, None, 2**62 + 1)", "np.clip(i, numpy.int64(5), 1)"),
        *("m.astype('f4')", "y[::2].astype('i4')", "x.T.astype(bool)", "i[:, 1:].astype('i1')", "n.astype(float)"),
        *("x[1:, ::2].sum(1)", "f[:3, :4].mean()", "x[::-1].max(0)", "y[1:-1, 1:-1].min()", "n[::2].sum(axis=0)"),
        *("i[:, 3:].max(axis=1, keepdims=True)", "y[:, 2:].sum(numpy.array(1).item())", "y[1:, 1:].std(1)"),
        *("np.concatenate([x[::2], y[:3]])", "np.concatenate([f.T, i.T], axis=1)", "np.stack([m[0], m[1]], 1)"),
        *(
            "np.hstack([x[:, 0], y[0]])",
            "np.hstack((x[:, :2], n))",
            "np.vstack([x[0], y[1]])",
            "np.vstack([x, y[::3]])",
        ),
        *("np.outer(x[:, 0], f[1])", "np.outer(i[:9, :9], m[0])", "np.add.outer(i[:, 3], i[3])", "np.cumsum(f.T, 1)"),
        *("np.less.outer(x[:8, :9], f[0])", "np.subtract.outer(b[0], h[:2, :3])"),
    ],
)
def test_no_delegate_serves(text):
    result, expected, delegated = both(text)
    numpy.testing.assert_allclose(result, expected, rtol=1e-6 * (result.dtype.kind == "f"), atol=1e-4, strict=True)
    assert not delegated


def test_the_value_of_a_scalar_may_be_an_axis():
    values = numpy.random.default_rng(0).normal(size=(20, 20, 20))
    for count in map(numpy.int64, (1, 2)):
        found = np.tensordot(np.array(values), np.array(values), count)
        numpy.testing.assert_allclose(found, numpy.tensordot(values, values, count), atol=1e-12)


def test_where_joins_a_region():
    x, mask = np.array(arrays()["f"]), np.array(arrays()["m"][0])
    with mx.profile() as profile:
        np.exp(np.where(mask, x * 2, -1e10)).wait_to_read()
    assert [len(event.fused) for event in profile.events] == [3]


def test_the_gradient_of_where_goes_to_the_chosen_branch():
    mask = arrays()["m"]
    row, column = np.ones(SHAPE[1], "f4"), np.ones((SHAPE[0], 1))
    row.attach_grad(), column.attach_grad()
    with autograd.record():
        chosen = np.where(np.array(mask), row, column) + np.where(np.array(mask), 0, column.sum())
    chosen.backward()
    numpy.testing.assert_array_equal(row.grad, mask.sum(0).astype("f4"), strict=True)
    numpy.testing.assert_array_equal(column.grad, (~mask).sum(1, keepdims=True) + (~mask).sum())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["var", "std"])
def test_a_spread_out_of_range_is_numpys_or_exact(name, dtype):
    limits = numpy.finfo(dtype)
    scales = [limits.max / 4, limits.max**0.5 / 2, limits.max**0.5 * 2, limits.tiny**0.5 / 50, limits.tiny, 1]
    values = (numpy.random.default_rng(0).uniform(-0.5, 1, (len(scales), 2000)) * numpy.c_[scales]).astype(dtype)
    for axis, given in (1, values), (0, values.T.copy()):
        found = numpy.asarray(getattr(np, name)(np.array(given), axis=axis, ddof=1))
        with numpy.errstate(all="ignore"):
            answers = [getattr(given.astype(each), name)(axis, ddof=1).astype(dtype) for each in (dtype, "g")]
        is_one = [numpy.isclose(found, answer, rtol=1e-3, atol=0, equal_nan=True) for answer in answers]
        assert (is_one[0] | is_one[1]).all(), (found, answers)


@pytest.mark.parametrize("k", [-200, -3, 0, 1, 200])
@pytest.mark.parametrize("name", ["triu", "tril"])
def test_triangles(name, k):
    for operand in "x", "i.T", "h.reshape(7, 10, 90)[:, :, 80:]":
        result, expected, delegated = both(f"np.{name}({operand}, {k})")
        numpy.testing.assert_array_equal(result, expected, strict=True)
        assert not delegated


@pytest.mark.parametrize(
    "text",
    [
        *("z.swapaxes(-1, 1)", "np.moveaxis(z, 0, -1)", "z.mT", "z.transpose(-1, 0, 1)", "np.transpose(z, [1, 0, 2])"),
        *("np.reshape(z, (-1, 9))", "np.ravel(z)", "np.expand_dims(z, -2)", "z.squeeze(1)", "np.split(z, 3, -1)[1]"),
    ],
)
def test_a_view_lets_its_array_wait(text):
    values = arrays()["y"][:, None]
    ours = np.array(values)
    ours.attach_grad()
    with mx.profile() as profile:
        whole = ours + 1
        view = eval(text, {"np": np, "z": whole})
        assert not profile.events
    numpy.testing.assert_array_equal(view, eval(text, {"np": numpy, "z": values + 1}), strict=True)
    assert np.shares_memory(view, whole)
    with autograd.record():
        squares = eval(text, {"np": np, "z": ours}) ** 2
    squares.backward()
    found, given = (eval(text, {"np": numpy, "z": each}) for each in (ours.grad.asnumpy(), values))
    numpy.testing.assert_array_equal(found, 2 * given)


def test_the_gradient_of_nds_where_joins_a_region():
    values, mask = arrays()["y"], arrays()["m"]
    x = mx.nd.array(values)
    x.attach_grad()
    with autograd.record():
        result = mx.nd.where(mx.nd.array(mask), x * 2, mx.nd.zeros(SHAPE)) * 3
    with mx.profile() as profile:
        result.backward()
    assert [event.kernel for event in profile.events] == ["fill", "sweep"]
    numpy.testing.assert_array_equal(x.grad.asnumpy(), 6 * mask)
