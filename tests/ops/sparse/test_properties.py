"""Random sparse arrays, against SciPy and against the same calls on dense ones."""

import pickle

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd

pytestmark = pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")

# Each takes two arrays of one shape.
CALLS = {
    "sum": lambda a, b: a + b,
    "difference": lambda a, b: a - b,
    "product": lambda a, b: a * b,
    "add_n": lambda a, b: nd.add_n(a, b, a),
    "scalars": lambda a, b: a * 3 - b / 2 + 1,
    "unary": lambda a, b: nd.abs(a) + nd.square(b) * nd.relu(a),
    "clip": lambda a, b: nd.clip(a, -1.5, 2.5) + nd.clip(b, 0.5, 2.5),
    "reductions": lambda a, b: nd.broadcast_add(a.sum(0, keepdims=True), b.mean(1, keepdims=True)),
    "norm": lambda a, b: nd.broadcast_mul(b, (a + 9).norm()),
    "dot": lambda a, b: nd.dot(a, b.tostype("default").T),
    "dot, left transposed": lambda a, b: nd.dot(a, b, transpose_a=True),
    "dot, right transposed": lambda a, b: nd.dot(a, b, transpose_b=True),
    "concat": lambda a, b: nd.concat(a, b, dim=0),
    "slice": lambda a, b: nd.slice(a + b, (len(a) // 2, 0), (None, 1)),
    "take": lambda a, b: nd.take(a, nd.array([len(a) - 1, 0, 0])),
    "retain": lambda a, b: nd.sparse.retain(a, nd.array([len(a) // 2])),
}


def small_integers(rng, shape):
    """Return values whose sums are exact, with any share of zeros and of empty rows."""
    is_stored = (rng.random(shape) < rng.choice([0, 0.2, 0.6, 1])) & (rng.random((shape[0], 1)) < rng.choice([0.5, 1]))
    return (rng.integers(-4, 5, shape) * is_stored).astype(rng.choice(["float32"] * 3 + ["float64"]))


def result_and_gradients(call, values, stypes):
    arrays = [nd.array(own, dtype=values[0].dtype).tostype(stype) for own, stype in zip(values, stypes, strict=True)]
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = call(*arrays)
    result.backward(nd.arange(result.size, dtype=result.dtype).reshape(result.shape) % 3)
    return result, *(array.grad for array in arrays)


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("name", CALLS)
def test_storage_changes_neither_values_nor_gradients(name, backend):
    rng = np.random.default_rng(0)
    for stypes in [(a, b) for a in ("csr", "row_sparse", "default") for b in ("csr", "row_sparse", "default")][:-1]:
        shape = tuple(rng.integers(1, 20, 2))
        values = small_integers(rng, shape), small_integers(rng, shape)
        with mx.backend(backend):
            found, expected = (result_and_gradients(CALLS[name], values, own) for own in (stypes, ["default"] * 2))
        for array, dense in zip(found, expected, strict=True):
            np.testing.assert_allclose(array.asnumpy(), dense.asnumpy(), rtol=1e-5, atol=1e-5, err_msg=str(stypes))


@pytest.mark.parametrize("seed", range(20))
def test_csr_agrees_with_scipy(seed):
    sparse, rng = pytest.importorskip("scipy.sparse"), np.random.default_rng(seed)
    (rows, columns), count = rng.integers(1, 30, 2), rng.integers(80)
    entries = (
        rng.integers(1, 9, count).astype(np.float32),
        (rng.integers(rows, size=count), rng.integers(columns, size=count)),
    )
    theirs, ours = sparse.csr_matrix(entries, (rows, columns)), nd.sparse.csr_matrix(entries, (rows, columns))
    theirs.sum_duplicates()
    begin, end = sorted(rng.choice(rows + 1, 2, replace=False))
    for found, expected in [
        (ours, theirs),
        (nd.array(theirs.tocsc()), theirs),
        (pickle.loads(pickle.dumps(ours)), theirs),
        (ours.tostype("row_sparse").tostype("csr"), theirs),
        (ours[begin:end], theirs[begin:end]),
        (ours[begin:end, columns // 2 :], theirs[begin:end, columns // 2 :]),
        (ours + ours * ours, theirs + theirs.multiply(theirs)),
    ]:
        assert found.shape == expected.shape
        for name in ("data", "indices", "indptr"):
            assert getattr(found.asscipy(), name).tolist() == getattr(expected, name).tolist()
    right = rng.integers(-4, 5, (columns, 3))
    product = nd.dot(ours, nd.array(right))
    assert product.asnumpy().tolist() == (theirs @ right).tolist()
    assert nd.dot(ours, product, transpose_a=True).asnumpy().tolist() == (theirs.T @ (theirs @ right)).tolist()
