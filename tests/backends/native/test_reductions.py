"""The native loops that combine many elements, on each instruction set and with several thread counts."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mxlite as mx
from mxlite import nd
from mxlite._backends.native.layers import normalization, pooling
from mxlite._backends.native.movement import gather
from mxlite._backends.native.reductions import stages
from tests.backends.machine import MACHINES, machine

LAYOUTS = ["dense", "nhwc", "nChw8c", "nChw16c"]
# Around one and several vectors of each width, and around the loops' blocks and tiles.
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 65, 100, 129, 257, 513, 1025, 2100, 20011]
# The fixture's settings hold for all of a property's examples.
PROPERTY = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(autouse=True, params=MACHINES, ids="{0[0]}-{0[1]}".format)
def any_machine(request, monkeypatch):
    """Choose an instruction set and a thread count. Five threads share out even the smallest work."""
    isa, threads = request.param
    if threads == 5:
        for module in gather, normalization, pooling, stages:
            for name in vars(module):
                if name.endswith("GRAIN"):
                    monkeypatch.setattr(module, name, 1)
    with machine(isa, threads):
        yield


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def arrays(inputs, layout="dense"):
    first, *others = (nd.array(values, dtype=values.dtype) for values in inputs)
    return [first if layout == "dense" else first.to_layout(layout), *others]


def run(name, *inputs, layout="dense", in_place=False, **attributes):
    """Return the result of a call that a native loop must serve."""
    given = arrays(inputs, layout)
    with mx.backend("loops"), mx.profile() as profile:
        result = getattr(nd, name)(*given, **attributes, out=given[0] if in_place else None)
    assert [event.backend for event in profile.events if event.op == name] == ["loops"]
    return result


def check(name, *inputs, layout="dense", in_place=False, rtol=1e-5, atol=0, **attributes):
    result = run(name, *inputs, layout=layout, in_place=in_place, **attributes)
    with mx.backend("numpy"):
        expected = getattr(nd, name)(*arrays(inputs), **attributes).asnumpy()
    np.testing.assert_allclose(result.asnumpy(), expected, rtol, atol, strict=True)
    return result


@st.composite
def shapes(draw, ranks=(1, 5), most=400_000):
    shape = []
    for _ in range(draw(st.integers(*ranks))):
        shape.append(draw(st.sampled_from([n for n in EXTENTS if n * math.prod(shape) <= most])))
    return tuple(draw(st.permutations(shape)))


def layouts(shape):
    return st.sampled_from(LAYOUTS if len(shape) >= 3 else ["dense"])


def axes_of(shape):
    return st.integers(0, len(shape) - 1)


@PROPERTY
@given(shapes(), st.sampled_from(["sum", "nansum", "max", "min", "mean", "norm"]), st.booleans(), st.data())
def test_reductions_over_any_axes(shape, name, keepdims, data):
    dtypes = {"norm": ["float32"], "mean": ["float32", "float64"], "nansum": ["float32", "float64"]}
    dtype = data.draw(st.sampled_from(dtypes.get(name, ["float32", "float64", "int32", "int64"])))
    axis = tuple(data.draw(st.sets(axes_of(shape))))
    # Sums of small integers are exact in any order, so one lost or repeated element shows.
    values = np.random.default_rng(0).integers(-30, 31, shape).astype(dtype)
    if name in ("max", "min"):
        values = (normal(*shape) * 1e6).astype(dtype)
    attributes = {"ord": data.draw(st.sampled_from([1, 2]))} if name == "norm" else {}
    check(name, values, layout=data.draw(layouts(shape)), rtol=1e-7, axis=axis, keepdims=keepdims, **attributes)


@PROPERTY
@given(shapes(), st.sampled_from(["argmax", "argmin", "prod"]), st.booleans(), st.data())
def test_ordered_reductions(shape, name, keepdims, data):
    dtype = data.draw(st.sampled_from(["float32", "float64", "int32", "int64"]))
    values = normal(*shape) * data.draw(st.sampled_from([2, 1000]))
    values = np.where(values < 0, -1, 1) * (1 + (values > 3) * 2) if name == "prod" else values.round()
    axis = data.draw(st.none() | axes_of(shape))
    check(name, values.astype(dtype), layout=data.draw(layouts(shape)), axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("shape", [(1, 3_000_001), (3, 700_001), (20, 100_003), (200, 10_007)])
@pytest.mark.parametrize("over", ["rows", "columns"])
def test_long_sums_are_as_accurate_as_pairwise_sums(shape, over):
    for values in np.full(shape, 0.1, np.float32), np.random.default_rng(0).random(shape, np.float32):
        exact = values.sum(1, np.float64)
        ours = run("sum", values, axis=1) if over == "rows" else run("sum", values.T, axis=0)
        pairwise = np.abs(values.sum(1) / exact - 1).max()
        assert np.abs(ours.asnumpy() / exact - 1).max() <= max(pairwise, 2 * np.finfo(np.float32).eps)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("extent", [3, 13, 70, 600])
def test_a_special_value_in_any_position(special, extent):
    values = normal(extent, extent).round()
    np.fill_diagonal(values, special)
    values[0, -1] = -special
    for axis in 0, 1:
        for name in "sum", "nansum", "max", "min", "norm", "argmax", "argmin", "nanprod":
            check(name, values, axis=axis)
        for name in "softmax", "log_softmax", "softmin":
            check(name, values, axis=axis, atol=1e-6)


def test_the_first_nan_wins_a_search():
    values = normal(300_000)
    values[[200_000, 200_001, 290_000]] = np.nan
    assert run("argmax", values).asscalar() == run("argmin", values).asscalar() == 200_000


def test_integer_sums_wrap():
    assert run("sum", np.full(1001, 2**30, np.int32)).asscalar() == 2**30


def test_products_and_norms_survive_large_parts():
    assert run("prod", np.arange(1000, dtype=np.float32)).asscalar() == 0
    for scale in 1e30, 1e-30:
        check("norm", normal(5, 100) * np.float32(scale), axis=1)


@PROPERTY
@given(shapes(most=100_000), st.sampled_from(["softmax", "log_softmax", "softmin"]), st.booleans(), st.data())
def test_softmax_along_any_axis(shape, name, in_place, data):
    attributes = {"axis": data.draw(axes_of(shape)), "temperature": data.draw(st.sampled_from([None, 0.7, -3.0]))}
    atol = 1e-6 if name == "log_softmax" else 0
    check(name, normal(*shape) * 3, layout=data.draw(layouts(shape)), in_place=in_place, atol=atol, **attributes)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("extent", [3, 37])
def test_softmax_of_huge_and_masked_logits(axis, extent):
    values = np.full((extent, extent), -1e30, np.float32)
    np.testing.assert_allclose(run("softmax", values, axis=axis, temperature=0.3).asnumpy(), 1 / extent, 1e-6)
    values[1, 1], values[2, 2] = 1e30, -np.inf
    result = check("softmax", values, axis=axis).asnumpy()
    assert (result[1, 1], result[2, 2]) == (1, 0)


@pytest.mark.parametrize(("shape", "axis"), [((1_000_003,), 0), ((50_000, 17), 0)])
def test_long_lines_are_normalised_accurately(shape, axis):
    values = np.random.default_rng(0).integers(0, 2, shape).astype(np.float32) * np.float32(0.1)
    check("softmax", values, axis=axis, rtol=1e-6)
    check("LayerNorm", values, np.ones(shape[axis], np.float32), np.zeros(shape[axis], np.float32), axis=axis)


@PROPERTY
@given(shapes(most=100_000), st.sampled_from([(0, 1), (1e4, 1), (-3e6, 2), (0, 1e25), (5, 0)]), st.data())
def test_layer_norm_along_any_axis(shape, distribution, data):
    (mean, deviation), axis = distribution, data.draw(axes_of(shape))
    values = normal(*shape) * np.float32(deviation) + np.float32(mean)
    gamma, beta = normal(2, shape[axis], seed=1)
    layout, in_place = data.draw(layouts(shape)), data.draw(st.booleans())
    check("LayerNorm", values, gamma, beta, layout=layout, in_place=in_place, atol=1e-5, axis=axis)


@PROPERTY
@given(shapes(), st.booleans(), st.booleans(), st.data())
def test_batch_norm_along_any_axis(shape, fix_gamma, in_place, data):
    axis, layout = data.draw(axes_of(shape)), data.draw(layouts(shape))
    gamma, beta, mean, deviation = normal(4, shape[axis], seed=1)
    inputs = normal(*shape) + 1000, gamma, beta, mean + 1000, deviation**2
    check("BatchNorm", *inputs, layout=layout, in_place=in_place, atol=1e-6, axis=axis, fix_gamma=fix_gamma)


@PROPERTY
@given(shapes(ranks=(3, 5), most=100_000), st.sampled_from(["max", "avg", "sum"]), st.data())
def test_pooling_with_any_window(shape, pool_type, data):
    convention = data.draw(st.sampled_from(["valid", "full", "same", "global"]))
    kernel = [data.draw(st.integers(1, min(extent, 5))) for extent in shape[2:]]
    stride = [data.draw(st.integers(1, taps + (convention != "full"))) for taps in kernel]
    most_padding = {"valid": lambda taps, step: taps - 1, "full": lambda taps, step: taps - step}
    pad = [
        data.draw(st.integers(0, most_padding.get(convention, lambda *_: 0)(*pair)))
        for pair in zip(kernel, stride, strict=True)
    ]
    attributes = {"kernel": kernel, "stride": stride, "pad": pad, "count_include_pad": data.draw(st.booleans())}
    attributes |= {"global_pool": True} if convention == "global" else {"pooling_convention": convention}
    values = np.random.default_rng(0).integers(-100, 0, shape).astype(np.float32)
    check("Pooling", values, layout=data.draw(layouts(shape)), rtol=1e-7, pool_type=pool_type, **attributes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("attributes", [{"kernel": (3, 3), "pad": (1, 1)}, {"global_pool": True}], ids=str)
def test_max_pooling_keeps_nan(layout, attributes):
    values = normal(2, 19, 9, 21)
    values[values > 2.5], values[:, 1], values[:, 2] = np.nan, np.nan, -np.inf
    result = check("Pooling", values, layout=layout, **attributes).asnumpy()
    assert np.isnan(result[:, 1]).all() and (result[:, 2] == -np.inf).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("attributes", [{"kernel": (3, 2), "pad": (1, 0)}, {"global_pool": True}], ids=str)
def test_an_average_fits_where_its_sum_does_not(layout, attributes):
    values = np.random.default_rng(0).uniform(1e38, 3e38, (2, 19, 9, 21)).astype(np.float32)
    assert np.isfinite(check("Pooling", values, layout=layout, pool_type="avg", **attributes).asnumpy()).all()


@pytest.mark.parametrize(
    ("name", "parameters", "attributes"),
    [
        ("softmax", 0, {"axis": 2}),
        ("LayerNorm", 2, {"axis": 3}),
        ("BatchNorm", 4, {}),
        ("Pooling", 0, {"kernel": (2, 2)}),
        ("sum", 0, {"axis": 3, "keepdims": True}),
    ],
)
@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_opaque_data_is_read_where_it_lies(name, parameters, attributes, layout):
    given = arrays([normal(2, 32, 3, 32), *[np.ones(32, np.float32)] * parameters], layout)
    before = mx.stats()["reorders"]
    with mx.backend("loops"):
        result = getattr(nd, name)(*given, **attributes)
    assert (result.layout, mx.stats()["reorders"]) == (layout, before)


@PROPERTY
@given(shapes(ranks=(1, 3), most=3000), shapes(ranks=(1, 2), most=200), st.sampled_from(["clip", "wrap"]), st.data())
def test_take_along_any_axis(shape, index_shape, mode, data):
    axis, dtype = data.draw(axes_of(shape)), data.draw(st.sampled_from(["int8", "float16", "float32", "int64"]))
    index_dtype = data.draw(st.sampled_from(["float32", "float64", "int32", "int64"]))
    indices = (normal(*index_shape) * shape[axis]).astype(index_dtype)
    check("take", (normal(*shape) * 20).astype(dtype), indices, rtol=0, axis=axis, mode=mode)


def test_wild_indices_stay_in_the_table():
    table, indices = normal(7, 3), np.array([np.inf, -np.inf, 1e30, -1e30, 6.9, -0.9, 7], np.float32)
    check("Embedding", indices, table, rtol=0, input_dim=7, output_dim=3)
    check("take", table, indices, rtol=0, mode="wrap")
    check("take", table, np.array([2**63 - 1, -(2**63)]), rtol=0, mode="wrap")


def test_take_refuses_an_index_on_any_run_and_writes_nothing():
    table, indices = normal(7), np.arange(50_000) % 14 - 7
    out = check("take", table, indices, rtol=0, mode="raise")
    before = out.asnumpy()
    indices = indices[::-1].copy()
    indices[[30_000, 49_000]] = -8, 7
    with mx.backend("loops"), pytest.raises(IndexError, match="index -8 is out of range for an axis of extent 7"):
        nd.take(*arrays([table, indices]), mode="raise", out=out)
    np.testing.assert_array_equal(out.asnumpy(), before)


def test_pooling_that_onednn_refuses_still_runs_natively():
    (data,) = arrays([normal(1, 16, 20, 20)], "nChw8c")
    with mx.backend("auto"), mx.profile() as profile:
        result = nd.Pooling(data, kernel=(2, 2), stride=(2, 2), pool_type="sum")
    assert profile.events[-1].backend == "loops"
    np.testing.assert_allclose(result.asnumpy(), data.asnumpy().reshape(1, 16, 10, 2, 10, 2).sum((3, 5)), atol=1e-6)
