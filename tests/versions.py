"""Skipping what an older NumPy itself does differently."""

import numpy
import pytest


def need_numpy(version, reason):
    if numpy.lib.NumpyVersion(numpy.__version__) < f"{version}.0":
        pytest.skip(f"{reason}, so this needs NumPy {version}")
