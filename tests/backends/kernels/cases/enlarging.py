"""Padding and repeating."""

from tests.backends.kernels.case import Case, f32, typed

IMAGE = f32(2, 12, 4, 6)

CASES = [
    Case("tile", [IMAGE], "loops", reps=(2, 1, 2)),
    Case("tile", [typed("int32", 1, 3)], "loops", reps=(2, 3, 2)),
    Case("repeat", [IMAGE], "loops", repeats=2, axis=1),
    Case("repeat", [IMAGE], "loops", repeats=3),
    Case("UpSampling", [IMAGE], "loops", scale=3, sample_type="nearest"),
    *(
        Case("Pad", [IMAGE], "loops", mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=5)
        for mode in ("constant", "edge", "reflect")
    ),
]
