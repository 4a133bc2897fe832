"""Seeing which path a call takes."""

import contextlib
from collections import Counter

import pytest

import mxlite as mx
from mxlite import nd
from mxlite.extend import PythonKernel, kernel

needs_onednn = pytest.mark.skipif("onednn" not in mx.available_backends(), reason="this build has no oneDNN")


@contextlib.contextmanager
def counting():
    """Yield a counter that holds, after the block, how far each of `mx.stats()` has moved."""
    change, before = Counter(), mx.stats()
    yield change
    change.update({name: count - before[name] for name, count in mx.stats().items()})


def backend_in_use():
    """Return the backend that serves a small addition in this thread or task."""
    x = nd.ones((4, 4))
    with mx.profile() as profile:
        x + x
    return profile.events[0].backend


def add_kernel(name, compute):
    """Put `compute`, a function of NumPy arrays, ahead of an operator's other kernels."""

    @kernel(name, backend="loops", priority=100)
    def homemade(op, call):
        return PythonKernel(compute)
