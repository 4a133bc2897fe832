"""How a row of the gradient suite is written."""

from tests.backends.kernels import case
from tests.backends.kernels.case import f32, typed

__all__ = ["Case", "f32", "typed"]

_FUNCTIONS = ("objective", "surrogate", "through")


class Case(case.Case):
    """One call of an operator. Other keywords are its attributes.

    Each floating-point input is differentiated, unless its sample is `whole` or its position is among `constants`.
    `second` checks the gradient of the gradient too, and `training` sets that mode. Only the first `outputs` outputs
    get a head gradient; by default all do. A loss head, whose gradient is not that of its output, gives the `objective`
    whose gradient it is: a function from the NumPy inputs to a number.
    An operator that passes on the gradient of another function gives that as its `surrogate`, from NumPy inputs to
    an array. One that needs a special input, such as a symmetric one, gives what makes the first so as `through`.
    `accepts` names backends on which the float32 backward pass must run nothing on NumPy.
    `draws` says that its samples differ between dtypes, so that float32 cannot be compared with float64.
    `tolerance` replaces that of float32; give the reason beside it.
    """

    def __init__(self, name, inputs, /, *, constants=(), second=False, training=False, outputs=None, **others):
        self.objective, self.surrogate, self.through = (others.pop(key, None) for key in _FUNCTIONS)
        self.draws = others.pop("draws", False)
        super().__init__(name, inputs, **others)
        self.second, self.training, self.outputs = second, training, outputs
        self.variables = [
            position
            for position, sample in enumerate(inputs)
            if sample.dtype.startswith("float") and not sample.whole and position not in constants
        ]

    def __str__(self):
        return super().__str__() + "-training" * self.training
