"""Every hazard is tried on every backend."""

import pytest

import mxlite as mx
from mxlite._runtime.config import settings


@pytest.fixture(autouse=True, params=mx.available_backends())
def backend(request):
    """Make a backend the process's default, which new threads see too."""
    before = settings().backend
    mx.set_backend(request.param)
    yield request.param
    mx.set_backend(before)
