"""The operators of `nd.image`. Literal results are those of MXNet 1.9.1."""

import colorsys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mxlite as mx
from mxlite import nd

PATTERN = (np.arange(35).reshape(5, 7, 1) ** 2 * 7 % 256).astype(np.uint8)
PIXELS = np.array([[[200, 100, 50], [10, 20, 240]], [[7, 7, 7], [30, 90, 60]]], np.float32)

RESIZED = [
    (0, [[0, 28, 112], [92, 0, 220]]),
    (1, [[119, 157, 210], [85, 162, 168]]),
    (2, [[147, 155, 227], [78, 160, 174]]),
    (3, [[65, 107, 198], [103, 112, 170]]),
    (4, [[154, 156, 232], [88, 161, 183]]),
    (0, [[0, 0, 7, 28, 63, 63, 112, 175, 252], [92, 92, 39, 0, 231, 231, 220, 223, 240]]),
    (1, [[65, 119, 102, 72, 157, 103, 163, 210, 182], [39, 85, 117, 136, 162, 49, 87, 168, 218]]),
    (2, [[60, 147, 119, 66, 155, 75, 158, 227, 168], [24, 78, 127, 152, 160, 17, 49, 174, 226]]),
    (3, [[52, 99, 86, 57, 138, 99, 162, 209, 196], [30, 48, 72, 110, 200, 82, 109, 171, 239]]),
    (4, [[53, 154, 116, 72, 156, 70, 144, 232, 164], [24, 88, 126, 159, 161, 11, 39, 183, 217]]),
]


def apply(name, values, *arguments, **attributes):
    return getattr(nd.image, name)(nd.array(values, dtype=values.dtype), *arguments, **attributes).asnumpy()


@pytest.mark.parametrize(("interp", "expected"), RESIZED)
def test_resize_gives_the_pixels_of_opencv(interp, expected):
    size = len(expected[0]), len(expected)
    assert apply("resize", PATTERN, size, interp=interp)[..., 0].tolist() == expected
    exact = apply("resize", PATTERN.astype(np.float32), size, interp=interp)
    np.testing.assert_allclose(exact[..., 0], expected, atol=1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=4, max_size=4), st.integers(0, 4), st.sampled_from(["uint8", "float64"]))
def test_resize_keeps_images_and_channels_apart(edges, interp, dtype):
    levels = np.array([[0, 255, 7], [90, 1, 128]], dtype)[:, None, None]
    result = apply("resize", np.tile(levels, (1, *edges[:2], 1)), edges[2:], interp=interp)
    np.testing.assert_allclose(result, np.tile(levels, (1, edges[3], edges[2], 1)), atol=1e-9)


def test_resize_to_one_number():
    assert apply("resize", PATTERN, 3).shape == (3, 3, 1)
    assert apply("resize", PATTERN, 3, keep_ratio=True).shape == (3, 4, 1)


def test_to_tensor_and_normalize():
    tensor = apply("to_tensor", PIXELS.astype(np.uint8))
    np.testing.assert_array_equal(tensor, PIXELS.transpose(2, 0, 1) / np.float32(255), strict=True)
    assert apply("normalize", PIXELS.transpose(2, 0, 1), (100, 0, 10), 2)[:, 0, 0].tolist() == [50, 50, 20]


def test_crop_and_flips():
    np.testing.assert_array_equal(apply("crop", PATTERN, 1, 2, 4, 3), PATTERN[2:5, 1:5])
    np.testing.assert_array_equal(apply("flip_left_right", PATTERN), PATTERN[:, ::-1])
    mx.random.seed(0)
    seen = {apply("random_flip_top_bottom", PATTERN).tobytes() for _ in range(20)}
    assert seen == {PATTERN.tobytes(), PATTERN[::-1].tobytes()}


def test_colour_adjustments():
    grey = PIXELS @ [[0.299], [0.587], [0.114]]
    assert apply("random_brightness", PIXELS.astype(np.uint8), 1.5, 1.5)[:, 0].tolist() == [[255, 150, 75], [10] * 3]
    np.testing.assert_allclose(apply("random_contrast", PIXELS, 0.5, 0.5), (PIXELS + grey.mean()) / 2, 1e-6)
    np.testing.assert_allclose(apply("random_saturation", PIXELS, 0.5, 0.5), (PIXELS + grey) / 2, 1e-6)
    assert apply("adjust_lighting", PIXELS.astype(np.uint8), (0.3, -0.2, 0.5))[0].tolist() == [
        [190, 89, 41],
        [0, 9, 231],
    ]
    np.testing.assert_array_equal(apply("random_color_jitter", PIXELS, 0, 0, 0, 0), PIXELS)


def test_factors_may_span_any_finite_range():
    assert not apply("random_brightness", PIXELS, 0, -0.0).any()
    assert set(apply("random_brightness", PIXELS.astype(np.uint8), -1e308, 1e308).flat) <= {0, 255}


@pytest.mark.parametrize("turns", [-0.1, 0.3, 1.7])
def test_hue_turns_as_in_hsv(turns):
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3).tolist())
    expected = [colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(apply("random_hue", PIXELS, turns, turns).reshape(-1, 3), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "values", "arguments", "message"),
    [
        ("resize", PATTERN, [(0, 2)], "size is"),
        ("resize", PATTERN, [2, False, 7], "interp is 7"),
        ("resize", PATTERN[:0], [2], "not empty"),
        ("resize", PATTERN.astype(np.int32), [2], "dtype int32"),
        ("crop", PATTERN, [4, 0, 4, 1], "leaves the image of 7x5"),
        ("normalize", PIXELS, [(1, 2, 3)], "each of the 2 channels"),
        ("random_hue", PIXELS[..., :2], [0, 1], "1 or 3 channels"),
        ("random_contrast", PIXELS, [2, 1], "finite range"),
        ("adjust_lighting", PIXELS, [(1, 2)], "three values"),
    ],
)
def test_bad_input(name, values, arguments, message):
    with pytest.raises(mx.MXNetError, match=message):
        apply(name, values, *arguments)
