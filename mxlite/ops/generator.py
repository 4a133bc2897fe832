"""The process's one stream of random numbers.

NumPy locks a generator for each draw, so threads may share it. A forked child gets a stream of its own,
which follows from the parent's seed and the number of earlier forks: workers differ, and runs repeat.
"""

import os

import numpy as np

# Made on first use, as importing numpy.random takes a while.
_generator: "np.random.Generator | None" = None
_forks = 0


def generator() -> "np.random.Generator":
    return _generator or reseed(None)


def reseed(seed: "int | np.random.SeedSequence | None") -> "np.random.Generator":
    """Start the stream anew, from the operating system's entropy if there is no `seed`."""
    global _generator, _forks
    _generator, _forks = np.random.default_rng(seed), 0
    return _generator


def _count_fork() -> None:
    global _forks
    _forks += 1


def _branch() -> None:
    # This also leaves behind the old generator's lock, which a thread of the parent may have held.
    if _generator is not None:
        parent = _generator.bit_generator.seed_seq
        assert isinstance(parent, np.random.SeedSequence)
        reseed(np.random.SeedSequence(parent.entropy, spawn_key=(*parent.spawn_key, _forks)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_branch)
