"""The native products: every shape of tile and block, Winograd's error and NaN rule, and bfloat16."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mxlite as mx
from mxlite import _core, nd
from mxlite._backends.native.products import layers
from tests.backends.kernels.harness import assert_close, reference
from tests.backends.machine import BEST_ISA, MACHINES, machine

seeded = settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(params=MACHINES, ids="{0[0]}-{0[1]}".format)
def any_machine(request):
    with machine(*request.param):
        yield


@pytest.fixture(autouse=True)
def native():
    with mx.backend("loops"):
        yield


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def run(name, *values, **attributes):
    """Return the result, the float64 reference's, and the kernel's name."""
    with mx.profile() as profile:
        result = getattr(nd, name)(*map(nd.array, values), **attributes)
        result.wait_to_read()
    (event,) = profile.events
    assert event.backend == "loops", event.reason
    return result.asnumpy(), reference(name, values, **attributes)[0], event.kernel


def convolve(data, weight, **attributes):
    bias = normal(len(weight))
    return run("Convolution", data, weight, bias, kernel=weight.shape[2:], num_filter=len(weight), **attributes)


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 3))
    kernel, stride, dilate = (draw(st.tuples(*[st.integers(1, most)] * rank)) for most in (4, 3, 2))
    extents = [
        (taps - 1) * gap + draw(st.integers(1, 40 // rank**2 + 2)) for taps, gap in zip(kernel, dilate, strict=True)
    ]
    return extents, kernel, {"stride": stride, "dilate": dilate, "pad": draw(st.tuples(*[st.integers(0, 3)] * rank))}


@seeded
@given(windows(), st.integers(1, 3), st.integers(1, 3), st.integers(1, 70), st.integers(2, 8) | st.integers(2, 150))
def test_direct_convolution(any_machine, window, batch, groups, channels, filters):
    extents, kernel, attributes = window
    data, weight = normal(batch, groups * channels, *extents), normal(groups * filters, channels, *kernel)
    with mx.winograd(False):
        result, expected, name = convolve(data, weight, num_group=groups, **attributes)
    assert name.startswith("direct") or (groups > 1 and channels == filters)
    assert_close(result, expected)


@pytest.mark.parametrize("name", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize(("batch", "length", "stride", "pad"), [(1, 901, 1, 9), (3, 257, 5, 2), (1, 300, 2, 150)])
def test_threads_share_the_one_line_of_a_signal(any_machine, name, batch, length, stride, pad):
    window = {"kernel": (7,), "stride": (stride,), "dilate": (3,), "pad": (pad,), "no_bias": False}
    result, expected, _ = run(name, normal(batch, 40, length), normal(40, 40, 7), normal(40), num_filter=40, **window)
    assert_close(result, expected)


@seeded
@given(windows(), st.integers(1, 3), st.integers(2, 150))
def test_depthwise_convolution(any_machine, window, batch, channels):
    extents, kernel, attributes = window
    data, weight = normal(batch, channels, *extents), normal(channels, 1, *kernel)
    result, expected, name = convolve(data, weight, num_group=channels, **attributes)
    assert name.startswith("depthwise")
    assert_close(result, expected)


@pytest.mark.parametrize("size", [2, 4, 8])
@pytest.mark.parametrize(
    ("groups", "width", "taps", "stride"), [(9, 25, 3, 1), (11, 18, 3, 2), (3, 3, 3, 1), (19, 15, 2, 1)]
)
def test_narrow_groups_keep_to_their_own_channels(any_machine, size, groups, width, taps, stride):
    data, weight = normal(2, groups * size, 5, width), normal(groups * size, size, 3, taps)
    data[1, size + 1, 2, 1] = np.nan
    result, expected, name = convolve(data, weight, num_group=groups, stride=(stride, stride), pad=(1, 1))
    assert name.startswith("narrow_groups") or size > 2
    assert_close(result, expected)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)])
def test_depthwise_runs_of_every_length_and_margin(any_machine, taps, stride):
    for outputs in (4, 5, 7, 9, 13, 14, 17, 30):
        pad = outputs % (taps // 2 + 1) if outputs > 7 else taps // 2
        width = (outputs - 1) * stride + taps - 2 * pad + outputs % stride
        data, weight = normal(1, 21, 3, width), normal(21, 1, 2, taps)
        assert_close(*convolve(data, weight, num_group=21, stride=(1, stride), pad=(1, pad))[:2])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("batch", "channels", "filters", "height", "width"),
    [(1, 64, 200, 4, 4), (1, 176, 70, 4, 7), (1, 128, 129, 12, 3), (2, 112, 96, 7, 7), (1, 96, 100, 4, 19)],
)
def test_winograd_from_taps(monkeypatch, threads, batch, channels, filters, height, width):
    monkeypatch.setattr(layers, "reads_taps", lambda *_: True)
    monkeypatch.setattr(layers, "winograd_tile", lambda *_, **__: 4)
    data, weight = normal(batch, channels, height, width), normal(filters, channels, 3, 3)
    weight[-1] = np.round(weight[-1])  # Its panel is summed directly, and so is the tile of this pixel.
    data[0, :, 0, 0] *= 100
    for isa in {BEST_ISA, "portable"}:
        with machine(isa, threads):
            result, expected, name = convolve(data, weight, pad=(1, 1))
        assert name.startswith("winograd_4x4_from_taps")
        assert_close(result[..., 2:, :], expected[..., 2:, :], 1e-5)
        assert_close(result, expected, 1e-5)


@seeded
@given(st.integers(1, 3), *[st.integers(48, 150)] * 2, *[st.integers(12, 30)] * 2, st.tuples(*[st.integers(0, 3)] * 2))
def test_winograd_convolution(any_machine, batch, channels, filters, height, width, pad):
    result, expected, name = convolve(normal(batch, channels, height, width), normal(filters, channels, 3, 3), pad=pad)
    assert name.startswith("winograd")
    assert_close(result, expected, 1e-5)


@pytest.mark.parametrize(
    ("channels", "size", "kernel"), [(512, 7, ""), (512, 10, "2x2"), (256, 14, "4x4"), (1024, 16, "4x4")]
)
@pytest.mark.parametrize("offset", [0, 3])
def test_winograd_error_is_far_below_the_limit(channels, size, kernel, offset):
    data = np.maximum(normal(1, channels, size, size), 0) + offset
    result, expected, name = convolve(data, normal(96, channels, 3, 3), pad=(1, 1))
    assert name.startswith(f"winograd_{kernel}")
    assert_close(result, expected, 2e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("where", ["data", "weight"])
def test_winograd_spreads_nothing_further_than_the_direct_method(value, where):
    arrays = {"data": normal(2, 64, 20, 20), "weight": normal(64, 64, 3, 3) / 30}
    arrays[where][1, 5, 2, 1] = value
    result, _, name = convolve(*arrays.values(), pad=(1, 1))
    with mx.winograd(False):
        direct, _, _ = convolve(*arrays.values(), pad=(1, 1))
    assert name.startswith("winograd")
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(direct))
    assert_close(result, direct, 1e-4)


def test_explain_says_why_winograd_declined():
    x, w = nd.ones((1, 64, 2, 2)), nd.ones((64, 64, 3, 3))
    explanation = mx.explain(nd.Convolution, x, w, kernel=(3, 3), pad=(1, 1), num_filter=64, no_bias=True)
    assert "of the direct method" in explanation.candidates[0].reason


@seeded
@given(*[st.sampled_from([1, 2, 5, 7, 16, 31, 65, 250, 530, 1100])] * 3, st.booleans(), st.booleans())
def test_dot(any_machine, m, k, n, transpose_a, transpose_b):
    a, b = normal(k, m) if transpose_a else normal(m, k), normal(n, k, seed=1) if transpose_b else normal(k, n, seed=1)
    result, expected, _ = run("dot", a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    np.testing.assert_allclose(result, expected, atol=1e-5 * k**0.5, rtol=1e-5)


@pytest.mark.parametrize(
    "shapes", [((3, 1, 9, 20), (4, 20, 33)), ((20,), (2, 20, 5)), ((2, 7, 20), (20,)), ((40, 30), (6, 30, 70))]
)
def test_matmul_broadcasts(any_machine, shapes):
    result, expected, _ = run("_matmul", *(normal(*shape) for shape in shapes))
    assert_close(result, expected)


@pytest.mark.parametrize("shape", [(1_000_000, 8), (5000, 2100)])
def test_a_long_sum_down_the_columns_does_not_drift(shape):
    sums = nd.dot(nd.ones(shape[0]), nd.full(shape, 0.3))
    np.testing.assert_allclose(sums.asnumpy(), 0.3 * shape[0], rtol=1e-5)


def test_fused_attention_keeps_subnormal_values():
    queries, values = nd.array(normal(4, 64, 64)), nd.full((4, 64, 64), 1e-39)
    with mx.profile() as profile:
        result = nd.batch_dot(nd.softmax(nd.batch_dot(queries, queries, transpose_b=True)), values).asnumpy()
    assert profile.events[-1].kernel.startswith("attention")
    np.testing.assert_allclose(result, 1e-39, rtol=1e-3)


def test_results_do_not_depend_on_the_thread_count():
    data, weight = normal(2, 96, 19, 19), normal(80, 96, 3, 3)
    results = set()
    for threads in (1, 2, 3, 16):
        with machine(BEST_ISA, threads):
            results.add(b"".join(convolve(data, weight, stride=(step, step))[0].tobytes() for step in (1, 2)))
    assert len(results) == 1


@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("shape", [(1203, 1100, 3), (3, 1100, 1203), (7, 600, 333), (50, 384, 384), (100, 100, 100)])
def test_products_depend_neither_on_the_thread_count_nor_on_a_kept_copy(shape, transpose_b):
    m, k, n = shape
    a, b = normal(m, k), normal(n, k) if transpose_b else normal(k, n)
    results = set()
    for threads in (1, 2, 3, 16):
        with machine(BEST_ISA, threads):
            for right in nd.array(b), nd.from_numpy(b):  # No copy is kept of what NumPy shares.
                results.add(nd.dot(nd.array(a), right, transpose_b=transpose_b).asnumpy().tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("outputs", [1, 2, 3, 5, 8, 9])
@pytest.mark.parametrize(("rows", "features"), [(1, 5000), (203, 130), (650, 1100)])
def test_a_narrow_layer_finishes_each_channel_by_itself(any_machine, rows, features, outputs):
    x, weight = normal(rows, features), normal(outputs, features, seed=1) * features**-0.5
    bias, slope, residual = normal(outputs), normal(outputs, seed=1), normal(rows, outputs, seed=2)
    y = nd.FullyConnected(*map(nd.array, (x, weight, bias)), num_hidden=outputs) + nd.array(residual)
    expected = x.astype(float) @ weight.T + bias + residual
    result = nd.LeakyReLU(y, nd.array(slope), act_type="prelu").asnumpy()
    np.testing.assert_allclose(result, np.where(expected > 0, expected, expected * slope), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(3, 70), (70, 3), (9, 129)])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_what_lies_beside_an_operand_stays_out_of_the_product(any_machine, rows, columns, transpose_b):
    def amid_nans(values):
        return mx.np.array(np.pad(values, 1, constant_values=np.nan))[1:-1, 1:-1]

    a, b = normal(rows, 101), normal(101, columns)
    result = amid_nans(a) @ (amid_nans(b.T.copy()).T if transpose_b else amid_nans(b))
    np.testing.assert_allclose(np.asarray(result), a.astype(float) @ b, atol=1e-4, rtol=1e-5)


def rounded(values):
    """Round to bfloat16, with ties to even."""
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("attributes", [{"pad": (1, 1), "stride": (2, 2)}, {"num_group": 2, "dilate": (2, 1)}])
def test_bfloat16_rounds_the_operands_and_nothing_else(attributes, monkeypatch):
    isa = BEST_ISA if _core.products.has_bfloat16() else "portable"  # That one imitates the instruction.
    monkeypatch.setattr(_core.products, "has_bfloat16", lambda: True)
    data, weight = normal(2, 76, 9, 8), normal(42, 76 // attributes.get("num_group", 1), 3, 3)
    _, expected, _ = convolve(rounded(data), rounded(weight), **attributes)
    with machine(isa, 2), mx.precision("bfloat16"):
        result, exact, name = convolve(data, weight, **attributes)
    assert name.startswith("direct_bfloat16")
    assert_close(result, expected)
    assert_close(result, exact, 1e-2)


def test_bfloat16_stays_in_float32_where_the_cpu_lacks_it():
    x, w = normal(40, 64), normal(30, 64)
    with machine("portable", 1), mx.precision("bfloat16"):
        explanation = mx.explain(nd.FullyConnected, nd.array(x), nd.array(w), num_hidden=30, no_bias=True)
        result, expected, _ = run("FullyConnected", x, w, num_hidden=30, no_bias=True)
    assert "stays in float32: this CPU has no bfloat16" in str(explanation)
    assert_close(result, expected)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(7, 1531, 2071), (61, 10903, 293), (2, 13, 250_003)])
def test_a_right_operand_that_no_cache_holds(any_machine, rows, depth, columns):
    left, right = normal(rows, depth), normal(depth, columns)
    assert_close(nd.dot(nd.array(left), nd.array(right)).asnumpy(), left.astype(np.float64) @ right)
    bias, residual = normal(columns), normal(rows, columns)
    fused = nd.relu(nd.dot(nd.array(left), nd.array(right)) + nd.array(bias) + nd.array(residual))
    assert_close(fused.asnumpy(), np.maximum(left.astype(np.float64) @ right + bias + residual, 0))
