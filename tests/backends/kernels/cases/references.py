"""Operators that have only a reference. Their rows check the conversions and requests around it."""

from tests.backends.kernels.case import Case, f32

IMAGE = f32(2, 12, 4, 6)
POSITIVE = f32(2, 3, 2, low=0.1, high=0.5)
PARAMETER_COUNTS = {"uniform": 2, "normal": 2, "gamma": 2, "exponential": 1, "poisson": 1}
PARAMETER_COUNTS |= {"negative_binomial": 2, "generalized_negative_binomial": 2}

CASES = [
    Case("_arange", [], start=1, stop=7, step=1.5, repeat=2, accepts="loops"),
    Case("_linspace", [], start=-1, stop=2, num=7),
    Case("_eye", [], N=3, M=4, k=1),
    Case("pick", [IMAGE, f32(2, 4, 6, low=0, high=12, whole=True)], axis=1),
    Case("sort", [IMAGE], axis=1),
    *(
        case
        for name, parameters in PARAMETER_COUNTS.items()
        for case in (
            Case(f"_random_{name}", [], "loops" * (name in ("uniform", "normal")), shape=(2, 3, 2)),
            Case(f"_random_{name}_like", [POSITIVE], "loops" * (name in ("uniform", "normal"))),
            Case(f"_sample_{name}", [POSITIVE, POSITIVE._replace(low=0.6, high=0.9)][:parameters], shape=2),
        )
    ),
    Case("_random_randint", [], low=0, high=9, shape=5),
    Case("_sample_multinomial", [f32(2, 3, 4, low=0.25, high=0.25)], get_prob=True),
    Case("_shuffle", [IMAGE]),
]
