"""How a row of the kernel suite is written."""

from typing import NamedTuple

import numpy as np

SPECIAL_VALUES = (np.nan, np.inf, -np.inf)


class Sample(NamedTuple):
    """An input whose values are drawn uniformly from [low, high), and then some replaced by `planted`."""

    shape: tuple
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    planted: tuple = ()
    whole: bool = False  # Whether floating-point values are rounded down, as for indices or ties.

    def draw(self, rng):
        values = rng.uniform(self.low, self.high, self.shape)
        if self.whole or np.dtype(self.dtype).kind != "f":
            values = np.floor(values)
        values = values.astype(np.int64 if np.dtype(self.dtype).kind == "u" else values.dtype).astype(self.dtype)
        values.flat[rng.choice(values.size, len(self.planted), replace=False)] = self.planted
        return values

    def __str__(self):
        return f"{self.dtype}[{'x'.join(map(str, self.shape))}]{'!' if self.planted else ''}"


def f32(*shape, **options):
    return Sample(shape, "float32", **options)


def typed(dtype, *shape, **options):
    return Sample(shape, dtype, **options)


class Case:
    """One call of an operator. Other keywords are its attributes.

    `accepts` names the backends that must serve the call themselves, so that a lost fast path fails:
    "onednn loops" in every layout, "onednn:dense,nhwc" when all arrays are in those. Values are checked
    on every backend, named or not. `tolerance` replaces the dtype's; give the reason beside it.
    """

    def __init__(self, name, inputs, /, accepts="", tolerance=None, **attributes):
        self.name, self.inputs, self.tolerance, self.attributes = name, inputs, tolerance, attributes
        self.accepts = dict(entry.partition(":")[::2] for entry in accepts.split())

    def must_run_on(self, backend, layouts):
        if backend not in self.accepts:
            return False
        return not self.accepts[backend] or set(layouts) <= set(self.accepts[backend].split(","))

    def __str__(self):
        attributes = (f"{name}={value}".replace(" ", "") for name, value in self.attributes.items())
        return "-".join([self.name, *map(str, self.inputs), *attributes])
