"""Corners of the operators' schemas that the onnx package's node tests leave out."""

import numpy as np
import pytest
from onnx import helper

import mxlite as mx
from mxlite.errors import UnsupportedError
from mxlite.onnx import InferenceSession, backend
from tests.onnx.test_session import floats, model

f16, f32, f64, i32, i64, u8 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8
LARGEST = np.finfo(f32).max


def run(operator, *inputs, opset=22, outputs="y", **attributes):
    domain, _, operator = operator.rpartition(".")
    names = ["" if each is None else f"x{place}" for place, each in enumerate(inputs)]
    node = helper.make_node(operator, names, list(outputs), domain=domain)
    for name, value in attributes.items():
        node.attribute.append(helper.make_attribute(name, value, attr_type=None if value != [] else 7))
    return backend.run_node(node, [each for each in inputs if each is not None], opset_version=opset)[-1]


ONE, HIGH = f32([1]), np.full((1, 1, 4), 60000, f16)
CASES = [
    ("Celu", [f32(-1)], {"alpha": 2.0}, f32(2 * np.expm1(-0.5))),
    ("Shrink", [np.int8([-5, 0, 3])], {"bias": 1.5}, np.int8([-3, 0, 1])),
    ("Shrink", [u8([1, 5])], {"lambd": 1.5}, u8([0, 5])),
    ("Pow", [i32([2, 1, -1, -1, 3]), i64([-1, -2, -3, -2, 2])], {}, i32([0, 1, -1, 1, 9])),
    ("Pow", [i64([3]), np.uint64([39])], {}, i64([3**39])),
    ("Clip", [f32([-np.inf, 2]), None, f32(1)], {}, f32([-LARGEST, 1])),
    ("Clip", [f32([-1, np.inf])], {"opset": 7, "min": 0.0}, f32([0, LARGEST])),
    ("Clip", [f16([-1, 9])], {"opset": 7, "min": 0.0}, f16([0, 9])),
    ("Hardmax", [f32([[], []])], {}, f32([[], []])),
    ("Squeeze", [f32([[1, 2]])], {"opset": 11, "axes": []}, f32([1, 2])),
    ("MeanVarianceNormalization", [f32([1e4, 1e4 + 1])], {"axes": [0]}, f32([-1, 1])),
    ("MeanVarianceNormalization", [f64([[1], [5]])], {"axes": []}, f64([[-1], [1]])),
    ("OneHot", [i64([-1, 0]), i64(2), f32([0, 1])], {"opset": 9}, f32([[0, 0], [1, 0]])),
    ("OneHot", [i64([-1, -3]), i64(2), f32([0, 1])], {"opset": 11}, f32([[0, 1], [0, 0]])),
    ("ScatterND", [f32([1, 2]), i64([[], []]), f32([[1, 2], [3, 4]])], {"reduction": "add"}, f32([5, 8])),
    ("BatchNormalization", [f32([1, 3]), 2 * ONE, ONE, ONE, 4 * ONE], {"epsilon": 0.0}, f32([1, 3])),
    ("Det", [f16([[1, 2], [3, 4]])], {}, f16(-2)),
    # Steps on the way overflow float16.
    ("Mean", [HIGH, HIGH], {}, HIGH),
    ("GlobalLpPool", [f16([[[300, 400]]])], {}, f16([[[500]]])),
    ("LpPool", [f16([[[300, 400]]])], {"kernel_shape": [2]}, f16([[[500]]])),
    ("AveragePool", [HIGH], {"kernel_shape": [2], "dilations": [2]}, HIGH[..., :2]),
    ("LpNormalization", [HIGH], {"p": 1}, np.full_like(HIGH, 0.25)),
    ("LRN", [HIGH], {"size": 2, "alpha": 2.0, "beta": 0.5, "bias": 0.0}, np.ones_like(HIGH)),
    # ONNX Runtime picks the same pixels.
    (
        "Resize",
        [np.arange(7, dtype=f32), None, f32([1.2])],
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        f32([0, 0, 1, 2, 3, 4, 5, 5]),
    ),
    ("Resize", [np.arange(14, dtype=f32), None, f32([0.4])], {"nearest_mode": "floor"}, f32([0, 3, 5, 8, 10])),
    ("Resize", [np.arange(56, dtype=f32), None, None, i64([2])], {"nearest_mode": "round_prefer_ceil"}, f32([14, 42])),
    ("Resize", [np.ones((0, 2), f32), None, None, i64([0, 4])], {}, np.ones((0, 4), f32)),
    (
        "com.microsoft.QGemm",
        [u8([[2]]), f32(0.5), u8(0), np.int8([[3]]), f32(2), np.int8(0), i32(4)],
        {},
        f32([[10]]),
    ),
]


@pytest.mark.parametrize(("operator", "inputs", "attributes", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_node_gives_what_its_schema_says(operator, inputs, attributes, expected):
    found, expected = run(operator, *inputs, **attributes), np.asarray(expected)
    np.testing.assert_allclose(found, expected, 1e-6, strict=True)
    assert expected.dtype.kind == "f" or found.tolist() == expected.tolist()


def test_bernoulli_gives_ones_with_the_given_chance():
    mx.random.seed(0)
    ones = run("Bernoulli", np.tile(f32([0, 0.2, 1]), (2000, 1)), dtype=9)
    assert ones.dtype == bool and ones.mean(0).tolist() == [0, pytest.approx(0.2, abs=0.04), 1]


def test_a_sequence_with_no_steps_ends_in_zeros():
    arrays = floats(2, 2, 3), floats(1, 4, 3), floats(1, 4, 4), None, i32([2, 0]), floats(1, 2, 4)
    last = run("RNN", *arrays, outputs="yh", hidden_size=4)
    assert last[0, 0].all() and not last[0, 1].any()


def test_an_input_that_a_functions_caller_leaves_out_has_its_default():
    text = """g (float[2, 2] x) => (float[2, 2] y) { y = my.Upper(x) }
        <domain: "my", opset_import: ["" : 18]> Upper (a, k) => (b) { b = Trilu(a, k) }"""
    assert InferenceSession(model(text)).run(None, {"x": [[1, 2], [3, 4]]})[0].tolist() == [[1, 2], [0, 4]]


def test_a_convolution_of_four_axes_is_refused_at_load():
    with pytest.raises(UnsupportedError, match="Conv with 4 spatial axes"):
        InferenceSession(model("g (float[] x) => (float[] y) { y = Conv<kernel_shape = [1, 1, 1, 1]>(x, x) }"))


def test_attention_takes_every_form_of_its_inputs_and_masks():
    def attend(q, k=None, v=None, mask=None):
        return run("com.microsoft.MultiHeadAttention", q, k, v, floats(24), mask, num_heads=2)

    packed = floats(2, 3, 2, 3, 4)
    q, k, v = (packed[:, :, :, part].reshape(2, 3, 8) for part in range(3))
    square = np.ones((2, 1, 5, 5), i32)
    square[1, :, :, 1:] = 0
    expected = attend(q, k, v, i32([3, 1]))
    for found in (
        attend(packed, mask=i32([3, 1])),
        attend(q, packed[:, :, :, 1:], mask=i32([3, 1])),
        attend(q, k, v, i32([3, 1, 0, 3, 6, 0, 3, 4])),
        attend(q, k, v, square),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_blocks_may_be_reordered_or_left_out():
    def weights(codes, groups):
        sizes = {"K": 32, "N": 1, "bits": 8, "block_size": 16}
        inputs = np.eye(32, dtype=f32), codes, f32([[1, 10]]), u8([[1, 2]]), groups, f32([0.5])
        return run("com.microsoft.MatMulNBits", *inputs, **sizes)[:, 0].tolist()

    assert weights(np.full((1, 2, 16), 3, u8), i32([1, 0] * 16)) == [10.5, 2.5] * 16
    assert weights(np.zeros((0, 2, 16), u8), None) == [0.5] * 32
