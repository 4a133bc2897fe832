"""Work of each kind, and two ways to break it off at many points: a lack of memory, and Ctrl-C.

A workload makes its arrays and returns a function, which uses them and gives the same values every time.
"""

import contextlib
import gc
import inspect
import itertools
import os
import pickle
import sys
import traceback

import numpy as np

import mxlite as mx
from mxlite import _core, autograd, nd
from mxlite._runtime.config import settings
from tests.hazards.front_ends import Hybridized, Module
from tests.hazards.oracle import array, nd_conv, nd_relu, sample, statistics, weights
from tests.processes import cap_memory


def inference():
    x, w, pending = array(sample(2, 32, 32, 32), "nChw8c"), array(weights(32, 32, 3, 3)), []

    def run():
        pending.append(nd_relu(nd_conv(x, w) + x).transpose((0, 2, 3, 1)))
        nd.elemwise_add(x, x.zeros_like(), out=x)  # A write, which first computes what waits.
        return nd.softmax(nd.dot(pending.pop().reshape((-1, 32)), w.reshape((32, -1))))[:9]

    return run


def fallback():
    x = mx.np.arange(10_000, dtype="int16").reshape(100, 100).as_nd_ndarray()  # No kernel has this dtype.
    results = []

    def run():
        results[:] = results or [nd.transpose(x)]  # It outlives a failure.
        results[0].wait_to_read()
        return results.pop()

    return run


def training(front_end):
    def program(F, x, w, *parameters):
        y = F.BatchNorm(F.Convolution(x, w, kernel=(3, 3), num_filter=16, no_bias=True), *parameters)
        return F.square(F.Pooling(F.relu(y), kernel=(2, 2)))

    net = front_end(program, sample(4, 16, 32, 32), weights(16, 16, 3, 3), *statistics(16), requests=REQUESTS)
    return lambda: net.backward() or net.gradients[0]


def numpy_dialect():
    x = mx.np.asarray(sample(200, 200))
    return lambda: mx.np.sort(mx.np.where(x > 0, x.T, 1) @ x[::-1], axis=0)[[1, 5]].cumsum(1)


def sparse():
    x, w = array(sample(300, 300).clip(1) - 1).tostype("csr"), array(sample(300, 200))
    w.attach_grad(stype="row_sparse")

    def run():
        with autograd.record():
            y = nd.dot(pickle.loads(pickle.dumps(x + x)), w)
        y.backward()
        return w.grad

    return run


REQUESTS = ["write", "null", "write", "null", "null"]
WORKLOADS = {
    "inference": inference,
    "fallback": fallback,
    "Gluon": lambda: training(Hybridized),
    "Module": lambda: training(Module),
    "np": numpy_dialect,
    "sparse": sparse,
}


def _check_all_is_well(run, expected, modes):
    assert settings() == modes
    np.testing.assert_allclose(run().asnumpy(), expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def _in_child(task, *arguments):
    """Return what `task` does, which is 0 or 1."""
    if (child := os.fork()) == 0:
        try:
            os._exit(10 + task(*arguments))
        finally:
            traceback.print_exc()
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (10, 11), f"with {arguments} the process ended with status {status}"
    return status - 10


def starve(workload, spare_sizes):
    """Run it with each amount of memory to spare, each time in a new process. Return for each whether it failed."""

    def trial(spare_bytes):
        held = [nd.empty(1 << 15)]
        cap_memory(0)
        with contextlib.suppress(MemoryError):  # Use up what the pool and the allocator have in stock.
            held.extend(nd.empty(1 << 15) for _ in range(10_000))
        cap_memory(spare_bytes)
        try:
            run().asnumpy()
            has_failed = False
        except MemoryError:
            has_failed = True
        cap_memory(None)
        _check_all_is_well(run, expected, modes)
        return has_failed

    with mx.backend("loops"):
        expected = workload()().asnumpy()
    _core.clear_routes()
    run, modes = workload(), settings()
    gc.collect()
    return [_in_child(trial, spare_bytes) for spare_bytes in spare_sizes]


def _run_until(run, due):
    """Raise KeyboardInterrupt as the `due`th Python function begins, as a signal would. Return how many began."""
    calls = itertools.count()

    def on_event(frame, event, _):
        # Python discards what is raised as it closes a generator.
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR and next(calls) == due:
            raise KeyboardInterrupt

    gc.disable()  # Other tests' finalizers would swallow it.
    sys.setprofile(on_event)
    try:
        run().asnumpy()
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(calls)


def interrupt(workload, times, is_planned):
    """Break it off at so many points, spread over its Python calls."""
    run, modes = workload(), settings()
    expected = run().asnumpy()
    forget = (lambda: None) if is_planned else _core.clear_routes
    forget()
    total = _run_until(run, None)
    for due in sorted({total * turn // times for turn in range(times)}):
        forget()
        try:
            assert _run_until(run, due) <= due, "the interruption was lost"
        except KeyboardInterrupt:
            try:
                _check_all_is_well(run, expected, modes)
            except KeyboardInterrupt:
                raise AssertionError("the interruption has spoilt an array") from None
