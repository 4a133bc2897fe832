"""The operators that MXNet kept under `contrib`."""

import typing as _typing

from mxlite.nd._control_flow import cond, foreach, while_loop
from mxlite.nd._functions import isfinite, isinf, isnan
from mxlite.nd._multi_updates import multi_adamw_update, multi_lamb_update, multi_mp_adamw_update, multi_mp_lamb_update
from mxlite.nd._operators import entry_points as _entry_points
from mxlite.nd._updates import adamw_update, mp_adamw_update

_operators = _entry_points("_contrib_")
globals().update(_operators)

__all__ = ["adamw_update", "cond", "foreach", "isfinite", "isinf", "isnan", "mp_adamw_update", "while_loop"]
__all__ += ["multi_adamw_update", "multi_lamb_update", "multi_mp_adamw_update", "multi_mp_lamb_update"]
__all__ += list(_operators)

if _typing.TYPE_CHECKING:
    from mxlite._stubs.nd_contrib import *  # noqa: F403
