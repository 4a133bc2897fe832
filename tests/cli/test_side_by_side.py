"""`mxlite bench script` and `mxlite bench model`."""

from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite.bench.side_by_side import Outcome, Runner, side_by_side

SCRIPT = """\
import os, random, sys
import numpy
import mxnet as mx
assert sys.argv[1:] == ["--backend", "mine"] and __name__ == "__main__"
backend = os.environ["MXLITE_BACKEND"]
x = mx.nd.random.uniform(shape=3) + mx.nd.array(numpy.random.rand(3)) + random.random()
print(x, x[0].asscalar(), numpy.asarray(x))
print(mx.np.ones(2), f"{mx.np.ones(2).sum():.1f}", mx.np.ones(2).tolist())
mx.metric.MSE().update([x], [x])
mx.nd.array([4, 2.5 if backend == "loops" else 2]).asnumpy()
if backend == "auto":
    raise ValueError("not here")
"""


def row(out, title):
    return next(line for line in out.splitlines() if line.startswith(title)).removeprefix(title).split()


def test_script(cli):
    Path("job.py").write_text(SCRIPT)
    status, out, err = cli("bench script --backend auto,loops,numpy job.py --backend mine")
    assert status == 1
    assert "auto failed: exit status 1; ValueError: not here" in out
    assert 'job.py", line 12' in err
    assert row(out, "largest difference") == ["0.5", "baseline"]
    assert row(out, "relative") == ["0.12"]
    assert "loops differs most at job.py:10" in out
    assert "Arrays compared: 9" in out


def test_a_missing_script(cli):
    status, _, err = cli("bench script absent.py")
    assert (status, err) == (2, "mxlite: error: there is no script absent.py\n")


def test_model(cli):
    mx.random.seed(0)
    mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=160, no_bias=True, name="fc").save("net-symbol.json")
    nd.save("net-0000.params", {"arg:fc_weight": nd.random.normal(shape=(160, 160))})
    status, out, _ = cli("bench model net 64x160 --backend loops,numpy --precision int8 --seconds 0")
    assert status == 0
    assert out.split()[:4] == ["loops", "numpy", "loops", "int8"]
    exact, lowered = map(float, row(out, "relative"))
    assert exact < 1e-5
    assert 1e-4 < lowered < 3e-2


@pytest.mark.parametrize(
    ("ours", "difference", "fault"),
    [
        ([[np.nan, np.inf, 1.0]], "0", None),
        ([[np.nan, np.inf, np.nan]], "nan", "nan in 1 of 3 values, but 1.0"),
        ([[0.0, np.inf, 9.0]], "nan", "0.0 in 1 of 3 values, but nan"),
        ([[np.nan, -np.inf, 1.0]], "inf", "-inf in 1 of 3 values, but inf"),
        ([[1.0]], "-", "float64 (1,), but float64 (3,)"),
        ([], "-", "the count of arrays is 0, but 1"),
    ],
)
def test_values_that_do_not_correspond_are_reported(ours, difference, fault):
    values = {"loops": ours, "numpy": [[np.nan, np.inf, 1.0]]}
    report, faults = side_by_side(
        {Runner(name, "float32"): Outcome(1, {"out": list(map(np.array, each))}) for name, each in values.items()}
    )
    assert row(report, "largest difference")[0] == difference
    assert faults == ([f"(!) loops at out: {fault} on numpy"] if fault else [])
    assert "The baseline has NaN" in report
