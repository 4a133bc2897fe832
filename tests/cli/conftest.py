"""Running the command in this process."""

from typing import NamedTuple

import pytest

from mxlite.bench import timing
from mxlite.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Call with a command line. Benchmarks run in an empty folder, and take as few samples as they can."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "MIN_ROUNDS", 1)
    monkeypatch.setattr(timing, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(timing, "_IDLE_POLLS", 0)

    def run(line, *words):
        try:
            status = main([*line.split(), *map(str, words)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
