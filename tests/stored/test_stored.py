"""What earlier releases stored still opens, whole. Each name here gives a release, or a format's version."""

import pickle
from pathlib import Path

import numpy
import pytest

import mxlite as mx
from mxlite import gluon, nd, np
from mxlite.testing import assert_close

FOLDER = Path(__file__).parent / "0.1.0"


@pytest.fixture
def stored():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


def assert_same(actual, expected):
    assert_close(actual.asnumpy(), expected.asnumpy())


def test_networks_compute_what_they_did(stored):
    files = gluon.SymbolBlock.imports(FOLDER / "net-symbol.json", ["data"], FOLDER / "net-0000.params")
    for network in stored["net"], stored["imported"], files:
        assert_same(network(stored["x"]), stored["y"])
    assert stored["symbol"].tojson() == mx.sym.load(FOLDER / "net-symbol.json").tojson()
    assert stored["loop"].eval(a=nd.ones((2, 1)))[0].asnumpy().tolist() == [[2], [2]]


def test_recurrent_layers_compute_what_they_did(stored):
    cell, y = stored["cell"], stored["y"]
    assert_same(cell(y, cell.begin_state(2))[0], stored["cell_output"])
    assert_same(stored["gru"](y.expand_dims(0)), stored["gru_output"])


def test_an_optimizer_goes_on(stored):
    stored["updater"](0, nd.array([1, -2, 3]), stored["weight"])
    assert_same(stored["weight"], nd.array([0.8159864, 1.1840136, 0.8159864]))


def test_arrays_and_functions(stored):
    assert stored["np_array"].tolist() == [[0, 3], [1, 4], [2, 5]] and stored["np_element"] == 6
    assert stored["functions"][:5] == [nd.NDArray, nd.relu, np.exp, np.sum, np.linalg.norm]
    assert stored["context"] == mx.cpu(1)
    assert stored["generator"].random() == numpy.random.default_rng(0).random()


def test_data_and_its_transforms(stored):
    image = nd.full((4, 4, 3), 255, dtype="uint8")
    assert (stored["transform"](image).asnumpy() == numpy.ones((3, 2, 2))).all()
    assert stored["augmenter"](image).shape == (2, 2, 3)
    assert_same(next(stored["iterator"]).data[0], stored["x"])


def test_records():
    records = mx.recordio.MXIndexedRecordIO(FOLDER / "data.idx", FOLDER / "data.rec", "r")
    header, payload = mx.recordio.unpack(records.read_idx(7))
    records.close()
    assert (records.keys, header.label, payload) == ([3, 7], 3.5, b"record 7")


def test_a_profile_and_an_explanation(stored):
    assert [event.op for event in stored["profile"].events] == ["relu"] and "relu" in str(stored["profile"])
    assert "float32[2,1,3,3]" in str(stored["explanation"])


def test_safetensors_of_version_1():
    arrays = nd.load(FOLDER.parent / "version-1.safetensors")
    expected = numpy.tile(numpy.arange(-8, 8, dtype="f4"), (2, 3))[:, :40] * [[1], [-2]]
    for layout in "bfloat16", "float16", "q8", "q4", "q4.T":
        values = arrays[layout].asnumpy().T if layout.endswith(".T") else arrays[layout].asnumpy()
        assert (arrays[layout].layout, values.dtype) == (layout, "f4")
        numpy.testing.assert_allclose(values, expected, rtol=0, atol=0.07 if layout == "q8" else 0)
    assert arrays["half"].dtype == numpy.float16 and (arrays["half"].asnumpy() == expected).all()
