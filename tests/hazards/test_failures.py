"""After a failed allocation or Ctrl-C there is a clean error, and every array is still usable."""

import os
import signal
import sys
import threading

import pytest

import mxlite as mx
from mxlite import autograd, nd
from tests.hazards.failures import WORKLOADS, interrupt
from tests.processes import output_of

STARVING = """
import mxlite as mx
from tests.hazards.failures import WORKLOADS, starve

turn = 0
for backend in mx.available_backends():
    mx.set_backend(backend)
    mx.set_num_threads(2 if backend == "loops" else 1)  # OpenMP ends a process that cannot start its workers.
    for workload in WORKLOADS.values():
        turn += 1
        print(*starve(workload, [(turn % 7) ** 2 << 16]))
"""


def another_thread_can_fork():
    thread = threading.Thread(target=lambda: os.waitpid(os.fork() or os._exit(0), 0), daemon=True)
    thread.start()
    thread.join(60)
    return not thread.is_alive()


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="its allocator ends the process")
@pytest.mark.parametrize("backend", ["all"])
def test_allocations_that_fail(backend):
    assert set(output_of(STARVING, OPENBLAS_NUM_THREADS="1").split()) == {"0", "1"}


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="its allocator ends the process")
@pytest.mark.parametrize("backend", ["any"])
def test_a_product_that_onednn_has_no_room_for_runs_elsewhere(backend):
    code = """
        from mxlite import nd
        from tests.processes import cap_memory

        nd.dot(nd.ones((4, 2)), nd.ones((2, 4))).wait_to_read()
        cap_memory(24 << 20)
        print(nd.dot(nd.ones((400, 2)), nd.ones((2, 400))).asnumpy().mean())
    """
    assert output_of(code, MXLITE_BACKEND="auto", OMP_NUM_THREADS="1") == "2.0"


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
@pytest.mark.parametrize("is_planned", [False, True])
def test_ctrl_c_at_any_point(workload, is_planned):
    interrupt(workload, 8 if is_planned else 3, is_planned)
    assert another_thread_can_fork()


@pytest.mark.parametrize("backend", ["any"])
def test_ctrl_c_never_leaves_a_mode_on(backend):
    def workload():
        def run():
            with autograd.record(), mx.backend("numpy"), autograd.pause():
                return nd.ones(1)

        return run

    interrupt(workload, 1000, True)


def test_a_real_signal_ends_a_loop_of_kernels():
    x, total = nd.ones((200, 200)), nd.zeros((200, 200))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sender = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            for _ in range(sys.maxsize):
                total += nd.dot(x, x)
    finally:
        sender.join()
        signal.signal(signal.SIGINT, handler)
    assert total.min().asscalar() == total.max().asscalar()
    assert total[0, 0].asscalar() % 200 == 0
