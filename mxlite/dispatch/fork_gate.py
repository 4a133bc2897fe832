"""Keeping a fork apart from NumPy references: OpenBLAS hangs if the process forks while a thread is inside it."""

import os
import threading
import time

_gate = threading.RLock()
_threads_inside: list[int] = []


class HoldingOffFork:
    """While a thread is in this block, a fork on any other waits. Threads do not wait for one another."""

    def __enter__(self) -> None:
        with _gate:
            _threads_inside.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        _threads_inside.remove(threading.get_ident())


def _close_gate() -> None:
    _gate.acquire()
    while set(_threads_inside) - {threading.get_ident()}:
        time.sleep(0.001)


os.register_at_fork(before=_close_gate, after_in_parent=_gate.release, after_in_child=_gate.release)
