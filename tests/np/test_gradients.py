"""Recorded np calls give NumPy's values, and gradients that agree with finite differences."""

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, nd, np
from tests.np.agreement import assert_same

EXPRESSIONS = """
    x + y[0]; 2 - x; x * y; x / y; 2 / x; x ** y; x ** 2.5; 2 ** x; x % 0.37; np.maximum(x, y); np.hypot(x, y); +x; -x
    np.arctan2(x, y); np.logaddexp(x, y); np.exp2(x); np.sin(x); np.tanh(x); np.sqrt(x); abs(x - 1); np.floor(x) + y
    x * (y > 1); x * np.arange(4); x[0, 0] * y[1, 1]; np.exp(x[0, 0]); numpy.float32(2) * x; x + [1, 2, 3, 4]
    x @ y.T; x[0] @ y[0]; x @ y[0]; x[0] @ y.T; np.dot(x, y.T); x @ np.ones((2, 4, 2), "float32"); np.dot(x, 2)
    np.dot(x, np.stack([y.T, y.T])); np.inner(x, y); np.outer(x, y); np.vdot(x, y); np.vecdot(x, y); np.tensordot(x, y)
    np.tensordot(x, y, (0, 0)); np.tensordot(x, y, 0); np.trace(x, 1); np.einsum("ij,kj", x, y); np.einsum("ij->", x)
    np.einsum("...j,...j->...", x, y[:1]); np.einsum("ii,ij,k->jk", x[:, :3], y, y[0]); np.einsum("ij,kl->li", x, y)
    x.sum(); x.sum(0); x.T.sum(1, keepdims=True); x.mean((0, 1)); x[0].max(0); x.T.min(); x.prod(1); x[0, 0].sum()
    x.sum(()); x.var(0); np.std(x, ddof=1); np.linalg.norm(x); np.linalg.norm(x, 1, 0); np.cumsum(x); x.cumsum(-1)
    np.linalg.vector_norm(x, ord=np.inf); np.linalg.inv(x[:, :3]); np.linalg.det(x[:, :3]); np.linalg.solve(x[:, 1:], y)
    np.sort(x); np.sort(x, None); np.diff(x, 2); np.append(x, y); np.where(x > 1, x, y); np.where(x[0] > 1, 0, y)
    np.clip(x, 0.8, 1.5); np.clip(x, None, y); x.round(1) + y; x.astype("float64"); np.array(x); x.copy(); x.flatten()
    x.T; x.mT; x[1]; x[1:, ::-2]; x[..., None]; x[x > 1]; x[[0, 0, 2], [1, 1, 3]]; x[1][2]; x.reshape(2, 6); x.T.ravel()
    x.T.reshape(-1); x.ravel("F"); np.expand_dims(x, 0); x[:1].squeeze(); np.moveaxis(x[None], 0, 2); x.swapaxes(0, 1)
    np.concatenate([x, y], 1); np.concatenate([x.T, np.ones((1, 3), int)]); np.stack([x, y]); np.vstack([x, y[0]])
    np.array([x[0, 0], 2.0, y[1, 1]]); np.split(x, 2, 1)[1]; np.tile(x, 2); x.repeat(2, 0); np.flip(x); np.roll(x, 1)
    np.tril(x); np.diag(x[0]); np.pad(x, 1); np.pad(x, 2, "reflect"); np.broadcast_to(x, (2, 3, 4)); x.take([1, 1], 1)
    x + np.zeros_like(x); numpy.sum(x); numpy.exp(x); numpy.concatenate([x, y]); x * x.argmax(); x * float(x[0, 0] * 0)
    np.atleast_2d(x[0], np.arange(4.0))[1] * x; np.atleast_3d(np.ones(2), x)[1]; x.flat[5] * y; x.conj()
    np.diff(x > 1) * y[:, 1:]; x.T.clip(0.8, max=1.5); np.clip(x, y[0], 1.5); np.diff(x, 5).sum() + x; x[0, 0].std()
    np.std(x, 0, None); x.var(1, None, None, 1, True); x.cumsum(0, None); np.cumsum(x, dtype=float)
    x.max(0, None, True); x.min(1, None); np.fmax(x, y[0]); np.fmin(x, y); np.fmax(1.2, x); np.fmin(x, 1.2)
    np.fmax(x, y + np.nan); np.fmin(np.nan, y); np.fmod(-3 * x, y); np.fmod(5, x); np.fmod(x, 0.37); np.nextafter(x, y)
    np.copysign(x - 1, y - 1); np.copysign(x, -1); np.copysign(2, x); np.float_power(x, y); np.float_power(2, x)
    np.float_power(x, -1.5); np.heaviside(np.arange(-1.0, 3), y); np.heaviside(x - 1, 0.5) * y; np.heaviside(0, x)
    np.apply_along_axis(lambda v: v @ y[0], 1, x); np.apply_along_axis(lambda v: v * y[0], 1, numpy.ones((2, 4)))
    np.apply_along_axis(np.outer, 0, x, y[0]); np.apply_along_axis(lambda v: v.sum() if v[0] > 1 else 2.0, 0, x)
    np.apply_along_axis(lambda v, by: v * by, -2, x[None], by=y[0, 0]); np.apply_along_axis(np.sum, 0, x[0])
    np.sum(x, 1, None, None, True); np.trace(x, 0, 0, 1, None); np.round(x, 1, None) + y; x.std(dtype=float)
"""
VALUES = numpy.random.default_rng(0).uniform(0.5, 2, (2, 3, 4))


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("text", [text.strip() for text in EXPRESSIONS.strip().replace("\n", ";").split(";")])
def test_gradient(text, backend):
    def compute(library, x, y):
        return eval(text, {"np": library, "numpy": numpy, "x": x, "y": y})

    arrays = [np.array(values) for values in VALUES]
    for array in arrays:
        array.attach_grad()
    with mx.backend(backend), autograd.record():
        result = compute(np, *arrays)
    assert_same(result, compute(numpy, *VALUES))
    head = numpy.random.default_rng(1).normal(size=result.shape)
    with mx.backend(backend):
        result.backward(np.array(head))
    steps = numpy.eye(VALUES.size).reshape(-1, *VALUES.shape) * 1e-6
    slopes = [((compute(numpy, *VALUES + step) - compute(numpy, *VALUES - step)) * head).sum() / 2e-6 for step in steps]
    assert {type(array.grad) for array in arrays} == {np.ndarray}
    numpy.testing.assert_allclose(numpy.ravel([array.grad for array in arrays]), slopes, 1e-5, 1e-5)


def variable(values, dtype="float32"):
    array = np.array(values, dtype)
    array.attach_grad()
    return array


def test_a_second_derivative_through_slices():
    x = variable([1, 2, 3])
    with autograd.record():
        (slope,) = autograd.grad((x[1:] ** 3).sum(), x, create_graph=True)
        total = slope.sum()
    total.backward()
    assert (type(slope), slope.tolist(), x.grad.tolist()) == (np.ndarray, [0, 12, 27], [0, 12, 18])


def test_a_promoted_operand_gets_a_gradient_in_its_own_dtype():
    x = variable(2)
    with autograd.record():
        y = x * np.array([3.0, 4.0])
    y.backward()
    assert_same(x.grad, numpy.array(7, "float32"))


def test_gradients_cross_between_nd_and_np():
    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = nd.square(np.flip(x.as_np_ndarray())[:1].as_nd_ndarray())
    y.backward()
    assert (type(y), x.grad.asnumpy().tolist()) == (nd.NDArray, [0, 4])


@pytest.mark.parametrize(
    "function",
    [np.median, np.fft.rfft, np.cumprod, lambda x: np.sum(x, initial=1), np.i0, lambda x: x * np.array(1j)],
)
def test_a_call_without_a_gradient_raises_only_when_backward_reaches_it(function):
    x = variable([1, 2, 3])
    with autograd.record():
        y = abs(function(x))
    with pytest.raises(mx.MXNetError, match="has no gradient"):
        y.backward()


@pytest.mark.parametrize(
    "text",
    [
        "np.vectorize(lambda a: a * w[1])(z)",
        "np.piecewise(z, [z > 0], [lambda a: a * w[1], 0])",
        "np.apply_over_axes(lambda a, axis: a * w[1], z + w * 0, 0)",
        "np.fromiter((a * w[1] for a in z), float)",
        "np.apply_along_axis(lambda line: numpy.asarray(line) * 2, 0, z + w * 0)",
    ],
)
def test_a_gradient_that_a_callback_would_lose_raises(text):
    w = variable([1, 2, 3])
    with autograd.record():
        y = eval(text, {"np": np, "numpy": numpy, "w": w, "z": np.array([1.0, 2, 4])})
        total = (y + w).sum()
    assert y.tolist() == [2, 4, 8]
    with pytest.raises(mx.MXNetError, match="has no gradient"):
        total.backward()


@pytest.mark.parametrize(
    "statement",
    [
        *["y[0] = 1", "y += 1", "y.sort()", "np.cumsum(x, out=z)", "z[[0]] = x[:1]"],
        *["y.flat[0] = 1", "z.flat = x", "z.flat[0] = x[0]", "z.flat[:2] = [1, y[0]]", "z[::2].flat[1] = y[1]"],
    ],
)
def test_writes_are_refused_while_recording(statement):
    x = variable([1, 2, 3])
    with autograd.record(), pytest.raises(mx.MXNetError, match="record"):
        exec(statement, {"np": np, "x": x, "y": x * 2, "z": np.zeros(3, "float32")})


def test_flat_of_a_constant_is_numpys_while_recording():
    z = np.zeros((2, 2))
    with autograd.record():
        z.T.flat[1:3] = [1, np.array(2.0)]
        assert list(z.flat) == numpy.asarray(z.flat).tolist() == z.flat.copy().tolist() == [0, 2, 1, 0]
        assert (len(z.flat), next(z.flat), z.flat[1], float(np.sum(z.flat))) == (4, 0, 2, 3)
        assert (z.flat == 2).tolist() == [False, True, False, False]


def test_overwriting_a_view_that_backward_needs_gives_no_wrong_gradient():
    x, v, w = variable([1, 2]), np.ones((2, 2), "float32"), np.ones((2, 2), "float32")
    with autograd.record():
        y, z = x * v.T[0], x * w.T[0]
    v[0, 0] = 5
    with pytest.raises(mx.MXNetError, match="overwritten"):
        y.backward()
    np.copyto(w, 5)  # Lending it to NumPy first gives the tape a copy.
    z.backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.parametrize("order", "CFAK")
def test_recording_keeps_the_order_of_a_strided_variable(order):
    values = numpy.arange(6.0).reshape(2, 3).T
    x = np.array(values.T).T
    x.attach_grad()
    with autograd.record():
        y = x.ravel(order)
    y.backward(y.detach())
    assert (y.tolist(), x.grad.tolist()) == (values.ravel(order).tolist(), values.tolist())


@pytest.mark.parametrize("text", ["z.sum()", "z.mean(0)", "z.cumsum()", "z.var()", "np.split(z, 2)[1]", "z.T[::-1]"])
def test_recording_keeps_imaginary_parts(text):
    x = variable([1, 2])
    with autograd.record():
        result = eval(text, {"np": np, "z": x * (1 + 2j)})
    assert_same(result, eval(text, {"np": numpy, "z": x.asnumpy() * (1 + 2j)}))


def test_an_argument_that_is_handed_back_stays_off_the_tape():
    x, constant = variable([1, 2]), np.ones(2, "float32")
    with autograd.record():
        np.broadcast_arrays(x, constant)
        y = x * constant
    y.backward()
    assert x.grad.tolist() == [1, 1]
