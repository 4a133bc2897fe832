"""The results of a benchmark run, and the JSON file that keeps them."""

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mxlite._support.files import atomic_write
from mxlite.errors import InvalidValueError

FORMAT = "mxlite-bench"
VERSION = 1  # Rises when a field changes its meaning or goes. Readers ignore fields that they do not know.

# The runners that are not backends.
PLAIN_NUMPY = "plain NumPy"
PYTORCH = "PyTorch"
ALTERNATING = "alternating"
PEERS = (PLAIN_NUMPY, PYTORCH)

NEW_SHAPES = "new shapes"  # The section of calls that "shapes" repeats, timed when their shapes are new.

_MOST_WAITING = 0.2
_LEAST_SECONDS, _MOST_SECONDS = 1e-15, 1e9


class Key(NamedTuple):
    """What was timed. Two runs are compared on equal keys."""

    section: str
    name: str
    size: int  # Elements in the largest input.
    runner: str
    cold: bool = False  # Whether the plan cache was emptied before each call.

    def __str__(self) -> str:
        size = f" of {self.size:,}" * (self.section == "sweep")
        return f"{self.section}: {self.name}{size}, {self.runner}{', cold' * self.cold}"


class Taken(NamedTuple):
    """The path that a call took through the dispatcher. It is blank for a view, and for plain NumPy."""

    backend: str = ""
    kernel: str = ""
    reorders: int = 0
    reason: str = ""  # Why no earlier kernel ran.

    def __str__(self) -> str:
        reorders = f" + {self.reorders} reorder{'s' * (self.reorders > 1)}" if self.reorders else ""
        return f"{self.backend} {self.kernel}{reorders}"


class Timing(NamedTuple):
    """Seconds for each call, over all rounds."""

    fastest: float
    lower_quartile: float
    median: float
    upper_quartile: float
    rounds: int
    waited: float  # The share of a typical round for which a thread was ready but had no CPU; 0 if unknown.

    @property
    def is_disturbed(self) -> bool:
        """Whether threads competed for CPUs. A threaded call can then take ten times as long in every round."""
        return self.waited > _MOST_WAITING

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        return (self.upper_quartile - self.lower_quartile) / 2 / self.median


class Result(NamedTuple):
    taken: Taken
    timing: Timing


class Run(NamedTuple):
    created: str
    machine: dict[str, Any]
    results: dict[Key, Result]

    def section(self, section: str, cold: bool = False) -> dict[tuple[str, int], dict[str, Result]]:
        """Return a section's results by name and size, then by runner."""
        rows: dict[tuple[str, int], dict[str, Result]] = {}
        for key, result in self.results.items():
            if (key.section, key.cold) == (section, cold):
                rows.setdefault((key.name, key.size), {})[key.runner] = result
        return rows


Record = TypeVar("Record", Key, Taken, Timing)


def save(run: Run, path: Path) -> None:
    results = [key._asdict() | taken._asdict() | timing._asdict() for key, (taken, timing) in run.results.items()]
    document = {"format": FORMAT, "version": VERSION, **run._asdict(), "results": results}
    with atomic_write(path) as file:
        file.write(f"{json.dumps(document, indent=1)}\n".encode())


def load(path: Path) -> Run:
    """Read what `save` wrote, or raise an error that names the file and what is wrong with it."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InvalidValueError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidValueError(f"{path} is not valid JSON: {error}") from None
    try:
        return _parse(document)
    except InvalidValueError as error:
        raise InvalidValueError(f"{path}: {error}") from None


def _parse(document: Any) -> Run:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidValueError(f'it lacks "format": "{FORMAT}", so `mxlite bench` did not write it')
    if (version := _field(document, "version", int)) != VERSION:
        advice = "; upgrade mxlite to read it" * (version > VERSION)
        raise InvalidValueError(f"its format is version {version}, but this mxlite reads version {VERSION}{advice}")
    results = {}
    for number, entry in enumerate(_field(document, "results", list), 1):
        try:
            key, taken, timing = _record(Key, entry), _record(Taken, entry), _record(Timing, entry)
            if key in results:
                raise InvalidValueError(f"it repeats {key}")
            results[key] = Result(taken, _checked(timing))
        except InvalidValueError as error:
            raise InvalidValueError(f"result {number}: {error}") from None
    return Run(_field(document, "created", str), _field(document, "machine", dict), results)


def _record(record: type[Record], entry: object) -> Record:
    return record(*(_field(entry, name, kind) for name, kind in record.__annotations__.items()))


def _field(entry: object, name: str, kind: type) -> Any:
    if not isinstance(entry, dict) or name not in entry:
        raise InvalidValueError(f"{name!r} is missing")
    if type(entry[name]) not in ((int, float) if kind is float else (kind,)):
        raise InvalidValueError(f"{name!r} is {entry[name]!r:.40}, expected a value of type {kind.__name__}")
    return entry[name]


def _checked(timing: Timing) -> Timing:
    if (
        not _LEAST_SECONDS
        < timing.fastest
        <= timing.lower_quartile
        <= timing.median
        <= timing.upper_quartile
        < _MOST_SECONDS
    ):
        raise InvalidValueError(f"its times are {timing[:4]}, expected positive numbers in rising order")
    if timing.rounds < 1:
        raise InvalidValueError(f"'rounds' is {timing.rounds}, expected at least 1")
    return timing
