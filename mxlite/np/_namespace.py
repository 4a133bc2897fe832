"""Every function of the namespace, by name."""

from typing import Any

from mxlite.np import _adapters, _callbacks, _creation, _saving, _standard, _table, _ufuncs

FUNCTIONS: dict[str, Any] = _table.FUNCTIONS | _ufuncs.UFUNCS
FUNCTIONS |= _adapters.FUNCTIONS | _callbacks.FUNCTIONS | _saving.FUNCTIONS | _standard.FUNCTIONS
FUNCTIONS |= {name: getattr(_creation, name) for name in ("array", "asanyarray", "asarray", "astype")}
FUNCTIONS |= {"dot": _ufuncs.dot}
