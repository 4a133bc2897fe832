"""Arrays and layers that are large enough to wait, and the check that fusing them changes no value."""

import functools

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from tests.backends.kernels.harness import assert_close

CHANNELS = 52
in_both_dialects = pytest.mark.parametrize("xp", [nd, np], ids=["nd", "np"])


@functools.lru_cache(256)
def _drawn(*key):
    return numpy.random.default_rng(key).standard_normal(key[1:])


def normal(*shape, seed=0, xp=nd, dtype="float32", scale=1):
    """Return an array that has its values, so that making it is no part of a region."""
    return xp.array(_drawn(seed, *shape) * scale, dtype=dtype)


def image(seed=0, channels=CHANNELS):
    return normal(2, channels, 23, 22, seed=seed)


def convolution(kernel, groups=1, channels=CHANNELS, **window):
    weight, bias = normal(channels, channels // groups, kernel, kernel, scale=0.1), normal(channels)
    window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2} | window
    return lambda x: nd.Convolution(x, weight, bias, num_filter=channels, num_group=groups, **window)


def batch_norm(y, **attributes):
    size = y.shape[attributes.get("axis", 1)]
    gamma, beta, mean, variance = (numpy.random.default_rng(seed).uniform(0.5, 2, size) for seed in range(4))
    return nd.BatchNorm(y, *map(nd.array, (gamma, beta, mean, variance)), **attributes)


def relu(y):
    return nd.Activation(y, act_type="relu")


def kernels_run(program, tolerance=2e-5):
    """Return the events of a program, once its results have been checked against the references, which never fuse."""

    def results():
        made = program()
        return made if isinstance(made, tuple) else (made,)

    with mx.profile() as profile:
        found = results()
    with mx.backend("numpy"):
        for result, expected in zip(found, results(), strict=True):
            assert result.dtype == expected.dtype
            assert_close(result.asnumpy(), expected.asnumpy(), tolerance)
    return profile.events


def one_kernel(program, tolerance=2e-5):
    """Return the one event of a program whose calls all fuse."""
    events = kernels_run(program, tolerance)
    assert len(events) == 1, [(event.title, event.ended) for event in events]
    assert events[0].fused
    return events[0]
