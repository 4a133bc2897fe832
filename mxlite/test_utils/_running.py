"""Changing how a test runs."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from mxlite.errors import InvalidValueError


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that gives a test `n` tries to pass its assertions."""
    if n < 1:
        raise InvalidValueError(f"retry: n is {n}, expected 1 or more")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def retried(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return retried

    return decorate


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what Python or compiled code writes to the standard error within a block."""
    sys.stderr.flush()
    with open(os.devnull, "w") as nowhere, open(os.dup(2), "wb") as saved, contextlib.redirect_stderr(nowhere):
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)
