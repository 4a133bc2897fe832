"""Whatever a save accepts, its load reads with equal values. What it cannot hold, it refuses by name."""

import math
import pickle
import struct

import numpy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as shaped

from mxlite import MXNetError, nd, np, recordio, sym
from mxlite.optimizer import _format
from mxlite.symbol._symbol import apply
from tests.backends.kernels.cases import all_cases

DTYPES = list("?bhilBHILefdFD")
REAL = [numpy.dtype(code).type for code in DTYPES[:-2]]
X = sym.var("x")
seeded = settings(
    derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
texts = st.text(st.sampled_from('ab é\0"\t\n\ufeff\udc80𝛑'), max_size=3)


@st.composite
def arrays(draw, dtypes=DTYPES):
    shapes = shaped.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3) | st.just((1,) * 31 + (2,))
    array = np.array(draw(shaped.arrays(st.sampled_from(dtypes), shapes)))
    if array.ndim:
        array = draw(st.sampled_from([array, array.T, array[::-2], np.broadcast_to(array[:1], array.shape)]))
    kind = draw(st.sampled_from(["np", "default", "csr", "row_sparse"]))
    if kind == "np":
        return array
    array = array.as_nd_ndarray()
    return array.tostype(kind) if kind != "default" and array.ndim == 2 and array.dtype in REAL else array


def described(array):
    return array.stype, array.shape, numpy.dtype(array.dtype), array.asnumpy().tobytes()


def is_unicode(text):
    return "\udc80" not in text


@seeded
@given(st.dictionaries(texts | st.just("n" * 70_000), arrays(), min_size=1, max_size=3))
def test_parameter_files(tmp_path, named):
    (path := tmp_path / "a").write_bytes(b"old")
    if all(map(is_unicode, named)) and all(numpy.dtype(array.dtype).kind != "c" for array in named.values()):
        nd.save(path, named)
        loaded = nd.load(path)
        assert list(loaded) == list(named)
        assert list(map(described, loaded.values())) == list(map(described, named.values()))
    else:
        with pytest.raises(MXNetError, match=r"not valid Unicode|cannot hold an array of complex"):
            nd.save(path, named)
        assert path.read_bytes() == b"old"


@pytest.mark.parametrize("dtype", DTYPES)
@settings(seeded, max_examples=8)
@given(data=st.data())
def test_pickles_and_states(dtype, data):
    array = data.draw(arrays([dtype]))
    for copy in (*(pickle.loads(pickle.dumps(array, n)) for n in (2, 5)), _format.decode(_format.encode(array))):
        assert (type(copy), *described(copy)) == (type(array), *described(array))


def test_a_repeated_name_loses_no_array(tmp_path):
    def with_one_name(values):
        nd.save(path := tmp_path / "a", {name: nd.full(1, value) for name, value in zip("ab", values, strict=True)})
        return nd.load_frombuffer(path.read_bytes()[:-1] + b"a")

    assert list(with_one_name([1, 1])) == ["a"]
    with pytest.raises(MXNetError, match="different arrays have the name 'a'"):
        with_one_name([1, 2])


@seeded
@given(texts, texts, st.floats(width=32), st.sampled_from([float, numpy.float32, numpy.float64]))
def test_graphs(name, note, number, kind):
    data = sym.var(name, attr={"note": note})
    graph = sym.Group([data * kind(number), sym.contrib.MultiBoxPrior(data, sizes=(kind(number), 1), name=note)])
    if is_unicode(name + note):
        loaded = sym.load_json(graph.tojson())
        assert loaded.tojson() == graph.tojson()
        numpy.testing.assert_array_equal(
            loaded[0].eval(**{name: nd.ones(1)})[0].asnumpy(), nd.ones(1).asnumpy() * number
        )
    else:
        with pytest.raises(MXNetError, match="not valid Unicode"):
            graph.tojson()


def test_every_operators_attributes_survive_a_file():
    for case in all_cases():
        graph = apply(case.name, *[X] * len(case.inputs), **case.attributes)
        saved, loaded = (symbol._node.operator for symbol in (graph, sym.load_json(graph.tojson())))
        for name in saved.attributes():
            assert repr(getattr(loaded, name)) == repr(getattr(saved, name)), case


def nested(depth):
    return sym.contrib.cond(X > 0, lambda: nested(depth - 1), lambda: X) if depth else X + 1


def wide(count):
    inputs = [sym.var(f"v{number}") for number in range(count)]
    return sym.contrib.cond(X, lambda: sym.add_n(*inputs), lambda: X)


@pytest.mark.parametrize(
    ("build", "within", "past", "limit"),
    [
        (nested, 32, 33, "32 deep"),
        (wide, 1500, 2000, "10,000 characters"),
        (lambda count: sym.split_v2(X, tuple(range(1, count))), 1500, 2000, "10,000 characters"),
        (lambda count: sym.split_v2(X, count)[-1], 100_000, 100_001, "100,000"),
        (lambda count: sym.split(X, count)[-1], 100_000, 100_001, "100,000"),
    ],
)
def test_a_graph_loads_or_is_refused_with_the_limit(build, within, past, limit):
    text = build(within).tojson()
    assert sym.load_json(text).tojson() == text
    with pytest.raises(MXNetError, match=limit):
        build(past)


@seeded
@given(st.lists(texts, max_size=6))
def test_record_keys(tmp_path, keys):
    paths, accepted = (tmp_path / "a.idx", tmp_path / "a.rec"), []
    with recordio.MXIndexedRecordIO(*paths, "w", key_type=str) as writer:
        for key in [*keys, "a", "a"]:
            try:
                writer.write_idx(key, struct.pack("i", len(accepted)))
                accepted.append(key)
            except MXNetError:
                assert not key.isalpha()
    reader = recordio.MXIndexedRecordIO(*paths, "r", key_type=str)
    assert [key if isinstance(key, str) else key[0] for key in reader.keys] == accepted
    assert list(map(reader.read_idx, reader.keys)) == [struct.pack("i", place) for place in range(len(accepted))]


@pytest.mark.parametrize("label", [2**24, -0.5, math.inf, math.nan, numpy.int64(7), [1, 2**30], np.ones(3)], ids=str)
def test_labels(label):
    numpy.testing.assert_array_equal(recordio.unpack(recordio.pack((0, label, 0, 0), b""))[0].label, label)


@pytest.mark.parametrize("label", [2**24 + 1, [1, 2**24 + 1], 1e39, [1e39], [], None, 1j], ids=str)
def test_labels_that_would_come_back_as_others(label):
    with pytest.raises(MXNetError, match=r"float32|real numbers"):
        recordio.pack((0, label, 0, 0), b"")
