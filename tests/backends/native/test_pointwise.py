"""The native elementwise and copying loops: accuracy, special values, tails, broadcasts, strides and casts."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_array_equal

import mxlite as mx
from mxlite import nd
from mxlite._backends.native.movement import copies
from mxlite._backends.native.pointwise import nests, sweep
from mxlite._ops import arithmetic
from mxlite._ops.pointwise import special
from mxlite._runtime import DTYPES, Spec, find_operator, function
from mxlite._runtime.spec import LAYOUT_NAMES
from tests.backends.machine import ISAS, machine

NUMBERS = ["float32", "float64", "int8", "uint8", "int32", "int64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, -0.5, 1.5, -2.5, 0.49999997, 1e-45, -1e-40, 3.4e38]

seeded = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@pytest.fixture(params=ISAS, autouse=True)
def isa(request):
    with machine(request.param, mx.get_num_threads()), mx.backend("loops"), np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[1, 2, 5], ids="{}-threads".format)
def threads(request, monkeypatch):
    """Share out even the smallest work."""
    if request.param > 1:
        monkeypatch.setattr(sweep, "WORK_PER_THREAD", 1)
    before = mx.get_num_threads()
    mx.set_num_threads(request.param)
    yield
    mx.set_num_threads(before)


@contextlib.contextmanager
def natively():
    before = mx.stats()["fallbacks"]
    yield
    assert mx.stats()["fallbacks"] == before


def array(values, layout="dense"):
    dense = nd.array(values, dtype=values.dtype)
    return dense if layout == "dense" else dense.to_layout(layout)


def sample(shape, dtype="float32", seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 40).astype(np.int32).astype(dtype)


def edge_values(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array([*SPECIAL, 3, -7, 100.25], dtype)
    if np.dtype(dtype).kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array([0, 1, -1, 2, -2, 3, -7, 100, limits.min, limits.min + 1, ~limits.min]).astype(dtype)


def assert_matches_reference(name, *values, layouts=None, **attributes):
    definition = find_operator(name)
    expected = definition(**attributes).reference(*values)
    arrays = [array(one, layout) for one, layout in zip(values, layouts or ["dense"] * len(values), strict=True)]
    with natively():
        result = function(definition)(*arrays, **attributes)
    assert_array_equal(result.asnumpy(), np.asarray(expected).astype(result.dtype), strict=True, err_msg=name)
    return result


TRANSCENDENTALS = {
    "exp": (nd.exp, np.exp),
    "expm1": (nd.expm1, np.expm1),
    "log": (nd.log, np.log),
    "log1p": (nd.log1p, np.log1p),
    "tanh": (nd.tanh, np.tanh),
    "sigmoid": (nd.sigmoid, arithmetic.sigmoid),
    "erf": (nd.erf, special.erf),
    "softrelu": (lambda x: nd.Activation(x, act_type="softrelu"), lambda x: np.logaddexp(x, 0)),
    "gelu": (lambda x: nd.LeakyReLU(x, act_type="gelu"), special.gelu),
    "elu": (lambda x: nd.LeakyReLU(x, act_type="elu", slope=0.5), lambda x: np.where(x > 0, x, np.expm1(x) / 2)),
    "rcbrt": (nd.rcbrt, lambda x: 1 / np.cbrt(x)),
    **{name: (getattr(nd, name), getattr(np, name)) for name in ["log2", "log10", "cbrt", "degrees", "radians"]},
    **{
        name: (getattr(nd, name), getattr(np, name))
        for name in ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh"]
    },
}


def assert_within_ulp(result, expected, limit):
    """Compare with values of a wider dtype. NaN, infinities and the signs of zeros must be the same."""
    rounded = expected.astype(result.dtype)
    finite = np.isfinite(rounded)
    assert_array_equal(result[~finite], rounded[~finite])
    assert_array_equal(np.signbit(result[rounded == 0]), np.signbit(rounded[rounded == 0]))
    assert (np.abs(result - expected) / np.spacing(np.abs(rounded)))[finite].max() <= limit


@pytest.mark.parametrize("name", TRANSCENDENTALS)
def test_transcendentals_are_within_4_ulp(name):
    ours, exact = TRANSCENDENTALS[name]
    every_binade = np.arange(0, 2**32, 30011).astype(np.uint32).view(np.float32)
    overflow = [88.72283, 88.72284, 89.41598, 89.41599, -87.4, -103.9, -104.1]
    quarter_turns = np.arange(0, 90_000, 7) * (np.pi / 2)
    x = np.concatenate([every_binade, np.linspace(-16, 16, 100_001), SPECIAL, overflow, quarter_turns], dtype="f4")
    with natively():
        result = ours(array(x)).asnumpy()
    assert_within_ulp(result, exact(x.astype(np.float64)), 4)


def wider(values):
    if values.dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this machine has no dtype wider than float64")
    return values.astype(np.float64 if values.dtype == np.float32 else np.longdouble)


def any_floats(dtype, count, seed=0):
    """Half have random bits, and so any exponent. The others are ordinary."""
    rng = np.random.default_rng(seed)
    wild = np.frombuffer(rng.bytes(count // 2 * np.dtype(dtype).itemsize), dtype)
    return np.concatenate([wild, rng.uniform(-3, 3, count // 2), SPECIAL], dtype=dtype)


@pytest.mark.parametrize(
    ("name", "limit"), [("exp", 1), ("log", 1), ("sin", 1.2), ("cos", 1.2), ("tanh", 1.5), ("sigmoid", 2.5)]
)
def test_float64_transcendentals(name, limit):
    ours, exact = TRANSCENDENTALS[name]
    edges = [709.782712893384, 709.7827128933841, -745.13, -745.14, -1418.1, 5e-324, 45.553093477052]
    quarter_turns = np.arange(0, 700_000, 233) * (np.pi / 2)
    x = np.concatenate([any_floats("float64", 8000), np.linspace(-750, 750, 3001), edges, quarter_turns])
    with natively():
        result = ours(array(x)).asnumpy()
    assert_within_ulp(result, exact(wider(x)), limit)


def test_results_that_a_float_can_hold_are_exact():
    whole = np.arange(-255, 256, dtype="float32")
    assert_array_equal(nd.cbrt(array(whole**3)).asnumpy(), whole)
    assert_array_equal(nd.log2(array(np.exp2(np.arange(-149, 128)).astype("f4"))).asnumpy(), np.arange(-149, 128))
    assert_array_equal(nd.log10(array((10 ** np.arange(11)).astype("f4"))).asnumpy(), np.arange(11))
    for dtype in "float32", "float64":
        base, exponent = (grid.ravel() for grid in np.meshgrid(np.arange(-10, 11), np.arange(8)))
        assert_array_equal((array(base.astype(dtype)) ** array(exponent.astype(dtype))).asnumpy(), base**exponent)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("make", [array, mx.np.array], ids=["nd", "np"])
def test_powers_of_a_number(dtype, make):
    x = any_floats(dtype, 2000)
    for exponent in -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 2.75, math.inf, math.nan:
        with natively():
            result, alone = (make(x) ** exponent).asnumpy(), (make(x[-16:-15]) ** exponent).asnumpy()
        assert_within_ulp(result, np.sqrt(wider(x)) if exponent == 0.5 else np.power(wider(x), exponent), 3)
        assert_array_equal(alone, result[-16:-15])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_of_arrays_are_within_1_ulp(dtype):
    base, reach = np.abs(any_floats(dtype, 8000)), np.finfo(dtype).maxexp * 1.2
    exponent = (np.random.default_rng(0).uniform(-reach, reach, base.size) / np.log2(base)).astype(dtype)
    edges = np.append(edge_values(dtype), np.array([2, -2, 2**24 - 1, -(2**53) + 1, np.finfo(dtype).max], dtype))
    base, exponent = map(np.append, (base, exponent), np.meshgrid(edges, edges))
    with natively():
        result = (array(base) ** array(exponent)).asnumpy()
    assert_within_ulp(result, np.power(wider(base), wider(exponent)), 1)


@pytest.mark.parametrize(("name", "limit"), [("hypot", 1), ("arctan2", 3)])
def test_functions_of_two_sides(name, limit):
    a, b = any_floats("float32", 20_000), any_floats("float32", 20_000, seed=1)
    a, b = map(np.append, (a, b), np.meshgrid(edge_values("float32"), edge_values("float32")))
    with natively():
        result = getattr(mx.np, name)(mx.np.array(a), mx.np.array(b)).asnumpy()
    assert_within_ulp(result, getattr(np, name)(wider(a), wider(b)), limit)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_of_every_width(dtype):
    wild = np.frombuffer(np.random.default_rng(0).bytes(30 * np.dtype(dtype).itemsize), dtype)
    values = np.concatenate([edge_values(dtype), wild, wild >> 4 * wild.itemsize])
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    lhs, rhs = mx.np.array(a).as_nd_ndarray(), mx.np.array(b).as_nd_ndarray()
    binary = [f"broadcast_{name}" for name in ["add", "sub", "mul", "div", "mod", "power", "maximum", "lesser"]]
    for name in ["abs", "sign", "negative", "square", *binary]:
        definition = find_operator(name)
        with natively():
            result = function(definition)(*[lhs, rhs][: len(definition.inputs)])
        expected = definition().reference(*[a, b][: len(definition.inputs)])
        assert_array_equal(result.asnumpy(), expected.astype(dtype), strict=True, err_msg=name)
    with natively():
        cubes, shifted = lhs**3, mx.np.array(a) + 100
    assert_array_equal(cubes.asnumpy(), a**3, strict=True)
    assert_array_equal(shifted.asnumpy(), a + 100, strict=True)
    assert_array_equal(nd.clip(lhs, -3, 50).asnumpy(), a.clip(-3 if a.dtype.kind == "i" else 0, 50))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_binary_functions_on_every_pair_of_edge_values(dtype):
    a, b = (grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    names = "add sub mul div mod maximum minimum equal not_equal greater greater_equal lesser lesser_equal"
    for name in [*names.split(), "logical_and", "logical_or", "logical_xor"]:
        assert_matches_reference(f"broadcast_{name}", a, b)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_unary_functions_on_edge_values(dtype):
    names = "negative square relu logical_not"
    if dtype.startswith("float"):
        names += " abs sign reciprocal sqrt rsqrt floor ceil trunc round rint softsign"
    for name in names.split():
        assert_matches_reference(name, edge_values(dtype))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("scalar", [0, -1, 2.5, 300, -(2**40), 2**62 + 1, math.inf, math.nan])
def test_scalars_wrap_and_bounds_saturate(dtype, scalar):
    x = edge_values(dtype)
    for name in ["_plus_scalar", "_rminus_scalar", "_div_scalar", "_rdiv_scalar", "_rmod_scalar", "_greater_scalar"]:
        assert_matches_reference(name, x, scalar=scalar)
    assert_matches_reference("clip", x, a_min=-3, a_max=scalar)
    assert_matches_reference("clip", x, a_min=scalar, a_max=1000)
    if np.dtype(dtype).kind == "f" or np.iinfo(dtype).min <= scalar <= np.iinfo(dtype).max:
        assert_matches_reference("_full", shape=(5,), value=scalar, dtype=dtype)
    else:
        with pytest.raises(ValueError, match="holds only"):
            nd.full(5, scalar, dtype=dtype)


def test_rectifiers_keep_nan():
    x = array(np.full(37, np.nan, np.float32))
    assert np.isnan(nd.Activation(x, act_type="relu").asnumpy()).all()
    for result in nd.relu(x), nd.clip(x, 0, 1), nd.maximum(x, 0), nd.hard_sigmoid(x), nd.LeakyReLU(x):
        assert np.isnan(result.asnumpy()).all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_in_place_rows_of_every_length_leave_their_neighbours_alone(dtype):
    for count in [*range(1, 70), 127, 128, 129, 257, 300]:
        values = sample(count + 2, dtype)
        whole = array(values)
        row = whole[1 : count + 1]
        with natively():
            row *= 3
            nd.add_n(array(values[2:]), row, row, out=row)
        values[1:-1] = values[2:] + values[1:-1] * 6
        assert_array_equal(whole.asnumpy(), values)


@seeded
@given(mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=4, max_side=19), st.sampled_from(NUMBERS))
def test_any_broadcast(threads, shapes, dtype):
    a, b = (sample(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    assert_matches_reference("broadcast_sub", a, b)


@pytest.mark.parametrize("inner", [2, 3, 4, 7, 8, 9, 33, 511, 512, 2049, 5000])
def test_broadcasts_over_many_blocks(threads, inner):
    rows = 20_000 // inner
    for first, second in [((rows, inner), (inner,)), ((rows, 1), (rows, inner)), ((3, 1, inner), (rows, 1))]:
        assert_matches_reference("broadcast_sub", sample(first), sample(second, seed=1))


images = st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 8, 16, 22, 45]), st.integers(1, 9), st.integers(1, 9))
layouts = st.sampled_from(LAYOUT_NAMES)


@seeded
@given(images, st.lists(st.booleans(), min_size=4, max_size=4), layouts, layouts)
def test_broadcasts_keep_an_opaque_layout(threads, shape, keeps, layout, other_layout):
    other = tuple(extent if keep else 1 for extent, keep in zip(shape, keeps, strict=True))
    result = assert_matches_reference(
        "broadcast_sub", sample(shape), sample(other, seed=1), layouts=[layout, other_layout]
    )
    if layout.startswith("nChw"):
        assert result.layout == layout


@pytest.mark.parametrize("layout", LAYOUT_NAMES)
def test_activations_and_where_on_any_layout(threads, layout):
    x, y = sample((2, 22, 5, 3)), sample((2, 22, 5, 3), seed=1)
    assert_matches_reference("LeakyReLU", x, sample(22), act_type="prelu", layouts=[layout, "dense"])
    assert_matches_reference("hard_sigmoid", x, alpha=1 / 64, layouts=[layout])
    assert_matches_reference("where", x > y, x, y, layouts=["dense", layout, "nhwc"])
    assert_matches_reference("where", np.float32([0, 0.5]), x, y, layouts=["dense", layout, layout])
    assert_matches_reference("add_n", x, y, x, y, x, layouts=["dense", layout, "nhwc", layout, "nChw16c"])


@pytest.mark.parametrize("source", DTYPES, ids=str)
@pytest.mark.parametrize("target", DTYPES, ids=str)
def test_casts_equal_numpys(source, target):
    values = np.concatenate([edge_values(source), sample(100, source)])
    if source.kind == "f" and target.kind in "iu":
        values = values[(values > np.iinfo(target).min - 1) & (values < np.iinfo(target).max)]
    assert_matches_reference("Cast", values, dtype=target)


@pytest.mark.parametrize("source", [*INTEGERS, "bool", "float16", "float32", "float64"])
def test_casts_to_and_from_the_integers_that_only_np_has(source, monkeypatch):
    monkeypatch.setattr(copies, "refuse_dtypes", lambda *_: None)  # Alone, such a cast is left to NumPy.
    for target in [*INTEGERS, "bool", "float16", "float32", "float64"]:
        values = np.concatenate([edge_values(source), sample(100, source)])
        if values.dtype.kind == "f" and target in INTEGERS:
            values = np.append(values, np.array([40_000, 3e9, 1e19], source))
            values = values[(values > np.iinfo(target).min - 1) & (values < np.iinfo(target).max)]
        data, result = (mx.np.array(each).as_nd_ndarray() for each in (values, np.zeros_like(values, target)))
        with natively():
            data.copyto(result)
        assert_array_equal(result.asnumpy(), values.astype(target), strict=True)


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_every_float16_and_every_tie_between_two(wide):
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    assert_matches_reference("Cast", halves, dtype=wide)
    steps = np.append(halves[:0x7C00].astype(wide), np.array(65536, wide))
    ties = (steps[1:] + steps[:-1]) / 2
    values = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values])
    result = array(values).astype("float16").asnumpy()
    assert_array_equal(result.view(np.uint16), values.astype(np.float16).view(np.uint16))


dtypes = st.sampled_from(DTYPES)
shapes = st.lists(st.sampled_from([1, 2, 3, 4, 5, 8, 17, 35, 70]), min_size=1, max_size=4).filter(
    lambda shape: math.prod(shape) < 100_000
)


@seeded
@given(shapes, dtypes, st.data())
def test_any_transpose(threads, shape, dtype, data):
    axes = data.draw(st.permutations(range(len(shape))))
    assert_matches_reference("transpose", sample(shape, dtype), axes=tuple(axes))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_transposes_around_the_size_of_a_tile(dtype):
    for rows in [2, 3, 4, 7, 8, 9, 16, 17, 32, 33, 300]:
        for columns in [2, 3, 5, 8, 16, 31, 130, 1024]:
            assert_matches_reference("transpose", sample((rows, columns), dtype))


@seeded
@given(shapes, dtypes, st.data())
def test_any_strided_read_and_write(threads, shape, dtype, data):
    values = sample(shape, dtype)
    key = tuple(data.draw(st.slices(n).filter(lambda part, n=n: len(range(n)[part]) > 0)) for n in shape)
    ours = array(values)
    part = sample(values[key].shape, dtype, seed=1)
    with natively():
        assert_array_equal(ours[key].asnumpy(), values[key])
        for new in part, part[..., :1], 1:
            ours[key] = new if np.isscalar(new) else array(new)
            values[key] = new
            assert_array_equal(ours.asnumpy(), values)


@seeded
@given(images, layouts, layouts, dtypes, dtypes)
def test_reorders_cast_in_the_same_pass(threads, shape, source_layout, target_layout, source, target):
    values = (sample(shape) % 100).astype(source)
    data, out = array(values, source_layout), array(np.ones(shape, target), target_layout)
    layout = out.layout
    with natively(), mx.profile() as profile:
        data.copyto(out)
    assert [event.reorders <= 1 for event in profile.events] == [True]
    assert out.layout == layout
    assert_array_equal(out.asnumpy(), values.astype(target))


@pytest.mark.parametrize("layout", LAYOUT_NAMES)
def test_rearrangements_of_any_layout(threads, layout):
    x = sample((2, 6, 5, 1))
    assert_matches_reference("transpose", x, axes=(0, 2, 3, 1), layouts=[layout])
    assert_matches_reference("reverse", x, axis=(1, 2), layouts=[layout])
    assert_matches_reference("broadcast_to", x, shape=(2, 6, 5, 11), layouts=[layout])
    assert_matches_reference("Flatten", x, layouts=[layout])
    assert assert_matches_reference("identity", x, layouts=[layout]).layout == layout
    for part, expected in zip(nd.split(array(x, layout), 3), np.split(x, 3, 1), strict=True):
        assert_array_equal(part.asnumpy(), expected)


@seeded
@given(images, st.integers(0, 3), st.lists(st.tuples(st.sampled_from([1, 3, 8, 16]), layouts), min_size=1, max_size=5))
def test_any_join(threads, shape, axis, parts):
    names = [layout for _, layout in parts]
    values = [sample((*shape[:axis], n, *shape[axis + 1 :]), seed=seed) for seed, (n, _) in enumerate(parts)]
    assert_matches_reference("Concat", *values, dim=axis, layouts=names)
    assert_matches_reference("stack", *(sample(shape, seed=i) for i in range(len(parts))), axis=axis, layouts=names)


@pytest.mark.parametrize(("layout", "first"), [("nhwc", 3), ("nChw8c", 8)])
def test_concatenated_channels_keep_their_layout_without_a_reorder(layout, first):
    a, b = array(sample((2, first, 4, 4)), layout), array(sample((2, 5, 4, 4)), layout)
    before = mx.stats()["reorders"]
    assert nd.concat(a, b, dim=1).layout == layout
    assert mx.stats()["reorders"] == before


@pytest.mark.parametrize("channels", [3, 8, 22])
def test_passes_write_each_element_once_and_zero_the_padding(channels):
    blocked = Spec((2, channels, 3), np.dtype("float32")).in_layout("nChw16c")
    values, zeros = [], []
    source = blocked.in_layout("nChw8c")
    copying = sweep.copies(blocked, lambda nest: sweep.array(0, source.dtype, nests.locate(nest, source)))
    for written, passes in (values, copying), (zeros, sweep.padding_passes(blocked)):
        for one in passes:
            (output,) = one.outputs
            written += [output.offset + np.dot(index, output.strides) for index in np.ndindex(one.shape)]
    is_value = (
        np.pad(np.ones(blocked.shape), [(0, 0), (0, -channels % 16), (0, 0)]).reshape(2, -1, 16, 3).swapaxes(2, 3)
    )
    assert_array_equal(sorted(values), np.flatnonzero(is_value))
    assert_array_equal(sorted(zeros), np.flatnonzero(1 - is_value))
