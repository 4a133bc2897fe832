"""Keeping the garbage collector away from the objects of an import, which live as long as the process."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # What the program has frozen must stay so.
            gc.freeze()
            gc.unfreeze()  # The pair moves all to the oldest generation, without a scan.
        if was_enabled:
            gc.enable()
