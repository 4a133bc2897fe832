"""Waiting calls survive errors, Ctrl-C, other threads and forks."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import fusion
from tests.backends.kernels.harness import assert_close
from tests.processes import cap_memory
from tests.runtime.fusion.support import convolution, image, kernels_run, normal, relu


@contextlib.contextmanager
def little_memory():
    cap_memory(2**28)
    try:
        yield
    finally:
        cap_memory(None)


def interrupt(*_):
    raise KeyboardInterrupt


def test_errors_come_at_the_call_and_leave_the_region_whole():
    convolve, x = convolution(1), image()

    def program():
        y = convolve(x)
        with pytest.raises(mx.MXNetError, match="broadcast_add"):
            y + normal(5)
        return relu(y)

    assert len(kernels_run(program)) == 1


def test_an_impossible_result_is_refused_at_the_call():
    with pytest.raises(MemoryError, match="dot"):
        nd.dot(nd.ones((2**20, 4)), nd.ones((4, 2**20)))


def test_a_region_that_fails_raises_on_every_read():
    convolve, x = convolution(1), image()
    huge = nd.dot(nd.ones((2**14, 8)), nd.ones((8, 2**14)))
    with little_memory():
        convolve(x).wait_to_read()  # It runs the region, but the failure is not its own.
    for read in (huge.wait_to_read, huge.sum, huge.asnumpy):
        with pytest.raises(MemoryError):
            read()
    nd.waitall()


def test_a_failure_passes_to_the_calls_that_wait_for_it_and_spares_the_others():
    x = normal(90, 100)
    huge = nd.ones((2**14, 1)) * nd.ones((1, 2**14)) + 1
    dependents, other = [huge.T * 2, nd.dot(huge, nd.ones((2**14, 8)))], x * 2 + 1
    with little_memory(), pytest.raises(MemoryError):
        nd.waitall()
    for dependent in dependents:
        with pytest.raises(MemoryError):
            dependent.wait_to_read()
    assert_close(other.asnumpy(), x.asnumpy() * 2 + 1)


def test_ctrl_c_while_a_region_is_planned_loses_nothing(monkeypatch):
    x = normal(90, 100)
    y, expected = nd.tanh(x * 2) + x, numpy.tanh(x.asnumpy() * 2) + x.asnumpy()
    with monkeypatch.context() as patch:
        patch.setattr(fusion, "_offer", interrupt)
        with pytest.raises(KeyboardInterrupt):
            x += y
    x[:] = 0
    assert_close(y.asnumpy(), expected)


def test_a_signal_is_handled_between_regions():
    shift = nd.array(numpy.roll(numpy.eye(400), 1, 1))
    y = x = normal(400, 400)
    nd.dot(x, shift).wait_to_read()  # So that no Python runs below.
    for _ in range(80):
        y = nd.dot(y, shift)
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
            y.wait_to_read()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert mx.explain(nd.relu, y).joins, "it ran to its end first"
    numpy.testing.assert_array_equal(y.asnumpy(), numpy.roll(x.asnumpy(), 80, 1))


def test_a_waiting_call_stays_in_its_own_profile_whoever_runs_it():
    def read_under_another_profile(result):
        with mx.profile() as other:
            result.wait_to_read()
        return other.events

    a = normal(128, 128)
    with mx.profile() as own, ThreadPoolExecutor(1) as pool:
        assert pool.submit(read_under_another_profile, nd.dot(a, a)).result() == []
    assert [event.op for event in own.events] == ["dot"]


def test_threads_that_race_for_a_result_compute_it_once():
    convolve, x = convolution(3), image()
    expected = relu(convolve(x)).asnumpy()
    barrier = threading.Barrier(4)

    def read(result):
        barrier.wait()
        return result.asnumpy()

    with ThreadPoolExecutor(4) as pool, mx.profile() as profile:
        for _ in range(20):
            for values in pool.map(read, [relu(convolve(x))] * 4):
                numpy.testing.assert_array_equal(values, expected)
    assert [event.op for event in profile.events].count("Convolution") == 20


def test_threads_extend_and_read_each_others_regions():
    x, weight = normal(200, 200), nd.array(numpy.eye(200))
    values, shared = x.asnumpy(), [(x, 0)]  # Each array is x plus its number.
    steps = [lambda y: y + 1, lambda y: nd.dot(y, weight) + 1, lambda y: (y.T + 1).T, lambda y: (y * 2 + 2) / 2]

    def work(seed):
        rng = numpy.random.default_rng(seed)
        for _ in range(150):
            y, number = shared[-rng.integers(1, min(len(shared), 6) + 1)]
            if rng.random() < 0.25:
                assert_close(y.asnumpy(), values + number, 2e-5)
            else:
                shared.append((steps[rng.integers(4)](y), number + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for y, number in shared[::7]:
        assert_close(y.asnumpy(), values + number, 2e-5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_work_that_an_ended_thread_left_survives_a_fork():
    convolve, x = convolution(3), image()
    expected = convolve(x).asnumpy()
    with ThreadPoolExecutor(1) as pool:
        y, z = pool.submit(lambda: (y := convolve(x), relu(y))).result()
    if (child := os.fork()) == 0:
        os._exit(not (numpy.allclose(y.asnumpy(), expected, atol=1e-4) and z.asnumpy().min() == 0))
    assert os.waitpid(child, 0)[1] == 0
    assert_close(z.asnumpy(), numpy.maximum(expected, 0))
