"""`ImageIter`."""

import copy
import random

import numpy as np
import pytest
from PIL import Image

import mxlite as mx
from mxlite import image, recordio

SHAPE = (3, 2, 4)
LISTED = [[number, f"{number}.png"] for number in range(5)]
RECORDS = {"path_imgrec": "a.rec", "path_imgidx": "a.idx"}


@pytest.fixture(autouse=True)
def data_set(tmp_path, monkeypatch):
    """Five images, each filled with ten times its label, as files and as records."""
    monkeypatch.chdir(tmp_path)
    with recordio.MXIndexedRecordIO("a.idx", "a.rec", "w") as records:
        for number, name in LISTED:
            Image.new("RGB", (6, 5), (10 * number,) * 3).save(name)
            records.write_idx(number, recordio.pack((0, number, number, 0), (tmp_path / name).read_bytes()))
    lines = "".join(f"{number}\t{number}.0\t{name}\r\n" for number, name in LISTED)
    (tmp_path / "a.lst").write_text(f"{lines}\r\n", encoding="utf-8-sig")


def one_pass(batches):
    found = []
    for batch in batches:
        labels = batch.label[0].asnumpy()
        np.testing.assert_array_equal(batch.data[0].asnumpy(), 10 * labels[:, None, None, None] * np.ones(SHAPE))
        found.append((labels.tolist(), batch.pad))
    batches.reset()
    return found


@pytest.mark.parametrize(
    "source",
    [
        {"imglist": LISTED},
        {"path_imglist": "a.lst"},
        {"path_imgrec": "a.rec"},
        RECORDS,
        RECORDS | {"path_imglist": "a.lst"},
    ],
)
@pytest.mark.parametrize(
    ("handling", "first", "second"),
    [
        ("pad", [([0, 1, 2], 0), ([3, 4, 0], 1)], None),
        ("discard", [([0, 1, 2], 0)], None),
        ("roll_over", [([0, 1, 2], 0)], [([3, 4, 0], 1), ([1, 2, 3], 0)]),
    ],
)
def test_passes(source, handling, first, second):
    batches = image.ImageIter(3, SHAPE, last_batch_handle=handling, **source)
    assert [one_pass(batches), one_pass(batches)] == [first, second or first]


def test_a_batch_larger_than_the_data_set_repeats_it():
    assert one_pass(image.ImageIter(5, SHAPE, imglist=LISTED[1:3])) == [([1, 2, 1, 2, 1], 3)]


def test_parts_and_shuffling():
    assert one_pass(image.ImageIter(2, SHAPE, num_parts=2, part_index=1, **RECORDS)) == [([2, 3], 0)]
    random.seed(0)
    [(labels, _)] = one_pass(image.ImageIter(5, SHAPE, shuffle=True, **RECORDS))
    assert labels != sorted(labels) == [0, 1, 2, 3, 4]


def test_labels_may_be_wide_and_whole():
    batch = next(image.ImageIter(1, SHAPE, 2, imglist=[[[2**40 + 1, 3], "0.png"]], dtype="int64"))
    assert batch.label[0].asnumpy().tolist() == [[2**40 + 1, 3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no images"),
        ({"path_imglist": "a.idx"}, "a.idx, line 1"),
        ({"path_imgrec": "a.rec", "shuffle": True}, "needs path_imgidx"),
        ({"imglist": [[0, "a.lst"]]}, "'a.lst': not an image"),
        ({"imglist": LISTED, "aug_list": []}, r"'0.png' has shape \(3, 5, 6\)"),
        ({"imglist": [[1.5, "0.png"]], "dtype": "int32"}, "int32 cannot hold"),
        ({"imglist": [[2**24 + 1, "0.png"]]}, "float32 cannot hold"),
        ({"imglist": [[0, "a\0"]]}, "holds a NUL"),
        (RECORDS | {"label_width": 2}, "record 0 of a.rec has 1 labels"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        next(image.ImageIter(1, SHAPE, **options))


def test_an_overruled_argument_is_named():
    with pytest.warns(UserWarning, match="ignores 'rand_mirror', as aug_list is given"):
        image.ImageIter(1, SHAPE, imglist=LISTED, aug_list=[], rand_mirror=True)


@pytest.mark.parametrize(
    "step", [image.ColorNormalizeAug([20.5], [2]), image.ColorJitterAug(0.9, 0.9, 0.9), image.HueJitterAug(0.5)]
)
def test_decoded_pixels_neither_wrap_nor_truncate(step):
    pixels, results = np.uint8([[[0, 100, 255]]]), []
    for dtype in ("uint8", "float32"):
        random.seed(0)
        results.append(copy.copy(step)(mx.nd.array(pixels, dtype=dtype)).asnumpy())
    np.testing.assert_array_equal(*results, strict=True)
