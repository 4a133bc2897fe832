"""Weights that only layers read give up their dense form, and get every bit of it back when it is needed."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from tests.backends.machine import ISAS, machine


@pytest.fixture(autouse=True)
def native():
    with mx.backend("loops"):
        yield


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def layer(weight, rows=20):
    data = nd.array(normal(rows, weight.shape[1]))
    return nd.FullyConnected(data, weight, num_hidden=len(weight), no_bias=True)


def shelved(values):
    layer(weight := nd.array(values)).wait_to_read()
    return weight


def anonymous_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])


def test_reading_the_values_takes_their_memory_back():
    values = normal(2000, 3001)
    weight = shelved(values)
    layer(weight, rows=7).wait_to_read()
    before = anonymous_bytes()
    assert weight[1999, 3000].asscalar() == values[-1, -1]
    assert anonymous_bytes() - before > values.nbytes / 2


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("shape", "groups", "size"), [((301, 130, 1, 1), 1, 5), ((210, 37, 3, 2), 3, 5), ((150, 160, 3, 3), 1, 7)]
)
def test_every_bit_comes_back(isa, shape, groups, size):
    bits = np.random.default_rng(0).integers(0, 1 << 32, shape, np.uint32)  # With NaNs and subnormal numbers.
    weight, data = nd.array(bits.view(np.float32)), nd.array(normal(1, groups * shape[1], size, size))
    with machine(isa, 3):
        attributes = {"kernel": shape[2:], "num_filter": shape[0], "num_group": groups, "pad": (1, 1)}
        nd.Convolution(data, weight, no_bias=True, **attributes).wait_to_read()
    np.testing.assert_array_equal(weight.asnumpy().view(np.uint32), bits)


@pytest.mark.parametrize(
    "read",
    [
        lambda weight: weight.T.asnumpy().T,
        lambda weight: (weight + 0).asnumpy(),
        lambda weight: weight.copy().asnumpy(),
        lambda weight: nd.stack(*weight).asnumpy(),
        lambda weight: pickle.loads(pickle.dumps(weight)).asnumpy(),
        lambda weight: nd.FullyConnected(weight, nd.eye(200), num_hidden=200, no_bias=True).asnumpy(),
        np.asarray,
    ],
)
def test_any_reader_sees_the_values(read):
    np.testing.assert_array_equal(read(shelved(values := normal(300, 200))), values)


def test_a_partial_write_keeps_the_rest():
    weight = shelved(values := normal(300, 200))
    weight[5] = values[5] = 3
    np.testing.assert_allclose(layer(weight).asnumpy(), normal(20, 200) @ values.T, atol=1e-3)
    np.testing.assert_array_equal(weight.asnumpy(), values)


def test_a_slice_that_is_packed_leaves_the_rest():
    whole = nd.array(values := normal(900, 200))
    for start in (0, 300):
        layer(whole[start : start + 300]).wait_to_read()
    np.testing.assert_array_equal(whole.asnumpy(), values)


def test_the_pool_does_not_restore_a_dropped_weight_over_its_successor():
    shelved(normal(300, 200))
    np.testing.assert_array_equal(nd.array(values := normal(200, 300)).asnumpy(), values)


def test_a_gradient_reads_them():
    weight, data = shelved(values := normal(300, 200)), nd.ones((4, 200))
    data.attach_grad()
    with autograd.record():
        out = nd.FullyConnected(data, weight, num_hidden=300, no_bias=True)
    out.backward()
    np.testing.assert_allclose(data.grad.asnumpy()[0], values.sum(0), atol=1e-3)


def test_threads_read_while_others_pack():
    values, found = normal(600, 500), []
    expected = normal(20, 500) @ values.T

    def work(weight, reads):
        close = np.allclose(layer(weight).asnumpy(), expected, atol=1e-3) if not reads else True
        found.append(close and np.array_equal(weight.asnumpy(), values))

    for _ in range(10):
        weight = nd.array(values)
        threads = [threading.Thread(target=work, args=(weight, reads)) for reads in (False, False, True)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert found == [True] * 30
