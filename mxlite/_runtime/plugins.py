"""Finding and importing the installed packages that offer a backend."""

import contextlib
import importlib

from mxlite.errors import ExtensionError

GROUP = "mxlite.backends"


def installed() -> dict[str, str]:
    """Return the module of each backend that a package declares. None is imported."""
    from importlib import metadata  # Here, as it is slow to load, and only plug-ins need it.

    modules: dict[str, str] = {}
    for package in metadata.distributions():
        # One package at a time, since a damaged list would stop a scan of them all.
        with contextlib.suppress(OSError, TypeError, ValueError):
            for entry in package.entry_points.select(group=GROUP):
                modules.setdefault(entry.name, entry.value.partition(":")[0].strip())
    return modules


def load(module: str, subject: str) -> None:
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ExtensionError(f"{subject}: importing {module} raised {type(error).__name__}: {error}") from error
