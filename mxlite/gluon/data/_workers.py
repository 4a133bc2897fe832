"""Threads and forked processes that load batches for one pass of a `DataLoader`.

Both start workers as work arrives. `submit` returns a receipt, to be called for the batch; receipts are called in
order, and at most `depth` are outstanding.
"""

import contextlib
import contextvars
import functools
import itertools
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import IO, Any, TypeAlias

import numpy as np

from mxlite._ops.random.seeding import own_generators
from mxlite._runtime.config import UNRECORDED
from mxlite._runtime.threads import set_num_threads
from mxlite.errors import MXNetError
from mxlite.nd import NDArray, array

Load: TypeAlias = Callable[[Any], Any]
Receipt: TypeAlias = Callable[[], Any]

_PULSE = 0.2  # Seconds between checks that the process at the other end of a pipe still lives.


class WorkerTimeoutError(MXNetError, multiprocessing.TimeoutError, TimeoutError):
    """A batch that did not come in time."""


class WorkerTraceback(Exception):
    """Where in a worker process an error arose."""


def _timed_out(timeout: float) -> WorkerTimeoutError:
    return WorkerTimeoutError(f"a DataLoader worker gave no batch in {timeout} s; raise `timeout` if it is only slow")


class Threads:
    """Daemon threads, so that one that is stuck cannot keep the program from ending."""

    def __init__(self, load: Load, count: int, depth: int, timeout: float) -> None:
        self._load, self._count, self._timeout = load, count, timeout
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._started, self._is_closed = 0, False

    def submit(self, task: Any) -> Receipt:
        if self._started < self._count:
            self._started += 1
            # The context carries the caller's backend and other settings.
            threading.Thread(target=contextvars.copy_context().run, args=[self._work], daemon=True).start()
        reply: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._tasks.put((task, reply))
        return functools.partial(self._collect, reply)

    def _work(self) -> None:
        UNRECORDED.apply()
        with own_generators():
            while (order := self._tasks.get()) and not self._is_closed:
                task, reply = order
                try:
                    reply.put((self._load(task), None))
                except BaseException as error:
                    reply.put((None, error))

    def _collect(self, reply: queue.SimpleQueue[Any]) -> Any:
        try:
            batch, error = reply.get(timeout=min(self._timeout, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise _timed_out(self._timeout) from None
        if error is not None:
            raise error
        return batch

    def close(self) -> None:
        self._is_closed = True
        for _ in range(self._started):
            self._tasks.put(None)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if type(value) is not NDArray:
            return NotImplemented
        values = value.asnumpy()  # Protocol 5 writes these straight from their buffer.
        return _restore, (values,)


def _restore(values: np.ndarray[Any, Any]) -> NDArray:
    return array(values, dtype=values.dtype)


class _Tray:
    """A nameless file in memory that carries a task to a worker, and the batch back.

    A pipe would stall the worker until the parent reads, and containers often give `/dev/shm` too little room.
    """

    def __init__(self) -> None:
        self.file: IO[bytes]
        if hasattr(os, "memfd_create"):
            self.file = open(os.memfd_create("mxlite-batch"), "r+b", buffering=0)  # noqa: SIM115
        else:
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def _opened(self, mode: str) -> IO[bytes]:
        """Return a buffer of its own for each use, since the other process writes in between."""
        self.file.seek(0)
        return open(self.file.fileno(), mode, closefd=False)

    def put(self, value: object) -> None:
        with self._opened("wb") as file:
            _Pickler(file, protocol=5).dump(value)

    def take(self) -> Any:
        with self._opened("rb") as file:
            return pickle.load(file)


def _portable(error: BaseException) -> BaseException:
    """Return `error`, or a stand-in if it would not survive pickling."""
    with contextlib.suppress(Exception):
        if isinstance(pickle.loads(pickle.dumps(error)), Exception):
            return error
    return MXNetError(f"a DataLoader worker raised {error!r}")


def _become_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    set_num_threads(1)
    UNRECORDED.apply()


def _serve(load: Load, trays: list[_Tray], pipe: Connection, parent: int) -> None:
    _become_worker()
    with contextlib.suppress(EOFError, ConnectionError):
        while os.getppid() == parent:
            if not pipe.poll(_PULSE):
                continue
            tray = trays[pipe.recv()]
            try:
                tray.put((load(tray.take()), None))
            except BaseException as error:
                tray.put((_portable(error), traceback.format_exc()))
            if sys.stdout:
                sys.stdout.flush()  # A worker is killed, so it has no later chance.
            pipe.send(None)


class Processes:
    """Forked processes, which share the data set without pickling it. They take turns."""

    def __init__(self, load: Load, count: int, depth: int, timeout: float) -> None:
        self._load, self._count, self._timeout = load, count, timeout
        self._trays = [_Tray() for _ in range(depth)]
        self._workers: list[tuple[BaseProcess, Connection]] = []
        self._owner, self._turns = os.getpid(), itertools.count()

    def _start_worker(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        arguments = self._load, self._trays, theirs, self._owner
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments, daemon=True)
        # Ctrl-C waits until the child ignores it and is on the list of those to end.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
            self._workers.append((process, ours))
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def submit(self, task: Any) -> Receipt:
        turn = next(self._turns)
        if turn < self._count:
            self._start_worker()
        (process, pipe), place = self._workers[turn % self._count], turn % len(self._trays)
        self._trays[place].put(task)
        with contextlib.suppress(ConnectionError):  # Its receipt reports a dead worker.
            pipe.send(place)
        return functools.partial(self._collect, process, pipe, self._trays[place])

    def _has_replied(self, process: BaseProcess, pipe: Connection) -> bool:
        """Wait for a worker's next reply. Return False if it has died."""
        deadline = time.monotonic() + self._timeout
        while not pipe.poll(min(_PULSE, self._timeout)):
            if not process.is_alive():  # A child of its own may hold the pipe open.
                return False
            if time.monotonic() >= deadline:
                raise _timed_out(self._timeout)
        try:
            pipe.recv()
        except (EOFError, ConnectionError):
            return False
        return True

    def _collect(self, process: BaseProcess, pipe: Connection, tray: _Tray) -> Any:
        if not self._has_replied(process, pipe):
            process.join(1)
            code = process.exitcode or 0
            cause = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
            hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
            raise MXNetError(f"a DataLoader worker {cause}{hint}; try num_workers=0 to find the cause")
        result, trace = tray.take()
        if trace:
            raise result from WorkerTraceback(f"\n{trace}")
        return result

    def close(self) -> None:
        if os.getpid() != self._owner:  # A later fork has dropped its copy.
            return
        for process, _ in self._workers:
            process.kill()
        for process, pipe in self._workers:
            process.join()
            pipe.close()
        for tray in self._trays:
            tray.file.close()
