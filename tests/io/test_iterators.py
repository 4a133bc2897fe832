"""Iterators over arrays, tables and other iterators. The expected batches are MXNet 1.9.1's."""

import itertools
import pickle
import struct
import time

import numpy as np
import pytest

from mxlite import io
from mxlite.errors import FileError, InvalidValueError

SEVEN = np.arange(7)
FULL = [([0, 1, 2], 0), ([3, 4, 5], 0)]


def one_pass(iterator):
    batches = [(batch.data[0].asnumpy().ravel().tolist(), batch.pad) for batch in iterator]
    iterator.reset()
    return batches


def test_description_is_a_pair():
    description = pickle.loads(pickle.dumps(io.DataDesc("x", (2, 3), np.int8, "TN")))
    assert (description, description.dtype, description.layout) == (("x", (2, 3)), np.int8, "TN")


@pytest.mark.parametrize(
    ("handle", "first", "second"),
    [
        ("pad", [*FULL, ([6, 0, 1], 2)], [*FULL, ([6, 0, 1], 2)]),
        ("discard", FULL, FULL),
        ("roll_over", FULL, [([6, 0, 1], 1), ([2, 3, 4], 0)]),
    ],
)
def test_last_batch(handle, first, second):
    iterator = io.NDArrayIter(SEVEN, batch_size=3, last_batch_handle=handle)
    assert (one_pass(iterator), one_pass(iterator)) == (first, second)


def test_shuffled_arrays_stay_in_step():
    np.random.seed(0)
    iterator = io.NDArrayIter({"b": SEVEN, "a": -SEVEN}, [SEVEN, 2 * SEVEN], 7, shuffle=True)
    assert [name for name, _ in iterator.provide_label] == ["_0_softmax_label", "_1_softmax_label"]
    batch = next(iterator)
    values = [array.asnumpy() for array in batch.data + batch.label]
    np.testing.assert_array_equal(values, np.outer([-1, 1, 1, 2], [6, 2, 1, 3, 0, 5, 4]))
    with pytest.raises(InvalidValueError, match="do not share"):
        io.NDArrayIter(SEVEN, SEVEN[1:])


@pytest.mark.parametrize(("round_batch", "second"), [(True, [2, 3, 4]), (False, [0, 1, 2])])
def test_csv(tmp_path, round_batch, second):
    (path := tmp_path / "a.csv").write_bytes(b'\xef\xbb\xbf0\r\n1,\r\n"2"\r\n\r\n3\r\n4\r\n5\r\n6\r\n\r\n')
    iterator = io.CSVIter(data_csv=path, data_shape=1, batch_size=3, round_batch=round_batch, dtype="int32")
    assert iterator.provide_label == [("softmax_label", (3,))]
    assert one_pass(iterator) == [*FULL, ([6, 0, 1], 2)]
    np.testing.assert_array_equal(next(iterator).data[0].asnumpy().ravel(), np.int32(second), strict=True)


def test_csv_is_never_shuffled(tmp_path):
    np.savetxt(path := tmp_path / "a.csv", SEVEN[:6])
    with pytest.warns(UserWarning, match="ignores its argument 'shuffle'"):
        assert one_pass(io.CSVIter(data_csv=path, data_shape=1, batch_size=3, shuffle=True)) == FULL


@pytest.mark.parametrize("row", ["1.5;-2", "1.5\t-2\t", '"1.5";"-2";;', "1.5 ; -2", "1.5,\t-2", '"1.5"\t"-2"'])
def test_csv_delimiters(tmp_path, row):
    (path := tmp_path / "a.csv").write_text(f"{row}\n{row}\n")
    assert next(io.CSVIter(data_csv=path, data_shape=2, batch_size=2)).data[0].asnumpy().tolist() == [[1.5, -2]] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1,5;2,5", "decimals with a point"), ("x,y\n1,2", "header"), ("inf,1\n\n1,1e39", "line 3: 1e.39 is too large")],
)
def test_csv_refusals_name_the_cause(tmp_path, text, cause):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(FileError, match=cause):
        io.CSVIter(data_csv=path, data_shape=2, batch_size=1)


def test_arrays_keep_their_order_and_their_ids():
    batch = next(io.NDArrayIter([np.full(1, number) for number in range(12)], np.array([2**24 + 1])))
    assert [array.asnumpy().item() for array in batch.data + batch.label] == [*range(12), 2**24 + 1]
    assert batch.data[0].dtype == np.float32


def test_prefetched_sources_draw_in_a_fixed_order():
    draws = itertools.count()

    class Drawing(io.NDArrayIter):
        def next(self):
            time.sleep(0.005 * (self is sources[0]))
            return io.DataBatch([next(draws)], pad=0)

    sources = [Drawing(SEVEN), Drawing(SEVEN)]
    assert [batch.data for batch in itertools.islice(io.PrefetchingIter(sources), 2)] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("row", ["1", "1,2,3", "1,x", ",2", "1;2", '"1,2'])
def test_bad_csv_row_has_its_line_number(tmp_path, row):
    (path := tmp_path / "a.csv").write_text(f"1,2\n\n{row}\n3,4\n")
    with pytest.raises(FileError, match=r"a\.csv, line 3"):
        io.CSVIter(data_csv=path, data_shape=(2,), batch_size=1)


def test_mnist(tmp_path):
    (image := tmp_path / "images").write_bytes(struct.pack(">4I", 2051, 3, 1, 2) + bytes([0, 64, 128, 192, 1, 1]))
    (label := tmp_path / "labels").write_bytes(struct.pack(">2I", 2049, 3) + bytes(3))
    assert one_pass(io.MNISTIter(image=image, label=label, batch_size=2, shuffle=False)) == [([0, 0.25, 0.5, 0.75], 0)]
    with pytest.raises(FileError, match="not an IDX file"):
        io.MNISTIter(image=label, label=image)


def test_resize():
    assert one_pass(io.ResizeIter(io.NDArrayIter(SEVEN[:6], batch_size=3), 3)) == [*FULL, FULL[0]]


def test_prefetching_joins_and_renames():
    sources = [io.NDArrayIter(SEVEN[:6], batch_size=3) for _ in range(2)]
    iterator = io.PrefetchingIter(sources, [{"data": "a"}, {"data": "b"}])
    assert iterator.provide_data == [("a", (3,)), ("b", (3,))]
    assert one_pass(iterator) == one_pass(iterator) == FULL


def test_prefetching_passes_on_a_failure():
    class Failing(io.NDArrayIter):
        def getdata(self):
            raise KeyError("broken")

    iterator = io.PrefetchingIter(Failing(SEVEN))
    for _ in range(2):
        with pytest.raises(KeyError, match="broken"):
            next(iterator)
