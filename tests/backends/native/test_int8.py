"""int8: exact sums on every machine, scales that follow the data, and codes that pass from layer to layer."""

import contextlib

import numpy as np
import pytest

import mxlite as mx
from mxlite import _core, autograd, nd
from mxlite._ops.layers.integer import rounded_weights
from mxlite.testing import reference
from tests.backends.machine import ISAS, machine

MACHINES = [(isa, extended, threads) for isa in ISAS for extended, threads in [(True, 2), (False, 7)]]
every_machine = pytest.mark.parametrize("where", MACHINES, ids=str)
WINDOW = {"kernel": (3, 3), "pad": (1, 1)}


@contextlib.contextmanager
def on(isa, extended, threads):
    _core.allow_extensions(extended)
    try:
        with machine(isa, threads), mx.backend("loops"):
            yield
    finally:
        _core.allow_extensions(True)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def array(values):
    return nd.array(values, dtype=values.dtype)


def on_own_grid(values, axes):
    """Round to the 256 codes that span zero and the values along `axes`."""
    high, low = values.max(axes, keepdims=True, initial=0), values.min(axes, keepdims=True, initial=0)
    scale = (high / 2 - low / 2) / np.float32(127.5)
    zero = np.rint(-low * (1 / scale))
    return (np.minimum(np.rint(values * (1 / scale)) + zero, 255) - zero) * scale.astype(np.float64)


def as_rounded(weight):
    codes, scales = rounded_weights(weight)
    return (codes.T * scales.astype(np.float64)).T


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def convolve(data, weight, **attributes):
    return nd.Convolution(array(data), array(weight), num_filter=len(weight), no_bias=True, **attributes).asnumpy()


@every_machine
@pytest.mark.parametrize(
    ("data", "weight", "attributes"),
    [
        ((2, 3, 19, 23), (64, 3, 7, 7), {"pad": (3, 3), "stride": (2, 2)}),
        ((3, 130, 5, 11), (135, 130, 3, 3), {"pad": (1, 2), "dilate": (1, 2)}),
        ((3, 131, 5, 21), (135, 131, 3, 3), {"pad": (1, 2)}),
        ((1, 70, 6, 5), (250, 70, 3, 3), {}),
        ((2, 70, 9, 11), (250, 70, 1, 1), {"stride": (2, 1)}),
        ((2, 54, 3, 4, 5), (160, 27, 2, 2, 2), {"num_group": 2}),
    ],
)
def test_a_convolution_rounds_its_operands_and_nothing_else(where, data, weight, attributes):
    data, weight, attributes = normal(*data) + 1, normal(*weight), {"kernel": weight[2:], **attributes}
    with on(*where), mx.precision("int8"):
        actual = convolve(data, weight, **attributes)
    axes = (1,) if weight[0].size == weight.shape[1] else tuple(range(1, data.ndim))
    operands = [on_own_grid(data, axes), as_rounded(weight)]
    assert_near(actual, reference("Convolution", operands, num_filter=len(weight), no_bias=True, **attributes)[0])


PRODUCTS = {
    "FullyConnected": lambda x, w: nd.FullyConnected(x, w, num_hidden=len(w), no_bias=True, flatten=False),
    "dot": lambda x, w: nd.dot(x, w.T),
    "transposed left": lambda x, w: nd.dot(x.reshape(-1, 301).T.copy(), w, transpose_a=True, transpose_b=True),
    "np": lambda x, w: x.as_np_ndarray() @ w.T.copy().as_np_ndarray(),
    "np views": lambda x, w: mx.np.repeat(x.as_np_ndarray(), 2, axis=1)[:, ::2] @ w.as_np_ndarray().T,
}


@every_machine
@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("spelling", PRODUCTS)
def test_a_product_has_a_scale_for_each_row(where, rows, spelling):
    data = normal(2, rows, 301) * np.logspace(-9, 9, rows, dtype=np.float32)[:, None]
    weight = normal(150, 301)
    with on(*where), mx.precision("int8"):
        actual = PRODUCTS[spelling](array(data), array(weight)).asnumpy().reshape(-1, 150)
    expected = on_own_grid(data, -1).reshape(-1, 301) @ as_rounded(weight).T
    sizes = np.abs(expected).max(1, keepdims=True)
    assert_near(actual / sizes, expected / sizes)


@every_machine
@pytest.mark.parametrize(("dtype", "code"), [("uint8", 255), ("int8", -128), ("int8", 127)])
def test_the_largest_sums_are_exact(where, dtype, code):
    depth, weights = 65_536, np.int8([-128, 127, 1])
    data, weight = np.full((2, depth), code, dtype), np.repeat(weights[:, None], depth, 1)
    with on(*where):
        sums = nd._int8_FullyConnected(array(data), array(weight), num_hidden=3, no_bias=True, dtype="int32")
    assert sums.asnumpy().tolist() == [[code * int(each) * depth for each in weights]] * 2


@every_machine
def test_the_largest_sums_of_a_window_are_exact(where):
    data, weight = np.full((1, 1800, 5, 5), 255, np.uint8), np.full((1, 1800, 3, 3), -128, np.int8)
    with on(*where):
        sums = nd._int8_Convolution(
            array(data), array(weight), kernel=(3, 3), num_filter=1, no_bias=True, dtype="int32"
        )
    assert sums.asnumpy().ravel().tolist() == [255 * -128 * 9 * 1800] * 9


def test_a_product_is_rounded_whichever_backend_would_be_faster_in_float32():
    with mx.precision("int8"):
        found = mx.explain(nd.dot, nd.ones((1100, 500)), nd.ones((1100, 64)), transpose_a=True)
    assert "int8" in found.kernel


def test_a_result_depends_neither_on_its_batch_nor_on_earlier_calls():
    data, weight = normal(3, 128, 8, 8) * np.float32([1, 1e3, 1e-3])[:, None, None, None], normal(128, 128, 3, 3)
    with mx.precision("int8"):
        together = convolve(data, weight, **WINDOW)
        apart = [convolve(data[[sample]], weight, **WINDOW)[0] for sample in range(3)]
    np.testing.assert_array_equal(together, apart)


@every_machine
@pytest.mark.parametrize(("channels", "side"), [(256, 3), (256, 1), (3, 7)])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_what_is_not_finite_reaches_the_outputs_that_it_would_in_float32(where, channels, side, value):
    data, weight = normal(2, channels, 7, 19), normal(70, channels, side, side)
    attributes = {"kernel": (side, side), "pad": (side // 2, side // 2)}
    data[1, 2, 0, 3] = weight[66, 1, -1, -1] = value
    expected = convolve(data, weight, **attributes)
    with on(*where), mx.precision("int8"):
        actual = convolve(data, weight, **attributes)
    np.testing.assert_array_equal(np.isnan(actual), ~np.isfinite(expected))
    np.testing.assert_allclose(actual[np.isfinite(expected)], expected[np.isfinite(expected)], atol=4)


@pytest.mark.parametrize("size", [0, 1e-30, 1e35])
def test_data_of_any_size_keeps_its_digits(size):
    data, weight = normal(5, 64) * np.float32(size), normal(64, 256)
    with mx.precision("int8"):
        actual = nd.dot(array(data), array(weight)).asnumpy()
    np.testing.assert_allclose(actual, data.astype(np.float64) @ weight, rtol=0, atol=0.4 * size)


def test_recorded_calls_and_their_gradients_stay_in_float32():
    def gradients():
        data, weight = array(normal(130, 128)), array(normal(160, 128))
        data.attach_grad(), weight.attach_grad()
        with autograd.record():
            result = nd.FullyConnected(data, weight, num_hidden=160, no_bias=True) ** 2
        result.backward()
        return [each.asnumpy() for each in (result, data.grad, weight.grad)]

    with mx.precision("int8"):
        actual = gradients()
    for found, expected in zip(actual, gradients(), strict=True):
        assert_near(found, expected)


def test_explain_says_why_a_layer_stays_in_float32():
    def explained(filters, groups):
        data, weight = nd.ones((1, 64, 8, 8)), nd.ones((filters, 64 // groups, 3, 3))
        with mx.precision("int8"), mx.backend("loops"):
            return mx.explain(
                nd.Convolution, data, weight, num_filter=filters, num_group=groups, no_bias=True, **WINDOW
            )

    assert "int8" in explained(256, 1).kernel and not explained(256, 1).precision_note
    assert "stays in float32: each value meets only 9 weights" in str(explained(64, 64))


@every_machine
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("groups", [1, 70])
def test_a_block_of_codes_is_one_kernel(where, dtype, groups):
    zero = 9 + np.iinfo(dtype).min
    codes = nd._quantize(array(normal(2, 70, 15, 14) + 1), scale=0.02, zero_point=zero, dtype=dtype).to_layout("nhwc")
    weight, statistics = (
        array(normal(70, 70 // groups, 3, 3) / 9),
        [array(normal(70, seed=n) ** 2 + 1) for n in range(4)],
    )

    def block():
        attributes = {"num_filter": 70, "num_group": groups, "no_bias": True, **WINDOW}
        result = nd._int8_Convolution(codes, weight, scale=0.02, zero_point=zero, **attributes)
        result = nd.BatchNorm(result, *statistics, fix_gamma=False)
        if groups == 1:
            result = nd._dequantize(codes, result, scale=0.02, zero_point=zero)
        return nd._quantize(nd.relu(result), scale=0.03, zero_point=zero + 2, dtype=dtype)

    with mx.backend("numpy"):
        expected = block().asnumpy()
    with on(*where):
        with mx.profile() as profile:
            (result := block()).wait_to_read()
        assert len(profile.events) == 1 and result.layout == "nhwc"
    differences = np.abs(result.asnumpy().astype(int) - expected)
    assert differences.max() <= 1 and differences.mean() < 1e-3  # Only near a tie.


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", -1), ("int8", 128)])
def test_a_zero_point_is_a_code_of_its_dtype(dtype, zero):
    layer = mx.sym._int8_Convolution(mx.sym.var("x"), num_filter=2, no_bias=True, zero_point=zero, name="c", **WINDOW)
    assert layer.infer_shape(x=(1, 3, 4, 4))[1] == [(1, 2, 4, 4)]
    with pytest.raises(mx.MXNetError, match=f"expected a code of {dtype}"):
        layer.eval(x=nd.ones((1, 3, 4, 4), dtype=dtype), c_weight=nd.ones((2, 3, 3, 3)))[0].asnumpy()


@pytest.mark.parametrize(
    "wrong", [{"scale": each} for each in (0.0, -1.0, np.inf, 1e39)] + [{"zero_point": z} for z in (-1, 256, 0.5)]
)
def test_a_repeated_call_checks_its_scale_and_zero_point(wrong):
    codes, weight, right = nd.ones((1, 3, 4, 4), dtype="uint8"), nd.ones((2, 3, 3, 3)), {"scale": 0.5, "zero_point": 1}
    for call in (
        lambda **coding: nd._int8_Convolution(codes, weight, num_filter=2, no_bias=True, **WINDOW, **coding),
        lambda **coding: nd._dequantize(codes, **coding),
        lambda **coding: nd._quantize(weight, **coding) - 3,
    ):
        assert not call(**right).asnumpy().any()
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} is"):
            call(**right | wrong)
