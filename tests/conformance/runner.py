"""Run short `nd` programs and compare their results with those of MXNet 1.9.1's plain CPU path.

`GROUP.jsonl` holds one case a line and `GROUP.npz` the expected values; README.md has the format.
Each program runs twice, on different data, so a cached plan or a reused buffer must be right both times.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

KEPT = (400, 40)  # values kept of each output on the first and second call; block sums cover the rest
BLOCKS = (16, 4)
REFUSALS = (ValueError, TypeError, IndexError, AssertionError)
NOT_REFUSALS = (AttributeError, NameError, NotImplementedError)


class Mismatch(AssertionError):
    """The module ran a case, but not as MXNet does."""


@dataclass(frozen=True)
class Input:
    shape: list[int]
    seed: int
    dtype: str = "float32"
    stype: str = "default"  # "numpy" reaches the program as a NumPy array
    dist: str = "uniform"
    low: float = -1
    high: float = 1
    density: float = 1

    def generate(self, call: int) -> np.ndarray:
        rng, size = np.random.RandomState(self.seed + call), math.prod(self.shape)
        flat: np.ndarray
        match self.dist:
            case "uniform":
                flat = rng.uniform(self.low, self.high, size)
            case "signed":  # low and high bound the magnitude
                flat = rng.uniform(self.low, self.high, size) * rng.choice([-1, 1], size)
            case "distinct":  # evenly spaced and shuffled, so without ties
                flat = self.low + (self.high - self.low) * (rng.permutation(size) + rng.uniform(0.1, 0.4)) / size
            case "integers":
                flat = rng.randint(int(self.low), int(self.high), size, dtype=np.int64)
            case "unique":  # integers without repeats
                flat = self.low + rng.permutation(int(self.high - self.low))[:size]
            case _:
                raise ValueError(f"unknown distribution {self.dist!r}")
        values = flat.reshape(self.shape).astype(self.dtype)
        if self.density < 1:
            values[rng.uniform(size=self.shape[:1] if self.stype == "row_sparse" else self.shape) >= self.density] = 0
        return values


@dataclass(frozen=True)
class Output:
    kind: str  # storage type, dtype and shape
    scale: float  # largest finite magnitude
    values: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True)
class Case:
    id: str
    code: list[str]  # statements, then one expression: the result or results
    inputs: dict[str, Input]
    writes: list[str]  # inputs that the program may change
    tolerance: float
    expected: list[list[Output]]  # one list a call; empty if the program must be refused

    @property
    def group(self) -> str:
        return self.id.partition("/")[0]


def load(folder: Path | str) -> list[Case]:
    cases = []
    for path in sorted(Path(folder).glob("*.jsonl")):
        with np.load(path.with_suffix(".npz")) as archive:
            pools = dict(archive)
        for row in map(json.loads, path.read_text().splitlines()):
            inputs = {name: Input(**spec) for name, spec in row["inputs"].items()}
            expected = [
                [Output(kind, scale, pools[pool][a:b], pools["sums"][c:d]) for kind, scale, pool, a, b, c, d in outputs]
                for outputs in row["expected"]
            ]
            cases.append(Case(row["id"], row["code"], inputs, row["writes"], row["tolerance"], expected))
    return cases


def to_numpy(value: Any) -> np.ndarray:
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def bind(mx: ModuleType, specs: dict[str, Input], data: dict[str, np.ndarray]) -> dict[str, Any]:
    scope: dict[str, Any] = {"mx": mx, "nd": mx.nd, "np": np}
    for name, spec in specs.items():
        scope[name] = data[name].copy()
        if spec.stype != "numpy":
            scope[name] = mx.nd.array(scope[name], dtype=data[name].dtype)
        if spec.stype in ("csr", "row_sparse"):
            scope[name] = scope[name].tostype(spec.stype)
    return scope


def execute(code: list[str], scope: dict[str, Any]) -> list[Any]:
    exec("\n".join(code[:-1]), scope)
    result = eval(code[-1], scope)
    return list(result) if isinstance(result, list | tuple) else [result]


def summarise(result: Any, call: int) -> Output:
    array = to_numpy(result)
    if hasattr(result, "asnumpy") and (tuple(result.shape), np.dtype(result.dtype)) != (array.shape, array.dtype):
        raise Mismatch("an array's shape or dtype differs from that of its asnumpy()")
    kind = f"{getattr(result, 'stype', 'numpy')}:{array.dtype}{list(array.shape)}".replace(" ", "")
    flat, wide = array.ravel(), array.ravel().astype(np.float64)
    scale = float(np.abs(wide[np.isfinite(wide)]).max(initial=0))
    if flat.size <= KEPT[call]:
        return Output(kind, scale, flat, np.empty(0))
    # With random signs, rounding errors cancel in a sum while a misplaced or wrong value still shows.
    signed = wide * np.random.RandomState(0).choice([-1, 1], flat.size)
    sums = [block.sum() / math.sqrt(block.size) for block in np.array_split(signed, BLOCKS[call])]
    return Output(kind, scale, flat[np.arange(KEPT[call]) * (flat.size - 1) // (KEPT[call] - 1)], np.array(sums))


def compare(got: Output, want: Output, tolerance: float, label: str) -> None:
    if got.kind != want.kind:
        raise Mismatch(f"{label} is {got.kind}, expected {want.kind}")
    allowed = tolerance * want.scale if want.values.dtype.kind == "f" else 0
    parts = (
        ("value", got.values, want.values, allowed),
        ("block sum", got.sums, want.sums, allowed + 1e-13 * want.scale),
    )
    for part, ours, theirs, limit in parts:
        close = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if limit:
            close |= np.abs(ours.astype(np.float64) - theirs) <= limit
        if not close.all():
            at = np.argmin(close)
            raise Mismatch(f"{label} {part} {at} is {ours[at]!s}, expected {theirs[at]!s} +- {limit:.1g}")


def expect_refusal(mx: ModuleType, code: list[str], scope: dict[str, Any]) -> None:
    own = [home.MXNetError for home in (mx, getattr(mx, "base", mx)) if hasattr(home, "MXNetError")]
    try:
        for result in execute(code, scope):
            to_numpy(result)  # an error may be deferred until the result is read
    except NOT_REFUSALS:
        raise
    except (*REFUSALS, *own):
        return
    raise Mismatch("accepted, expected an error")


@np.errstate(invalid="ignore")
def compare_all(results: list[Any], expected: list[Output], tolerance: float, call: int) -> None:
    if len(results) != len(expected):
        raise Mismatch(f"call {call + 1} gave {len(results)} outputs, expected {len(expected)}")
    for index, (result, want) in enumerate(zip(results, expected, strict=True)):
        compare(summarise(result, call), want, tolerance, f"call {call + 1} output {index}")


def check(module: ModuleType, case: Case) -> None:
    """Raise `Mismatch`, or whatever the module raised, unless the case passes."""
    results = []
    for call in range(2):
        data = {name: spec.generate(call) for name, spec in case.inputs.items()}
        scope = bind(module, case.inputs, data)
        kept = {name: scope[name] for name in data if name not in case.writes}
        if case.expected:
            results.append(execute(case.code, scope))
            compare_all(results[call], case.expected[call], case.tolerance, call)
        else:
            expect_refusal(module, case.code, scope)
        for name, array in kept.items():
            if not np.array_equal(to_numpy(array), data[name]):
                raise Mismatch(f"call {call + 1} changed input {name}")
    if results:
        try:
            compare_all(results[0], case.expected[0], case.tolerance, 0)
        except Mismatch as error:
            raise Mismatch(f"after call 2, {error}") from None
