import pytest

import mxlite as mx


@pytest.fixture(autouse=True)
def references_only():
    """These tests check the references, which tests/backends/kernels then holds every kernel to."""
    with mx.backend("numpy"):
        yield
