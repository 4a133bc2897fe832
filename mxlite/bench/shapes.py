"""What a call costs the first time, at a new shape of a known class, and when it is repeated."""

import importlib
import importlib.util
import random
from collections.abc import Sequence
from typing import Any

import mxlite
from mxlite.bench.cases import Case, Statement, backend_case, check_result, statements
from mxlite.bench.results import NEW_SHAPES, PLAIN_NUMPY, PYTORCH, Key
from mxlite.bench.workloads import Workload

# The first few are timed. The others only teach the dispatcher their class.
LENGTHS = random.Random(0).sample(range(16, 144), 128)
TIMED = 32


def find_torch() -> Any:
    """Return PyTorch, set to as many threads as mxlite has, or None if it is not installed."""
    if importlib.util.find_spec("torch") is None:
        return None
    torch = importlib.import_module("torch")
    torch.set_num_threads(mxlite.get_num_threads())
    return torch


def _in_turn(workload: Workload, calls: Sequence[Statement], first: Sequence[Statement] = ()) -> Statement:
    """Join calls that differ in their open inputs. With `first`, the dispatcher knows those calls and no others."""
    varying = [name for name, shape in workload.shapes.items() if -1 in shape]

    def loop(over: str) -> str:
        return f"for {', '.join(varying)}, in {over}: {calls[0].source}"

    def inputs(chosen: Sequence[Statement]) -> list[tuple[Any, ...]]:
        return [tuple(call.names[name] for name in varying) for call in chosen]

    names = {**calls[0].names, "_timed": inputs(calls), "_first": inputs(first)}
    return Statement(loop("_timed"), names, f"_clear_routes()\n{loop('_first')}" if first else "", len(calls))


def shape_cases(workload: Workload, backends: Sequence[str]) -> list[Case]:
    """Return the cases of the peers, which have no cache that we can empty, and three for each backend."""
    sized = [workload.at(length) for length in LENGTHS]
    numpy_calls, calls = zip(*map(statements, sized), strict=True)
    key = Key("shapes", workload.name, max(each.size for each in sized[:TIMED]), PLAIN_NUMPY)
    cases = [Case(key, _in_turn(workload, numpy_calls[:TIMED]))]
    expected = cases[0].statement.evaluate()
    if torch := find_torch():
        tensors = [{name: torch.from_numpy(array) for name, array in each.inputs().items()} for each in sized[:TIMED]]
        theirs = _in_turn(workload, [Statement(workload.torch, {"torch": torch, **each}) for each in tensors])
        cases.append(Case(key._replace(runner=PYTORCH), theirs))
        check_result(cases[-1].key, theirs.evaluate(), expected)
    for backend in backends:
        repeated = backend_case(key._replace(runner=backend), _in_turn(workload, calls[:TIMED]), expected)
        new = _in_turn(workload, calls[:TIMED], first=calls[TIMED:])
        cases += [
            repeated._replace(statement=calls[0]).cold(),
            Case(repeated.key._replace(section=NEW_SHAPES), new, repeated.taken),
            repeated,
        ]
    return cases
