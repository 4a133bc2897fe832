"""Whole processes: fork and exit."""

import textwrap

import pytest

from tests.processes import output_of, run_python

WORK = """
import os, subprocess, sys, threading
from mxlite import nd
from tests.hazards.oracle import array, assert_close, conv, nd_conv, nd_relu, relu, sample, weights

x, w = sample(2, 32, 32, 32), weights(32, 32, 3, 3)
data, weight, expected = array(x), array(w), relu(conv(x, w))

def start():
    return nd_relu(nd_conv(data, weight))

def work(_=None):
    assert_close(start(), expected)
    assert (nd.ones((1000, 1000)) + 1).max().asscalar() == 2
    return "right"
"""


@pytest.fixture
def run(backend):
    def run(code):
        return output_of(WORK + textwrap.dedent(code), MXLITE_BACKEND=backend, OMP_NUM_THREADS="2").split()

    return run


def test_children_compute_after_parallel_work(run):
    code = """
        import multiprocessing

        def fork(pending):
            if (child := os.fork()) == 0:
                assert_close(pending, expected)
                print(work(), flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            assert_close(pending, expected)

        work()
        fork(start())
        thread = threading.Thread(target=lambda: (work(), fork(start())))
        thread.start()
        thread.join()
        work()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(work, range(2)))
            assert_close(pool.apply(start), expected)
        subprocess.run([sys.executable, "-c", ""], preexec_fn=work, check=True)
        print(work())
    """
    assert run(code) == ["right"] * 5


def test_a_spawned_process_takes_and_returns_opaque_arrays(run):
    code = """
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert_close(pool.apply(nd_conv, (start(), weight)), conv(expected, w))
        print(work())
    """
    assert run(code) == ["right"]


def test_fork_while_another_thread_is_in_a_kernel(run):
    code = """
        work()
        running, done = threading.Event(), threading.Event()

        def busy():
            while not done.is_set():
                start().wait_to_read()
                running.set()

        thread = threading.Thread(target=busy)
        thread.start()
        running.wait()
        for _ in range(3):
            if (child := os.fork()) == 0:
                print(work(), flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
    """
    assert run(code) == ["right"] * 3


BESIDE_BLAS = """
import os, signal, threading, time
from mxlite import nd, np

x = np.random.default_rng(0).random((300, 300))
square = x.as_nd_ndarray()

def fork():
    return os.waitpid(os.fork() or os._exit(int(np.linalg.norm(x @ x) == 0)), 0)[1]
"""


@pytest.mark.parametrize("backend", ["auto"])
@pytest.mark.parametrize("chore", ["x @ x", "np.linalg.inv(x)", "np.tensordot(x, x, 1)", "nd.dot(square, square)"])
def test_fork_while_another_thread_is_in_blas(chore, backend):
    code = f"""
        done = threading.Event()

        def busy():
            while not done.is_set():
                {chore}

        threading.Thread(target=busy).start()
        print(sum(time.sleep(0.01) or fork() for _ in range(10)))
        done.set()
    """
    assert output_of(BESIDE_BLAS + textwrap.dedent(code), OPENBLAS_NUM_THREADS="2").split() == ["0"]


@pytest.mark.parametrize("backend", ["auto"])
def test_a_waiting_fork_survives_ctrl_c_and_a_fork_from_within(backend):
    code = """
        parent, inside = os.getpid(), threading.Event()

        def slow(row):
            inside.set()
            time.sleep(0.3)
            os.kill(parent, signal.SIGINT)
            return fork()

        thread = threading.Thread(target=lambda: print(int(np.apply_along_axis(slow, 0, x[0])), flush=True))
        thread.start()
        try:
            inside.wait()
            fork()
        except KeyboardInterrupt:
            pass
        thread.join()
        threading.Thread(target=lambda: print(fork())).start()
    """
    assert output_of(BESIDE_BLAS + textwrap.dedent(code)).split() == ["0", "0"]


def test_exit_with_threads_at_work_and_results_unread(run):
    code = """
        import atexit, itertools
        from mxlite import np

        square, sizes = np.ones((300, 300), dtype="float64"), itertools.count(1)
        chores = [
            lambda: start().wait_to_read(),
            lambda: unread.asnumpy() + start().asnumpy(),
            lambda: nd.sort(data).wait_to_read(),  # A reference, which calls back into Python.
            lambda: np.sort(np.arctan2(square, square)),
            lambda: nd_conv(nd.ones((1, 32, 3, next(sizes))), weight),  # Always planning.
        ]
        running, unread = threading.Barrier(len(chores) + 1), start()

        def busy(chore):
            chore()
            running.wait()
            while True:
                chore()

        for chore in chores:
            threading.Thread(target=busy, args=[chore], daemon=True).start()
        running.wait()
        threading.Thread(target=lambda: (threading.main_thread().join(), print(work(), flush=True))).start()
        atexit.register(lambda: print(work(), flush=True))
        unread = start()
    """
    assert run(code) == ["right"] * 2


BESIDE_A_DAEMON = """
import sys, threading, time
import mxlite as mx
from mxlite import autograd, nd, np

block, square, tall = np.ones((300, 300), "int32"), np.ones((600, 600), "float64"), nd.ones((20000, 64))
tall.attach_grad()

def backward():
    with autograd.record():
        loss = nd.sort(tall * tall)
    loss.backward()

def busy(chore, running):
    while True:
        running.set()
        chore()

for chore in [{chores}]:
    threading.Thread(target=busy, args=[chore, running := threading.Event()], daemon=True).start()
    running.wait()
time.sleep(0.05)
print("flushed")
sys.exit(7)
"""


@pytest.mark.parametrize("backend", ["auto"])
@pytest.mark.parametrize(
    "chores",
    [
        "lambda: np.concatenate((block, block)), lambda: np.unique(block), backward",
        "lambda: square @ square, lambda: np.linalg.qr(square), lambda: nd.dot(tall, tall, transpose_a=True).asnumpy()",
        "lambda: np.apply_along_axis(lambda _: time.sleep(1000), 0, block)",
    ],
    ids=["python", "libraries", "stuck"],
)
def test_exit_beside_a_daemon_keeps_the_status_and_the_output(chores, backend):
    process = run_python("-c", BESIDE_A_DAEMON.format(chores=chores), OPENBLAS_NUM_THREADS="2")
    assert (process.returncode, process.stdout, process.stderr) == (7, "flushed\n", "")


@pytest.mark.parametrize("backend", ["auto"])
def test_fork_after_a_subinterpreter_has_run(backend):
    pytest.importorskip("_testcapi")
    code = """
        import _testcapi
        _testcapi.run_in_subinterp("pass")
        done = threading.Event()

        def busy():
            while not done.is_set():
                x @ x

        threads = [threading.Thread(target=busy) for _ in range(3)]
        for thread in threads:
            thread.start()
        print(sum(time.sleep(0.01) or fork() for _ in range(10)))
        done.set()
    """
    assert output_of(BESIDE_BLAS + textwrap.dedent(code), OPENBLAS_NUM_THREADS="2").split() == ["0"]
