"""The answers recorded from MXNet 1.9.1, on every backend: the whole set where there is one, or else its slice."""

import os
from pathlib import Path

import pytest

import mxlite as mx
from tests.conformance import runner
from tests.processes import ROOT

WHOLE_SET = Path(os.environ.get("CONFORMANCE_FOLDER", ROOT.parent / "shared/conformance"), "cases")
SLICE = ROOT / "tests/conformance/cases"
GROUPS = ("core", "nn", "chains", "more", "grad", "sparse", "errors")
CASES = [case for case in runner.load(WHOLE_SET if WHOLE_SET.is_dir() else SLICE) if case.group in GROUPS]


def test_every_group_has_cases():
    assert {case.group for case in CASES} == {case.group for case in runner.load(SLICE)} == set(GROUPS)


@pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
@pytest.mark.parametrize("backend", mx.available_backends())
def test_matches_mxnet(backend, case):
    with mx.backend(backend):
        runner.check(mx, case)
