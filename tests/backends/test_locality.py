"""An output of a convolution, or of one of its gradients, depends only on its own window, on every kernel."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import find_operator, function
from tests.backends.kernels.harness import BACKENDS, assert_close, error_scale, reference
from tests.backends.machine import BEST_ISA, ISAS, machine

GRADIENT = "_backward_Convolution_weight"


def normal(rng, shape):
    return rng.standard_normal(shape)


def with_patch(change):
    def draw(rng, shape):
        values = rng.standard_normal(shape)
        top, left = (rng.integers(extent // 2) for extent in shape[2:])
        change(values[:, :, top : top + shape[2] // 2, left : left + shape[3] // 2])
        return values

    return draw


def with_outlier(value, at=None):
    def draw(rng, shape):
        values = rng.standard_normal(shape)
        values[at or tuple(map(rng.integers, shape))] = value
        return values

    return draw


def causal(rng, shape):
    return rng.standard_normal(shape) * (np.arange(shape[2] * shape[3]).reshape(shape[2:]) < shape[2] * shape[3] // 2)


IMAGES = {
    "hole": with_patch(lambda part: part.fill(0)),
    "dim region": with_patch(lambda part: np.multiply(part, 1e-4, out=part)),
    "outlier": with_outlier(1e6),
    "vast outlier": with_outlier(1e25),
    "outlier in a corner": with_outlier(1e6, (0, 0, 0, 0)),
    "vignette": lambda rng, shape: rng.standard_normal(shape) * 0.4 ** np.arange(shape[3]),
    "tiny with a hole": lambda rng, shape: with_patch(lambda part: part.fill(0))(rng, shape) * 1e-25,
    "uneven": lambda rng, shape: rng.uniform(0.5, 1, shape) * np.exp(rng.normal(size=(1, 1, *shape[2:]))),
    "blank": lambda rng, shape: np.zeros(shape),
}
# Batch, channels, filters, height, width and padding. Winograd takes them with tiles of 4, 4, 4 and 2.
SHAPES = [(1, 64, 64, 22, 21, 1), (2, 50, 150, 14, 15, 0), (2, 67, 70, 11, 10, 2), (30, 64, 48, 2, 2, 1)]


@pytest.fixture(
    params=[*(("loops", isa) for isa in ISAS), *((name, BEST_ISA) for name in BACKENDS if name != "loops")],
    ids="-".join,
)
def backend(request):
    with mx.backend(request.param[0]), machine(request.param[1], 3):
        yield request.param[0]


def calls(draw_image, draw_filter, shapes=SHAPES):
    """Yield the three operators' calls. In a filter's gradient, the output's gradient plays the filter."""
    rng = np.random.default_rng(0)
    for batch, channels, filters, height, width, pad in shapes:
        window = {"kernel": (3, 3), "pad": (pad, pad)}
        layer = window | {"num_filter": filters, "no_bias": True}
        image = draw_image(rng, (batch, channels, height, width))
        yield "Convolution", [image, draw_filter(rng, (filters, channels, 3, 3))], layer
        yield "Deconvolution", [image, draw_filter(rng, (channels, filters, 3, 3))], layer
        yield GRADIENT, [draw_filter(rng, (batch, filters, height + 2 * pad - 2, width + 2 * pad - 2)), image], window


def run(name, values, attributes):
    return function(find_operator(name))(*map(nd.array, values), **attributes).asnumpy()


def check(name, values, attributes):
    values = [each.astype(np.float32) for each in values]
    scale = error_scale(name, values, **attributes)
    assert_close(run(name, values, attributes), reference(name, values, **attributes)[0], 2e-5, scale)


@pytest.mark.parametrize("draw", IMAGES.values(), ids=IMAGES)
def test_the_error_is_a_share_of_the_window(backend, draw):
    for call in calls(draw, normal):
        check(*call)


@pytest.mark.parametrize("unit", [1, 1 / 16])
def test_sums_of_small_integers_are_exact(backend, unit):
    def integers(rng, shape):
        return rng.choice([-3.0, -2, -1, 1, 2, 5], shape)

    for name, values, attributes in calls(integers, lambda *sample: integers(*sample) * unit):
        np.testing.assert_array_equal(run(name, values, attributes), reference(name, values, **attributes)[0])


def test_a_zero_tap_ignores_its_pixel(backend):
    for name, values, attributes in calls(normal, causal):
        place = int(name == GRADIENT)
        changed, marks = list(values), [(each != 0) * 1.0 for each in values]
        changed[place], marks[place] = values[place].copy(), np.zeros(values[place].shape)
        changed[place][:, :, -1, -1] *= 1.5
        marks[place][:, :, -1, -1] = 1
        ignores = reference(name, marks, **attributes)[0] == 0
        np.testing.assert_array_equal(run(name, changed, attributes)[ignores], run(name, values, attributes)[ignores])


def test_a_masked_gradient_hides_an_outlier_in_either_role(backend):
    rng = np.random.default_rng(0)
    masked, marked = rng.standard_normal((2, 2, 48, 16, 16))
    masked[0, :, 4:7, 8:11], marked[0, :, 5, 9] = 0, 1e12
    for values in [masked, marked], [marked, masked]:
        window = {"kernel": (3, 3), "pad": (1, 1)}
        assert_close(run(GRADIENT, values, window), reference(GRADIENT, values, **window)[0])


def test_one_designed_filter_among_learned_ones_is_exact(backend):
    rng = np.random.default_rng(0)
    image, weight = rng.integers(1, 9, (1, 48, 16, 16)), rng.standard_normal((140, 48, 3, 3))
    weight[[5, 139]] = 1
    layer = {"kernel": (3, 3), "num_filter": 140, "no_bias": True}
    sums = np.lib.stride_tricks.sliding_window_view(image[0], (3, 3), (1, 2)).sum((0, 3, 4))
    assert (run("Convolution", [image, weight], layer)[0, [5, 139]] == sums).all()
    check("Convolution", [image, weight], layer)


@pytest.mark.parametrize("brightness", [1, 5, 9, 20])
def test_a_filter_that_matches_the_image_keeps_the_bound(backend, brightness):
    """Then no rounding error is small beside the norms, and a bright pixel magnifies them."""
    rng = np.random.default_rng(0)
    pattern = rng.normal(size=(1, 512, 1, 1))
    image, weight = pattern * np.ones((16, 16)), pattern * rng.uniform(0.1, 1, (32, 1, 3, 3))
    image[:, :, 1::7, 2::6] *= brightness
    check("Convolution", [image, weight], {"kernel": (3, 3), "pad": (1, 1), "num_filter": 32, "no_bias": True})


def test_a_long_sum_of_like_terms_keeps_the_bound(backend):
    shape = (40, 1, 200, 200)
    check(GRADIENT, [np.full(shape, 0.7), np.full(shape, 0.1)], {"kernel": (1, 1)})


def like_terms(count):
    """Yield pairs of factors whose products, if added one by one, all round the same way."""
    rng = np.random.default_rng(0)
    signs, spike = rng.choice([-1, 1], count), rng.normal(size=count) * 1e-4
    yield np.r_[-0.1, np.full(count - 1, 0.1)], np.full(count, 0.1)
    yield signs * 0.1, signs * 0.7
    yield np.r_[1, spike[1:]], np.r_[1, spike[1:]]


@pytest.mark.parametrize("backend", ["auto", *BACKENDS])
def test_like_terms_of_either_sign_keep_the_bound(backend):
    def repeated(values, shape, times):
        return np.tile(values.reshape(shape), times)

    with mx.backend(backend):
        for weight, data in like_terms(4608):
            layer = {"num_filter": 16, "no_bias": True}
            operands = [repeated(data, (1, -1, 3, 3), (2, 2)), repeated(weight, (1, -1, 3, 3), (16, 1, 1, 1))]
            check("Convolution", operands, {"kernel": (3, 3), **layer})
            operands = [repeated(data, (1, -1, 1, 1), (2, 2)), repeated(weight, (-1, 1, 1, 1), (16, 1, 1))]
            check("Deconvolution", operands, {"kernel": (1, 1), **layer})
        for pair in like_terms(2**15):
            operands = [repeated(values, (-1, 1, 32, 32), (8, 1, 1)) for values in pair]
            check(GRADIENT, operands, {"kernel": (3, 3), "pad": (1, 1), "num_group": 8})


def test_the_shapes_reach_winograd_and_ordinary_data_stays_with_it():
    with mx.backend("loops"), mx.profile() as profile:
        results = [(call, run(*call)) for call in calls(normal, normal)]
    kernels = [event.kernel for event in profile.events if "Convolution" in event.op or event.op == "Deconvolution"]
    assert {kernel.partition(":")[0] for kernel in kernels} == {"winograd_4x4", "winograd_2x2"}
    for call, result in results:
        expected = reference(call[0], [each.astype(np.float32) for each in call[1]], **call[2])[0]
        with mx.backend("loops"), mx.winograd(False):
            assert (run(*call) != result).mean() > 0.5
        assert_close(result, expected)
