"""DataLoader and its workers."""

import multiprocessing
import os
import random
import signal
import threading
import time

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite.gluon.data import DataLoader, SimpleDataset
from tests.processes import output_of

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
either_kind = pytest.mark.parametrize("thread_pool", [False, True])


def loader_of(function, count=6, batch_size=1, **options):
    return DataLoader(SimpleDataset(range(count)).transform(function), batch_size, **{"num_workers": 2, **options})


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    assert not multiprocessing.active_children()


@either_kind
@pytest.mark.parametrize(("num_workers", "prefetch"), [(0, None), (2, None), (3, 0), (2, 1000)])
def test_batches_keep_their_order_and_dtypes(thread_pool, num_workers, prefetch):
    options = {"num_workers": num_workers, "prefetch": prefetch, "thread_pool": thread_pool, "pin_memory": True}
    loader = loader_of(lambda i: (nd.full((2, 9000), i, dtype="uint8"), i), 23, 2, **options)
    for _ in range(2):
        images, labels = zip(*loader, strict=True)
        assert (len(images), images[0].dtype, labels[0].dtype) == (len(loader), np.uint8, np.int64)
        assert np.concatenate(images).mean(axis=(1, 2)).tolist() == np.concatenate(labels).tolist() == list(range(23))


def test_passes_may_overlap_or_be_abandoned():
    loader = loader_of(lambda i: {"i": i}, 3, batchify_fn=lambda samples: samples[0])
    assert [(a["i"], b["i"]) for a, b in zip(loader, loader, strict=True)] == [(0, 0), (1, 1), (2, 2)]
    assert next(iter(loader)) == {"i": 0}


def test_workers_have_one_thread_and_random_streams_of_their_own():
    np.random.seed(0)
    mx.random.seed(0)
    loader = loader_of(
        lambda _: [mx.get_num_threads(), random.random(), np.random.rand(), nd.random.uniform().asscalar()], 2
    )
    rows = np.concatenate([*loader, *loader])
    assert (rows[:, 0] == 1).all()
    assert len(np.unique(rows[:, 1:])) == 12


@either_kind
def test_an_error_is_raised_at_its_batch(thread_pool):
    batches = iter(loader_of(lambda i: 1 // (1 - i), thread_pool=thread_pool))
    assert next(batches).asscalar() == 1
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_what_cannot_be_pickled_is_reported():
    class Local(Exception):
        pass

    def fail(_):
        raise Local("the cause")

    with pytest.raises(mx.MXNetError, match="the cause") as caught:
        list(loader_of(fail))
    assert "in fail" in str(caught.value.__cause__)
    with pytest.raises(TypeError, match="pickle"):
        list(loader_of(lambda _: threading.Lock(), batchify_fn=list))


@pytest.mark.parametrize(
    ("die", "message"),
    [(lambda _: os._exit(3), "status 3"), (lambda _: signal.raise_signal(signal.SIGKILL), "signal 9")],
)
def test_a_dead_worker_is_reported(die, message):
    with pytest.raises(mx.MXNetError, match=message):
        list(loader_of(die))


@either_kind
def test_a_stuck_worker_times_out(thread_pool):
    release = threading.Event()
    with pytest.raises(multiprocessing.TimeoutError, match="raise `timeout`"):
        list(loader_of(lambda _: release.wait(), thread_pool=thread_pool, timeout=0.05))
    release.set()


def test_ctrl_c_ends_the_workers():
    code = """
        import multiprocessing, os, signal, time
        from mxlite.gluon.data import DataLoader, SimpleDataset

        signal.signal(signal.SIGINT, signal.default_int_handler)
        assert os.getpgrp() == os.getpid()

        def load(index):
            if index == 1:
                os.killpg(0, signal.SIGINT)
            time.sleep(1000)

        try:
            list(DataLoader(SimpleDataset(range(9)).transform(load), 1, num_workers=2))
        except KeyboardInterrupt:
            print(multiprocessing.active_children())
    """
    assert output_of(code) == "[]"


def test_workers_draw_the_same_after_a_seed_whatever_came_before():
    def epoch(seed):
        mx.random.seed(seed)
        np.random.seed(seed)
        draws = SimpleDataset([0, 1]).transform(lambda _: [np.random.rand(), nd.random.uniform().asscalar()])
        return [batch.asnumpy().tolist() for batch in DataLoader(draws, 1, num_workers=2)]

    first, second = epoch(1), epoch(2)
    assert epoch(1) == first != second


SOURCES = {
    "numpy": (np.random.seed, lambda: np.random.normal()),
    "python": (random.seed, lambda: random.gauss(0, 1) + random.random()),
    "nd": (mx.random.seed, lambda: nd.Dropout(nd.random.normal(shape=40), mode="always").sum().asscalar()),
    "np": (mx.np.random.seed, lambda: float(mx.np.random.normal())),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_generators_seed_alone_decides_what_workers_draw_from_it(source):
    seed, draw = SOURCES[source]

    def slowly(index):
        first = draw()
        time.sleep(0.002 * (index % 3))  # So that threads interleave.
        return [first, draw()]

    def two_passes(value, **options):
        seed(value)
        loader = loader_of(slowly, **options)
        return [*np.concatenate([*loader, *loader]).ravel(), draw()]

    expected = two_passes(5, num_workers=1)
    assert len(set(expected)) == len(expected)
    assert two_passes(5, num_workers=3) == expected
    assert two_passes(5, num_workers=3, thread_pool=True) == expected
    assert two_passes(5, num_workers=2, thread_pool=True, prefetch=0) == expected
    assert set(two_passes(6, thread_pool=True)).isdisjoint(expected)


@either_kind
def test_workers_leave_the_callers_numbers_as_they_are(thread_pool):
    def run(**options):
        np.random.seed(0)
        random.seed(0)
        loader = loader_of(int, 8, 4, shuffle=True, **options)
        return [(batch.asnumpy().tolist(), random.random()) for _ in range(3) for batch in loader], np.random.rand(700)

    np.testing.assert_equal(run(thread_pool=thread_pool), run(num_workers=0))


def test_the_modules_get_their_functions_back_after_a_pass_on_threads():
    code = """
        import random, threading, numpy
        from mxlite.gluon.data import DataLoader

        before = random.random, numpy.random.rand
        list(DataLoader(range(4), 1, num_workers=2, thread_pool=True))
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
        print(before == (random.random, numpy.random.rand))
    """
    assert output_of(code) == "True"
