"""Quantized models whose weights are constants, which is when they reach the int8 kernels."""

import numpy as np
import pytest

import mxlite as mx

onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")

DTYPES = pytest.mark.parametrize("data_dtype", ["uint8", "int8"])
WEIGHTS = pytest.mark.parametrize(("weight_dtype", "is_centred"), [("int8", True), ("int8", False), ("uint8", False)])


def model_of(body, feeds, constants):
    """Make a model from nodes in ONNX's text form. Its output is `y`."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g () => () {{{body}}}'
    )
    for name, array in feeds.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, array.shape))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("y"))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return model


def run(body, feeds, constants):
    """Return the output of a second run, and the events of its profile."""
    session = mx.onnx.InferenceSession(model_of(body, feeds, constants))
    session.run(None, {name: np.zeros_like(array) for name, array in feeds.items()})
    with mx.profile() as profile:
        (y,) = session.run(None, feeds)
    return y, profile.events


def defined(body, feeds, constants):
    return reference.ReferenceEvaluator(model_of(body, feeds, constants)).run(None, feeds)[0]


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max + 1, shape).astype(dtype)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("float32")


def layer(data_dtype, weight_dtype, is_centred, shape, axis):
    count = shape[axis]
    return {
        "xs": np.float32(0.02),
        "xz": np.array(7, data_dtype),
        "w": codes(weight_dtype, *shape),
        "ws": np.linspace(0.001, 0.002, count, dtype="float32"),
        "wz": np.zeros(count, weight_dtype) if is_centred else codes(weight_dtype, count),
        "b": codes("int8", count).astype("int32") * 50,
        "bs": np.float32(0.02) * np.linspace(0.001, 0.002, count, dtype="float32"),
        "ys": np.float32(0.1),
        "yz": np.array(100 if data_dtype == "uint8" else -3, data_dtype),
    }


def assert_same_codes(y, expected):
    """A sum within float32's rounding of a tie may go either way."""
    assert (y.dtype, y.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 8
    difference = np.abs(y.astype(int) - expected)
    assert difference.max() <= 1
    assert difference.mean() < 0.005


def int8_calls(profile):
    return [event for event in profile if event.op.startswith("_int8_")]


@DTYPES
@WEIGHTS
@pytest.mark.parametrize(("group", "pads"), [(1, [1, 1, 1, 1]), (2, [0, 1, 2, 0]), (16, [1, 1, 1, 1])])
def test_convolutions(data_dtype, weight_dtype, is_centred, group, pads):
    feeds = {"x": codes(data_dtype, 1, 16, 9, 8)}
    constants = layer(data_dtype, weight_dtype, is_centred, (16, 16 // group, 3, 3), 0)
    window = f"group = {group}, pads = {pads}"
    qdq = f"""
        xf = DequantizeLinear(x, xs, xz)  wf = DequantizeLinear<axis = 0>(w, ws, wz)
        bf = DequantizeLinear<axis = 0>(b, bs)  c = Conv<{window}>(xf, wf, bf)  y = QuantizeLinear(c, ys, yz)"""
    expected = defined(qdq, feeds, constants)
    operands = "xs, xz, w, ws, wz, ys, yz, b"
    last = f"""
        t = Transpose<perm = [0, 2, 3, 1]>(x)  c = com.microsoft.QLinearConv<{window}, channels_last = 1>(t, {operands})
        y = Transpose<perm = [0, 3, 1, 2]>(c)"""
    for body in qdq, f"y = QLinearConv<{window}>(x, {operands})", last:
        y, profile = run(body, feeds, constants)
        assert_same_codes(y, expected)
        assert int8_calls(profile)
    constants |= {"one": np.float32(1), "ones": np.ones(16, "float32")}
    sums = (
        f"xf = DequantizeLinear(x, one, xz)  wf = DequantizeLinear<axis = 0>(w, ones, wz)  y = Conv<{window}>(xf, wf)"
    )
    y, _ = run(f"y = ConvInteger<{window}>(x, w, xz, wz)", feeds, constants)
    np.testing.assert_array_equal(y, defined(sums, feeds, constants).astype("int32"), strict=True)


@DTYPES
@WEIGHTS
def test_products(data_dtype, weight_dtype, is_centred):
    feeds, constants = {"x": codes(data_dtype, 30, 40)}, layer(data_dtype, weight_dtype, is_centred, (40, 24), 1)
    values = (
        "xf = DequantizeLinear(x, xs, xz)  wf = DequantizeLinear(w, ws, wz)  bf = DequantizeLinear<axis = 0>(b, bs)"
    )
    for qdq, fused in [
        ("p = MatMul(xf, wf)", "y = QLinearMatMul(x, xs, xz, w, ws, wz, ys, yz)"),
        (
            "p = Gemm<alpha = 0.5, beta = 0.5>(xf, wf, bf)",
            "y = com.microsoft.QGemm<alpha = 0.5>(x, xs, xz, w, ws, wz, b, ys, yz)",
        ),
    ]:
        whole = f"{values}  {qdq}  y = QuantizeLinear(p, ys, yz)"
        for body in whole, fused:
            y, profile = run(body, feeds, constants)
            assert_same_codes(y, defined(whole, feeds, constants))
            assert int8_calls(profile)
    y, _ = run("y = MatMulInteger(x, w, xz, wz)", feeds, constants)
    expected = (feeds["x"].astype("int32") - 7) @ (constants["w"].astype("int32") - constants["wz"])
    np.testing.assert_array_equal(y, expected, strict=True)


DYNAMIC = """
    q, s, z = DynamicQuantizeLinear(x)  both = Mul(s, ws)  sums = MatMulInteger(q, w, z, wz)
    f = Cast<to = 1>(sums)  scaled = Mul(f, both)  y = Add(bs, scaled)"""
DYNAMIC_FORMS = [
    DYNAMIC,
    "y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, bs)",
    "q, s, z = DynamicQuantizeLinear(x)  y = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, wz, bs)",
]


@WEIGHTS
@pytest.mark.parametrize("body", DYNAMIC_FORMS, ids=["plain", "fused", "to_float"])
def test_dynamic_forms(body, weight_dtype, is_centred):
    feeds, constants = {"x": floats(2, 30, 40)}, layer("uint8", weight_dtype, is_centred, (40, 24), 1)
    y, profile = run(body, feeds, constants)
    np.testing.assert_allclose(y, defined(DYNAMIC, feeds, constants), atol=1e-5)
    assert int8_calls(profile)
    feeds["x"][0, 0, 0] = np.nan
    assert np.isnan(run(body, feeds, constants)[0]).all()


def test_a_residual_block_is_one_kernel():
    feeds, constants = {"x": codes("uint8", 1, 64, 28, 28)}, layer("uint8", "int8", True, (64, 64, 3, 3), 0)
    body = """
        xf = DequantizeLinear(x, xs, xz)  wf = DequantizeLinear<axis = 0>(w, ws, wz)
        bf = DequantizeLinear<axis = 0>(b, bs)  c = Conv<pads = [1, 1, 1, 1]>(xf, wf, bf)
        sum = Add(c, xf)  kept = Relu(sum)  y = QuantizeLinear(kept, ys, yz)"""
    y, profile = run(body, feeds, constants)
    assert_same_codes(y, defined(body, feeds, constants))
    assert [event.fused[-3:] for event in int8_calls(profile)] == [("_dequantize", "relu", "_quantize")]


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("QLinearAdd(x, xs, xz, x, ys, yz, ys, yz)", "Add(a, b)"),
        ("QLinearMul(x, xs, xz, x, ys, yz, ys, yz)", "Mul(a, b)"),
        ("QLinearConcat<axis = 1>(ys, yz, x, xs, xz, x, ys, yz)", "Concat<axis = 1>(a, b)"),
        ("QLinearSigmoid(x, xs, xz, ys, yz)", "Sigmoid(a)"),
        ("QLinearLeakyRelu<alpha = 0.3>(x, xs, xz, ys, yz)", "LeakyRelu<alpha = 0.3>(a)"),
        ("QLinearGlobalAveragePool(x, xs, xz, ys, yz)", "GlobalAveragePool(a)"),
        ("QLinearAveragePool<kernel_shape = [2, 2]>(x, xs, xz, ys, yz)", "AveragePool<kernel_shape = [2, 2]>(a)"),
    ],
)
def test_qlinear_operators(fused, plain):
    feeds = {"x": codes("int8", 2, 20, 3, 3)}
    constants = {"xs": np.float32(0.0213), "xz": np.int8(5), "ys": np.float32(0.01731), "yz": np.int8(-9)}
    body = (
        f"a = DequantizeLinear(x, xs, xz)  b = DequantizeLinear(x, ys, yz)  f = {plain}  y = QuantizeLinear(f, ys, yz)"
    )
    assert_same_codes(run(f"y = com.microsoft.{fused}", feeds, constants)[0], defined(body, feeds, constants))


def packed(values, bits):
    each = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    return (values.reshape(*values.shape[:-1], -1, each) << np.arange(0, 8, bits)).sum(-1).astype("uint8")


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "scale_dtype", "layout"),
    [
        (4, 32, False, "float16", "q4"),
        (4, 64, True, "float16", "q8"),
        (2, 32, True, "float16", "q4"),
        (8, 128, False, "float16", "q8"),
        (8, 32, True, "float16", None),
        (4, 16, False, "float16", None),
        (4, 32, False, "float32", None),
    ],
)
def test_blocks_are_held_exactly(bits, block, has_zeros, scale_dtype, layout):
    depth, count, blocks = 150, 12, -(-150 // block)
    values = codes("uint8", count, blocks, block) % np.int16(2**bits)
    zeros = (
        codes("uint8", count, blocks) % np.int16(2**bits) if has_zeros else np.full((count, blocks), 2 ** (bits - 1))
    )
    scales = floats(count, blocks).astype(scale_dtype).astype("float32")
    constants = {"b": packed(values, bits), "s": scales.ravel(), "z": packed(zeros, bits).ravel()}
    sizes = f"K = {depth}, N = {count}, bits = {bits}, block_size = {block}"
    body = f"y = com.microsoft.MatMulNBits<{sizes}>(x, b, s{', z' * has_zeros})"
    y, profile = run(body, {"x": np.eye(depth, dtype="float32")}, constants)
    weights = (values - zeros[..., None]).astype("float32") * scales[..., None]
    np.testing.assert_array_equal(y, weights.reshape(count, -1)[:, :depth].T)
    assert profile[-1].inputs[1].layout_name == (layout or "dense")


@pytest.mark.parametrize(
    ("body", "scale", "zero", "message"),
    [
        ("y = DequantizeLinear(x, s, z)", np.nan, np.uint8(0), "scale is nan"),
        ("y = DequantizeLinear(x, s, z)", 1, np.int8(0), "zero.point .*int8"),
        ("y = DequantizeLinear(x, s, z)", [1, 2], np.uint8([0, 0]), r"shape \(2,\), expected \(3,\)"),
        ("y = DequantizeLinear(x, s, z)", [1, 2, 3], np.uint8([0, 0]), r"shape \(2,\), expected \(3,\)"),
        ("f = Cast<to = 1>(x)  y = QuantizeLinear(f, s, z)", 0, np.uint8(0), "scale is 0"),
    ],
)
def test_bad_scales_and_zero_points(body, scale, zero, message):
    with pytest.raises(mx.MXNetError, match=message):
        run(body, {"x": codes("uint8", 2, 3)}, {"s": np.float32(scale), "z": zero})
