"""Indexes and lists as users have them: joined, so that keys repeat; quoted; or empty."""

from pathlib import Path

import numpy as np
import pytest

from mxlite import image, io, recordio
from mxlite._support import codec
from mxlite.errors import FileError, InvalidValueError
from mxlite.gluon.data.vision import ImageRecordDataset

SHAPE = (3, 2, 2)
RECORDS, INDEX, LIST = {"path_imgrec": "a.rec"}, {"path_imgidx": "a.idx"}, {"path_imglist": "a.lst"}
ITERATORS = [io.ImageRecordIter, image.ImageIter]
REPEATED, DISTINCT = [0, 1, 0, 2, 0], [4, 3, 2, 1, 0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_list(keys):
    Path("a.lst").write_text("".join(f"{key}\t{label}\t{label} é.png\n" for label, key in enumerate(keys)), "utf-8")


def pack(keys):
    """Each image is filled with its label."""
    write_list(keys)
    with recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as writer:
        for label, key in enumerate(keys):
            Path(f"{label} é.png").write_bytes(content := codec.encode(np.full((2, 2, 3), label, np.uint8), ".png"))
            writer.write_idx(key, recordio.pack((0, label, key, 0), content))


def examples(iterator, files):
    batches = iterator(batch_size=1, data_shape=SHAPE, **files)
    return [(batch.data[0].asnumpy().max(), batch.label[0].asnumpy().item()) for batch in batches]


ALL = [(label, label) for label in range(5)]


def test_repeated_keys_lose_no_record():
    pack(REPEATED)
    for iterator in ITERATORS:
        assert examples(iterator, RECORDS) == examples(iterator, RECORDS | INDEX) == ALL
    assert examples(image.ImageIter, LIST) == ALL
    assert [(pixels.asnumpy().max(), label) for pixels, label in ImageRecordDataset("a.rec")] == ALL
    reader = recordio.MXIndexedRecordIO("a.idx", "a.rec", "r")
    assert reader.keys == [(0, 0), 1, (0, 1), 2, (0, 2)]
    assert recordio.unpack(reader.read_idx((0, 1)))[0].label == 2
    with pytest.raises(InvalidValueError, match=r"several records of a\.idx have the key 0"):
        reader.read_idx(0)


@pytest.mark.parametrize("iterator", ITERATORS)
@pytest.mark.parametrize("index", [{}, INDEX])
@pytest.mark.parametrize(("packed", "listed"), [(REPEATED, REPEATED), (REPEATED, DISTINCT), (DISTINCT, [*DISTINCT, 0])])
def test_labels_are_never_guessed(iterator, index, packed, listed):
    pack(packed), write_list(listed)
    with pytest.raises(FileError, match="the key 0 is repeated in a"):
        examples(iterator, RECORDS | LIST | index)


@pytest.mark.parametrize("iterator", ITERATORS)
def test_a_line_that_comes_twice_is_read_twice(iterator):
    pack(DISTINCT)
    for path in (Path("a.idx"), Path("a.lst")):
        path.write_bytes(path.read_bytes() * 2)
    assert sorted(examples(iterator, RECORDS | INDEX | LIST)) == sorted(ALL * 2)


@pytest.mark.parametrize("iterator", ITERATORS)
def test_quotes_and_empty_cells_of_a_spreadsheet(iterator):
    pack(DISTINCT)
    for path in (Path("a.idx"), Path("a.lst")):
        rows = [[*line.split("\t"), ""] for line in ["", *path.read_text("utf-8").splitlines()]]
        path.write_text("".join("\t".join(f'"{cell}"' for cell in row) + "\r\n" for row in rows), "utf-8-sig")
    assert examples(iterator, RECORDS | INDEX | LIST) == examples(image.ImageIter, LIST) == ALL


@pytest.mark.parametrize("iterator", ITERATORS)
@pytest.mark.parametrize("name", ["a.idx", "a.lst"])
@pytest.mark.parametrize(("text", "cause"), [("\n", "is empty"), ('"0\t1\ta', "quotes"), ("0\t\t1\ta", "line 1")])
def test_refusals_name_the_file(iterator, name, text, cause):
    pack(DISTINCT)
    Path(name).write_text(text)
    with pytest.raises(FileError, match=f"{name}.*{cause}"):
        examples(iterator, RECORDS | INDEX | LIST)


def test_a_refused_index_leaves_the_records():
    pack(DISTINCT)
    with pytest.raises(FileError, match="no folder"):
        recordio.MXIndexedRecordIO("absent/a.idx", "a.rec", "w")
    assert examples(io.ImageRecordIter, RECORDS) == ALL


@pytest.mark.parametrize("iterator", ITERATORS)
def test_a_label_that_would_become_infinite_is_refused(iterator):
    pack([0])
    Path("a.lst").write_text("0\t-1e39\ta.png\n")
    with pytest.raises(FileError, match=r"a\.lst, line 1: .*-1e\+39 is too large for float32"):
        iterator(batch_size=1, data_shape=SHAPE, **RECORDS, **LIST)
