"""A table that each test may add rows to, under the default settings."""

import pytest

import mxlite as mx
from mxlite import _core
from mxlite._runtime import config, table


@pytest.fixture(autouse=True)
def fresh_dispatcher(monkeypatch):
    monkeypatch.setattr(table, "_rows", list(table._rows))
    before = config.settings().backend
    mx.set_backend("auto")
    _core.clear_routes()
    yield
    mx.set_backend(before)
    table._changed()  # The rows are about to be put back.
