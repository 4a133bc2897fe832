"""Batches of images with the boxes of their objects."""

import random

import numpy as np
import pytest

from mxlite import image, nd, recordio

BOXES = np.array([[0, 0.1, 0.2, 0.4, 0.6, 7], [1, 0.5, 0.5, 0.9, 0.8, 8]], np.float32)


def painted(label):
    """Return a black image in which each object fills its box, in the channel of its class."""
    pixels = np.zeros((40, 50, 3), np.uint8)
    for kind, left, top, right, bottom in np.rint(label[:, :5] * [1, 50, 40, 50, 40]).astype(int):
        pixels[top:bottom, left:right, kind] = 255
    return pixels


@pytest.fixture
def iterator(tmp_path):
    def make(labels, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.rec"
        with recordio.MXRecordIO(path, "w") as writer:
            for label in labels:
                writer.write(recordio.pack_img((0, label, 0, 0), painted(BOXES)[..., ::-1], img_fmt=".png"))
        return image.ImageDetIter(2, (3, 40, 50), path, **options)

    return make


@pytest.mark.parametrize(
    "step",
    [
        image.DetHorizontalFlipAug(1),
        image.DetRandomPadAug(pad_val=9),
        image.CreateMultiRandCropAugmenter([0.1, 0.9], min_eject_coverage=0),
    ],
)
def test_boxes_follow_their_pixels(step):
    random.seed(0)
    for _ in range(30):
        picture, label = step(nd.array(painted(BOXES), dtype="uint8"), BOXES)
        assert not np.array_equal(label, BOXES)
        assert label[:, 0].tolist() == np.flatnonzero((picture.asnumpy() == 255).any((0, 1))).tolist()
        for kind, *box, extra in label:
            rows, columns = np.nonzero(picture.asnumpy()[..., int(kind)] == 255)
            edges = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(box * np.tile(picture.shape[1::-1], 2), edges, atol=1e-4)
            assert extra == 7 + kind


def test_a_crop_keeps_to_its_limits():
    random.seed(0)
    step = image.DetRandomCropAug(0.7, aspect_ratio_range=1, area_range=(0.2, 0.5))
    for _ in range(30):
        picture, label = step(nd.array(painted(BOXES), dtype="uint8"), BOXES)
        assert picture.shape[0] == picture.shape[1]
        assert 0.2 <= picture.shape[0] ** 2 / 2000 <= 0.5
        shown = (picture.asnumpy() == 255).sum((0, 1))[:2] / 240
        assert (shown[shown > 0] > 0.7).all()
        assert len(label) == (shown > 0).sum()


def test_labels_are_padded_to_the_most_objects(iterator):
    one, two = [3, 6, 99, *BOXES[0], 2, 0.5, 0.5, 0.5, 0.9, 0], [2, 6, *BOXES.ravel()]
    batches, other = iterator([one, two, one], mean=True), iterator([one])
    assert other.label_shape == (1, 6)
    assert batches.sync_label_shape(other).provide_label[0].shape == (2, 2, 6)
    first, last = batches
    np.testing.assert_array_equal(first.label[0].asnumpy(), [[BOXES[0], [-1] * 6], BOXES])
    np.testing.assert_allclose(
        first.data[0][0].asnumpy().T + np.array([123.68, 116.28, 103.53]), painted(BOXES).swapaxes(0, 1), atol=1e-4
    )
    assert (first.pad, last.pad) == (0, 1)
    with pytest.raises(ValueError, match="at least 2 rows of 6"):
        batches.reshape(label_shape=(1, 6))


@pytest.mark.parametrize("label", [1, [2, 0, 1], [2, 6, 0, 0, 0, 1, 1], [np.nan] * 7, [2, 5, 0, 1, 1, 0, 0]])
def test_a_bad_label_names_its_record(iterator, label):
    with pytest.raises(ValueError, match="record 0 of"):
        iterator([label])


@pytest.mark.filterwarnings("error")
def test_the_area_of_a_huge_box_does_not_overflow(iterator):
    labels = iterator([[2, 5, 0, 0, 0, 1e30, 1e30]] * 2).next().label[0]
    assert labels.asnumpy()[0, 0].tolist() == pytest.approx([0, 0, 0, 1e30, 1e30])
