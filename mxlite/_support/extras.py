"""Importing optional dependencies on use."""

import importlib
from typing import Any

from mxlite.errors import MissingDependencyError


def require(module: str, package: str, purpose: str) -> Any:
    """Return `module`, or raise an error that says that `purpose` needs the PyPI `package`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(f"{purpose} needs {package} ({error}); run `pip install {package}`") from None
