"""The onnx package's node tests: each passes or is refused at load."""

import re
import warnings

import numpy
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from mxlite.errors import UnsupportedError
from mxlite.onnx import backend

# Their expected values are one draw of an unseeded generator.
RANDOM = re.compile("test_bernoulli")
# These graphs spell out a formula that rounds away the expected digits, so they are held to onnx's own evaluator.
LOSSY = re.compile("test_logsoftmax_small_log_probability.*_expanded")
# Their expected values were rounded to float16 at every step, so ours must be at least as close to the exact ones.
ROUNDED = re.compile("test_attention_4d_causal_fp16")


def plain(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_same(found, expected, rtol, atol):
    if isinstance(expected, list | tuple):
        for a, b in zip(found, expected, strict=True):
            assert_same(a, plain(b), rtol, atol)
    elif expected is None:
        assert found is None
    else:
        numpy.testing.assert_allclose(found, numpy.asarray(expected), rtol, atol, strict=True)


def causal_attention(q, k, v):
    weights = numpy.tril(numpy.exp(q @ k.mT / q.shape[-1] ** 0.5))
    return weights / weights.sum(-1, keepdims=True) @ v


def check(case):
    prepared = backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        found = prepared.run(inputs := [plain(each) for each in inputs])
        if LOSSY.match(case.name):
            expected = ReferenceEvaluator(case.model).run(None, {case.model.graph.input[0].name: inputs[0]})
        if RANDOM.match(case.name):
            assert found[0].shape == expected[0].shape and set(found[0].flat) <= {0, 1}
        elif ROUNDED.match(case.name):
            exact = causal_attention(*(each.astype("float64") for each in inputs))
            assert abs(found[0] - exact).max() <= abs(expected[0] - exact).max()
        else:
            assert_same(found, expected, case.rtol, case.atol)


def test_each_case_passes_or_is_refused():
    passed, wrong = 0, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Many cases overflow or divide by zero on purpose.
        for case in load_model_tests(kind="node"):
            try:
                check(case)
                passed += 1
            except UnsupportedError:
                pass
            except Exception as error:
                wrong[case.name] = error
    assert not wrong
    assert passed >= 1800
