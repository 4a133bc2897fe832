"""Every kernel against its operator's reference. The rows are in the `cases` package."""

import pytest

from mxlite._runtime import find_operator, operators
from mxlite.testing import check
from tests.backends.kernels.cases import all_cases
from tests.backends.kernels.harness import BACKENDS

CASES = all_cases()


def test_every_operator_has_a_case():
    covered = {find_operator(case.name) for case in CASES}
    assert [definition.name for definition in operators() if definition not in covered] == []


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_reference(case, backend):
    check(case, backend)
