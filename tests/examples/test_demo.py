"""docs/examples/demo.py, and the networks of the race."""

import numpy as np
import pytest

import mxlite as mx
from tests.benchmarks.nd_layers import nd_network
from tests.benchmarks.networks import NETWORKS, sample_inputs
from tests.processes import run_python


def test_the_demo_shows_kernels_and_compares_backends():
    process = run_python("docs/examples/demo.py")
    assert process.returncode == 0, process.stderr
    rows = [line.split()[0] for line in process.stdout.splitlines() if line.startswith("  ")]
    assert rows[1].startswith("Convolution")
    assert tuple(rows[-len(mx.available_backends()) :]) == mx.available_backends()
    assert "dense -> " in process.stdout or "onednn" not in mx.available_backends()
    assert process.stdout.endswith("All backends agree.\n")


@pytest.mark.parametrize("name", [name for name in NETWORKS if not name.startswith("resnet50")])
def test_a_racing_network_matches_the_references(name):
    network, inputs = nd_network(name), sample_inputs(name, 64 if NETWORKS[name].other_sizes else None)
    with mx.backend("numpy"):
        expected = network(*inputs)
    assert 0.1 < expected.std() < 10
    np.testing.assert_allclose(network(*inputs), expected, rtol=0, atol=2e-4 * np.abs(expected).max())
