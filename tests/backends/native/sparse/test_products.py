"""The native products with a csr matrix, and Embedding's lookups and gradients."""

import functools
import itertools

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from mxlite._runtime import calls
from tests.ops.sparse.properties import DTYPES, SAMPLES, Sample, check_kernel, check_quickly

# The storage types, `transpose_a` and `transpose_b`.
FORMS = [
    *(("csr", "default", *flips) for flips in itertools.product([False, True], repeat=2)),
    *(("default", "csr", *flips) for flips in itertools.product([False, True], repeat=2)),
    ("csr", "row_sparse", False, False),
    ("csr", "row_sparse", True, False),
]
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: "-".join(map(str, form)))


def product(rng, sample, form, outer, inner, width, forward_stype=None):
    """Return a product in which the csr matrix has `outer` free rows or columns, and its operands."""
    left, right, transpose_a, transpose_b = form
    m, n = (outer, width) if left == "csr" else (width, outer)
    lhs = sample.array(rng, left, (inner, m) if transpose_a else (m, inner))
    rhs = sample.array(rng, right, (n, inner) if transpose_b else (inner, n))
    return lambda lhs, rhs, **out: nd.dot(lhs, rhs, transpose_a, transpose_b, forward_stype, **out), [lhs, rhs]


def kernel_of(form, forward_stype=None):
    return "compress" if form == ("default", "csr", False, True) and forward_stype is None else "csr_product"


@every_form
@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_small_products(form, sample):
    rng = np.random.default_rng(0)
    for extents in (1, 1, 1), (40, 70, 1), (300, 2, 1), rng.integers(2, 40, 3).tolist():
        for stype in None, "default":
            check_quickly(kernel_of(form, stype), *product(rng, sample, form, *extents, stype), sample.is_finite)


@every_form
def test_products_on_threads(form):
    check_kernel(kernel_of(form), *product(np.random.default_rng(1), Sample(0.3, "float32"), form, 150, 130, 100))


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("forward_stype", [None, "default"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_products_with_a_vector_on_threads(transpose_a, forward_stype, dtype):
    form, rng = ("csr", "default", transpose_a, False), np.random.default_rng(2)
    check_kernel("csr_product", *product(rng, Sample(0.5, dtype), form, 600, 500, 1, forward_stype))


@pytest.mark.parametrize("shape", [(3, 40000), (30000, 3)], ids=str)
@pytest.mark.parametrize("width", [1, 3])
def test_transposed_products_with_long_and_short_rows(shape, width):
    form, rng = ("csr", "default", True, False), np.random.default_rng(2)
    check_kernel("csr_product", *product(rng, Sample(0.6, "float32"), form, shape[1], shape[0], width))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_whose_terms_vanish_is_still_stored(dtype):
    tiny = np.finfo(dtype).tiny
    values = np.array([-0.0, -tiny, 1, -1.5 * tiny, -1, tiny], dtype)
    matrix = nd.sparse.csr_matrix((values, [0, 1, 3, 4, 3, 4], [0, 2, 4, 6]), (3, 6))
    with mx.backend("loops"), mx.on_fallback("raise"):
        result = nd.dot(matrix, nd.array([[tiny], [1], [1]], dtype=dtype), transpose_a=True)
    assert result.indices.asnumpy().tolist() == [0, 1, 3, 4]
    assert np.abs(result.asnumpy()).max() < tiny


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("sample", [Sample(0.4, "float64"), Sample(0.4, "float32", is_finite=False)], ids=str)
def test_panels_of_every_width(transpose_a, sample):
    form, rng = ("csr", "default", transpose_a, False), np.random.default_rng(3)
    for extents in (9, 11, 64), (9, 11, 383), (200, 11, 383):  # Short rows and long ones have their own loops.
        check_kernel("csr_product", *product(rng, sample, form, *extents), sample.is_finite)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("free", [(), (2, 3)])
def test_dense_operands_of_other_ranks(flip, free):
    rng, sample = np.random.default_rng(4), Sample(0.4, "float32")
    matrix = sample.array(rng, "csr", (7, 7))
    first, last = sample.array(rng, "default", (7, *free)), sample.array(rng, "default", (*free, 7))
    check_quickly("csr_product", functools.partial(nd.dot, transpose_a=flip), [matrix, first])
    check_quickly("csr_product", functools.partial(nd.dot, transpose_a=flip, transpose_b=True), [matrix, last])
    check_quickly("csr_product", functools.partial(nd.dot, transpose_b=flip), [last, matrix])
    check_quickly("csr_product", functools.partial(nd.dot, transpose_a=True, transpose_b=flip), [first, matrix])


@every_form
@pytest.mark.parametrize("position", [0, 1])
def test_an_operand_may_be_the_destination(form, position):
    multiply, operands = product(np.random.default_rng(5), Sample(0.4, "float32"), form, 12, 12, 12)

    def overwrite(*operands):
        copies = [operand.copy() for operand in operands]
        return multiply(*copies, out=copies[position])

    check_quickly(kernel_of(form), overwrite, operands)


def test_a_product_with_very_many_features_costs_only_what_is_stored():
    matrix = nd.sparse.csr_matrix(([1, 2, 3], [5, 2**40, 5], [0, 2, 3]), (2, 2**41))
    with mx.backend("loops"), mx.on_fallback("raise"):
        gradient = nd.dot(matrix, nd.array([[1], [10]]), transpose_a=True)
        assert nd.dot(matrix, gradient).asnumpy().tolist() == [[35], [93]]
    assert (gradient.indices.asnumpy().tolist(), gradient.data.asnumpy().tolist()) == ([5, 2**40], [[31], [2]])


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("form", [("csr", "default", True, False), ("default", "csr", False, False)], ids=str)
def test_a_sparse_product_takes_a_gradient_of_its_own_storage_type(backend, form):
    rng, sample = np.random.default_rng(6), Sample(0.4, "float64")
    multiply, operands = product(rng, sample, form, 6, 5, 4)
    position, result = form.index("default"), multiply(*operands)
    head = sample.array(rng, result.stype, result.shape)

    def gradient(operands, head):
        operands[position].attach_grad()
        with mx.backend(backend):
            with autograd.record():
                result = multiply(*operands)
            result.backward(head)
        return operands[position].grad.asnumpy()

    expected = gradient([operand.tostype("default") for operand in operands], head.tostype("default"))
    np.testing.assert_allclose(gradient(operands, head), expected, atol=1e-13)


def indices(rng, shape, rows, dtype):
    """Some lie outside the table."""
    values = rng.uniform(-2, rows + 2, shape)
    if dtype.startswith("float") and values.size > 4:
        values.flat[:3] = np.inf, -np.inf, 1e30
    return nd.array(values, dtype=dtype)


def lookups(rng, sample, shape, rows, width, index_dtype):
    """Yield the arguments of a check of the lookup, and then of its gradient."""
    data, table = indices(rng, shape, rows, index_dtype), sample.array(rng, "row_sparse", (rows, width))
    yield "lookup", lambda table: nd.Embedding(data, table, rows, width), [table]
    head = sample.array(rng, "default", (*shape, width))
    yield "lookup_backward", lambda head: calls._backward_SparseEmbedding(head, data, extent=rows), [head]


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
@pytest.mark.parametrize("index_dtype", [*DTYPES, "int32", "int64"])
def test_lookups(sample, index_dtype):
    rng = np.random.default_rng(7)
    for extents in ((1,), 1, 1), ((4, 5), 9, 1), ((30,), 20, 7), ((3, 7), 5000, 3):
        for arguments in lookups(rng, sample, *extents, index_dtype):
            check_quickly(*arguments)


@pytest.mark.parametrize(("count", "rows", "width"), [(3000, 500, 100), (40000, 900, 1)])
def test_lookups_on_threads(count, rows, width):
    for arguments in lookups(np.random.default_rng(8), Sample(0.4, "float32"), (count,), rows, width, "float32"):
        check_kernel(*arguments)


@pytest.mark.parametrize("request_", ["write", "add"])
def test_the_gradient_of_an_embedding_is_the_dense_one(request_):
    rng = np.random.default_rng(9)
    table, batches = Sample(1, "float32").array(rng, "default", (50, 4)), [indices(rng, 9, 50, "int32") for _ in "ab"]

    def gradient(stype):
        table.attach_grad(request_, stype)
        for data in batches:
            with autograd.record():
                rows = nd.Embedding(data, table, 50, 4, sparse_grad=stype == "row_sparse")
            rows.backward(rows.detach())
        return table.grad

    expected = gradient("default").asnumpy()
    check_quickly("lookup_backward", lambda: gradient("row_sparse"), [])
    np.testing.assert_allclose(table.grad.asnumpy(), expected, rtol=1e-6)
