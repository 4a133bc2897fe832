"""The operators of detection and warping."""

from tests.backends.kernels.case import Case, f32

IMAGE = f32(2, 4, 5, 6)
UNIT = {"low": 0.1, "high": 1}
PROPOSAL = {"scales": (1,), "ratios": (1, 2), "rpn_post_nms_top_n": 4, "rpn_min_size": 0}
ROIS = f32(3, 5, low=0, high=2)
BINS = {"pooled_size": (2, 2), "spatial_scale": 2}
GROUPS = {"spatial_scale": 1, "output_dim": 1, "pooled_size": 2, "group_size": 2}
FILTERS = {"kernel": (2, 2), "num_filter": 3}
PROPOSAL_INPUTS = [f32(1, 4, 3, 3, **UNIT), f32(1, 8, 3, 3, low=-0.3, high=0.3), f32(1, 3, low=48, high=60)]

CASES = [
    Case("_contrib_BilinearResize2D", [IMAGE], "loops", height=7, width=4),
    Case("_contrib_AdaptiveAvgPooling2D", [IMAGE], "loops", output_size=(2, 4)),
    Case("_backward_resampling", [IMAGE], "loops", height=3, width=9, method="bilinear"),
    Case("GridGenerator", [f32(2, 6)], transform_type="affine", target_shape=(3, 4)),
    Case("BilinearSampler", [IMAGE, f32(2, 2, 3, 4, low=-1.2, high=1.2)]),
    Case(
        "SpatialTransformer", [IMAGE, f32(2, 6)], target_shape=(3, 4), transform_type="affine", sampler_type="bilinear"
    ),
    Case("_contrib_box_nms", [f32(2, 9, 6, **UNIT)], overlap_thresh=0.2, in_format="center"),
    Case("_contrib_box_iou", [f32(2, 3, 4, **UNIT), f32(5, 4, **UNIT)], format="center"),
    Case("_contrib_bipartite_matching", [f32(2, 3, 4)], threshold=0),
    Case(
        "_contrib_box_encode",
        [f32(2, 3), f32(2, 3, low=0, high=2, whole=True), f32(2, 3, 4), f32(2, 2, 4), f32(4), f32(4, **UNIT)],
    ),
    Case("_contrib_box_decode", [f32(2, 3, 4), f32(1, 3, 4, **UNIT)], clip=1),
    Case("_contrib_MultiBoxPrior", [IMAGE], sizes=(0.2, 0.4), ratios=(1, 2)),
    Case("_contrib_MultiBoxDetection", [f32(2, 3, 5, **UNIT), f32(2, 20), f32(1, 5, 4, **UNIT)]),
    Case("_contrib_MultiBoxTarget", [f32(1, 20, 4, **UNIT), f32(2, 6, 5, **UNIT), f32(2, 3, 20)]),
    Case("_contrib_Proposal", PROPOSAL_INPUTS, **PROPOSAL),
    Case("_contrib_MultiProposal", PROPOSAL_INPUTS, output_score=True, **PROPOSAL),
    Case("ROIPooling", [IMAGE, ROIS], **BINS),
    Case("_contrib_ROIAlign", [IMAGE, ROIS], **BINS),
    Case("_contrib_RROIAlign", [IMAGE, f32(3, 6, low=0, high=2)], **BINS),
    Case("_contrib_PSROIPooling", [IMAGE, ROIS], **GROUPS),
    Case("_contrib_DeformablePSROIPooling", [IMAGE, ROIS, f32(3, 2, 2, 2)], trans_std=0.1, **GROUPS),
    Case("_contrib_DeformableConvolution", [IMAGE, f32(2, 8, 4, 5), f32(3, 4, 2, 2), f32(3)], **FILTERS),
    Case(
        "_contrib_ModulatedDeformableConvolution",
        [IMAGE, f32(2, 8, 4, 5), f32(2, 4, 4, 5), f32(3, 4, 2, 2), f32(3)],
        **FILTERS,
    ),
    Case("Correlation", [IMAGE, IMAGE], pad_size=1),
]
