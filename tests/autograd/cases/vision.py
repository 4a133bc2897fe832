"""Rows for the operators that warp, pool regions of, compare and prepare images."""

import functools

from tests.autograd.case import Case, f32

IMAGE, PICTURE = f32(2, 4, 5, 6), f32(4, 5, 3)
# Image indices are 0 or 1, and the scales take some corners outside the image.
ROIS = f32(6, 5, low=0, high=2)
Regions = functools.partial(Case, constants=[1], spatial_scale=3)
BOXES = f32(2, 3, 4, low=(0, 0, 2, 2), high=(1, 1, 4, 4))
GROUPS = {"output_dim": 2, "pooled_size": 3, "group_size": 2}
FILTERS = {"kernel": (2, 2), "num_filter": 4}
GROUPED = {"num_group": 2, "num_deformable_group": 2, "stride": (2, 1), "pad": (1, 0), "dilate": (1, 2), **FILTERS}
WINDOW = {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 0)}

CASES = [
    *(
        Case("_contrib_BilinearResize2D", [IMAGE], height=9, width=4, align_corners=align, second=True)
        for align in (False, True)
    ),
    Case("_contrib_BilinearResize2D", [IMAGE, f32(1, 1, 1, 6)], mode="like"),
    Case("_contrib_BilinearResize2D", [f32(2, 3, 1, 1)], height=3, width=2),
    *(Case("_contrib_AdaptiveAvgPooling2D", [IMAGE], output_size=size, second=True) for size in ((), (2, 4), (7,))),
    Case("_backward_resampling", [f32(2, 3, 1, 5)], height=3, width=2, method="bilinear"),
    Case("GridGenerator", [f32(2, 6)], transform_type="affine", target_shape=(3, 4)),
    Case("GridGenerator", [f32(2, 2, 3, 4)], transform_type="warp"),
    Case("BilinearSampler", [IMAGE, f32(2, 2, 3, 4)]),
    Case(
        "SpatialTransformer",
        [IMAGE, f32(2, 6, low=-1, high=1)],
        target_shape=(3, 4),
        transform_type="affine",
        sampler_type="bilinear",
    ),
    Regions("ROIPooling", [IMAGE, ROIS], pooled_size=(2, 3)),
    Regions("_contrib_ROIAlign", [IMAGE, ROIS], pooled_size=(2, 3)),
    Regions("_contrib_ROIAlign", [IMAGE, ROIS], pooled_size=(2, 1), position_sensitive=True, aligned=True),
    Regions("_contrib_RROIAlign", [IMAGE, f32(3, 6, low=0, high=2)], pooled_size=(2, 3)),
    Regions("_contrib_PSROIPooling", [f32(2, 8, 5, 6), ROIS], **GROUPS),
    Regions("_contrib_DeformablePSROIPooling", [f32(2, 8, 5, 6), ROIS], no_trans=True, **GROUPS),
    *(
        Regions(
            "_contrib_DeformablePSROIPooling",
            [f32(2, 8, 5, 6), ROIS, trans],
            trans_std=0.3,
            part_size=2,
            sample_per_part=2,
            **GROUPS,
        )
        for trans in (f32(6, 2, 2, 2), f32(6, 4, 2, 2))
    ),
    Case("_contrib_DeformableConvolution", [IMAGE, f32(2, 8, 4, 5), f32(4, 4, 2, 2), f32(4)], **FILTERS),
    Case("_contrib_DeformableConvolution", [IMAGE, f32(2, 16, 3, 4), f32(4, 2, 2, 2)], no_bias=True, **GROUPED),
    Case(
        "_contrib_ModulatedDeformableConvolution",
        [IMAGE, f32(2, 16, 3, 4), f32(2, 8, 3, 4), f32(4, 2, 2, 2), f32(4)],
        **GROUPED,
    ),
    Case("Correlation", [IMAGE, IMAGE], pad_size=1),
    Case(
        "Correlation",
        [IMAGE, IMAGE],
        kernel_size=3,
        max_displacement=3,
        stride1=2,
        stride2=2,
        pad_size=3,
        is_multiply=False,
    ),
    Case("im2col", [IMAGE], second=True, **WINDOW),
    Case("col2im", [f32(2, 12, 6)], output_size=(5, 6), second=True, **WINDOW),
    *(
        Case(
            "_contrib_box_nms",
            [f32(2, 9, 6, low=0)],
            overlap_thresh=0.2,
            topk=topk,
            in_format="center",
            out_format="center",
        )
        for topk in (-1, 0, 4)
    ),
    *(
        Case("_contrib_box_nms", [f32(2, 9, 6, low=0)], overlap_thresh=0.2, in_format=source, out_format=target)
        for source, target in (("center", "corner"), ("corner", "center"))
    ),
    Case("_contrib_box_iou", [f32(2, 3, 4, low=0.5), f32(5, 4, low=0.5)], format="center"),
    *(
        Case("_contrib_box_decode", [f32(2, 3, 4), f32(1, 3, 4)], std0=0.5, std3=2, clip=0.7, format=form)
        for form in ("center", "corner")
    ),
    Case("_contrib_box_encode", [*[f32(2, 3, low=0, whole=True)] * 2, BOXES, BOXES, f32(4), f32(4, low=0.5)]),
    # Its result is float32, whose rounding would swamp the differences.
    Case("_image_to_tensor", [PICTURE], surrogate=lambda x: x.transpose(2, 0, 1) / 255),
    Case("_image_normalize", [f32(2, 3, 4, 5)], mean=1, std=(2, 3, 4)),
    Case("_image_crop", [PICTURE], x=1, y=2, width=3, height=2),
    *(Case(f"_image_flip_{way}", [PICTURE]) for way in ("left_right", "top_bottom")),
    Case("_image_adjust_lighting", [PICTURE], alpha=(0.1, 0.2, -0.3)),
    Case("_image_random_lighting", [PICTURE]),
]
