"""Importing the files of operators and of builders, each when it is first needed."""

import importlib
import sys
from collections.abc import Callable

from mxlite import _core

# Each takes out of a registry what came from modules that are not in `sys.modules`. A file that was cut short, as by
# Ctrl-C, will run again, and must not meet its own first entries.
cleaners: list[Callable[[], None]] = []

_loaded: set[str] = set()


def load(module: str) -> None:
    """Return once the module has run, on whichever thread. Nothing more can load while Python is shutting down."""
    if module in _loaded or sys.is_finalizing():
        return
    try:
        with _core.holding_off_fork:  # A child would wait for ever for an import that another thread had begun.
            spec = importlib.import_module(module).__spec__
    except BaseException:
        for clean in cleaners:
            clean()
        raise
    if not getattr(spec, "_initializing", False):  # Or the module itself has asked.
        _loaded.add(module)
