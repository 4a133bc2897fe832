"""Caches never show: stale weights, incomplete keys, second executions and growth."""

import os

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import invoke
from tests.hazards.oracle import (
    LAYOUTS,
    array,
    assert_close,
    batch_norm,
    conv,
    nd_conv,
    nd_relu,
    relu,
    sample,
    softmax,
    statistics,
    weights,
)
from tests.processes import run_python

WRITES = {
    "assignment": lambda x: x.__setitem__(slice(None), 2 * x.asnumpy()),
    "fill": lambda x: x.__setitem__(slice(None), 0.25),
    "one element": lambda x: x.__setitem__((1,) * x.ndim, 5),
    "strided": lambda x: x.__setitem__(slice(None, None, 2), 0.25),
    "index list": lambda x: x.__setitem__([0, 3], 0.25),
    "view": lambda x: x[2:5].__imul__(2),
    "reshaped view": lambda x: x.reshape((-1,)).__imul__(2),
    "detached": lambda x: x.detach().__imul__(2),
    "in place": lambda x: x.__imul__(2),
    "out": lambda x: nd.square(x, out=x),
    "add request": lambda x: invoke(nd.abs, x, out=x, req="add"),
    "copyto": lambda x: (x * 2).copyto(x),
    "optimizer": lambda x: nd.sgd_update(x, -x, lr=0.5, out=x),
    "sampler": lambda x: nd.random.uniform(0.5, 1, shape=x.shape, out=x),
    "brief export": lambda x: np.asarray(x).__imul__(2),
}


def block(x, w, *parameters):
    return nd_relu(nd.BatchNorm(nd_conv(x, w), *parameters, fix_gamma=False))


def block_values(x, w, *parameters):
    return relu(batch_norm(conv(x, w), parameters))


# Each is large enough to pack its weights, and to be fused.
LAYERS = {
    "convolution": (block, block_values, [sample(1, 32, 14, 14), weights(32, 32, 3, 3), *statistics(32)]),
    "dense": (
        lambda x, w, b: nd.FullyConnected(x, w, b, num_hidden=160),
        lambda x, w, b: x @ w.T + b,
        [sample(64, 128), weights(160, 128), sample(160)],
    ),
    "dot": (nd.dot, np.dot, [sample(64, 128), weights(128, 160)]),
}
each_layer = pytest.mark.parametrize(("layer", "expected", "values"), LAYERS.values(), ids=LAYERS)


def values_of(arrays):
    return [each.asnumpy().astype(np.float64) for each in arrays]


@each_layer
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_changed_weights_are_used(layer, expected, values, write):
    mx.random.seed(0)
    arrays = list(map(array, values))
    layer(*arrays).wait_to_read()
    for changed in arrays[1:]:
        before = changed.asnumpy()
        write(changed)
        assert_close(layer(*arrays), expected(*values_of(arrays)))
        assert (changed.asnumpy() != before).any()
        assert changed.layout == "dense"


@each_layer
@pytest.mark.parametrize("owner", ["numpy", "mxlite"])
def test_writes_through_a_numpy_alias_are_used(layer, expected, values, owner):
    if owner == "numpy":
        aliases = [each.astype(np.float32) for each in values]
        arrays = list(map(nd.from_numpy, aliases))
    else:
        arrays = list(map(array, values))
        layer(*arrays).wait_to_read()
        aliases = list(map(np.asarray, arrays))
    while aliases:
        layer(*arrays).wait_to_read()
        aliases[-1] *= 2
        assert_close(layer(*arrays), expected(*values_of(arrays)))
        aliases.pop()[:] *= 0.75  # The last write before the alias goes.
        assert_close(layer(*arrays), expected(*values_of(arrays)))


def test_views_of_one_array_are_different_weights():
    x, w = sample(1, 32, 14, 14), weights(3, 32, 32, 3, 3)
    stacked = array(w)
    for index in (0, 1, 2, 0):
        assert_close(nd_conv(array(x), stacked[index]), conv(x, w[index]))
    for shape in ((96, 32, 3, 3), (96, 32, 1, 9), (864, 32, 1, 1)):
        assert_close(nd_conv(array(x), stacked.reshape(shape)), conv(x, w.reshape(shape)))


@each_layer
def test_a_plan_is_right_on_new_arrays_at_old_addresses(layer, expected, values):
    held = []
    for scale in (1, 2, 0.5):
        scaled = [each * scale for each in values]
        held.append((layer(*map(array, scaled)), expected(*scaled)))
        assert_close(*held[-1])
    for result, right in held:
        assert_close(result, right)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_accumulates(layout):
    out = array(np.zeros((2, 22, 20, 20)), layout)
    for seed in range(3):
        x = sample(2, 22, 20, 20, seed=seed)
        y = array(x, layout)
        assert_close(nd.add_n(y, y, array(x), out=out), 3 * x)
        assert_close(nd.flatten(y), x.reshape(2, -1))
        assert_close(nd.expand_dims(y, 0), x[None])
        assert_close(nd.sum(y, axis=(0, 2)), x.sum((0, 2)))


def test_calls_that_differ_in_one_attribute():
    x, w, parameters = sample(1, 32, 14, 14), weights(32, 32, 3, 3), statistics(32)
    data, weight, arrays = array(x), array(w), list(map(array, parameters))
    for _ in range(2):
        for pad in ((1, 1), (1, 0), (0, 1)):
            assert_close(nd_conv(data, weight, pad), conv(x, w, pad))
        assert_close(nd_conv(data, weight, stride=(2, 1)), conv(x, w)[:, :, ::2])
        for eps in (1e-3, 0.5):
            result = nd.BatchNorm(nd_conv(data, weight), *arrays, eps=eps, fix_gamma=False)
            assert_close(result, batch_norm(conv(x, w), parameters, eps=eps))
        for axis in (-1, -2, 2, 1):  # Python gives -1 and -2 the same hash.
            assert_close(nd.softmax(data, axis=axis), softmax(x, axis))
        for slope in (0.1, 0.2):
            assert_close(nd.LeakyReLU(nd_conv(data, weight), slope=slope), np.maximum(y := conv(x, w), slope * y))
        for top in (0.5, 1):
            assert_close(nd.clip(nd_conv(data, weight), 0, top), conv(x, w).clip(0, top))


def test_an_attribute_that_is_changed_in_place():
    x, axes = sample(4, 4, 4), [0, 2, 1]
    assert_close(nd.transpose(array(x), axes), x.transpose(axes))
    axes.reverse()
    assert_close(nd.transpose(array(x), axes), x.transpose(axes))


def test_calls_that_differ_in_dtype_layout_or_request():
    x = np.rint(10 * sample(2, 16, 16, 16))
    for _ in range(2):
        for dtype in ("float32", "int32", "float64", "int64", "float16"):
            result = nd.array(x, dtype=dtype) + nd.array(x, dtype=dtype)
            assert result.dtype == np.dtype(dtype)
            assert_close(result, 2 * x, 0)
        for layout in LAYOUTS:
            for request, factor in (("write", 2), ("add", 3), ("null", 1)):
                out = array(x, layout)
                invoke(nd.elemwise_add, array(x), array(x, layout), out=out, req=request)
                assert_close(out, factor * x, 0)


def test_scalars_that_python_calls_equal():
    ones = nd.ones((20000,))
    for zero in (0.0, -0.0, 0, False, -0.0):
        assert (np.signbit((ones * zero).asnumpy()) == np.signbit(float(zero))).all()
        assert (np.signbit(nd.full((3,), zero).asnumpy()) == np.signbit(float(zero))).all()
    for one in (1, 1.0, True):
        assert_close(ones + one, np.full(20000, 2.0), 0)
    x = nd.ones((2, 3))
    assert nd.sum(x, axis=1).shape == (2,)
    with pytest.raises(mx.MXNetError, match="axis"):
        nd.sum(x, axis=1.5)


def test_memory_levels_off_over_thousands_of_sizes():
    def after(sizes):
        for size in sizes:
            assert nd.sum(nd.ones((size, 4))).asscalar() == 4 * size
        return mx.stats()

    first, second = after(range(2000, 3100)), after(range(3100, 4200))
    assert second["plans"] <= first["plans"] * 2 and second["plans"] <= 2048
    assert second["pooled_bytes"] <= first["pooled_bytes"] + (8 << 20)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="sanitized buffers have no room to grow")
def test_a_large_buffer_grows_with_its_requests():
    program = """if True:
        from mxlite import nd, stats
        for size in range(1_000_000, 2_000_000, 200_000):
            x = nd.arange(size, dtype="int32")
            assert x[size - 1].asscalar() == size - 1
            del x
        print(stats()["pooled_bytes"])
    """
    assert int(run_python("-c", program).stdout) < 16 << 20


def test_packed_weights_level_off_and_go_with_their_array():
    before = mx.stats()["packed_bytes"]
    weight, held = array(weights(32, 32, 3, 3)), []
    for step in range(60):
        weight *= 1.01
        nd_conv(nd.ones((1, 32, 12, 12 + step % 6)), weight).wait_to_read()
        held.append(mx.stats()["packed_bytes"])
    assert max(held[30:]) <= max(held[:30])
    del weight
    assert mx.stats()["packed_bytes"] <= before


def test_one_very_large_image_is_not_kept():
    nd.empty((1, 3, 8000, 8000)).wait_to_read()
    assert mx.stats()["pooled_bytes"] < 3 * 8000 * 8000 * 4
