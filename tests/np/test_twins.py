"""A ufunc of np is an operator of the registry, so it runs, fuses and has a gradient as that operator does."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxlite as mx
from mxlite import autograd, nd, np
from mxlite._ops.pointwise.elementwise import FORMS
from mxlite._ops.pointwise.numpy_only import ROWS
from mxlite._runtime import find_operator, function, operators
from tests.ops.pointwise.cases import CASES
from tests.processes import output_of

# Each takes the operands from two arrays, and gives the operator's arguments.
OPERANDS = {
    "arrays": (lambda a, b: (a, b), lambda a, b: (a, b)),
    "scalar_second": (lambda a, b: (a, 0.75), lambda a, b: (a, 0.75)),
    "scalar_first": (lambda a, b: (0.75, a), lambda a, b: (a, 0.75)),
}
CALLS = [
    pytest.param(ufunc, form, id=f"{ufunc.__name__}-{form}")
    for ufunc in ROWS
    for form in list(OPERANDS)[: 1 if ufunc.nin == 1 else 3]
    if any(types.startswith("f" * ufunc.nin) for types in ufunc.types)
]


def twins(ufunc, form):
    """Return the ufunc and its operator, each as a function, its arguments from two arrays, and its kind of array."""
    forms, (spelled, direct) = FORMS[ROWS[ufunc].name], OPERANDS[form]
    return [
        (getattr(np, ufunc.__name__), lambda *arrays: spelled(*arrays)[: ufunc.nin], np),
        (function(forms.get(form) or forms["scalar_second"]), lambda *arrays: direct(*arrays)[: ufunc.nin], nd),
    ]


def samples(ufunc, dialect, *shapes):
    domain = getattr(CASES.get(ROWS[ufunc].name), "domain", (0.2, 2))
    rng = numpy.random.default_rng(0)
    return [dialect.array(rng.uniform(*domain, shape), dtype="float32") for shape in shapes]


@pytest.mark.parametrize(("ufunc", "form"), CALLS)
def test_a_ufunc_explains_itself_as_its_operator(ufunc, form):
    ours, theirs = (
        mx.explain(call, *arguments(*samples(ufunc, dialect, (3, 4), (4,))))
        for call, arguments, dialect in twins(ufunc, form)
    )
    assert (ours.op, ours.outputs) == (theirs.op, theirs.outputs)
    assert ours.candidates == theirs.candidates or ours.conversions  # NumPy casts a logical function's operands.
    if form == "arrays":
        assert getattr(np, ufunc.__name__)._definition is find_operator(ours.op)


@pytest.mark.parametrize(("ufunc", "form"), [call for call in CALLS if ROWS[call.values[0]].derivatives])
def test_a_ufunc_has_the_gradient_of_its_operator(ufunc, form):
    found = []
    for call, arguments, dialect in twins(ufunc, form):
        arrays = samples(ufunc, dialect, (3, 4), (4,))
        for array in arrays:
            array.attach_grad()
        with autograd.record():
            result = call(*arguments(*arrays))
        result.backward()
        found.append([result.asnumpy(), *(array.grad.asnumpy() for array in arrays)])
    is_flat = ufunc is numpy.heaviside or (ufunc in (numpy.copysign, numpy.nextafter) and form == "scalar_first")
    assert found[0][1].any() != is_flat
    for ours, theirs in zip(*found, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("ufunc", "form"), CALLS)
def test_a_ufunc_fuses_as_its_operator(ufunc, form):
    found = []
    for call, arguments, dialect in twins(ufunc, form):
        x, w, b = samples(ufunc, dialect, (128, 128), (128, 128), (128,))
        with mx.backend("loops"), mx.profile() as profile:
            call(*arguments(x @ w, b)).wait_to_read()
        found.append([(event.op, event.kernel) for event in profile.events])
    assert found[0] == found[1]
    if ufunc in (numpy.add, numpy.multiply):
        assert len(found[0]) == 1


def test_mixed_dtypes_are_cast_for_the_native_kernel():
    x, i = np.ones(5, "float32"), np.arange(5, dtype="int32")
    with mx.backend("loops"), mx.check_kernels():
        said = mx.explain(np.add, x, i)
        assert (i / i[::-1][1:2]).tolist() == [0, 1 / 3, 2 / 3, 1, 4 / 3]
    assert (said.op, said.backend, len(said.conversions)) == ("broadcast_add", "loops", 2)


def test_a_cast_operand_gets_its_gradient_in_its_own_dtype():
    x, y = np.array([[1, 2]], "float32"), np.array([[3.0], [4.0]])
    x.attach_grad()
    with autograd.record():
        result = (x * np.array([True, False]) * np.array([2, 2], "int16")) @ y
    result.backward()
    assert (result.dtype, x.grad.dtype, x.grad.tolist()) == ("float64", "float32", [[6, 0]])


def test_numpys_meaning_holds_where_the_dtype_is_not_one_of_nds():
    truths, half = np.ones(40, bool), np.full(3, 1e4, "float16")
    assert_array_equal((truths + truths).asnumpy().view("uint8"), 1)
    assert abs(np.array([3 + 4j], "complex64")).tolist() == [5]
    assert (half * 1e-8).tolist() == [0] * 3  # nd keeps such a number as it is.


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("extents", [(3, 4, 5), (1, 4, 5), (3, 1, 5), (3, 4, 1)], ids=str)
@pytest.mark.parametrize(("product", "batch"), [(nd.dot, ()), (nd.batch_dot, (2,))])
def test_nds_products_use_numpys_loop(product, batch, extents, transpose_a, transpose_b):
    rng = numpy.random.default_rng(0)
    a, b = rng.random(batch + extents[:2]), rng.random(batch + extents[1:])
    stored = (nd.array(x.mT if flips else x, dtype="float64") for x, flips in [(a, transpose_a), (b, transpose_b)])
    with mx.profile() as profile:
        result = product(*stored, transpose_a, transpose_b)
    assert profile.events[-1].kernel == "inner_loop"
    assert_allclose(result.asnumpy(), a @ b, rtol=1e-14)


def test_nds_functions_use_numpys_loop():
    assert mx.explain(nd.tan, nd.ones(3, dtype="float64")).kernel == "inner_loop"


def test_numpys_own_operators_are_found_without_np_and_are_in_no_namespace():
    script = "import mxlite as mx; x = mx.nd.ones(2); print(mx.explain('np.logaddexp', x, x).kernel)"
    assert output_of(script).strip() == "inner_loop"
    assert not [definition for definition in operators() if "." in definition.name]
