"""The public names are those of public_names.txt. One that is listed there is a promise, so add, but never remove."""

import json
from pathlib import Path

import numpy
import pytest

from mxlite._ops.pointwise.functions import FUNCTIONS
from tests.processes import output_of

# It runs in a process of its own, as other tests add operators, and the alias adds MXNet's internal names.
SURVEY = """
import importlib, json, pkgutil
import mxlite

INNER = "backends bench cli config dispatch errors ops threads".split()
found = {"mxlite": [name for name in dir(mxlite) if not name.startswith("_")]}
assert all(hasattr(mxlite, name) for name in found["mxlite"])

def survey(package):
    for _, name, is_package in pkgutil.iter_modules(package.__path__):
        if not name.startswith("_") and not (package is mxlite and name in INNER):
            module = importlib.import_module(f"{package.__name__}.{name}")
            assert all(hasattr(module, name) for name in module.__all__), module
            found[module.__name__] = module.__all__
            if is_package:
                survey(module)

survey(mxlite)

# The classes whose members are made at run time, each without what its parent has.
for path in "nd.NDArray nd.sparse.CSRNDArray nd.sparse.RowSparseNDArray np.ndarray symbol.Symbol".split():
    kind = eval(path, vars(mxlite))
    inherited = dir(mxlite.nd.NDArray) if mxlite.nd.NDArray in kind.__mro__[1:] else []
    found[f"mxlite.{path}"] = [name for name in dir(kind) if not name.startswith("_") and name not in inherited]
print(json.dumps(found))
"""


def read_promises():
    promises = {}
    for line in Path(__file__).with_name("public_names.txt").read_text("utf-8").splitlines():
        if line.endswith(":"):
            names = promises[line.removesuffix(":")] = []
        elif line.startswith(" "):
            names += line.split()
    return promises


PROMISES = read_promises()


@pytest.fixture(scope="module")
def found():
    return json.loads(output_of(SURVEY))


def test_the_public_modules_are_those_listed(found):
    assert found.keys() == PROMISES.keys()


@pytest.mark.parametrize("owner", PROMISES)
def test_the_public_names_are_those_listed(found, owner):
    names = found[owner]
    expected = {name.rstrip("?") for name in PROMISES[owner] if name[-1] != "?" or hasattr(numpy, name[:-1])}
    if owner == "mxlite.np":  # It has whichever ufuncs NumPy has.
        expected |= {name for name in names if isinstance(getattr(numpy, name, None), numpy.ufunc)}
    if "erf" in expected:  # A new row of the table of functions shows wherever this one does.
        rows = (row for row in FUNCTIONS.values() if row.is_operator and row.operands == 1)
        expected |= {row.name for row in rows if row.in_npx or "npx" not in owner} & {*names}
        expected |= {f"broadcast_{name}" for name in FUNCTIONS} & {*names}
    assert set(names) == expected
    assert len(names) == len(expected), "a name is exported twice"
