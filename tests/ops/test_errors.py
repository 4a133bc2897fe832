"""Bad calls: each names its operator and its cause, can be caught both ways, and leaves `out=` alone."""

import re

import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import calls

V, M, T, IMAGE, W = map(nd.ones, [(3,), (2, 3), (2, 3, 4), (1, 3, 5, 5), (4, 3, 3, 3)])
INTS, BOOLS = nd.ones((2, 3), dtype="int32"), nd.ones((2, 3), dtype="bool")
CONV = {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
DECONV = {"kernel": (3, 3), "num_filter": 3}

VALUE_ERRORS = [
    (nd.broadcast_add, [M, T], {}, "shapes (2, 3) and (2, 3, 4) do not broadcast"),
    (nd.elemwise_add, [M, V], {}, "rhs has shape (3,), expected (2, 3)"),
    (nd.add_n, [M, M, V], {}, "input 2 has shape (3,), expected (2, 3)"),
    (nd.where, [V, M, M], {}, "condition has shape (3,)"),
    (nd.sum, [T], {"axis": (1, -2)}, "names an axis twice"),
    (nd.max, [nd.ones((0, 2))], {"axis": 0}, "no element to choose"),
    (nd.norm, [M], {"ord": 3}, "ord is 3, expected 1 or 2"),
    (nd.dot, [M, M], {}, "extents 3 and 2"),
    (nd.dot, [V, V], {"forward_stype": "csr"}, "csr storage needs 2 axes"),
    (nd.batch_dot, [T, T[:1]], {"transpose_b": True}, "different batch axes"),
    (nd.batch_dot, [M, M], {}, "expected at least 3 axes"),
    (nd.linalg_gemm2, [M, M], {"axis": -1}, "axis is -1"),
    (nd.concat, [M, T], {}, "input 1 has shape (2, 3, 4), expected (2, 3)"),
    (nd.reshape, [M], {"shape": (4, 2)}, "holds 8 elements, expected 6"),
    (nd.reshape, [M], {"shape": (-1, -1)}, "only one extent can be inferred"),
    (nd.reshape, [M], {"shape": (-1, 4)}, "6 elements do not divide by 4"),
    (nd.reshape, [M], {"shape": (0, -3)}, "no axis is left for the code -3"),
    (nd.reshape, [M], {"shape": (-4, 2)}, "-4 needs two more entries"),
    (nd.reshape, [M], {"shape": (-4, -1, -1)}, "only one may be -1"),
    (nd.reshape, [M], {"shape": -5}, "neither an extent nor a code"),
    (nd.reshape, [M], {}, "at least one entry"),
    (nd.squeeze, [M], {"axis": 1}, "has extent 3, expected 1"),
    (nd.transpose, [T], {"axes": (1, 0)}, "each of the 3 axes"),
    (nd.slice, [M], {"begin": 0, "end": 1, "step": 0}, "no entry of 0"),
    (nd.split, [M], {"num_outputs": 2}, "must divide the extent 3"),
    (nd.broadcast_to, [M], {"shape": (4, 3)}, "does not broadcast to (4, 3)"),
    (nd.broadcast_to, [V], {"shape": (2**40, 2**40, 3)}, "too large"),
    (nd.pad, [M], {"mode": "reflect", "pad_width": (2, 0, 0, 0)}, "too short to pad"),
    (nd.topk, [M], {"k": 4}, "k is 4, expected at most the 3"),
    (nd.pick, [M, V], {}, "index has shape (3,), expected (2,)"),
    (nd.softmax, [M], {"temperature": 0}, "temperature is 0"),
    (nd.Dropout, [M], {"p": 1.5}, "p is 1.5"),
    (calls._SeededDropout, [M[:1]], {"p": 0.5, "seed": "nan"}, "seed is nan"),
    (calls._rnn_scan, [T, M, M, V, V, T], {"mode": "gru", "state_size": 1, "projection_size": 0}, "below 1"),
    (nd.Activation, [M], {"act_type": "rulu"}, "Did you mean 'relu'?"),
    (nd.LeakyReLU, [M, nd.ones(2)], {"act_type": "prelu"}, "gamma has shape (2,), expected (3,)"),
    (nd.LRN, [IMAGE], {"nsize": 2}, "nsize is 2"),
    (nd.LayerNorm, [T, V, V], {}, "gamma has shape (3,), expected (4,)"),
    (nd.FullyConnected, [T, M, V], {"num_hidden": 2}, "(2, 3, 4) flattens to 12 features"),
    (nd.Convolution, [IMAGE, W], CONV | {"num_filter": 5}, "weight has shape (4, 3, 3, 3), expected (5, 3, 3, 3)"),
    (nd.Convolution, [IMAGE, W], CONV | {"num_group": 2}, "num_group is 2"),
    (nd.Convolution, [IMAGE, W], CONV | {"dilate": (3, 1)}, "spans (7, 3)"),
    (nd.Convolution, [IMAGE, W], CONV | {"stride": (0, 1)}, "stride is (0, 1)"),
    (nd.Convolution, [IMAGE, W], CONV | {"pad": 1}, "pad is (1,), expected 2 entries"),
    (nd.Convolution, [IMAGE, W], CONV | {"layout": "NHWC"}, "layout is 'NHWC', expected 'NCHW'"),
    (nd.Convolution, [T, W], CONV, "expected 4 axes"),
    (nd.Deconvolution, [IMAGE, W[:3]], DECONV | {"adj": (1, 0)}, "adj is (1, 0)"),
    (nd.Deconvolution, [IMAGE, W[:3]], DECONV | {"target_shape": (8, 7)}, "expected at most (7, 7)"),
    (nd.Deconvolution, [IMAGE, W[:3]], DECONV | {"pad": (4, 0)}, "no output image"),
    (nd.Pooling, [IMAGE], {"kernel": (6, 1)}, "at most the padded image, (5, 5)"),
    (nd.Pooling, [IMAGE], {"kernel": (2, 2), "pool_type": "lp"}, "p_value is None"),
    (nd.Pooling, [IMAGE], {"kernel": (2, 2), "layout": "NWC"}, "layout is 'NWC'"),
    (nd.Pooling, [T], {"kernel": 2**61, "pad": 2**60}, "expected entries from 1 to 1048576"),
    (nd._arange, [], {"start": 3, "step": 0}, "step is 0"),
    (nd._arange, [], {"start": 2**62 + 1, "stop": 2**62 + 4, "dtype": "int64"}, "counts exactly only below"),
    (nd._zeros, [], {"shape": (2, -2)}, "shape is (2, -2)"),
    (nd.exp, [M], {}, "out has shape (1, 3), expected the result's (2, 3)"),
    # These depend on values, so they come from the run.
    (nd.random_normal, [], {"scale": -1, "shape": (1, 3)}, "scale is -1.0"),
    (nd.sample_multinomial, [-M[:1]], {"shape": 3, "dtype": "float32"}, "must hold probabilities"),
]
TYPE_ERRORS = [
    (nd.broadcast_add, [M, INTS], {}, "rhs has dtype int32, expected float32"),
    (nd.broadcast_add, [BOOLS, BOOLS], {}, "lhs has dtype bool"),
    (nd.sum, [BOOLS], {}, "data has dtype bool"),
    (nd.softmax, [INTS], {}, "data has dtype int32, expected float16"),
    (nd.softmax, [M], {"use_length": True}, "no length was given"),
    (nd.add_n, [], {}, "at least one input"),
    (nd.sum, [M], {"axes": 0}, "Did you mean 'axis'?"),
    (nd.Convolution, [IMAGE, W], CONV | {"no_bias": False}, "bias is missing"),
    (nd.Convolution, [IMAGE, W, nd.ones(4)], CONV, "bias was given but would be unused"),
    (nd.LeakyReLU, [M, V], {}, "gamma was given but would be unused: act_type is 'leaky'"),
]
INDEX_ERRORS = [
    (nd.sum, [M], {"axis": 2}, "axis is 2, expected -2 to 1"),
    (nd.concat, [M, M], {"dim": -3}, "dim is -3"),
    (nd.slice_axis, [M], {"axis": 1, "begin": 0, "end": 4}, "within the 3 positions"),
    (nd.take, [nd.ones(0), V], {}, "is empty"),
    (nd.take, [M, nd.array([2])], {"mode": "raise"}, "index 2 is out of range"),
]
CASES = [
    pytest.param(kind, *row, id=f"{row[0].__name__}: {row[-1]}")
    for kind, rows in [(ValueError, VALUE_ERRORS), (TypeError, TYPE_ERRORS), (IndexError, INDEX_ERRORS)]
    for row in rows
]


@pytest.mark.parametrize(("kind", "function", "inputs", "attributes", "cause"), CASES)
def test_bad_call(kind, function, inputs, attributes, cause):
    out = nd.full((1, 3), 7)
    with pytest.raises(kind, match=f"^{function.__name__}: .*{re.escape(cause)}") as caught:
        function(*inputs, **attributes, out=out)
    assert isinstance(caught.value, mx.MXNetError)
    assert out.asnumpy().tolist() == [[7, 7, 7]]
