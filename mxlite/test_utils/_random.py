"""Random shapes and arrays, from NumPy's global generator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite.context import Context
from mxlite.errors import InvalidValueError
from mxlite.nd import NDArray


def _rand_shape(limits: Sequence[int], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(np.random.randint(0 if allow_zero_size else 1, limit + 1) for limit in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Return a random shape of at most (dim0, dim1)."""
    return _rand_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Return a random shape of at most (dim0, dim1, dim2)."""
    return _rand_shape([dim0, dim1, dim2], allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Return a random shape of `num_dim` extents, each at most `dim`."""
    return _rand_shape([dim] * num_dim, allow_zero_size)


def random_arrays(*shapes: Sequence[int]) -> Any:
    """Return a NumPy array of normally distributed float32 for one shape, or a list of them for several."""
    arrays = [np.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Sequence[int], low: float = 0.0, high: float = 1.0, dtype: Any = np.float32
) -> list[Array]:
    """Return a NumPy array of uniformly distributed values for each shape."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """Return `k` members of `population`, drawn without replacement."""
    return [population[index] for index in np.random.choice(len(population), k, replace=False)]


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: object = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """Return normally distributed values, or for a sparse `stype` the array of `rand_sparse_ndarray`."""
    if stype != "default":
        return rand_sparse_ndarray(shape, stype, density, dtype, distribution, modifier_func=modifier_func, ctx=ctx)[0]
    return nd.array(random_arrays(shape), ctx=ctx, dtype=dtype or np.float32)


def _uniform_places(rows: int, columns: int, count: int) -> tuple[Array, ...]:
    stream = np.random.default_rng(np.random.randint(2**31))
    return np.unravel_index(stream.choice(rows * columns, count, replace=False), (rows, columns))


def _doubling_places(rows: int, columns: int, count: int) -> tuple[Array, ...]:
    """Return the first column of every row, and then the first 2, 4, 8 ... of each row until there are `count`."""
    room = np.minimum(2 ** np.minimum(np.arange(rows) + 1, 62), columns) - 1
    if not rows <= count <= rows + room.sum():
        raise InvalidValueError(f"density gives {count} elements, expected {rows} to {rows + room.sum()} for powerlaw")
    lengths = 1 + np.diff(np.minimum(room.cumsum(), count - rows), prepend=0)
    return np.repeat(np.arange(rows), lengths), np.arange(count) - np.repeat(lengths.cumsum() - lengths, lengths)


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Any = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[NDArray, tuple[Any, ...]]:
    """Return an array that stores a share `density` of its rows or elements, each from 0 to 1, and its components.

    Those are NumPy's `(data, indices)` for row_sparse, and `(indptr, indices, data)` for csr, whose indices are sorted.
    With the `distribution` "powerlaw", each row of a csr array stores twice as many elements as the one before.
    """
    if distribution not in (None, "uniform") and (distribution, stype) != ("powerlaw", "csr"):
        raise InvalidValueError(f"distribution is {distribution!r}, expected 'uniform', or for csr 'powerlaw'")
    density = np.random.random() if density is None else density
    if not 0 <= density <= 1:
        raise InvalidValueError(f"density is {density}, expected 0 to 1")
    shape, dtype = nd.zeros(shape, stype=stype).shape, dtype or np.float32

    def values(*extents: int) -> Array:
        drawn = np.random.random(extents) if data_init is None else np.full(extents, data_init)
        return (np.vectorize(modifier_func, [float])(drawn) if modifier_func else drawn).astype(dtype)

    if stype == "csr":
        choose = _doubling_places if distribution == "powerlaw" else _uniform_places
        places = choose(shape[0], shape[1], round(density * shape[0] * shape[1]))
        matrix = nd.sparse.csr_matrix((values(len(places[0])), places), shape, ctx)
        return matrix, (matrix.indptr, matrix.indices, matrix.data)
    rows = np.flatnonzero(np.random.random(shape[0]) < density) if rsp_indices is None else np.asarray(rsp_indices)
    data = values(len(rows), *shape[1:])
    return nd.sparse.row_sparse_array((data, rows), shape, ctx), (data, rows)
