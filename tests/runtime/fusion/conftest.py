import pytest

import mxlite as mx


@pytest.fixture(autouse=True)
def fusing():
    """Fuse, whatever the environment says."""
    with mx.backend("auto"), mx.fusion(True):
        yield
