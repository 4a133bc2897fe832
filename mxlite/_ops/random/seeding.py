"""Random numbers for the batches that workers load.

Each batch has streams of its own for `mx.random`, `numpy.random` and `random`. They follow from the caller's
generator of the same name and from the batch's number, so not from which worker loads it, or when.
"""

import contextlib
import functools
import hashlib
import random
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mxlite._ops.random import generator

_SPARE_BITS = 2**31 - 1  # Of a Mersenne Twister's first word. No later number depends on them.


def _stamped(first_word: int) -> int:
    """Count a pass in a generator's state, so that the next differs unless the generator is seeded again.

    A draw would do that too, but would change the caller's later numbers, and so the order of the next shuffle.
    """
    return first_word & ~_SPARE_BITS | (first_word + 1) & _SPARE_BITS


def _numpy_key() -> bytes:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return np.random.bytes(16)
    words = state["state"]["key"]
    words[0] = _stamped(int(words[0]))
    np.random.set_state(state)
    return hashlib.sha256(repr((words.tolist(), state["state"]["pos"])).encode()).digest()


def _python_key() -> bytes:
    version, (first, *others), spare_normal = random.getstate()
    words = (_stamped(first), *others)
    random.setstate((version, words, spare_normal))
    return hashlib.sha256(repr(words).encode()).digest()


class PassSeeds(NamedTuple):
    """What one pass over a data set takes from each of the caller's generators."""

    runtime: list[int]
    numpy: bytes
    python: bytes

    @classmethod
    def take(cls) -> "PassSeeds":
        return cls(generator.stream().seeds.spawn(1)[0].generate_state(4).tolist(), _numpy_key(), _python_key())

    def for_batch(self, number: int) -> contextlib.AbstractContextManager[None]:
        """Seed a worker's generators. A thread must have `own_generators`."""
        suffix = number.to_bytes(8, "little")
        np.random.seed(np.frombuffer(self.numpy + suffix, "<u4"))
        random.seed(self.python + suffix)
        return generator.own_stream([*self.runtime, number])


# The functions of these modules are methods of one hidden generator each, which all threads share.
_MODULES: dict[ModuleType, type] = {np.random: np.random.RandomState, random: random.Random}
_own: ContextVar[dict[ModuleType, Any] | None] = ContextVar("mxlite_worker_generators", default=None)


def _forwarder(module: ModuleType, name: str, shared: Callable[..., Any]) -> Callable[..., Any]:
    method = "random_sample" if name in ("ranf", "sample") and module is np.random else name

    @functools.wraps(shared)
    def draw(*args: Any, **options: Any) -> Any:
        own = _own.get()
        return (shared if own is None else getattr(own[module], method))(*args, **options)

    return draw


class _Forwarding:
    """While any worker thread lives, the modules' functions pass a worker's calls to its own generators."""

    lock = threading.Lock()
    workers = 0
    replaced: contextlib.ExitStack = contextlib.ExitStack()

    @classmethod
    def count(cls, change: int) -> None:
        with cls.lock:
            if cls.workers == 0:
                for module, kind in _MODULES.items():
                    for name in {*dir(kind), "ranf", "sample"} & {*module.__all__}:
                        shared = getattr(module, name)
                        setattr(module, name, _forwarder(module, name, shared))
                        cls.replaced.callback(setattr, module, name, shared)
            cls.workers += change
            if cls.workers == 0:
                cls.replaced.close()


@contextlib.contextmanager
def own_generators() -> Iterator[None]:
    """Give this thread a `numpy.random` and a `random` of its own, as a forked process has."""
    token = _own.set({module: kind() for module, kind in _MODULES.items()})
    _Forwarding.count(1)
    try:
        yield
    finally:
        _Forwarding.count(-1)
        _own.reset(token)
