"""Kernel builders. Importing this package fills the dispatch table."""

import importlib
import importlib.util

from mxlite import _core

for _name in ["reference", "loops", "reductions", *(["onednn"] if _core.onednn.available else [])]:
    if importlib.util.find_spec(f"{__name__}.{_name}"):
        importlib.import_module(f"{__name__}.{_name}")
