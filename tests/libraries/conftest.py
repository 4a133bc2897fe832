"""Runs a program of `programs/` under the alias, or on MXNet 1.9.1, in the environments of `make libraries`."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.processes import ROOT

PROGRAMS = Path(__file__).parent / "programs"


def runner(runtime, *launcher, **variables):
    """Return `run(*words, cwd=None)`, which gives what Python prints. A word that names a program becomes its path."""
    python = Path(os.environ.get(f"{runtime.upper()}_PYTHON", ROOT / f"build/libraries/{runtime}/bin/python"))
    if not python.exists():
        pytest.fail(f"{python} does not exist; run `make libraries`, or set {runtime.upper()}_PYTHON")
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*words, cwd=None):
        words = [PROGRAMS / word if str(word).endswith(".py") else word for word in words]
        command = [python.absolute(), *launcher, *words]
        done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def on_mxlite():
    return runner("mxlite", "-m", "mxlite", "exec", PYTHONPATH=str(ROOT))


@pytest.fixture(scope="session")
def on_mxnet():
    return runner("mxnet")
