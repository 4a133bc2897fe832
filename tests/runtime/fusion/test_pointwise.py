"""Any pointwise expression is one kernel: alone, after a layer, over slices, in place and in a backward pass."""

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, nd, np, npx
from tests.runtime.fusion.support import convolution, image, in_both_dialects, kernels_run, normal, one_kernel


def erf(xp, x):
    return (nd if xp is nd else npx).erf(x)


EXPRESSIONS = {
    "hard swish": lambda xp, y, x: y * xp.clip(y + 3, 0, 6) / 6,
    "mish": lambda xp, y, x: y * xp.tanh(xp.log1p(xp.exp(y))),
    "gelu by tanh": lambda xp, y, x: 0.5 * y * (1 + xp.tanh(0.7978845608 * (y + 0.044715 * y**3))),
    "gelu by erf": lambda xp, y, x: 0.5 * y * (1 + erf(xp, y / 2**0.5)),
    "gated": lambda xp, y, x: xp.tanh(y) * (1 / (1 + xp.exp(-x))),
    "activation before the residual": lambda xp, y, x: xp.maximum(y, 0) + x,
    "a scale for each image and channel": lambda xp, y, x: y * normal(*y.shape[:2], 1, 1, xp=xp, dtype=y.dtype) + x,
    "where": lambda xp, y, x: xp.where(x > 0, y, 0.1 * y),
    "a mask as a factor": lambda xp, y, x: (x <= 0.5) * y - (x != 0) * x,
    "casts": lambda xp, y, x: (y.astype("float64") * 3).astype(y.dtype) + (x * 4).astype("int32").astype(y.dtype),
    "trigonometry": lambda xp, y, x: xp.sin(y) * xp.cos(x) + xp.arctan(y),
    "one operand twice": lambda xp, y, x: y + y,
}


@in_both_dialects
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13), ("float16", 4e-3)])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_alone(name, dtype, tolerance, xp):
    y, x = (normal(2, 5, 31, 37, seed=seed, xp=xp, dtype=dtype) for seed in range(2))
    # np leaves float16's comparisons with a number, and its clip, to NumPy.
    is_whole = not (xp is np and dtype == "float16" and name in ("hard swish", "where", "a mask as a factor"))
    (one_kernel if is_whole else kernels_run)(lambda: EXPRESSIONS[name](xp, y * 1.5, x), tolerance)


@in_both_dialects
@pytest.mark.parametrize("leader", ["Convolution", "FullyConnected", "product"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_after_a_layer(name, leader, xp):
    data, weight, x = image(), normal(22, 22, scale=0.2), normal(*image().shape, seed=1, xp=xp)
    layer = {
        "Convolution": convolution(1),
        "FullyConnected": lambda data: nd.FullyConnected(data, weight, num_hidden=22, no_bias=True, flatten=False),
        "product": lambda data: nd.dot(data, weight),
    }[leader]

    def program():
        y = layer(data)
        return EXPRESSIONS[name](xp, y if xp is nd else y.as_np_ndarray(), x)

    assert one_kernel(program).kernel != "sweep"


@in_both_dialects
def test_float16_is_rounded_after_every_call(xp):
    x = xp.array(numpy.ones((100, 100)), dtype="float16")
    one_kernel(lambda: (x + 2048) - 2048, 0)
    with numpy.errstate(all="ignore"):
        one_kernel(lambda: x * 60000 * 2 / 4, 0)


@in_both_dialects
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integers_wrap_after_every_call(dtype, xp):
    x = xp.array(numpy.arange(20_000) % 100, dtype=dtype)
    one_kernel(lambda: xp.maximum(x * x * x * x * x + 7, x) - x)


def test_np_promotes_between_the_calls_of_a_region():
    single, double = normal(90, 100, xp=np), normal(100, xp=np, dtype="float64")
    counts = np.array(numpy.arange(9000).reshape(90, 100), dtype="int32")
    one_kernel(lambda: ((single * 2 > double) & (counts + 1 > 5)) * (single * 2 + double) + counts / 2, 1e-14)


@in_both_dialects
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_nan_and_infinity_are_where_the_calls_one_by_one_put_them(name, xp):
    y, x = (normal(2, 5, 31, 37, seed=seed, xp=xp) for seed in range(2))
    y[0, 1, 2, :3], y[1, 4, 30, 34:] = [numpy.nan, numpy.inf, -numpy.inf], [-numpy.inf, numpy.nan, 0]
    with numpy.errstate(all="ignore"):
        one_kernel(lambda: EXPRESSIONS[name](xp, y * 1.5, x))


def five_points(a):
    return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])


@in_both_dialects
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(90, 100), (1500, 7), (5, 3000)], ids=str)
def test_a_stencil(shape, dtype, xp):
    a = normal(*shape, xp=xp, dtype=dtype)
    one_kernel(lambda: five_points(a))


def assign(b, a):
    b[1:-1] = 0.5 * (a[2:] + a[:-2])


def assign_inside(b, a):
    b[1:-1, 1:-1] = five_points(a)


def add(b, a):
    b[1:-1] += 0.5 * (a[2:] - a[:-2])


def scale_by_itself(b, a):
    b *= b * a + 1


def from_its_other_half(b, a):
    b[:60] -= b[60:] * a[:60]


@in_both_dialects
@pytest.mark.parametrize("write", [assign, assign_inside, add, scale_by_itself, from_its_other_half])
def test_a_region_ends_in_a_write(write, xp):
    def program():
        b = normal(120, 120, seed=1, xp=xp)
        write(b, normal(120, 120, xp=xp))
        return b

    one_kernel(program)


OVERLAPS = [
    "a[1:-1] += 0.5 * (a[2:] + a[:-2])",
    "a[1:] = a[:-1] * 2 + 1",
    "a[:-1] = a[1:] * 2 + 1",
    "a[1:-1, 1:-1] = five_points(a)",
    "a[:] = a[::-1] * 2 - a",
    "a += a.T * 2",
    "a -= a[0] * 2",
    "a *= a[:, 3:4] * b + 1",
    "a[:] = a.reshape((-1, 2)).T.reshape(a.shape) * 2",
    "a -= xp.mean(a * b, axis=1, keepdims=True)",
    "a -= xp.mean(a * b, axis=0, keepdims=True)",
    "b = a * 2; a += b * 3; b -= a",
    "b = a + 1; c = b * b; a[:] = c - 1; b += c",
    "b = a * 2; c = b[3:]; b += 1; c *= 3; a += b",
    "b = a * 2; c = b + 1; b *= c; b += c; a = c",
]


@in_both_dialects
@pytest.mark.parametrize("line", OVERLAPS)
def test_a_write_that_overlaps_its_inputs_reads_their_old_values(line, xp):
    def after(xp):
        arrays = {name: normal(150, 150, seed=seed, xp=xp) for seed, name in enumerate("ab")}
        exec(line, {"xp": xp, "five_points": five_points}, arrays)
        return [arrays[name] if xp is numpy else arrays[name].asnumpy() for name in "ab"]

    numpy.testing.assert_allclose(after(xp), after(numpy), atol=1e-5, rtol=1e-5)


@in_both_dialects
@pytest.mark.parametrize("write", ["x[:] = 0.9 * x + y", "x += y", "x[:] = y"])
def test_a_write_waits_for_the_readers_that_its_region_leaves_out(write, xp):
    def program():
        x, y = normal(101, 100, xp=xp), xp.dot(normal(101, 100, seed=1, xp=xp), normal(100, 100, xp=xp))
        # A product's kernel takes no mean, and so neither the call on `x` that came along with it.
        reader = y.mean(axis=1, keepdims=True) + xp.tanh(x)
        exec(write, {"x": x, "y": y})
        return reader, x

    kernels_run(program)


def test_every_row_reads_the_old_values_of_a_vector_that_the_rows_overwrite():
    side = 2050  # The vector must be large too.
    row, old = numpy.linspace(0, 1, side), numpy.linspace(1, 2, side)
    matrix, vector = np.broadcast_to(np.array(row), (side, side)), np.array(old)
    vector += (matrix * vector).sum(1)
    numpy.testing.assert_allclose(vector.asnumpy(), old + row @ old)


@in_both_dialects
def test_several_results_come_from_one_pass(xp):
    x = normal(90, 100, xp=xp)

    def program():
        y = xp.tanh(x) * 2
        return y + 1, (y * x).astype("float64"), x > y

    assert len(one_kernel(program).outputs) == 3


@in_both_dialects
def test_a_written_out_optimizer_step_is_a_pass_for_each_array(xp):
    def program():
        weight, gradient, mean, variance = (normal(90, 100, seed=seed, xp=xp) for seed in range(4))
        mean[:] = 0.9 * mean + 0.1 * gradient
        variance[:] = 0.99 * xp.abs(variance) + 0.01 * gradient * gradient
        weight -= 0.01 * (mean / 0.1) / (xp.sqrt(variance / 0.01) + 1e-8)
        return weight, mean, variance

    assert [event.kernel for event in kernels_run(program)] == ["sweep"] * 3


@in_both_dialects
@pytest.mark.parametrize("name", ["hard swish", "mish", "gelu by tanh", "gelu by erf", "gated"])
def test_a_backward_pass(name, xp):
    def gradient():
        y, x, head = (normal(90, 100, seed=seed, xp=xp) for seed in range(3))
        y.attach_grad()
        with autograd.record():
            result = EXPRESSIONS[name](xp, y, x)
        with mx.profile() as profile:
            result.backward(head)
        return y.grad.asnumpy(), profile.events

    found, events = gradient()
    with mx.backend("numpy"):
        numpy.testing.assert_allclose(found, gradient()[0], atol=2e-5)
    assert [event.kernel for event in events if event.op != "_copy" or event.fused] == ["sweep"]
