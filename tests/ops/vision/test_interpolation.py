"""The operators that read images between pixels: warps, regions, deformable layers, and correlation."""

import numpy as np
import pytest

from mxlite import MXNetError, nd
from mxlite.nd import contrib
from tests.ops.arrays import assert_close, call, sample

IMAGES = sample(2, 4, 6, 7)
# Interpolating or averaging a plane gives its value at the centre: 10 * y + x, plus 100 for each channel.
RAMP = np.tensordot([100.0, 10, 1], np.indices((4, 8, 8)), 1)[None]
BINS = {"pooled_size": (2, 2), "spatial_scale": 1}
GROUPS = {"pooled_size": 2, "group_size": 2, "output_dim": 1, "spatial_scale": 1}
POOLERS = {
    "ROIPooling": BINS,
    "_contrib_ROIAlign": {**BINS, "sample_ratio": 2},
    "_contrib_PSROIPooling": GROUPS,
    "_contrib_DeformablePSROIPooling": {**GROUPS, "no_trans": True},
}


def pooled(name, region, *others, **options):
    return call(getattr(nd, name), RAMP, np.array([region], float), *others, **options)[0]


@pytest.mark.parametrize(
    ("options", "extents"),
    [
        ({"scale_height": 0.5, "scale_width": 1.5}, (3, 10)),
        ({"scale_height": 2, "scale_width": 2, "mode": "odd_scale"}, (12, 13)),
        ({"mode": "to_even_down"}, (6, 6)),
        ({"mode": "to_even_up"}, (6, 8)),
        ({"mode": "to_odd_down"}, (5, 7)),
        ({"mode": "to_odd_up"}, (7, 7)),
    ],
)
def test_resize_modes(options, extents):
    assert call(contrib.BilinearResize2D, IMAGES, **options).shape[2:] == extents


def test_resize_alignment():
    pair = np.array([[[[0.0, 12]]]])
    assert_close(call(contrib.BilinearResize2D, pair, width=4).ravel(), np.array([0.0, 4, 8, 12]))
    assert call(contrib.BilinearResize2D, pair, width=4, align_corners=False).ravel().tolist() == [0, 3, 9, 12]


def test_adaptive_windows_overlap():
    result = call(contrib.AdaptiveAvgPooling2D, RAMP, output_size=(1, 3))
    assert result[0, 0].tolist() == [[36, 38.5, 41]]


def test_warps():
    mirror = np.array([[-1.0, 0, 0, 0, 1, 0]] * 2)
    options = {"target_shape": (6, 7), "transform_type": "affine", "sampler_type": "bilinear"}
    assert_close(call(nd.SpatialTransformer, IMAGES, mirror, **options), IMAGES[..., ::-1])
    flow = np.zeros((2, 2, 6, 7))
    flow[:, 0] = 0.5
    shifted = call(nd.BilinearSampler, IMAGES, call(nd.GridGenerator, flow, transform_type="warp"))
    assert_close(shifted, (IMAGES + np.pad(IMAGES[..., 1:], [(0, 0)] * 3 + [(0, 1)])) / 2)


def test_sampling_outside_reads_no_pixel():
    grid = np.array([[[[np.nan, np.inf, -1e300]], [[0, 0, 0]]]])
    assert_close(call(nd.BilinearSampler, np.full((1, 1, 3, 3), np.inf), grid).ravel(), np.array([np.nan, 0, 0]))


def test_regions_of_a_plane():
    region = [0, 1, 2, 5, 4]
    assert pooled("ROIPooling", region, **BINS)[0].tolist() == [[33, 35], [43, 45]]
    assert pooled("_contrib_ROIAlign", region, **BINS)[0].tolist() == [[27, 29], [37, 39]]
    sensitive = pooled("_contrib_ROIAlign", region, aligned=True, position_sensitive=True, **BINS)
    assert sensitive.tolist() == [[[21.5, 123.5], [231.5, 333.5]]]
    assert_close(pooled("_contrib_PSROIPooling", region, **GROUPS), np.array([[[27.0, 129], [237, 339]]]))
    assert_close(pooled("_contrib_RROIAlign", [0, 3, 3, 4, 2, 90], **BINS)[0], np.array([[42.5, 22.5], [43.5, 23.5]]))
    shift = np.array([0.4, 0]).reshape(1, 2, 1, 1)
    moved = pooled("_contrib_DeformablePSROIPooling", region, shift, part_size=1, trans_std=0.5, **GROUPS)
    assert_close(moved, np.array([[[16.5, 119], [231.5, 334]]]))


@pytest.mark.parametrize(("name", "options"), POOLERS.items())
def test_wild_regions(name, options):
    assert not pooled(name, [-1, 0, 0, 4, 4], **options).any()
    assert not pooled(name, [0, 1e30, 1e30, 2e30, 2e30], **options).any()
    assert np.isnan(pooled(name, [0, 0, np.nan, 4, 4], **options)).all()
    assert np.isfinite(pooled(name, [0, 5, 5, -1e30, 1], **options)).all()
    if name == "ROIPooling":
        assert not pooled(name, [1, 0, 0, 4, 4], **options).any()
    else:
        with pytest.raises(MXNetError, match="names image 1"):
            pooled(name, [1, 0, 0, 4, 4], **options)


def test_too_many_samples_are_refused():
    with pytest.raises(MXNetError, match="above the limit"):
        pooled("_contrib_ROIAlign", [0, 0, 0, 1e12, 1e12], **BINS)
    with pytest.raises(MXNetError, match="above the limit"):
        pooled("_contrib_RROIAlign", [0, 0, 0, 1e4, 1e4, 0], **BINS)


def test_whole_offsets_convolve_a_shifted_image():
    options = {"kernel": (3, 2), "stride": (2, 1), "dilate": (1, 2), "num_filter": 6, "num_group": 2, "no_bias": True}
    weight, offset, shifted = sample(6, 2, 3, 2), np.zeros((2, 24, 2, 5)), IMAGES.copy()
    offset[:, 12::2] = 1  # The second group of channels reads one row lower.
    shifted[:, 2:, :-1] = IMAGES[:, 2:, 1:]
    expected = call(nd.Convolution, shifted, weight, **options)
    options["num_deformable_group"] = 2
    assert_close(call(contrib.DeformableConvolution, IMAGES, offset, weight, **options), expected)
    mask = np.full((2, 12, 2, 5), 0.5)
    assert_close(call(contrib.ModulatedDeformableConvolution, IMAGES, offset, mask, weight, **options), expected / 2)


def test_deformable_versions_differ_at_the_edge():
    ones, one, options = np.ones((1, 1, 1, 2)), np.ones((1, 1, 1, 1)), {"kernel": (1, 1), "num_filter": 1, "no_bias": 1}
    offset = np.array([[[[0, 0]], [[-0.25, 0.25]]]])
    assert call(contrib.DeformableConvolution, ones, offset, one, **options).ravel().tolist() == [0, 1]
    faded = call(contrib.ModulatedDeformableConvolution, ones, offset, ones, one, **options)
    assert faded.ravel().tolist() == [0.75, 0.75]


def test_correlation():
    other = IMAGES[::-1]
    costs = call(nd.Correlation, IMAGES, other, max_displacement=2, stride2=2, pad_size=2)
    assert_close(costs[:, 5, :, :-2], (IMAGES[..., :-2] * other[..., 2:]).mean(1))
    costs = call(nd.Correlation, IMAGES, other, kernel_size=3, stride1=2, is_multiply=False)
    assert costs.shape == (2, 9, 1, 2)
    assert_close(costs[:, 1, 0, 1], np.abs(IMAGES[..., 1:4, 3:6] - other[..., :3, 3:6]).mean((1, 2, 3)))
