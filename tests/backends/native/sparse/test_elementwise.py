"""The native conversions, elementwise operators and sums of sparse arrays."""

import functools
import itertools

import numpy as np
import pytest

import mxlite as mx
from mxlite import _core, nd
from mxlite._ops.family import members
from mxlite._ops.pointwise.elementwise import Binary, Unary, WithScalar
from mxlite._runtime import Spec, calls, function
from tests.ops.sparse.properties import DTYPES, SAMPLES, Sample, check_kernel, check_quickly

STYPES = ["csr", "row_sparse"]
SHAPES = {"csr": [(1, 1), (9, 1), (1, 9), (70, 23)], "row_sparse": [(1, 1), (200,), (150, 5), (9, 2, 3)]}
LARGE = [("csr", (500, 400)), ("row_sparse", (2000, 101)), ("row_sparse", (100000,))]
every_stype, every_sample = (
    pytest.mark.parametrize("stype", STYPES),
    pytest.mark.parametrize("sample", SAMPLES, ids=str),
)


def sparse_result(definition, *stypes, **attributes):
    op = definition(**attributes)
    specs = [Spec((2, 2), np.dtype(np.float32)).in_stype(stype) for stype in stypes]
    return op.infer_stype(*specs) in STYPES


def conversions(rng, sample, stype, shape):
    """Yield the arguments of checks, as the generators below do."""
    array = sample.array(rng, stype, shape)
    yield "densify", lambda array: array.tostype("default"), [array]
    yield "compress", lambda array: array.tostype(stype), [array.tostype("default")]
    yield "share", lambda array: array.copy(), [array]


def arithmetic(rng, sample, stype, shape):
    arrays, dense = [sample.array(rng, stype, shape) for _ in range(4)], sample.array(rng, "default", shape)
    yield "stored:square", nd.square, arrays[:1]
    yield "stored:multiply", lambda array: array * 2.5, arrays[:1]
    yield "merge:subtract", nd.elemwise_sub, arrays[:2]
    yield "merge:multiply", nd.elemwise_mul, [arrays[0], Sample(0.1, sample.dtype).array(rng, stype, shape)]
    yield "stored:multiply", nd.elemwise_mul, [dense, arrays[0]], sample.is_finite
    yield "stored:multiply", nd.elemwise_mul, [arrays[0], dense], sample.is_finite
    if stype == "row_sparse":
        yield "merge:add", nd.add_n, arrays


def sums(rng, sample, stype, shape):
    arrays = [sample.array(rng, stype, shape)]
    for axis in None, 0, tuple(range(1, len(shape))) or -1:
        yield "stored:sum", functools.partial(nd.sum, axis=axis), arrays
        yield "stored:_square_sum", functools.partial(calls._square_sum, axis=axis, keepdims=True), arrays


@every_stype
@every_sample
@pytest.mark.parametrize("checks", [conversions, arithmetic, sums])
def test_small_arrays(checks, sample, stype):
    rng = np.random.default_rng(0)
    for shape in SHAPES[stype]:
        for arguments in checks(rng, sample, stype, shape):
            check_quickly(*arguments)


@pytest.mark.parametrize(("stype", "shape"), LARGE, ids=str)
@pytest.mark.parametrize("checks", [conversions, arithmetic, sums])
def test_on_threads(checks, stype, shape):
    for arguments in checks(np.random.default_rng(1), Sample(0.5, "float32"), stype, shape):
        check_kernel(*arguments)


@every_stype
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_function_with_a_sparse_result(stype, dtype):
    rng, sample = np.random.default_rng(2), Sample(0.5, dtype, is_finite=False)
    lhs, rhs = (sample.array(rng, stype, (12, 5)) for _ in range(2))

    def served(name):
        return _core.pointwise.has_function(name, np.dtype(dtype))

    for op in members(Unary, served):
        if sparse_result(op, stype):
            check_quickly(f"stored:{op.function}", function(op), [lhs])
    for op in members(WithScalar, served):
        for scalar in -0.5, 0, 2:
            if sparse_result(op, stype, scalar=scalar):
                like_dense = (op.function, scalar) != ("divide", 0)
                check_quickly(
                    f"stored:{op.function}", functools.partial(function(op), scalar=scalar), [lhs], like_dense
                )
    for op in members(Binary, served):
        if sparse_result(op, stype, stype):
            check_quickly(f"merge:{op.function}", function(op), [lhs, rhs])
    check_quickly("stored:clip", lambda array: array.clip(-0.5, 0.25), [lhs])


@every_sample
@pytest.mark.parametrize("shape", [(1,), (6,), (1, 6), (9, 1), (9, 6)], ids=str)
def test_scaling_a_csr_matrix(sample, shape):
    rng = np.random.default_rng(3)
    arrays = [sample.array(rng, "csr", (9, 6)), nd.array(rng.uniform(1, 2, shape), dtype=sample.dtype)]
    check_quickly("stored:multiply", nd.broadcast_mul, arrays)
    check_quickly("stored:divide", nd.broadcast_div, arrays)


@every_stype
@every_sample
def test_dense_results(stype, sample):
    rng = np.random.default_rng(4)
    array, dense, row = (sample.array(rng, *kind) for kind in [(stype, (9, 6)), ("default", (9, 6)), ("default", (6,))])
    check_quickly("subtract", nd.elemwise_sub, [dense, array])
    check_quickly("add", nd.broadcast_add, [array, row])
    check_quickly("add", lambda array: array + 2, [array])
    check_quickly("add_n", nd.add_n, [array, dense, array])


@every_stype
@every_sample
def test_means_and_norms(stype, sample):
    arrays = [sample.array(np.random.default_rng(5), stype, (30, 7))]
    for axis, keepdims in itertools.product([None, 0, 1], [False, True]):
        check_quickly("stored:mean", functools.partial(nd.mean, axis=axis, keepdims=keepdims), arrays)
        for order in 1, 2:
            check_quickly("stored:norm", functools.partial(nd.norm, ord=order, axis=axis, keepdims=keepdims), arrays)


@every_stype
@pytest.mark.parametrize("other", ["default", "same"])
@pytest.mark.parametrize("position", [0, 1])
def test_an_operand_may_be_the_destination(stype, other, position):
    rng, sample = np.random.default_rng(6), Sample(0.5, "float32")
    operands = [sample.array(rng, kind, (20, 6)) for kind in (stype, stype if other == "same" else other)]

    def overwrite(operator, *operands):
        copies = [operand.copy() for operand in operands]
        return operator(*copies, out=copies[position])

    for operator, name in (nd.elemwise_mul, "multiply"), (nd.elemwise_sub, "subtract"):
        kernel = f"merge:{name}" if other == "same" else "stored:multiply" if name == "multiply" else name
        check_quickly(kernel, functools.partial(overwrite, operator), operands)
    check_quickly("merge:add", lambda array: nd.elemwise_add(own := array.copy(), own, out=own), operands[:1])
    check_quickly("stored:square", lambda array: nd.square(own := array.copy(), out=own), operands[:1])


@every_stype
@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_other_dtypes_go_to_the_sparse_reference(stype, dtype):
    array = nd.array([[0, 2], [0, 0]], dtype=dtype).tostype(stype)
    with mx.backend("loops"), mx.profile() as profile:
        result = array + array
    (event,) = profile.events
    assert event.kernel == "sparse_reference"
    assert f"no sparse loop for {dtype}" in event.reason
    assert (result.stype, result.asnumpy().tolist()) == (stype, [[0, 4], [0, 0]])
