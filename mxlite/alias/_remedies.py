"""Advice under the traceback of a program that ends on something that NumPy 1 allowed."""

import sys
from types import TracebackType

from mxlite.errors import MXNetError

# By a part of NumPy's message.
_REMEDIES = {
    "only 0-dimensional arrays": 'took a vector of one as a number. Write x.item(), or install "numpy<2.4"',
    "inhomogeneous shape": "made an array of a ragged list. Write np.array(items, dtype=object)",
}


def advise_at_exit() -> None:
    show = sys.excepthook

    def show_and_advise(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        show(kind, error, traceback)
        if isinstance(error, TypeError | ValueError) and not isinstance(error, MXNetError):
            for symptom, remedy in _REMEDIES.items():
                if symptom in f"{error} {error.__cause__}":
                    print(f"mxlite: NumPy 1 {remedy}.", file=sys.stderr)

    sys.excepthook = show_and_advise
