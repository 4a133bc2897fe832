"""How a call that is to be checked is written."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxlite._runtime import Shape
from mxlite._runtime.encoding import Values

SPECIAL_VALUES = (np.nan, np.inf, -np.inf)


class Sample(NamedTuple):
    """An input whose values are drawn uniformly from [low, high), and then some replaced by `planted`."""

    shape: Shape
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    planted: tuple[float, ...] = ()
    whole: bool = False  # Whether floating-point values are rounded down, as for indices or ties.

    def draw(self, rng: np.random.Generator) -> Values:
        values = rng.uniform(self.low, self.high, self.shape)
        if self.whole or np.dtype(self.dtype).kind != "f":
            values = np.floor(values)
        values = values.astype(np.int64 if np.dtype(self.dtype).kind == "u" else values.dtype).astype(self.dtype)
        values.flat[rng.choice(values.size, len(self.planted), replace=False)] = self.planted
        return values

    def __str__(self) -> str:
        return f"{self.dtype}[{'x'.join(map(str, self.shape))}]{'!' if self.planted else ''}"


def f32(*shape: int, **options: Any) -> Sample:
    """Return a float32 sample of that shape. Keywords are the fields of `Sample`."""
    return Sample(shape, "float32", **options)


def typed(dtype: str, *shape: int, **options: Any) -> Sample:
    """Return a sample of that dtype and shape."""
    return Sample(shape, dtype, **options)


class Case:
    """One call of an operator. Other keywords are its attributes.

    `accepts` names the backends that must serve the call themselves, so that a lost fast path fails:
    "onednn loops" in every layout, "onednn:dense,nhwc" when all arrays are in those. Values are checked
    on every backend, named or not. `tolerance` replaces the dtype's; give the reason beside it.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Sample],
        /,
        accepts: str = "",
        tolerance: float | None = None,
        **attributes: Any,
    ) -> None:
        self.name, self.inputs, self.tolerance, self.attributes = name, inputs, tolerance, attributes
        self.accepts = dict(entry.partition(":")[::2] for entry in accepts.split())

    def must_run_on(self, backend: str, layouts: Iterable[str]) -> bool:
        if backend not in self.accepts:
            return False
        return not self.accepts[backend] or set(layouts) <= set(self.accepts[backend].split(","))

    def __str__(self) -> str:
        attributes = (f"{name}={value}".replace(" ", "") for name, value in self.attributes.items())
        return "-".join([self.name, *map(str, self.inputs), *attributes])
