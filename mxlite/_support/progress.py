"""A progress bar on standard error, for terminals only. tqdm draws it, and comes with the extra `progress`."""

import contextlib
import importlib.util
import shutil
import sys
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield a function to be told what is under way, and the share of it that is done."""
    if not (sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm")):
        yield lambda label, done: None
        return
    from tqdm import tqdm

    # tqdm's own lock would fix multiprocessing's start method, and its monitor is a thread that never ends.
    kind = type("Bar", (tqdm,), {"_lock": threading.RLock(), "monitor_interval": 0})
    columns, rows = shutil.get_terminal_size()  # tqdm would draw nothing on a terminal that reports no size.
    form = "{bar:24} {percentage:3.0f}%  {desc}"
    with kind(total=1, leave=False, miniters=0, ncols=columns - 1, nrows=rows, bar_format=form) as bar:

        def draw(label: str, done: float) -> None:
            bar.set_description_str(label, refresh=label != bar.desc)
            bar.update(done - bar.n)

        yield draw
