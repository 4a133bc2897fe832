"""Lasting buffers share huge pages, and still come and go one by one."""

import numpy as np

from mxlite import nd


def test_arrays_outlive_their_neighbours():
    def filled(value):
        return nd.array(np.full(33_000 + 37 * value, value, np.float32))

    # More are dropped than the pool holds, so some go back to the system.
    kept = [filled(value) for value in range(400)][::3]
    later = [filled(value) for value in range(200)]
    for step, arrays in (3, kept), (1, later):
        assert all((array.asnumpy() == step * index).all() for index, array in enumerate(arrays))
