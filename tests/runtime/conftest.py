"""A table that each test may add rows to, under the default settings."""

import pytest

import mxlite as mx
from mxlite import _core
from mxlite._runtime import config, loading, operators, table

# What loaded during a test would be taken for the test's own, and dropped after it.
operators()
for builders in table._places:
    loading.load(builders)


@pytest.fixture(autouse=True)
def fresh_dispatcher(monkeypatch):
    monkeypatch.setattr(table, "_rows", list(table._rows))
    before = config.settings().backend
    mx.set_backend("auto")
    _core.clear_routes()
    yield
    mx.set_backend(before)
    table._changed()  # The rows are about to be put back.
