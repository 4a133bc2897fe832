"""References that move, choose or reduce elements, against results worked out by hand."""

import numpy as np
import pytest

from mxlite import nd
from tests.ops.arrays import call, counting

NAN = np.nan
X = nd.array([[3, 1, 2], [0, 5, 5]])
ROW = nd.array([[1, 2]])
IMAGE = nd.array([[[[1, 2]]]])

VALUES = [
    (nd.transpose, [X], {}, [[3, 0], [1, 5], [2, 5]]),
    (nd.swapaxes, [ROW], {"dim1": -1}, [[1], [2]]),
    (nd.flip, [X], {"axis": (0, -1)}, [[5, 5, 0], [2, 1, 3]]),
    (nd.slice, [X], {"begin": (None, 9), "end": (1, 0), "step": (None, -1)}, [[2, 1]]),
    (nd.slice_axis, [X], {"axis": -1, "begin": -2, "end": None}, [[1, 2], [5, 5]]),
    (nd.slice_like, [X, ROW], {}, [[3, 1]]),
    (nd.slice_like, [X, ROW], {"axes": -1}, [[3, 1], [0, 5]]),
    (nd.split, [X], {"num_outputs": 1}, [[3, 1, 2], [0, 5, 5]]),
    (nd.broadcast_to, [ROW], {"shape": (2, 0)}, [[1, 2], [1, 2]]),
    (nd.broadcast_axis, [ROW], {"axis": 0, "size": 2}, [[1, 2], [1, 2]]),
    (nd.broadcast_like, [nd.array([1, 2]), nd.zeros((3, 2))], {}, [[1, 2]] * 3),
    (nd.broadcast_like, [ROW, X], {"lhs_axes": 0, "rhs_axes": 1}, [[1, 2]] * 3),
    (nd.concat, [ROW, ROW], {}, [[1, 2, 1, 2]]),
    (nd.stack, [ROW, ROW], {"axis": -1}, [[[1, 1], [2, 2]]]),
    (nd.tile, [ROW], {"reps": (2, 1, 2)}, [[[1, 2, 1, 2]]] * 2),
    (nd.repeat, [ROW], {"repeats": 2}, [1, 1, 2, 2]),
    (nd.pad, [ROW], {"mode": "constant", "pad_width": (0, 0, 1, 2), "constant_value": 9}, [[9, 1, 2, 9, 9]]),
    (nd.pad, [ROW], {"mode": "edge", "pad_width": (1, 0, 1, 0)}, [[1, 1, 2]] * 2),
    (nd.pad, [ROW], {"mode": "reflect", "pad_width": (0, 0, 1, 1)}, [[2, 1, 2, 1]]),
    (nd.UpSampling, [IMAGE], {"scale": 2, "sample_type": "nearest"}, [[[[1, 1, 2, 2]] * 2]]),
    (nd.UpSampling, [IMAGE, nd.ones((1, 1, 1, 1))], {"scale": 1, "sample_type": "nearest"}, [[[[1, 2]], [[1, 1]]]]),
    (nd.UpSampling, [IMAGE, nd.ones((1, 1, 4, 4))], {"scale": 2, "sample_type": "bilinear"}, [[[[1, 3, 3, 2]] * 2]]),
    (nd.depth_to_space, [counting(1, 8, 1, 1)], {"block_size": 2}, [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]),
    (nd.space_to_depth, [counting(1, 2, 2, 2)], {"block_size": 2}, [[[[n]] for n in (0, 4, 1, 5, 2, 6, 3, 7)]]),
    (nd.take, [X[0], nd.array([-1, 1.9, 1e30])], {}, [3, 1, 2]),
    (nd.take, [X, nd.array([-1, 4])], {"axis": 1, "mode": "wrap"}, [[2, 1], [5, 5]]),
    (nd.take, [X, nd.array([-1])], {"mode": "raise"}, [[0, 5, 5]]),
    (nd.Embedding, [nd.array([[7, 0]]), X], {"input_dim": 2, "output_dim": 3}, [[[0, 5, 5], [3, 1, 2]]]),
    (nd.pick, [X, nd.array([9, 0])], {}, [2, 0]),
    (nd.pick, [X, nd.array([1, 0, 2])], {"axis": 0, "keepdims": True, "mode": "wrap"}, [[0, 1, 2]]),
    (nd.one_hot, [nd.array([1, -1, 2])], {"depth": 2, "on_value": 7, "off_value": 3}, [[3, 7], [3, 3], [3, 3]]),
    (nd.sort, [X], {"is_ascend": False}, [[3, 2, 1], [5, 5, 0]]),
    (nd.argsort, [X], {"is_ascend": False}, [[0, 2, 1], [1, 2, 0]]),
    (nd.argsort, [X], {"axis": None}, [3, 1, 2, 0, 4, 5]),
    (nd.topk, [X], {}, [[0], [1]]),
    (nd.topk, [X], {"k": 2, "ret_typ": "value", "is_ascend": True}, [[1, 2], [0, 5]]),
    (nd.topk, [X], {"k": 3, "ret_typ": "mask", "axis": None}, [[1, 0, 0], [0, 1, 1]]),
    (nd.sum, [X], {}, [16]),
    (nd.sum, [X], {"axis": (), "keepdims": True}, [[16]]),
    (nd.sum, [X], {"axis": 0, "exclude": True}, [6, 10]),
    (nd.sum, [ROW], {"axis": (0, 1), "exclude": True}, [[1, 2]]),
    (nd.mean, [X], {"axis": 0}, [1.5, 3, 3.5]),
    (nd.prod, [X], {"axis": -1}, [6, 0]),
    (nd.min, [X], {"axis": 1, "keepdims": True}, [[1], [0]]),
    (nd.max, [nd.array([1, NAN, 2])], {}, [NAN]),
    (nd.nansum, [nd.array([3, NAN, 2])], {}, [5]),
    (nd.nanprod, [nd.array([3, NAN, 2])], {}, [6]),
    (nd.norm, [X], {}, [8]),
    (nd.norm, [-X], {"ord": 1, "axis": 1}, [6, 10]),
    (nd.argmax, [X], {"axis": 1}, [0, 1]),
    (nd.argmin, [X], {}, [3]),
    (nd.argmax_channel, [X], {}, [0, 1]),
    (nd.arange, [], {"start": 5, "stop": 0, "step": -2, "repeat": 2}, [5, 5, 3, 3, 1, 1]),
    (nd.linspace, [], {"start": 0, "stop": 1, "num": 4, "endpoint": False}, [0, 0.25, 0.5, 0.75]),
    (nd.eye, [], {"N": 2, "M": 3, "k": 1}, [[0, 1, 0], [0, 0, 1]]),
    (nd.zeros_like, [ROW], {}, [[0, 0]]),
    (nd.ones_like, [ROW], {}, [[1, 1]]),
    (nd.BlockGrad, [ROW], {}, [[1, 2]]),
]


def name_of(value):
    return getattr(value, "__name__", "")


@pytest.mark.parametrize(("function", "inputs", "attributes", "expected"), VALUES, ids=name_of)
def test_values(function, inputs, attributes, expected):
    np.testing.assert_array_equal(function(*inputs, **attributes).asnumpy(), np.float32(expected), strict=True)


def test_operators_with_several_outputs():
    assert [part.asnumpy().tolist() for part in nd.split(X, 3, squeeze_axis=True)] == [[3, 0], [1, 5], [2, 5]]
    values, indices = nd.topk(X, ret_typ="both", dtype="int32")
    assert (values.asnumpy().tolist(), indices.asnumpy().tolist(), indices.dtype) == ([[3], [5]], [[0], [1]], np.int32)


@pytest.mark.parametrize(
    ("function", "attributes", "expected"),
    [
        (nd.reshape, {"shape": (4, 0, 2)}, (4, 3, 2)),
        (nd.reshape, {"shape": (-1, 0)}, (8, 3)),
        (nd.reshape, {"shape": (-1, 0), "reverse": True}, (6, 4)),
        (nd.reshape, {"shape": (-2, 1)}, (2, 3, 4, 1)),
        (nd.reshape, {"shape": (0, -3)}, (2, 12)),
        (nd.reshape, {"shape": (-3, -4, -1, 2)}, (6, 2, 2)),
        (nd.reshape, {"target_shape": (9, 0, 2), "keep_highest": True}, (2, 6, 2)),
        (nd.flatten, {}, (2, 12)),
        (nd.expand_dims, {"axis": -1}, (2, 3, 4, 1)),
        (nd.reshape_like, {"rhs": nd.zeros((5, 6)), "lhs_end": 2, "rhs_begin": -1}, (6, 4)),
    ],
)
def test_reshaping(function, attributes, expected):
    result = function(counting(2, 3, 4), **attributes).asnumpy()
    np.testing.assert_array_equal(result, np.arange(24, dtype=np.float32).reshape(expected), strict=True)


def test_squeeze_keeps_one_axis():
    assert [nd.squeeze(nd.ones(shape)).shape for shape in [(1, 2, 1), (1, 1)]] == [(2,), (1,)]


def test_reductions_accumulate_wider_than_their_result():
    assert call(nd.sum, np.ones((5000, 2), np.float16), axis=0).tolist() == [5000, 5000]
    assert call(nd.mean, np.int8([-100, -101, -101])).tolist() == [-100]
    assert call(nd.norm, np.float32([3 * 2.0**80, 4 * 2.0**80])).tolist() == [5 * 2.0**80]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("function", "shapes", "attributes", "expected"),
    [
        (nd.erf, [(0, 3)], {}, np.empty((0, 3))),
        (nd.broadcast_add, [(0, 1), (3,)], {}, np.empty((0, 3))),
        (nd.sum, [(0, 3)], {"axis": 0}, np.zeros(3)),
        (nd.prod, [(0,)], {}, np.ones(1)),
        (nd.mean, [(0,)], {}, np.full(1, NAN)),
        (nd.max, [(0, 3)], {"axis": 1}, np.empty(0)),
        (nd.argmax, [(0, 3)], {"axis": 1}, np.empty(0)),
        (nd.softmax, [(3, 0)], {}, np.empty((3, 0))),
        (nd.dot, [(2, 0), (0, 3)], {}, np.zeros((2, 3))),
        (nd.concat, [(2, 0), (2, 3)], {}, np.ones((2, 3))),
        (nd.reshape, [(0, 6)], {"shape": (-1, 2)}, np.empty((0, 2))),
        (nd.take, [(0, 3), (0,)], {"mode": "wrap"}, np.empty((0, 3))),
        (nd.pick, [(0, 3), (0,)], {}, np.empty(0)),
        (nd.topk, [(0, 3)], {"ret_typ": "value"}, np.empty((0, 1))),
        (nd.pad, [(0, 3)], {"mode": "edge", "pad_width": (0, 0, 1, 1)}, np.empty((0, 5))),
        (nd.FullyConnected, [(0, 2, 3), (4, 6), (4,)], {"num_hidden": 4}, np.empty((0, 4))),
        (nd.FullyConnected, [(2, 0), (4, 0), (4,)], {"num_hidden": 4}, np.ones((2, 4))),
        (nd.Convolution, [(0, 2, 5), (4, 2, 3), (4,)], {"kernel": 3, "num_filter": 4}, np.empty((0, 4, 3))),
        (nd.Convolution, [(1, 0, 5), (4, 0, 3), (4,)], {"kernel": 3, "num_filter": 4}, np.ones((1, 4, 3))),
        (nd.Deconvolution, [(0, 2, 5), (2, 4, 3)], {"kernel": 3, "num_filter": 4}, np.empty((0, 4, 7))),
        (nd.Pooling, [(0, 2, 5)], {"kernel": 2, "pool_type": "avg"}, np.empty((0, 2, 4))),
        (nd.LayerNorm, [(2, 0), (0,), (0,)], {}, np.empty((2, 0))),
        (nd.BatchNorm, [(0, 2), *[(2,)] * 4], {}, np.empty((0, 2))),
    ],
    ids=name_of,
)
def test_empty_arrays(function, shapes, attributes, expected, dtype):
    result = call(function, *(np.ones(shape, dtype) for shape in shapes), **attributes)
    np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)


def test_a_range_of_integers_truncates_its_start_and_step():
    assert nd.arange(1.9, 8, 1.9, dtype="int32").asnumpy().tolist() == [1, 2, 3, 4]


def test_slice_like_may_name_an_axis_twice():
    assert nd.slice_like(nd.ones((3, 4)), nd.ones((2, 2)), axes=(1, -1)).shape == (3, 2)
