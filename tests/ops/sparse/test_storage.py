"""Sparse storage goes through the dispatch table like any other."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import guards, invoke
from mxlite._runtime.sparse import Parts, from_parts

VALUES = np.array([[0, 2, 0], [0, 0, 0], [3, 0, 4]], np.float32)
STYPES = ["csr", "row_sparse"]


@pytest.fixture(autouse=True)
def no_earlier_warnings(monkeypatch):
    monkeypatch.setattr(guards, "_warned", set())


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("source", ["default", *STYPES])
@pytest.mark.parametrize("target", ["default", *STYPES])
def test_conversions(backend, source, target):
    with mx.backend(backend):
        array = nd.array(VALUES).tostype(source)
        destination = nd.ones((3, 3), dtype="float64").tostype(target)
        for result in array.tostype(target), array.copyto(destination):
            assert result.stype == target
            assert result.asnumpy().tolist() == VALUES.tolist()


def test_components_are_copies():
    array = nd.array(VALUES).tostype("csr")
    array.indices[:] = 99
    assert [part.asnumpy().tolist() for part in (array.data, array.indices, array.indptr)] == [
        [2, 3, 4],
        [1, 0, 2],
        [0, 1, 1, 3],
    ]


def test_opaque_arrays_convert():
    array = nd.array(VALUES.reshape(3, 3, 1)).to_layout("nChw8c").tostype("row_sparse")
    assert array.indices.asnumpy().tolist() == [0, 2]


@pytest.mark.parametrize("stype", STYPES)
def test_a_dense_fallback_warns_once_and_shows(stype):
    array = nd.array(VALUES).tostype(stype)
    with pytest.warns(mx.StorageFallbackWarning, match=f"exp.*{stype}") as caught, mx.profile() as profile:
        results = [nd.exp(array), nd.exp(array)]
    assert len(caught) == 1
    assert results[1].stype == "default"
    np.testing.assert_allclose(results[1].asnumpy(), np.exp(VALUES), rtol=1e-6)
    assert stype in profile.events[0].reason
    assert "dense copies" in str(profile)
    assert f"{stype} -> dense" in str(mx.explain(nd.exp, array))
    with mx.on_fallback("raise"), pytest.raises(mx.FallbackError, match=stype):
        nd.exp(array)


@pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")
@pytest.mark.parametrize("stype", STYPES)
def test_a_destination_keeps_its_storage_type(stype):
    out = nd.array(VALUES).tostype(stype)
    invoke(nd.relu, nd.array(VALUES - 2), out=out, req="add")
    assert out.stype == stype
    assert out.asnumpy().tolist() == (VALUES + np.maximum(VALUES - 2, 0)).tolist()


def test_a_fallback_beyond_memory_is_refused():
    huge = from_parts(Parts((10**13, 2), np.ones((1, 2), np.float32), np.array([5])))
    with pytest.raises(MemoryError, match=r"exp.*80,000,000,000,000 bytes"):
        nd.exp(huge)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("call", [lambda x: nd.clip(x, 1, 2), lambda x: nd.maximum(x, 1), lambda x: x + 1, nd.exp])
def test_an_error_names_its_operator_once(stype, call):
    with pytest.raises(MemoryError, match=r"^(\w+): (?!\1)"):
        call(nd.sparse.zeros(stype, (2, 10**13)))


def test_an_error_of_a_recorded_write_names_its_operator_once():
    table = nd.ones((2, 2))
    table.attach_grad()
    with mx.autograd.record(), pytest.raises(IndexError, match=r"^take: index 5"):
        nd.take(table, nd.array([5]), mode="raise", out=nd.ones((1, 2)))


@pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")
@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize(("target", "key"), [("default", 1), ("default", slice(1, 3)), ("csr", slice(None))])
def test_an_assigned_sparse_value_broadcasts(stype, target, key):
    array, expected = nd.array(VALUES).tostype(target), VALUES.copy()
    row = nd.array(VALUES[2:]).tostype(stype)
    array[key], expected[key] = row, VALUES[2:]
    assert (array.stype, row.stype, array.asnumpy().tolist()) == (target, stype, expected.tolist())
