"""Padding, repeating, trading channels for pixels, and one_hot."""

from tests.backends.kernels.case import Case, f32, typed

IMAGE = f32(2, 12, 4, 6)

CASES = [
    Case("tile", [IMAGE], "loops", reps=(2, 1, 2)),
    Case("tile", [typed("int32", 1, 3)], "loops", reps=(2, 3, 2)),
    Case("repeat", [IMAGE], "loops", repeats=2, axis=1),
    Case("repeat", [IMAGE], "loops", repeats=3),
    Case("depth_to_space", [IMAGE], "loops", block_size=2),
    Case("space_to_depth", [IMAGE], "loops", block_size=2),
    Case("depth_to_space", [typed("uint8", 1, 9, 2, 5)], "loops", block_size=3),
    Case("one_hot", [f32(2, 3, 2, low=-2, high=7)], "loops", depth=5, on_value=2),
    Case("one_hot", [typed("int64", 9, high=4)], "loops", depth=3, off_value=-1, dtype="int32"),
    Case("UpSampling", [IMAGE], "loops", scale=3, sample_type="nearest"),
    *(
        Case("Pad", [IMAGE], "loops", mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=5)
        for mode in ("constant", "edge", "reflect")
    ),
]
