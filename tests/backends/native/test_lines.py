"""topk, cumsum, LRN, resampling and the indexed copies, on arrays that threads share."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import find_operator, function
from tests.backends.kernels.harness import assert_close, in_layout, reference
from tests.backends.machine import BEST_ISA, MACHINES, machine


def normal(*shape, dtype="float32"):
    return (np.random.default_rng(0).normal(size=shape) * 9).astype(dtype)


def whole(low, high, *shape):
    return np.random.default_rng(1).integers(low, high, shape).astype("float32")


def check(name, values, layout="dense", machines=((BEST_ISA, 5), (BEST_ISA, 64)), tolerance=0, **attributes):
    arrays, expected = [in_layout(each, layout) for each in values], reference(name, values, **attributes)
    for isa, threads in machines:
        with machine(isa, threads), mx.backend("loops"), mx.profile() as profile:
            results = function(find_operator(name))(*arrays, **attributes)
        assert [(event.backend, event.reorders) for event in profile.events] == [("loops", 0)]
        for result, right in zip(results if isinstance(results, list) else [results], expected, strict=True):
            assert_close(result.asnumpy(), right, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("is_ascend", [False, True])
def test_topk_keeps_ties_in_order_and_counts_nan_as_greatest(dtype, is_ascend):
    data = normal(9, 701, dtype=dtype)
    data[0], data[1], data[2], data[3] = np.sort(data[0]), -np.sort(data[1]), data[2] // 4, 7
    if data.dtype.kind == "f":
        data[4, ::97], data[4, 5::97], data[4, 9::97], data[4, 11::97] = np.nan, -np.nan, np.inf, -np.inf
        data[5], data[6, :-3] = np.copysign(0, data[5]), np.nan
    else:
        data[4, ::97], data[4, 5::97] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for k in (1, 5, 16, 17, 400, 701):
        check("topk", [data], k=k, ret_typ="both", is_ascend=is_ascend)
        check("topk", [data.T.copy()], axis=0, k=k, ret_typ="mask", is_ascend=is_ascend)


def test_topk_refuses_a_position_that_its_dtype_would_round():
    data = nd.zeros(2**24 + 2, dtype="int32")
    assert "positions" in str(mx.explain(nd.topk, data))
    data[-1] = 1
    assert nd.topk(data, dtype="int32").asscalar() == 2**24 + 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("layout", ["dense", "nhwc"])
def test_running_sums_are_rounded_once(dtype, layout):
    for axis in (0, 1, 2):
        check("cumsum", [normal(3, 31, 1103, dtype=dtype) * 10**7], layout, axis=axis)


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize("size", [(61, 83), (30, 41), (9, 100), (1, 1)])
def test_resampling(size, layout):
    data, head = normal(3, 19, 30, 41), normal(3, 19, *size)
    data[0, 0, 7, 7], data[1, 1, -1, -1], head[0, 0, -1, 0] = np.nan, np.inf, np.nan
    options = {"layout": layout, "machines": MACHINES[2:], "tolerance": None}
    check("_contrib_AdaptiveAvgPooling2D", [data], output_size=size, **options)
    for aligns in (False, True):
        check("_contrib_BilinearResize2D", [data], height=size[0], width=size[1], align_corners=aligns, **options)
    for method in ("bilinear", "bilinear_corners", "average"):
        check("_backward_resampling", [head], height=30, width=41, method=method, **options)


@pytest.mark.parametrize(("channels", "nsize"), [(37, 5), (3, 9), (16, 1)])
@pytest.mark.parametrize("scale", [1, 1e25])
def test_local_response(channels, nsize, scale):
    data = normal(2, channels, 33, 35) * np.float32(scale)
    data[0, 0, 0, 0], data[1, -1, 9, 9] = np.nan, np.inf
    data, head = (data, normal(*data.shape)[::-1].copy()) if scale == 1 else (data[..., :1, :], data[..., 1:2, :])
    options = {"layout": "nhwc", "machines": MACHINES[2:], "tolerance": None, "nsize": nsize, "alpha": 0.1}
    options["beta"] = 0.75 if nsize == 5 else 0.6
    check("LRN", [data], **options)
    check("_backward_LRN", [head, data], **options)


@pytest.mark.parametrize("axis", [0, 1])
def test_sequences(axis):
    data = normal(71, 53, 40)
    steps, lengths = data.shape[axis], whole(1, 54, data.shape[1 - axis])
    for verb in ("Mask", "Last", "Reverse"):
        check(f"Sequence{verb}", [data, lengths], use_sequence_length=True, axis=axis)
    check("_backward_SequenceLast", [normal(len(lengths), 40), lengths], extent=steps, axis=axis)


def test_indexed_copies():
    indices = whole(-7, 7, 3, 11_000)
    check("gather_nd", [normal(7, 8, 9, 2), indices])
    check("_backward_gather_nd", [whole(0, 9, 11_000, 2), indices], shape=(7, 8, 9, 2))
    check("one_hot", [indices], depth=5, on_value=0.9, off_value=0.1)
    with pytest.raises(IndexError, match="index -7 is out of range for an axis of extent 6"):
        nd.gather_nd(nd.zeros((7, 6, 9)), nd.array(indices))
    with pytest.raises(ValueError, match="reaches 3000000000"):
        nd.one_hot(nd.zeros(1), 2, off_value=3e9, dtype="int32")
