"""InstanceNorm, GroupNorm, L2Normalization and moments, on data that threads share and at its extremes."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import find_operator, function
from tests.backends.kernels.harness import assert_close, in_layout, reference
from tests.backends.machine import BEST_ISA, MACHINES, machine

# The data's scale and mean.
RANGES = [(1, 1e6), (1e25, 0), (1e-22, 3), (6e37, 1)]


def normal(shape, scale=1, mean=0, seed=0):
    return ((np.random.default_rng(seed).normal(size=shape).clip(-4, 4) + mean) * scale).astype("float32")


def check(name, values, layout, **attributes):
    arrays = [in_layout(each, layout) for each in values]
    with mx.backend("loops"), mx.profile() as profile:
        results = function(find_operator(name))(*arrays, **attributes)
        results = results if isinstance(results, list) else [results]
        nd.waitall()
    assert [(event.backend, event.reorders) for event in profile.events] == [("loops", 0)]
    for result, expected in zip(results, reference(name, values, **attributes), strict=True):
        assert_close(result.asnumpy(), expected)


def check_all(data, groups, layout, eps):
    gamma, beta = normal((2, groups), seed=1)
    check("GroupNorm", [data, gamma, beta], layout, num_groups=groups, eps=eps)
    check("_backward_GroupNorm", [normal(data.shape, 100, seed=2), data, gamma], layout, eps=eps)
    for mode in ("instance", "channel", "spatial"):
        check("L2Normalization", [data], layout, mode=mode, eps=eps)
    for axes in [(1,), (2, 3), (0, 2, 3)]:
        check("moments", [data], layout, axes=axes)


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize(("shape", "groups"), [((1, 3, 251, 233), 1), ((2, 70, 37, 33), 14), ((41, 36, 11, 11), 36)])
def test_threads_share_samples_and_pieces_of_them(shape, groups, layout):
    # The ramp gives each piece another mean.
    data = normal(shape) + np.linspace(0, 9, shape[2], dtype="float32")[:, None]
    for isa, threads in [*MACHINES[1:], (BEST_ISA, 64)]:
        with machine(isa, threads):
            check_all(data, groups, layout, 1e-5)


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize(("scale", "mean"), RANGES)
def test_nothing_cancels_or_leaves_the_range(scale, mean, layout):
    data = normal((1, 18, 64, 65), scale, mean)
    data[0, :, 0, 0] *= np.float32(-1 if scale > 1 else 1)
    with machine(BEST_ISA, 2):
        check_all(data, 9, layout, 1e-50)


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
def test_a_misleading_sample_does_not_cancel(layout):
    data = normal((1, 2, 1, 10_000), 1e-3)
    data[0, 0, 0, [6180, 2360, 8540, 4720, 900, 7080, 3260, 9440]] = 1000
    check_all(data, 2, layout, 1e-5)
