"""Elements, short rows and selections, which the core serves without a route for each shape."""

import copy
import itertools
import operator
import pickle
import warnings

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, extend, nd, np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le eq ne gt ge"
PYTHON_NUMBERS = [0, 1, -3, 7, 63, 200, 2**24 + 1, 2**53 + 1, -(2**63), 2**64, 0.0, 0.1, -2.5, 1e-42, 1e200, numpy.nan]


def edge_values(dtype):
    if dtype in FLOATS:
        info = numpy.finfo(dtype)
        return numpy.array([0, -0.0, 0.1, -3, 2**24, info.max, info.tiny, numpy.inf, numpy.nan], dtype)
    info = numpy.iinfo(dtype)
    return numpy.array([0, 1, 7, max(info.min, -3), info.min, info.max], dtype)


def outcome(function, *operands):
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError) as error:
        return type(error)
    return result.dtype, "nan" if result != result else result.tobytes()


@pytest.mark.parametrize("errors", ["raise", "ignore"])
@pytest.mark.parametrize("name", OPERATORS.split())
def test_scalars_give_the_bits_and_errors_of_numpys(name, errors):
    function = getattr(operator, name)
    scalars = [(np.array(value)[()], value) for dtype in INTEGERS + FLOATS for value in edge_values(dtype)]
    others = scalars + [(number, number) for number in PYTHON_NUMBERS] + [(each, each) for _, each in scalars[::5]]
    with numpy.errstate(all=errors):
        for (a, numpys_a), (b, numpys_b) in itertools.product(scalars, others):
            assert outcome(function, a, b) == outcome(function, numpys_a, numpys_b), (a, b)
        for (a, numpys_a), b in itertools.product(scalars, PYTHON_NUMBERS):
            assert outcome(function, b, a) == outcome(function, b, numpys_a), (b, a)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_unary_operators_and_truth_of_scalars(dtype):
    with numpy.errstate(all="raise"):
        for ours, numpys in zip(np.array(edge_values(dtype)), edge_values(dtype), strict=True):
            assert bool(ours) == bool(numpys)
            for function in operator.neg, operator.abs, operator.invert:
                assert outcome(function, ours) == outcome(function, numpys)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool", "float16", "complex128"])
@pytest.mark.parametrize("key", [(1, -1), (1, slice(1, None)), (slice(None), 2)], ids=str)
def test_a_number_is_assigned_as_in_numpy(dtype, key):
    def assign(array, value):
        array.T[key] = value
        return numpy.asarray(array).view("uint8").astype("int64").cumsum().sum()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for value in [*PYTHON_NUMBERS, numpy.ones((), dtype)[()]]:
            results = []
            for library in np, numpy:
                try:
                    results.append(outcome(assign, library.zeros((3, 4), dtype), value))
                except RuntimeWarning:
                    results.append(RuntimeWarning)
            assert results[0] == results[1], value


ROW_STATEMENTS = """
    z = x[0, :k] + x[1, :k]; z = 2 - x[:k, 3]; z = x[:k, 1] / x[2, 3]; z = x[2, 3] ** x[1, :k][::-1]
    z = np.exp(x[:k, 0]); z = np.maximum(1, x[0, :k]); z = np.tanh(x[k, k]); z = x[:k] * x[1:k + 1]; z = -x[0, :k]
    x[0, :k] += x[0, 1:k + 1]; x[0, 1:k + 1] -= x[0, :k]; x[0, :k] *= x[0, :k][::-1]; x[:k, 2] /= x[1, :k]
    x[0, :k] -= x[0, 1, ...]; x[0, :k] += np.broadcast_to(x[0, :1], k); np.subtract(x[:k, 0], x[1, :k], out=x[1, :k])
    x[0, 1:k + 1] = x[0, :k]; x[:k, 1] = x[1, :k]; x[0, :k] = x[0, :k][::-1]; x[:k, 1] = 0.1; x[0, :k] = x[0, 1, ...]
    z = x[0, :k] @ x[:k, 1]; z = np.dot(x[0, :k][::-1], x[1, :k]); z = x[1, :k] ** 0.5
"""


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("statement", [text.strip() for text in ROW_STATEMENTS.strip().replace("\n", ";").split(";")])
def test_rows_give_what_their_routes_give(statement, dtype):
    values = numpy.random.default_rng(0).uniform(0.5, 2, (40, 40)).astype(dtype)

    def run(library, k):
        names = {"np": library, "x": library.array(values), "k": k, "z": 0}
        before = mx.stats()["fallbacks"]
        exec(statement, names)
        return numpy.asarray(names["x"]), numpy.asarray(names["z"]), mx.stats()["fallbacks"] - before

    run(np, 5)
    for k in 0, 1, 2, 17, 39:
        found = run(np, k)
        with mx.profile():
            routed = run(np, k)
        for ours, by_route, numpys in zip(found[:2], routed, run(numpy, k), strict=False):
            numpy.testing.assert_array_equal(ours, by_route, strict=True)
            numpy.testing.assert_allclose(ours, numpys, rtol=1e-5, atol=1e-6)
        assert k == 0 or found[2] == routed[2]


@pytest.mark.parametrize("library", [np, nd])
def test_new_lengths_need_no_routes(library):
    x, y = library.ones(300, dtype="float64"), library.zeros(300, dtype="float64")

    def step(k):
        y[:k] += 2 * x[:k]
        x[:k] = 1

    step(300)
    before = mx.stats()
    for k in range(1, 300):
        step(k)
    after = mx.stats()
    assert (after["plans"], after["plan_misses"]) == (before["plans"], before["plan_misses"])
    assert after["plan_hits"] - before["plan_hits"] == 3 * 299
    assert y.asnumpy().tolist() == list(range(600, 0, -2))


def test_a_kernel_that_is_added_later_gets_short_rows():
    x, seen = nd.ones(3), []
    for _ in range(2):
        x + x

    @extend.kernel("broadcast_add", backend="loops", priority=9)
    def spy(op, call):
        seen.append(call.inputs[0].shape)
        return extend.Decline("it only looks")

    try:
        for k in 1, 2, 3:
            x[:k] + x[:k]
    finally:
        extend.remove_kernel(spy)
    assert seen == [(1,), (2,), (3,)]


@pytest.mark.parametrize("write", ["x[1] = 5.0", "x[:2] = 5.0", "x += 1"])
def test_a_write_outdates_what_the_tape_saved(write):
    for _ in range(2):
        x = np.ones(3)
        x.attach_grad()
        with autograd.record():
            y = (x * x).sum()
        exec(write, {"x": x})
        with pytest.raises(mx.MXNetError):
            y.backward()


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex128"])
def test_selections(dtype):
    generator = numpy.random.default_rng(0)
    values = generator.integers(0, 3, (7, 5, 3)).astype(dtype)
    masks = [generator.random(values.shape[:rank]) < share for rank in (1, 2, 3) for share in (0, 0.5, 1)]
    masks.append(generator.integers(0, 3, values.shape).astype("uint8").view(bool))
    positions = [numpy.array([[6, 0], [-7, 2]]), numpy.array([3, 3], "uint32"), numpy.array([], "int32")]
    for key in masks + positions:
        ours, numpys = np.array(values), values.copy()
        numpy.testing.assert_array_equal(ours[np.asarray(key)].asnumpy(), numpys[key], strict=True)
        ours[np.asarray(key)] = numpys[key] = values.dtype.type(7)
        numpy.testing.assert_array_equal(ours.asnumpy(), numpys)


@pytest.mark.parametrize("key", [[0, 3], [-4], [True, False], [[True] * 3], [0.0]], ids=str)
def test_a_selection_that_does_not_fit_is_refused(key):
    with pytest.raises(IndexError):
        np.ones(3)[np.array(key)]


@pytest.mark.parametrize("size", [3, 100_000])
def test_the_tape_keeps_what_a_mask_overwrites(size):
    x, factor = np.ones(size), np.full(size, 2.0)
    x.attach_grad()
    with autograd.record():
        y = x * factor
    factor[factor > 0] = 5.0
    y.backward()
    assert (x.grad == 2).all() and (factor == 5).all()


def test_an_empty_row_is_a_fallback_every_time():
    empty = nd.ones((0, 2))
    for _ in range(2):
        with mx.on_fallback("raise"), pytest.raises(mx.FallbackError):
            empty + 1


def test_a_mask_may_overlap_what_it_selects():
    x = np.array([True, False, False, False])
    x[1:][x[:-1]] = np.True_
    expected = numpy.array([True, False, False, False])
    expected[1:][expected[:-1]] = True
    assert x.tolist() == expected.tolist()


def test_an_iterator_sees_writes_and_can_be_copied():
    x = np.arange(4)
    items = iter(x)
    assert next(items) == 0
    x[1] = 9
    assert list(copy.copy(items)) == list(pickle.loads(pickle.dumps(items))) == list(items) == [9, 2, 3]
    assert next(items, None) is None
