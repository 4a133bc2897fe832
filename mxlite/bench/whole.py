"""Running a user's whole script or model on each backend."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mxlite import nd
from mxlite._runtime.config import Override
from mxlite.bench import readings
from mxlite.bench.cases import Case, Statement, as_numpy, running_as
from mxlite.bench.results import Key
from mxlite.bench.side_by_side import Outcome, Runner
from mxlite.bench.timing import Progress, measure
from mxlite.errors import MXNetError

# Guard rails would be timed along with the script, and the order of a set can decide its values.
_SCRIPT_VARIABLES = {"MXLITE_CHECK": "0", "MXLITE_LOG": "0", "MXLITE_FALLBACK": "allow", "PYTHONHASHSEED": "0"}


class Script(NamedTuple):
    words: Sequence[str]  # What follows `python`.
    variables: Mapping[str, str]
    plugins: Sequence[str]


def run_script(script: Script, runners: Sequence[Runner], rounds: int, progress: Progress) -> dict[Runner, Outcome]:
    """Return each runner's first values and fastest time. They take turns, so that changes in load touch all alike."""
    outcomes: dict[Runner, Outcome] = {}
    for turn, runner in enumerate([*runners] * rounds):
        progress(str(runner), turn / (rounds * len(runners)))
        if (first := outcomes.get(runner)) is None:
            outcomes[runner] = _run_once(script, runner)
        elif not first.failure:
            again = _run_once(script, runner)
            outcomes[runner] = again if again.failure else first._replace(seconds=min(first.seconds, again.seconds))
    return outcomes


def _run_once(script: Script, runner: Runner) -> Outcome:
    with tempfile.NamedTemporaryFile(prefix="mxlite-bench-") as log:
        start = f"from {readings.__name__} import main; main()"
        process = subprocess.run(
            [sys.executable, "-c", start, log.name, runner.backend, ",".join(script.plugins), *script.words],
            env={**os.environ, **script.variables, **_SCRIPT_VARIABLES, "MXLITE_PRECISION": runner.precision},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=False,
        )
        if status := process.returncode:
            errors = process.stderr.decode(errors="replace")
            ending = f"exit status {status}" if status > 0 else f"signal {-status}"
            return Outcome(failure="; ".join([ending, *errors.strip().splitlines()[-1:]]), errors=errors)
        values, end = readings.load(log.name)
    if end is None:
        return Outcome(failure="it left without Python's exit handlers, so its time is unknown")
    if end.backend != runner.backend:
        return Outcome(failure=f"the script itself selected the backend {end.backend}")
    return Outcome(end.seconds, values)


def run_model(
    names: Sequence[str],
    bind: Callable[[], Callable[[], list[nd.NDArray]]],
    runners: Sequence[Runner],
    seconds: float,
    progress: Progress,
) -> dict[Runner, Outcome]:
    """Return each runner's outputs, by their `names`, and its median time for a warm pass."""
    outcomes: dict[Runner, Outcome] = {}
    cases: dict[Runner, Case] = {}
    for runner in runners:
        progress(f"running on {runner}", 0)
        statement = Statement(
            "with setting: z = forward()", {"setting": Override(**runner._asdict()), "forward": bind()}
        )
        nd.random.seed(0)
        try:
            with running_as(runner.backend):
                outputs = as_numpy(statement.evaluate())
        except MXNetError as error:
            outcomes[runner] = Outcome(failure=str(error))
            continue
        values = {name: [each for its, each in zip(names, outputs, strict=True) if its == name] for name in names}
        outcomes[runner], cases[runner] = Outcome(values=values), Case(Key("model", "", 0, str(runner)), statement)
    timed = measure(list(cases.values()), seconds, "timing", progress) if cases else {}
    for runner, case in cases.items():
        outcomes[runner] = outcomes[runner]._replace(seconds=timed[case.key].timing.median)
    return outcomes
