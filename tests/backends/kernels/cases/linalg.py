"""Linear algebra."""

from tests.backends.kernels.case import Case, f32, typed

SQUARE = f32(2, 3, 3, low=1, high=2)
WIDE = f32(2, 3, 4)
# Random matrices can be ill-conditioned, which float64 leaves room for.
PRECISE = typed("float64", 2, 3, 3, low=1, high=2)

CASES = [
    Case("_linalg_gemm", [SQUARE, WIDE, WIDE], beta=0.5),
    Case("_linalg_syrk", [WIDE]),
    Case("_linalg_trmm", [SQUARE, WIDE]),
    Case("_linalg_trsm", [SQUARE, WIDE], accepts="loops"),
    Case("_linalg_trsm", [SQUARE, f32(2, 4, 3)], rightside=True, lower=False, alpha=2, accepts="loops"),
    Case("_linalg_potrf", [f32(2, 1, 1, low=1)], accepts="loops"),  # Larger random matrices are not positive definite.
    Case("_linalg_gelqf", [WIDE]),
    *(Case(f"_linalg_{name}", [PRECISE]) for name in ("inverse", "det", "slogdet", "syevd")),
    *(Case(f"_linalg_{name}", [SQUARE]) for name in ("potri", "sumlogdiag")),
    *(Case(f"_linalg_{verb}{part}", [SQUARE], offset=1) for verb in ("extract", "make") for part in ("diag", "trian")),
]
