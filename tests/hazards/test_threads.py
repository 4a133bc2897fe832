"""Threads get what one thread would, and run while a long kernel does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mxlite import nd
from tests.hazards.oracle import array, assert_close, conv, nd_conv, nd_relu, relu, sample, weights

X, W = sample(1, 32, 20, 20), weights(32, 32, 3, 3)
Y = conv(X, W)


def together(*tasks):
    """Start each task on a thread of its own, all at once, and return their results when the threads have ended."""
    barrier = threading.Barrier(len(tasks))

    def run(task):
        barrier.wait()
        return task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run, tasks))


def test_threads_share_weights_and_plans():
    weight = array(W)

    def task(scale):
        for _ in range(5):
            assert_close(nd_relu(nd_conv(array(X * scale), weight)), relu(Y * scale))

    together(*(lambda scale=scale: task(scale) for scale in (1, 2, -1, 4)))


@pytest.mark.parametrize("callers", [2, 5])
def test_callers_that_divide_the_processors_get_the_bits_of_one_alone(callers):
    rng = np.random.default_rng(0)
    left, right = (nd.array(rng.normal(size=shape)) for shape in ((200, 300), (300, 400)))

    def task():
        return {nd.sum(nd.tanh(nd.dot(left, right)), axis=0).asnumpy().tobytes() for _ in range(10)}

    assert set.union(*together(*[task] * callers)) == task()


def test_one_thread_reads_an_opaque_array_while_others_use_it():
    weight, twice = array(W), conv(Y, W)
    for _ in range(5):
        y = nd_conv(array(X), weight)
        together(
            lambda y=y: assert_close(nd_conv(y, weight), twice),
            lambda y=y: assert_close(y, Y),
            lambda y=y: assert_close(y[0], Y[0]),  # This one makes the storage dense.
            lambda y=y: assert_close(y + y, 2 * Y),
        )


def test_results_and_plans_outlive_their_thread():
    x, weight = X[:, :, :17], array(W)
    (result,) = together(lambda: nd_relu(nd_conv(array(x), weight)))
    assert_close(result + 1, relu(conv(x, W)) + 1)
    assert_close(nd_conv(array(x), weight), conv(x, W))


def test_another_thread_overwrites_an_input_after_the_call():
    x = array(X)
    y = nd_conv(x, array(W))
    together(lambda: x.__imul__(0))
    assert_close(y, Y)


def test_threads_write_their_own_rows_of_one_array():
    total = array(np.zeros((4, 32, 48, 48)), "nhwc")

    def task(row):
        for _ in range(10):
            total[row] += row

    together(*(lambda row=row: task(row) for row in range(4)))
    assert_close(total, np.broadcast_to(10.0 * np.arange(4).reshape(4, 1, 1, 1), total.shape), 0)


LONG_KERNELS = {
    "convolution": lambda x, w: nd_conv(x, w),
    "dot": lambda x, w: nd.dot(x.reshape((-1, 288)), w.reshape((288, 32))),
    "elementwise": lambda x, w: nd.tanh(x),
    "reduction": lambda x, w: nd.sum(x, axis=1),
    "softmax": lambda x, w: nd.softmax(x),
}


@pytest.mark.parametrize("kernel", LONG_KERNELS.values(), ids=LONG_KERNELS)
def test_long_kernels_release_the_gil(kernel):
    x, w = nd.ones((4, 32, 96, 96)), array(W)
    kernel(x, w).wait_to_read()
    gate, has_run = threading.Lock(), []
    gate.acquire()
    bystander = threading.Thread(target=lambda: has_run.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the GIL changes hands only when its holder lets go.
    try:
        bystander.start()
        gate.release()
        assert any(kernel(x, w).wait_to_read() or has_run for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        bystander.join()
