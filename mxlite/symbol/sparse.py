"""The operators that MXNet lists under `sparse`, on symbols."""

from mxlite._ops.sparse.storage import NAMESPACE as _NAMESPACE
from mxlite.symbol.op import _operators

globals().update({_name: _operators[_operator] for _name, _operator in _NAMESPACE.items()})

__all__ = list(_NAMESPACE)
