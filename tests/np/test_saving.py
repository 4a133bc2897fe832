"""np's saves write NumPy's bytes under NumPy's names, whole or not at all."""

import io
import os

import numpy
import pytest

from mxlite import np
from mxlite.np._saving import FUNCTIONS, tofile
from tests.hazards.test_files import contents, room_for
from tests.versions import need_numpy

VALUES = numpy.arange(12.0).reshape(3, 4).T
SAVERS = FUNCTIONS | {"tofile": lambda file, array: tofile(array, file)}
READERS = {
    "save": numpy.load,
    "savez": lambda file: dict(numpy.load(file))["arr_0"],
    "savez_compressed": lambda file: dict(numpy.load(file))["arr_0"],
    "savetxt": numpy.loadtxt,
    "tofile": lambda file: numpy.fromfile(file).reshape(VALUES.shape),
}


@pytest.mark.parametrize("name", ["a", "a.npy", "a.npz", "a.txt.gz", "a.bz2", "a.xz"])
@pytest.mark.parametrize("function", SAVERS)
def test_names_and_values_are_numpys(tmp_path, function, name):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.mkdir(), theirs.mkdir()
    SAVERS[function](ours / name, np.array(VALUES))
    getattr(numpy, function, lambda file, array: array.tofile(file))(theirs / name, VALUES)
    assert os.listdir(ours) == os.listdir(theirs)
    numpy.testing.assert_array_equal(READERS[function](next(ours.iterdir())), VALUES)


@pytest.mark.parametrize("size", [100, 100_000], ids=["within C's buffer", "large"])
@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_a_full_disk_leaves_the_old_file(tmp_path, save, size):
    if save in (SAVERS["savez"], SAVERS["savez_compressed"]):
        need_numpy("2.4", "older ones may leave an archive open after an error")
    save(tmp_path / "a", np.ones(3))
    before = contents(tmp_path)
    with pytest.raises(OSError, match="cannot write"), room_for(300):
        save(tmp_path / "a", np.sqrt(np.arange(size)))
    assert contents(tmp_path) == before


def test_refused_arguments_leave_the_old_file(tmp_path):
    path = tmp_path / "a.npz"
    path.write_text("old")
    with pytest.raises(ValueError, match="1D or 2D"):
        FUNCTIONS["savetxt"](path, np.ones((2, 2, 2)))
    with pytest.raises(ValueError, match="NUL"):
        FUNCTIONS["savez"](path, **{"a\0b": np.ones(2)})
    with pytest.raises(FileNotFoundError, match="no folder"):
        FUNCTIONS["save"](tmp_path / "absent" / "a", np.ones(2))
    assert contents(tmp_path) == {"a.npz": b"old"}


def test_open_files_and_options_reach_numpy(tmp_path):
    text, options = io.StringIO(), {"fmt": "%d", "delimiter": ";", "header": "é"}
    FUNCTIONS["savetxt"](text, np.eye(2), **options)
    FUNCTIONS["savetxt"](fname=tmp_path / "a", X=np.eye(2), encoding="utf-16", **options)
    assert text.getvalue() == (tmp_path / "a").read_text("utf-16") == "# é\n1;0\n0;1\n"
    with open(tmp_path / "b", "wb") as file:
        tofile(np.arange(2), file, sep=",")
        tofile(np.arange(2), file, ";", "%02d")
    assert (tmp_path / "b").read_text() == "0,100;01"
