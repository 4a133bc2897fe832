"""Training scripts written for MXNet follow its losses step by step."""

import numpy as np
import pytest

from tests.processes import ROOT, run_python

# What each script prints under MXNet 1.9.1, with oneDNN off.
LOSSES = {
    "gluon_cnn": [1.81305, 1.45421, 1.37398, 1.37658, 1.35348, 1.3546, 1.30651, 1.27035, 1.36487, 1.31222],
    "language_model": [2.97363, 2.77604, 2.53344, 2.35331, 2.24762, 2.03552, 1.90097, 1.86259, 1.72857, 1.83409],
    "module_fit": [1.44727, 1.53264, 1.33654, 1.35799, 1.26116, 0.870204, 1.06768, 0.75313, 0.81325, 0.760319],
}


@pytest.mark.parametrize("script", LOSSES)
def test_losses_are_mxnets(script):
    done = run_python("-m", "mxlite", "exec", ROOT / "tests" / "alias" / "scripts" / f"{script}.py")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(list(map(float, done.stdout.split())), LOSSES[script], rtol=0.003)


@pytest.mark.parametrize("script", ["module_contexts", "numpy_arrays", "numpy_dialect", "overrides"])
def test_a_script_that_checks_itself(script):
    done = run_python("-m", "mxlite", "exec", ROOT / "tests" / "alias" / "scripts" / f"{script}.py")
    assert done.stdout == "done\n", done.stderr
