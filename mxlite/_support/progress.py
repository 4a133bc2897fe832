"""A progress bar on standard error, for terminals only."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


def _draw(label: str, done: float) -> None:
    line = f"[{'#' * round(done * _BAR_WIDTH):.<{_BAR_WIDTH}}] {done:4.0%}  {label}"
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80  # A line that wraps could not be cleared.
    print(_CLEAR_LINE + line[: columns - 1], end="", file=sys.stderr, flush=True)


def _is_terminal() -> bool:
    try:
        return os.isatty(sys.stderr.fileno())  # Some editors' consoles claim to be terminals, but have no size.
    except (AttributeError, OSError, ValueError):
        return False


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function to be told what is under way, and the share of it that is done."""
    if not _is_terminal() or os.environ.get("TERM") == "dumb":
        yield lambda label, done: None
        return
    try:
        yield _draw
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
