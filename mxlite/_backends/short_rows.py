"""Which calls the core may serve without a route of their own, as the table would serve them alike at any length."""

from typing import Any, NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import refuse_dtypes
from mxlite._runtime import DType, Spec, config, table
from mxlite._runtime.operator import Spelling


class RowLoop(NamedTuple):
    """What kernels/python/arrays/short_rows.cc is to run."""

    function: str | None = None  # None for a copy, a fill or a product.
    is_swapped: bool = False  # The function takes the number before the array.
    is_fallback: bool = False


def _is_plain(settings: config.Settings) -> bool:
    is_watched = settings.recording or settings.explaining or settings.log or settings.check
    return not is_watched and settings.backend in ("auto", "loops")


def _is_fallback_unwatched(modes: int) -> bool:
    settings = config.decode(modes)
    return _is_plain(settings) and settings.fallback == "allow"


def _row_loop(called: Any, dtype: DType, modes: int) -> RowLoop | None:
    settings = config.decode(modes)
    definition: Any = called.definition if isinstance(called, Spelling) else called
    rows = table.rows(definition, settings.backend)
    # A user's kernel may take some lengths and not others.
    if not _is_plain(settings) or not all(row.is_built_in for row in rows):
        return None
    leader = rows[0].name if rows[0].backend == "loops" else None
    if leader in ("unary", "binary", "with_scalar"):
        if (
            isinstance(called, Spelling)
            and called.plan(called(), [Spec((), dtype)] * len(definition.inputs))[2].dtype != dtype
        ):
            return None
        return RowLoop(definition.function, getattr(definition, "scalar_first", False))
    if leader in ("convert", "fill"):
        return None if refuse_dtypes(Spec((), dtype)) else RowLoop()
    # The core asks only for float64 vectors, which NumPy's inner loop multiplies.
    return RowLoop(is_fallback=True) if definition.name == "_matmul" and _is_fallback_unwatched(modes) else None


_core.np.set_row_loop_hook(table.on_one_table(_row_loop))  # type: ignore[arg-type]
_core.np.set_unwatched_hook(_is_fallback_unwatched)
