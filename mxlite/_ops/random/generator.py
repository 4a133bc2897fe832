"""The runtime's random numbers: one stream for the process, which a task may replace with one of its own.

NumPy locks a generator for each draw, so threads may share it. A forked child gets a stream of its own,
which follows from the parent's seed and the number of earlier forks: workers differ, and runs repeat.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np


class Stream:
    """All that one seed decides. Without a seed it starts from the operating system's entropy."""

    def __init__(self, seed: Any) -> None:
        self.seeds = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        self.generator = np.random.default_rng(self.seeds)
        self.forks = 0

    @functools.cached_property
    def legacy(self) -> "np.random.RandomState":
        """What the functions of `np.random` draw from."""
        return np.random.RandomState(np.random.MT19937(self.seeds))


class _Slot:
    stream: Stream | None = None  # Made on first use, as importing numpy.random takes a while.


_slot = ContextVar("mxlite_random_stream", default=_Slot())  # noqa: B039 (the default is the process's)


def stream() -> Stream:
    return _slot.get().stream or reseed(None)


def generator() -> "np.random.Generator":
    return stream().generator


def reseed(seed: Any) -> Stream:
    """Start the current stream anew."""
    made = _slot.get().stream = Stream(seed)
    return made


@contextmanager
def own_stream(seed: Any) -> Iterator[None]:
    """Draw from a new stream within the block, whatever other threads draw meanwhile."""
    token = _slot.set(_Slot())
    try:
        reseed(seed)
        yield
    finally:
        _slot.reset(token)


def _count_fork() -> None:
    if parent := _slot.get().stream:
        parent.forks += 1


def _branch() -> None:
    # This also leaves behind the old generator's lock, which a thread of the parent may have held.
    if parent := _slot.get().stream:
        reseed(np.random.SeedSequence(parent.seeds.entropy, spawn_key=(*parent.seeds.spawn_key, parent.forks)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_branch)
