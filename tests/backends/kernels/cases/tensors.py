"""Indexing, numbering, summaries, patches and the rarer elementwise operators."""

from tests.backends.kernels.case import Case, f32, typed

IMAGE, MATRIX = f32(2, 4, 3, 5), f32(3, 4)
FRACTIONS = f32(3, 4, low=0.1, high=0.9)
POINTS, COLUMNS = f32(2, 3, low=0, high=3, whole=True), f32(3, low=0, high=3, whole=True)

CASES = [
    *(Case(name, [FRACTIONS]) for name in ("erfinv", "gamma", "gammaln")),
    *(Case(name, [MATRIX]) for name in ("shape_array", "size_array", "all_finite", "smooth_l1")),
    *(
        Case(f"_contrib_{name}", [MATRIX])
        for name in ("round_ste", "sign_ste", "div_sqrt_dim", "gradientmultiplier", "index_array", "fft", "ifft")
    ),
    *(Case(name, [MATRIX, MATRIX]) for name in ("_identity_with_attr_like_rhs", "_contrib_allclose", "khatri_rao")),
    Case("_grad_add", [MATRIX, MATRIX], accepts="loops"),
    *(Case(name, [MATRIX, POINTS], num_arrays=2) for name in ("multi_all_finite", "multi_sum_sq")),
    Case("_contrib_quadratic", [MATRIX], a=1, b=2, c=3),
    Case("_contrib_arange_like", [IMAGE], axis=1, step=2, accepts="loops"),
    Case("GroupNorm", [IMAGE, f32(2), f32(2)], num_groups=2, output_mean_var=True),
    Case("moments", [IMAGE], axes=(0, 2)),
    Case("diag", [IMAGE], k=1),
    Case("_histogram", [MATRIX], bin_cnt=3, range=(-1, 2)),
    Case("gather_nd", [MATRIX, POINTS], "loops"),
    Case("batch_take", [MATRIX, COLUMNS]),
    Case("_contrib_boolean_mask", [MATRIX, f32(3, low=1)]),
    Case("scatter_nd", [f32(3), POINTS], shape=(3, 4)),
    Case("_scatter_set_nd", [MATRIX, f32(3), POINTS], shape=(3, 4)),
    Case("_contrib_index_copy", [MATRIX, COLUMNS, MATRIX]),
    Case("fill_element_0index", [MATRIX, f32(3), COLUMNS]),
    Case("_slice_assign", [MATRIX, f32(2, 4)], begin=(1,), end=(None,)),
    Case("_slice_assign_scalar", [MATRIX], scalar=3, begin=(1,), end=(None,)),
    Case("_contrib_count_sketch", [MATRIX, f32(1, 4, low=0, whole=True), f32(1, 4)], out_dim=2),
    Case("_ravel_multi_index", [POINTS], shape=(3, 4)),
    Case("_unravel_index", [COLUMNS], shape=(2, 2)),
    Case("_split_v2", [IMAGE], indices=(0, 1, 3), accepts="loops"),
    Case("im2col", [IMAGE], kernel=(2, 3), pad=(1, 0)),
    Case("col2im", [f32(2, 8, 6)], output_size=(3, 4), kernel=(2, 2)),
    Case("_onehot_encode", [COLUMNS, MATRIX]),
    Case("_sample_unique_zipfian", [], range_max=9, shape=(2, 3)),
    Case("_contrib_hawkesll", [FRACTIONS, *[f32(4, low=0.1)] * 2, *[FRACTIONS] * 3, COLUMNS, f32(3, low=4, high=5)]),
    Case("amp_cast", [IMAGE], dtype="float16"),
    Case("amp_multicast", [MATRIX, typed("float16", 3)], num_outputs=2),
    *(Case(f"_random_pdf_{name}", [FRACTIONS] * 2) for name in ("exponential", "poisson", "dirichlet")),
    *(
        Case(f"_random_pdf_{name}", [FRACTIONS] * 3)
        for name in ("normal", "gamma", "negative_binomial", "generalized_negative_binomial")
    ),
    Case("_random_pdf_uniform", [MATRIX, f32(3, high=0), f32(3, low=1)]),
]
