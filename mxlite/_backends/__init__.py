"""Kernel builders. Importing this package fills the dispatch table."""

from mxlite import _core
from mxlite._backends import auto, native, reference, short_rows  # noqa: F401

if _core.onednn.available:
    from mxlite._backends import onednn  # noqa: F401
