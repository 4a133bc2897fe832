"""Users' files: errors name the file, and a save happens whole or not at all."""

from mxlite._support.files._opening import PathLike, open_to_read, writing
from mxlite._support.files._saving import atomic_write, check_writable, saved_together

__all__ = ["PathLike", "atomic_write", "check_writable", "open_to_read", "saved_together", "writing"]
