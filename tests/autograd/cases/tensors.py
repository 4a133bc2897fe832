"""Rows for the operators that move, choose and multiply elements."""

import functools

from tests.autograd.case import Case, f32, typed

IMAGE = f32(2, 3, 4, 6)

Linear = functools.partial(Case, second=True)


def indices(*shape, low=-2, high=6):
    return f32(*shape, low=low, high=high, whole=True)


CASES = [
    Linear("Reshape", [IMAGE], shape=(0, -1)),
    Linear("Flatten", [IMAGE]),
    Linear("expand_dims", [IMAGE], axis=1),
    Linear("squeeze", [f32(2, 1, 3)]),
    Linear("reshape_like", [IMAGE, f32(6, 24)]),
    Linear("transpose", [IMAGE]),
    Linear("transpose", [IMAGE], axes=(1, -1, 0, 2)),
    Linear("SwapAxis", [IMAGE], dim1=1, dim2=-1),
    Linear("reverse", [IMAGE], axis=(1, 3)),
    Linear("slice", [IMAGE], begin=(None, 1, -3), end=(1, 9, -1)),
    Linear("slice", [IMAGE], begin=(1, None, 3, 1), end=(2, None, 0, None), step=(1, -1, -2, 3)),
    Linear("slice_axis", [IMAGE], axis=-2, begin=-3, end=3),
    Linear("slice_like", [IMAGE, f32(1, 2, 3, 4)], axes=(1, -1)),
    Linear("Crop", [IMAGE], offset=(1, 2), h_w=(2, 3)),
    Linear("Crop", [IMAGE, f32(1, 1, 1, 3)], center_crop=True),
    Linear("split", [IMAGE], num_outputs=3, axis=-1),
    Linear("split", [IMAGE], num_outputs=3, squeeze_axis=True, outputs=2),
    Linear("split", [f32(3)], num_outputs=3, axis=0, squeeze_axis=True),
    Linear("_split_v2", [IMAGE], indices=(0, 1, 1, 4), axis=3),
    Linear("_identity_with_attr_like_rhs", [f32(3), f32(3)]),
    Linear("broadcast_to", [f32(3, 1)], shape=(2, 0, 4)),
    Linear("broadcast_axis", [f32(1, 3, 1)], axis=(0, 2), size=(2, 4)),
    Linear("broadcast_like", [f32(2, 1, 4, 1), IMAGE]),
    Linear("broadcast_like", [f32(4, 1), IMAGE]),
    Linear("Concat", [IMAGE, f32(2, 8, 4, 6), IMAGE], dim=-3),
    Linear("stack", [f32(2, 3)] * 3, axis=-1),
    Linear("stack", [f32(3)]),
    Case("_sparse_retain", [f32(6, 3), typed("int32", 3, low=0, high=5)]),
    Case("_square_sum", [f32(6, 3)], axis=1, second=True),
    Case("_backward_square_sum", [f32(3), f32(6, 3)], axis=0),
    Linear("take", [f32(4, 3), indices(2, 5)]),
    Linear("take", [IMAGE, indices(7)], axis=-2, mode="wrap"),
    Linear("take", [f32(2, 4), typed("int32", 7, low=-4, high=4)], axis=1, mode="raise"),
    Linear("_backward_take", [f32(2, 5, 3), indices(5)], extent=4, axis=1),
    Linear("Embedding", [indices(2, 5), f32(4, 3)], input_dim=4, output_dim=3),
    Case("_contrib_SparseEmbedding", [indices(2, 5), f32(4, 3)], input_dim=4, output_dim=3),
    Case("_backward_SparseEmbedding", [f32(5, 3), indices(5)], extent=4),
    Linear("pick", [f32(5, 4), indices(5)]),
    Linear("pick", [f32(4), indices(1)]),
    Linear("pick", [IMAGE, indices(2, 4, 6)], axis=1, keepdims=True, mode="wrap"),
    Linear("_backward_pick", [f32(5, 1), indices(5)], extent=4),
    Linear("batch_take", [f32(5, 4), indices(5)]),
    Linear("gather_nd", [IMAGE, indices(2, 7, high=2)]),
    Linear("_backward_gather_nd", [f32(7, 3), indices(1, 7, high=2)], shape=(2, 3)),
    Linear("_contrib_boolean_mask", [f32(6, 2), indices(6, low=0, high=2)]),
    Linear("tile", [f32(2, 3)], reps=(2, 1, 3)),
    Linear("tile", [IMAGE], reps=(2, 1)),
    *(Linear("repeat", [f32(2, 3, 2)], repeats=3, axis=axis) for axis in (None, 0, -1)),
    *(Linear("Pad", [IMAGE], mode=mode, pad_width=(0, 0, 0, 0, 3, 1, 0, 2)) for mode in ("edge", "reflect")),
    Linear("Pad", [IMAGE], mode="constant", pad_width=(0, 0, 1, 0, 3, 1, 0, 2), constant_value=3, accepts="loops"),
    Linear("UpSampling", [IMAGE], scale=2, sample_type="nearest"),
    Linear("UpSampling", [IMAGE, f32(2, 1, 2, 12)], scale=2, sample_type="nearest"),
    Linear("UpSampling", [IMAGE, f32(2, 3, 1, 2)], scale=1, sample_type="nearest", multi_input_mode="sum"),
    Linear("UpSampling", [IMAGE, f32(3, 1, 4, 4)], scale=2, sample_type="bilinear"),
    Linear("depth_to_space", [f32(2, 8, 1, 3)], block_size=2),
    Linear("space_to_depth", [IMAGE], block_size=2),
    Linear("scatter_nd", [f32(7, 3), indices(2, 7, high=2)], shape=(2, 3, 3)),
    Linear("_scatter_set_nd", [f32(6, 2), f32(2, 2, 2), indices(1, 2, 2, low=0, high=3)], shape=(6, 2)),
    Linear("_contrib_index_copy", [f32(5, 2), indices(4, high=2), f32(4, 2)]),
    Linear("fill_element_0index", [f32(5, 3), f32(5), indices(5, high=3)]),
    Linear("_slice_assign", [f32(4, 5), f32(2, 3)], begin=(1, None), end=(3, None), step=(1, -2)),
    Linear("_slice_assign_scalar", [f32(4, 5)], scalar=2, begin=(1,), end=(3,)),
    Linear("_contrib_count_sketch", [f32(2, 5), indices(1, 5, high=3), indices(1, 5)], out_dim=3),
    *(Linear("cumsum", [f32(2, 3, 4)], axis=axis) for axis in (None, -2)),
    Case("diag", [f32(3)], k=-1),
    *(Case("diag", [IMAGE], k=k, axis1=-1, axis2=1) for k in (-4, 1)),
    Case("sort", [IMAGE], axis=1),
    Case("sort", [f32(3, 4)], axis=None, is_ascend=False),
    *(Case("topk", [IMAGE], k=2, axis=-2, ret_typ=kind) for kind in ("value", "both", "indices", "mask")),
    Case("topk", [f32(3, 4)], k=0, axis=None, ret_typ="value", is_ascend=True),
]
