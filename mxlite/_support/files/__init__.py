"""Users' files: errors name the file, and a save happens whole or not at all."""

from mxlite._support.files._kinds import other_kind
from mxlite._support.files._opening import PathLike, as_path, loading, open_to_read, writing
from mxlite._support.files._saving import atomic_write, check_writable, saved_together

__all__ = [
    "PathLike",
    "as_path",
    "atomic_write",
    "check_writable",
    "loading",
    "open_to_read",
    "other_kind",
    "saved_together",
    "writing",
]
