"""Sessions: their interface, errors, work saved at load, and gradients."""

import numpy
import onnx
import pytest
from onnx import numpy_helper

import mxlite as mx
from mxlite import autograd, np
from mxlite.errors import FileError, InvalidTypeError, InvalidValueError, UnsupportedError
from mxlite.onnx import InferenceSession, SessionOptions, backend
from mxlite.onnx._table import ROWS, row
from tests.backends.machine import BEST_ISA, machine


def model(text, opset=18, **initializers):
    made = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]> {text}')
    made.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in initializers.items())
    return made


def floats(*shape, seed=0):
    return numpy.random.default_rng(seed).standard_normal(shape, "float32")


W, B = floats(64, 96), floats(64)
LAYER = (
    "g (float[n, 96] x) => (float[n, 64] y) { t = Transpose(w) [product] p = MatMul(x, t) s = Add(p, b) y = Relu(s) }"
)


def test_the_interface_is_onnx_runtimes(tmp_path):
    onnx.save(model(LAYER, w=W, b=B), tmp_path / "m.onnx")
    options = SessionOptions()
    options.intra_op_num_threads = 2
    session = InferenceSession(tmp_path / "m.onnx", options, providers=["CPUExecutionProvider"])
    assert session.get_inputs() == [("x", "tensor(float)", ["n", 96])]
    assert session.get_outputs()[0].name == "y" and session.get_modelmeta().graph_name == "g"
    (y,) = session.run(["y"], {"x": (x := floats(5, 96))})
    assert type(y) is numpy.ndarray
    numpy.testing.assert_allclose(y, numpy.maximum(x @ W.T + B, 0), atol=1e-4)


def test_a_session_keeps_to_its_own_number_of_threads(monkeypatch):
    monkeypatch.setitem(ROWS, ("my", "Threads"), [])
    row("Threads", domain="my")(lambda x: x * mx.get_num_threads())
    counting, one = model("g (float[1] x) => (float[1] y) { y = my.Threads(x) }"), numpy.ones(1, "float32")
    with machine(BEST_ISA, 3):
        for asked, expected in (2, 2), (0, 3), (5, 3):
            session = InferenceSession(counting, SessionOptions(asked))
            assert session.run(None, {"x": one})[0].item() == session(one).item() == expected
            assert mx.get_num_threads() == 3


def test_nodes_fuse_and_what_is_constant_is_not_run():
    session, x = InferenceSession(model(LAYER, w=W, b=B)), floats(512, 96)
    with mx.backend("loops"), mx.profile() as profile:
        session.run(None, {"x": x})
    (event,) = profile.events
    assert len(event.fused) == 3 and event.node == "product" and "product" in str(profile)


@pytest.mark.parametrize(
    ("feeds", "error", "message"),
    [
        ({}, InvalidValueError, "'x' is missing"),
        ({"z": floats(1, 96)}, InvalidValueError, "no input 'z', only 'x'"),
        ({"x": numpy.ones((1, 96))}, InvalidTypeError, "'x' has dtype float64, expected float32"),
        ({"x": floats(1, 95)}, InvalidValueError, r"'x' has shape \(1, 95\), expected \['n', 96\]"),
        ({"x": "text"}, InvalidTypeError, "expected an array of float32"),
    ],
)
def test_a_wrong_feed_is_named(feeds, error, message):
    with pytest.raises(error, match=message):
        InferenceSession(model(LAYER, w=W, b=B)).run(None, feeds)


def test_one_error_lists_all_that_is_unsupported():
    text = """g (float[2] x, string[1] s) => (float[2] y) {
        a = my.Odd(x) b = Relu<slope = 1>(a) c = Cast<to = 16>(b) y = Gelu<approximate = "cubic">(c) }"""
    with pytest.raises(UnsupportedError) as caught:
        InferenceSession(model(text, 20))
    for part in ("operator my.Odd", "attribute 'slope'", "dtype bfloat16", "dtype string", "approximate='cubic'"):
        assert part in str(caught.value)


def test_a_damaged_file_is_refused():
    whole = model(LAYER, w=W, b=B).SerializeToString()
    for data in (b"", b"<html></html>", b"version https://git-lfs.github.com/spec/v1", whole[:40], whole[:-100]):
        with pytest.raises(FileError, match="not an ONNX model"):
            InferenceSession(data)
    huge = model(LAYER, w=W, b=B)
    huge.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(FileError, match="tensor 'w'"):
        InferenceSession(huge)
    with pytest.raises(FileError, match="'b' is read before"):
        InferenceSession(model(LAYER, w=W))


@pytest.mark.parametrize("name", [b"product", b"Relu", b"weights"])
def test_a_name_that_is_not_text_is_refused(name, tmp_path):
    onnx.save(model(LAYER, w=W, b=B), path := tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    path.write_bytes(path.read_bytes().replace(name, b"\xff" + name[1:]))
    with pytest.raises(FileError, match="not UTF-8"):
        InferenceSession(path)


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, feeds = folder / "m.onnx", {"x": floats(2, 96)}
    onnx.save(model(LAYER, w=W, b=B), path, save_as_external_data=True, location="data")
    expected = InferenceSession(model(LAYER, w=W, b=B)).run(None, feeds)
    numpy.testing.assert_array_equal(InferenceSession(path).run(None, feeds), expected)
    with pytest.raises(FileError, match="loaded from its path"):
        InferenceSession(path.read_bytes())
    (folder / "data").rename(tmp_path / "data")
    (folder / "link").symlink_to(tmp_path / "data")
    for location in ("../data", str(tmp_path / "data"), "link"):
        moved = onnx.load(path, load_external_data=False)
        moved.graph.initializer[0].external_data[0].value = location
        path.write_bytes(moved.SerializeToString())
        with pytest.raises(FileError, match="outside the model's folder"):
            InferenceSession(path)


def test_a_run_of_shape_arithmetic_is_one_step():
    """This is how PyTorch writes `x.expand(n, -1, m)`."""
    text = """g (float[1, n, m] x) => (float[n, n, m] y) <int64[3] picks = {1, 0, 2}, int64[3] signs = {1, -1, 1},
        int64 minus = {-1}> {
        s = Shape(x) p = Gather(s, picks) t = Mul(p, signs) rank = Shape(t)
        ones = ConstantOfShape<value = int64[1] {1}>(rank) marks = Mul(ones, minus) kept = Equal(t, marks)
        u = Where(kept, ones, t) y = Expand(x, u) }"""
    session = InferenceSession(model(text))
    assert len(session._plain) == 3
    for n in (2, 5, 2):
        (y,) = session.run(None, {"x": (x := floats(1, n, 3))})
        numpy.testing.assert_array_equal(y, numpy.broadcast_to(x, (n, n, 3)), strict=True)


@pytest.mark.parametrize(("fed", "culprit"), [("x", "first"), ("z", "second")])
def test_an_error_in_shape_arithmetic_names_its_own_node(fed, culprit):
    text = """g (float[] x, float[] z) => (int64 y) <int64 one = {1}> { s = Shape(x) t = Shape(z)
        first = Gather(s, one) second = Gather(t, one) total = Add(first, second) y = Mul(one, total) }"""
    session = InferenceSession(model(text))
    feeds = {"x": floats(2, 3), "z": floats(2, 4)}
    with pytest.raises(mx.MXNetError, match=f"^Gather '{culprit}': index 1 is out of bounds"):
        session.run(None, {**feeds, fed: floats(2)})
    assert session.run(None, feeds) == [7]


def test_a_long_chain_of_shape_arithmetic_runs():
    chain = " ".join(f"s{at + 1} = Add(s{at}, one)" for at in range(2000))
    text = f"g (float[n] x) => (int64[1] s2000) <int64 one = {{1}}> {{ s0 = Shape(x) {chain} }}"
    assert InferenceSession(model(text)).run(None, {"x": floats(3)})[0].tolist() == [2003]


def test_fillings_that_differ_in_their_last_digit_stay_apart():
    text = """g (float[n] x) => (double[1] a, double[1] b) { s = Shape(x) rank = Shape(s)
        a = ConstantOfShape<value = double[1] {1.000000000001}>(rank)
        b = ConstantOfShape<value = double[1] {1.000000000002}>(rank) }"""
    results = InferenceSession(model(text)).run(None, {"x": floats(3)})
    assert [each.item() for each in results] == [1.000000000001, 1.000000000002]


def test_shape_arithmetic_calls_no_operator():
    text = """g (float[n, m] x) => (float[k] y, int64 size) <int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}> {
        s = Shape(x) n = Gather(s, zero) m = Gather(s, one) size = Mul(n, m) flat = Unsqueeze(size, axes)
        y = Reshape(x, flat) }"""
    session = InferenceSession(model(text))
    for rows in (3, 7, 3, 0):
        with mx.profile() as profile:
            y, size = session.run(None, {"x": (x := floats(rows, 2))})
        assert "mul" not in str(profile)
        numpy.testing.assert_array_equal(y, x.ravel())
        numpy.testing.assert_array_equal(size, numpy.int64(2 * rows), strict=True)


def test_bodies_see_outer_values_and_functions_their_attributes():
    text = """g (float[n] x, int64 trips) => (float[n] y, float[t, n] all) {
        s = Shape(x)
        y, all = Loop(trips, "", x) <body = b (int64 i, bool go, float[n] a) => (bool on, float[n] z, float[n] seen) {
            on = Identity(go) seen = Identity(a)
            z = If(go) <then_branch = p () => (float[n] u) { r = Reshape(x, s) v = my.Leak<k = 0.5>(r) u = Add(a, v) },
                        else_branch = q () => (float[n] u) { u = Identity(a) }> }> }
        <domain: "my", opset_import: ["" : 18]> Leak <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }"""
    session = InferenceSession(model(text))
    y, every = session.run(None, {"x": [-2, 1], "trips": 2})
    assert y.tolist() == [-4, 3] and every.tolist() == [[-2, 1], [-3, 2]]
    y, every = session.run(None, {"x": [-2, 1], "trips": 0})
    assert y.tolist() == [-2, 1] and len(every) == 0


def test_an_initializer_that_is_an_input_can_be_fed():
    session = InferenceSession(model("g (float[64] x, float[64] b) => (float[64] y) { n = Neg(b) y = Add(x, n) }", b=B))
    assert not session.run(None, {"x": B})[0].any()
    numpy.testing.assert_array_equal(session.run(None, {"x": B, "b": -B})[0], 2 * B)


def test_gradients_reach_inputs_and_initializers():
    session, x = InferenceSession(model(LAYER, w=W, b=B)), np.array(floats(5, 96))
    parameters = session.parameters()
    x.attach_grad()
    with autograd.record():
        loss = session(x * 2).sum()
    loss.backward()
    active = (2 * x.asnumpy() @ W.T + B > 0).astype("float32")
    numpy.testing.assert_allclose(x.grad.asnumpy(), 2 * active @ W, atol=1e-4)
    numpy.testing.assert_allclose(parameters["w"].grad.asnumpy(), active.T @ (2 * x.asnumpy()), atol=1e-4)
    parameters["w"][:] = 0
    numpy.testing.assert_array_equal(session.run(None, {"x": x})[0][0], numpy.maximum(B, 0))


def test_gradients_pass_through_an_image_network():
    text = """g (float[2, 3, 6, 6] x) => (float[2, 4] y) <float[4] s = {1, 1, 2, 2}> {
        c = Conv<pads = [0, 0, 1, 1]>(x, w) n = BatchNormalization(c, k, k, k, k) r = Resize(n, "", s)
        p = AveragePool<kernel_shape = [2, 2]>(r) h = HardSwish(p) m = GlobalAveragePool(h) f = Flatten(m)
        y = LogSoftmax(f) }"""
    session, x = InferenceSession(model(text, w=floats(4, 3, 3, 3), k=floats(4) ** 2 + 1)), floats(2, 3, 6, 6)
    w, direction = session.parameters(["w"])["w"], np.array(floats(4, 3, 3, 3, seed=1))
    with autograd.record():
        loss = session(x)[:, 0].sum()
    loss.backward()
    slope = float((w.grad * direction).sum())
    w += 0.003 * direction
    above = float(session(x)[:, 0].sum())
    w -= 0.006 * direction
    assert (above - float(session(x)[:, 0].sum())) / 0.006 == pytest.approx(slope, rel=0.02)


def test_the_backend_runs_one_node():
    assert backend.run_node(onnx.helper.make_node("Div", ["a", "b"], ["c"]), [[-7, 7], [2, 2]])[0].tolist() == [-3, 3]


def test_a_list_is_fed_only_if_its_values_fit():
    session = InferenceSession(model("g (uint8[n] x) => (uint8[n] y) { y = Mod(x, x) }"))
    assert session.run(None, {"x": [1, 255]})[0].tolist() == [0, 0]
    for values in [300], [-1], [1.5]:
        with pytest.raises(InvalidTypeError, match="expected an array of uint8"):
            session.run(None, {"x": values})
    with pytest.raises(InvalidValueError, match="divided by zero"):
        session.run(None, {"x": [0]})


def test_functions_that_double_at_every_level_are_refused_at_once():
    head = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
    functions = [f"{head} f{n} (x) => (y) {{ t = my.f{n + 1}(x) y = my.f{n + 1}(t) }}" for n in range(40)]
    text = f"g (float x) => (float y) {{ y = my.f0(x) }} {' '.join(functions)} {head} f40 (x) => (y) {{ y = Neg(x) }}"
    with pytest.raises(UnsupportedError, match="the limit is 1,000,000"):
        InferenceSession(model(text))


def test_a_huge_constant_waits_for_a_run_that_needs_it():
    text = """g (bool big) => (float y) <int64[1] size = {1099511627776}, float one = {1}> {
        y = If(big) <then_branch = p () => (float u) { e = Expand(one, size) u = ReduceSum<keepdims = 0>(e) },
                     else_branch = q () => (float u) { u = Neg(one) }>
        unread = ConstantOfShape(size) }"""
    assert InferenceSession(model(text)).run(None, {"big": False})[0] == -1


def test_constants_that_double_stop_being_computed_at_load(monkeypatch):
    monkeypatch.setattr("mxlite.onnx._folding._FREE_BYTES", 1000)
    nodes = " ".join(f"c{n + 1} = Concat<axis = 0>(c{n}, c{n})" for n in range(10))
    session = InferenceSession(model(f"g () => (float[1024] c10) <float[1] c0 = {{3}}> {{ {nodes} }}"))
    with mx.profile() as profile:
        assert session.run(None, {})[0].tolist() == [3] * 1024
    assert {event.node for event in profile.events} == {"c8", "c9", "c10"}
