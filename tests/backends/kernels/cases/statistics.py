"""InstanceNorm, GroupNorm, L2Normalization and moments."""

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed

# Pixels that are narrower than a vector, and wider.
NARROW, WIDE, SPECIAL = f32(2, 6, 7, 9), f32(3, 70, 5), f32(3, 8, 4, 5, planted=SPECIAL_VALUES)

CASES = [
    *(Case("InstanceNorm", [data, *[f32(data.shape[1])] * 2], "loops") for data in (NARROW, WIDE, SPECIAL)),
    *(Case("GroupNorm", [data, f32(2), f32(2)], "loops", num_groups=2) for data in (NARROW, WIDE)),
    Case("InstanceNorm", [typed("float64", 2, 3, 4), *[typed("float64", 3)] * 2]),
    *(
        Case("_backward_GroupNorm", [f32(*data.shape), data, f32(groups)], "loops")
        for data, groups in [(NARROW, 3), (WIDE, 70), (SPECIAL, 8)]
    ),
    *(
        Case("L2Normalization", [data], "loops", mode=mode)
        for data in (WIDE, SPECIAL)
        for mode in ("instance", "channel", "spatial")
    ),
    Case("L2Normalization", [f32(5)], "loops"),
    *(Case("moments", [NARROW], "loops", axes=axes) for axes in (None, (1,), (3,), (0, 2, 3))),
    Case("moments", [SPECIAL], "loops", axes=(2, 3), keepdims=True),
]
