"""Loop nests visit each index once, and find it where NumPy's views do."""

import contextlib
import math
import random

import numpy as np
import pytest

from mxlite._backends.native.pointwise import nests
from mxlite._runtime import Spec
from mxlite._runtime.spec import contiguous_strides

seeded = pytest.mark.parametrize("seed", range(4))
TRIALS = 100


def factored(rng, size):
    """Return a random shape of `size` elements."""
    shape = []
    for _ in range(rng.randrange(4)):
        shape.append(rng.choice([extent for extent in range(1, size + 1) if size % extent == 0]))
        size //= shape[-1]
    return (*shape, size)


def any_order(rng, shape):
    return rng.sample(range(len(shape)), len(shape))


def places(nest, address):
    found = np.array(address.offset)
    for loop, stride in zip(nest.loops, address.strides, strict=True):
        found = found[..., None] + stride * np.arange(loop.extent)
    return found.ravel()


def walked(shape, order, find):
    """Return, for each index of `shape`, the place that `find(nest)` gives it."""
    dense = contiguous_strides(shape)
    parts = nests.cover(
        nests.box(shape, order=order),
        lambda nest: (places(nest, nests.address(nest, dense)), places(nest, find(nest))),
    )
    indices, found = map(np.concatenate, zip(*parts, strict=True))
    np.testing.assert_array_equal(np.sort(indices), np.arange(math.prod(shape)))
    return found[np.argsort(indices)].reshape(shape)


def random_view(rng, array):
    def part(extent):
        return slice(*rng.choice([(None,), (None,), (None, None, -1), (None, None, 2), (extent // 3, None)]))

    return array[tuple(map(part, array.shape))].transpose(any_order(rng, array.shape))


def address_in(view, nest):
    """The view is of an `arange`, so its first value is its offset."""
    return nests.address(nest, tuple(stride // view.itemsize for stride in view.strides), int(view.flat[0]))


@seeded
def test_a_reshaped_view(seed):
    rng, walks = random.Random(seed), 0
    for _ in range(TRIALS):
        size = rng.choice([24, 60, 64, 210, 360])
        view = random_view(rng, np.arange(size).reshape(factored(rng, size)))
        shape = factored(rng, view.size)

        def find(nest, view=view, shape=shape):
            return address_in(view, nests.reshaped(nest, shape, view.shape))

        with contextlib.suppress(nests.UnwalkableError):
            np.testing.assert_array_equal(walked(shape, any_order(rng, shape), find), view.reshape(shape))
            walks += 1
    assert walks > TRIALS / 2


@seeded
def test_a_view_of_a_reshaped_view(seed):
    rng, walks = random.Random(seed), 0
    for _ in range(TRIALS):
        size = rng.choice([24, 60, 64, 210, 360])
        inner = random_view(rng, np.arange(size).reshape(factored(rng, size)))
        outer = random_view(rng, np.arange(inner.size).reshape(factored(rng, inner.size)))

        def find(nest, inner=inner, outer=outer):
            return address_in(inner, nests.unravelled(nest, address_in(outer, nest), inner.shape))

        with contextlib.suppress(nests.UnwalkableError):
            np.testing.assert_array_equal(walked(outer.shape, any_order(rng, outer.shape), find), inner.ravel()[outer])
            walks += 1
    assert walks > TRIALS / 2


@seeded
def test_a_broadcast(seed):
    rng = random.Random(seed)
    for _ in range(TRIALS):
        shape = factored(rng, 120)
        own = tuple(rng.choice([1, extent]) for extent in shape)[rng.randrange(len(shape)) :]

        def find(nest, own=own):
            return nests.address(nests.broadcast(nest, own), contiguous_strides(own))

        expected = np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape)
        np.testing.assert_array_equal(walked(shape, any_order(rng, shape), find), expected)


@seeded
def test_a_nest_is_cut_at_the_seams_of_a_join(seed):
    rng = random.Random(seed)
    for _ in range(TRIALS):
        shape = factored(rng, 360)
        axis = rng.randrange(len(shape))
        seams = sorted({0, shape[axis], *(rng.randrange(shape[axis]) for _ in range(3))})

        def find(nest, axis=axis, seams=seams):
            part = np.searchsorted(seams, nest.starts[axis], "right")
            nests.confine(nest, axis, seams[part - 1], seams[part])
            return nests.Address(part, (0,) * len(nest.loops))

        expected = np.searchsorted(seams, np.indices(shape)[axis], "right")
        np.testing.assert_array_equal(walked(shape, any_order(rng, shape), find), expected)


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("channels", [3, 16, 22, 45])
def test_a_blocked_layout(channels, block):
    shape, blocks = (2, channels, 3, 5), -(-channels // block)
    spec = Spec(shape, np.dtype("float32")).in_layout(f"nChw{block}c")
    memory = np.arange(2 * blocks * 15 * block).reshape(2, blocks, 3, 5, block)
    expected = memory.transpose(0, 1, 4, 2, 3).reshape(2, -1, 3, 5)[:, :channels]
    for order in (0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0):
        np.testing.assert_array_equal(walked(shape, order, lambda nest: nests.locate(nest, spec)), expected)
