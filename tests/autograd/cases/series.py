"""Rows for the operators on padded sequences, and for Fourier transforms."""

from tests.autograd.case import Case, f32

SCORES = f32(6, 3, 4)


def whole(*shape, low=1, high):
    return f32(*shape, low=low, high=high, whole=True)


CASES = [
    Case("_backward_SequenceLast", [f32(4, 2), whole(4, high=5)], extent=4),
    *(Case(f"Sequence{verb}", [f32(4, 3, 2)]) for verb in ("Mask", "Last", "Reverse")),
    *(
        Case(f"Sequence{verb}", [f32(4, 4, 2), whole(4, high=5)], use_sequence_length=True, axis=axis, **others)
        for verb, others in {"Mask": {"value": 3}, "Last": {}, "Reverse": {}}.items()
        for axis in (0, 1)
    ),
    Case("CTCLoss", [SCORES, whole(3, 3, low=0, high=4)]),
    Case("CTCLoss", [SCORES, whole(3, 4, low=0, high=3), whole(3, high=5)], use_label_lengths=True, blank_label="last"),
    Case("CTCLoss", [f32(6, 8, 3), whole(8, 3, high=3), whole(8, high=7)], use_data_lengths=True),
    Case("_contrib_fft", [f32(2, 5)], second=True),
    Case("_contrib_ifft", [f32(2, 6)], second=True),
]
