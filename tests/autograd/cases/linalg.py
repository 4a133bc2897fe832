"""Rows for linear algebra."""

import itertools

from mxlite import nd
from tests.autograd.case import Case, f32

SQUARE, WIDE, TALL = f32(2, 3, 3), f32(2, 3, 4), f32(2, 4, 3)
BOTH = (False, True)


def regular(a):
    """Keep the matrices far from singular."""
    return a + 6 * nd.eye(a.shape[-1], dtype=a.dtype)


def positive_definite(a):
    return regular(nd.linalg.syrk(a))


CASES = [
    *(
        Case("_linalg_gemm", [TALL if a else WIDE, WIDE if b else TALL, SQUARE], transpose_a=a, transpose_b=b, beta=3)
        for a, b in itertools.product(BOTH, BOTH)
    ),
    Case("_linalg_gemm", [f32(3, 2, 4), f32(4, 2, 5), f32(3, 2, 5)], alpha=0.5, axis=0),
    *(Case("_linalg_syrk", [WIDE], transpose=transpose, alpha=0.5) for transpose in BOTH),
    *(
        Case(name, [SQUARE, TALL if right else WIDE], through=regular, transpose=t, rightside=right, lower=low, alpha=2)
        for name in ("_linalg_trmm", "_linalg_trsm")
        for t, right, low in itertools.product(BOTH, repeat=3)
    ),
    *(Case("_linalg_potrf", [SQUARE], through=positive_definite, lower=lower) for lower in BOTH),
    Case("_linalg_trsm", [SQUARE, WIDE], through=regular, second=True),
    Case("_linalg_sumlogdiag", [SQUARE], through=regular, second=True),
    Case("_linalg_syrk", [WIDE], second=True),
    *(Case("_linalg_potri", [SQUARE], through=regular, lower=lower) for lower in BOTH),
    *(
        Case(f"_linalg_{name}", [matrices], through=regular)
        for name in ("inverse", "det", "slogdet", "sumlogdiag")
        for matrices in (SQUARE, f32(3, 3))
    ),
    Case("_linalg_det", [f32(2, 2, planted=(0, 0, 0))]),  # A singular matrix has cofactors too.
    *(Case("_linalg_gelqf", [WIDE], outputs=outputs) for outputs in (1, 2)),
    Case("_linalg_syevd", [SQUARE], through=lambda a: a + a.swapaxes(1, 2)),
    *(
        Case(f"_linalg_{verb}{part}", [SQUARE], offset=offset)
        for verb, part, offset in itertools.product(("extract", "make"), ("diag", "trian"), (-1, 0, 1))
    ),
]
