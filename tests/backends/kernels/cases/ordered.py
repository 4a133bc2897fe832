"""Running sums, and choosing the greatest elements."""

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed

IMAGE = f32(2, 12, 4, 6, whole=True, planted=SPECIAL_VALUES)

CASES = [
    *(Case("cumsum", [IMAGE], "loops", axis=axis) for axis in (None, 1, -1)),
    Case("cumsum", [typed("int32", 5, 7)], "loops", axis=0),
    Case("cumsum", [typed("bool", 5, 7, low=0)], "loops", axis=1),
    *(Case("topk", [IMAGE], "loops", axis=1, k=3, ret_typ=kind) for kind in ("both", "mask")),
    Case("topk", [IMAGE], "loops", axis=None, k=40, is_ascend=True, dtype="int32"),
    Case("topk", [typed("float16", 3, 9)], k=2),
    Case("argsort", [IMAGE], "loops", is_ascend=False),
    Case("_backward_topk", [IMAGE, f32(2, 12, 2, 6)], "loops", axis=2, k=2),
]
