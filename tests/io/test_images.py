"""Batches of images from a record file."""

import colorsys

import numpy as np
import pytest

from mxlite import io, recordio
from mxlite.errors import FileError, UnsupportedError
from mxlite.io._augmentation import shift_hsl

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 8, 10, 3), np.uint8)
CENTRES = IMAGES[:, 2:6, 2:8].transpose(0, 3, 1, 2)


@pytest.fixture
def batch(tmp_path):
    with recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w") as writer:
        for key, image in enumerate(IMAGES):
            writer.write_idx(key, recordio.pack_img((0, key, key, 0), image[..., ::-1], img_fmt=".png"))

    def first_batch(**options):
        usual = {"path_imgrec": tmp_path / "a.rec", "data_shape": (3, 4, 6), "batch_size": 5}
        first = next(io.ImageRecordIter(**usual | options))
        return first.data[0].asnumpy(), first.label[0].asnumpy()

    return first_batch


def test_crops_mirrors_and_normalises(batch):
    data, label = batch(mirror=True, mean_r=10, std_b=2, scale=0.5)
    expected = (CENTRES[..., ::-1] - np.reshape([10, 0, 0], (3, 1, 1))) * np.reshape([0.5, 0.5, 0.25], (3, 1, 1))
    np.testing.assert_array_equal(data, expected)
    assert label.tolist() == [0, 1, 2, 3, 4]


def test_mean_image_is_made_when_missing(batch, tmp_path):
    np.testing.assert_allclose(batch(mean_img=tmp_path / "mean")[0], CENTRES - CENTRES.mean(0), atol=1e-4)


def test_shuffled_part_with_listed_labels(batch, tmp_path):
    (listing := tmp_path / "a.lst").write_text("".join(f"{key}\t{key}\t7\ta b.png\n" for key in range(5)))
    files = {"path_imgidx": tmp_path / "a.idx", "path_imglist": listing}
    data, label = batch(**files, label_width=2, shuffle=True, num_parts=2, part_index=1, batch_size=3, dtype="uint8")
    assert sorted(label.tolist()) == [[2, 7], [3, 7], [4, 7]]
    np.testing.assert_array_equal(data, CENTRES[label[:, 0].astype(int)], strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"rand_crop": True, "resize": 12},
        {"random_resized_crop": True, "min_random_area": 0.3, "max_aspect_ratio": 0.2},
        *({name: 0.5} for name in ["brightness", "contrast", "saturation", "pca_noise", "max_random_contrast"]),
        {"random_h": 30, "rand_mirror": True},
    ],
    ids=str,
)
def test_a_seed_fixes_the_augmentation(batch, options):
    data, _ = batch(**options, preprocess_threads=1)
    np.testing.assert_array_equal(batch(**options, preprocess_threads=3)[0], data)
    assert not np.array_equal(batch(**options, seed=1)[0], data)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mean_r", {"dtype": "uint8"}),
        ("scale", {"dtype": "int8"}),
        ("min_random_area", {}),
        ("max_crop_size", {"random_resized_crop": True}),
    ],
)
def test_an_overruled_argument_is_named(batch, name, options):
    with pytest.warns(UserWarning, match=f"ignores its argument '{name}', as"):
        batch(**options, **{name: 2})


def test_hsl_shift():
    colors = np.vstack([IMAGES[0, 0] / 255, [[1, 1, 0]]])
    triples = [colorsys.rgb_to_hls(*color) for color in colors]
    expected = [
        colorsys.hls_to_rgb(hue + 0.2, max(light - 0.1, 0), min(vivid + 0.1, 1)) for hue, light, vivid in triples
    ]
    np.testing.assert_allclose(shift_hsl(colors, 0.2, 0.1, -0.1), expected, atol=1e-9)


@pytest.mark.parametrize("method", range(5))
@pytest.mark.parametrize("turn", [{"rotate": 180}, {"rotate_list": "180,-180"}])
def test_a_half_turn_is_about_the_corner_of_a_pixel(batch, turn, method):
    expected = np.full_like(IMAGES, 7)
    expected[:, 1:, 1:] = IMAGES[:, :0:-1, :0:-1]
    data, _ = batch(data_shape=(3, 8, 10), fill_value=7, inter_method=method, **turn)
    np.testing.assert_array_equal(data, expected.transpose(0, 3, 1, 2))


def test_scaling_interpolates(batch):
    data = batch(data_shape=(3, 16, 20), min_random_scale=2, max_random_scale=2)[0].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(data[:, ::2, ::2], IMAGES)
    np.testing.assert_allclose(data[:, 1:-1:2, ::2], IMAGES[:, 1:] / 2 + IMAGES[:, :-1] / 2, atol=0.5)


def test_shear_slides_rows_about_the_middle_one(batch):
    data = batch(data_shape=(3, 8, 10), max_shear_ratio=0.9)[0].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(data[:, 4], IMAGES[:, 4])
    assert (data[:, 0] != IMAGES[:, 0]).any((1, 2)).all()


def test_refusals(batch):
    with pytest.raises(UnsupportedError, match="aug_seq"):
        batch(aug_seq="det_aug_default")
    with pytest.raises(ValueError, match="greatest scale are 2"):
        batch(min_random_scale=2)
    with pytest.raises(FileError, match=r"a\.rec at offset 0: .*label_width is 2"):
        batch(label_width=2)
    with pytest.warns(UserWarning, match="Did you mean 'rand_crop'"):
        batch(rand_corp=True)
