"""Checking that a list's labels can be given to records by their keys, and fit their dtype."""

import math
from collections.abc import Iterable
from typing import Any

from mxlite import recordio
from mxlite._support.records import Occurrence, RecordFile, told_apart
from mxlite.errors import FileError, InvalidValueError

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # The least number that rounds to infinity.


def check_range(labels: Iterable[float]) -> None:
    """Refuse a label that float32 would make infinite."""
    for label in labels:
        if _FLOAT32_OVERFLOW <= abs(label) < math.inf:
            raise InvalidValueError(f"the label {label!r:.40} is too large for float32")


def record_ids(records: RecordFile, offsets: Iterable[int]) -> list[Any]:
    """Return the ids in the headers of the records, told apart."""
    ids = recordio._ids(records, set(offsets))
    return told_apart(ids, range(len(ids)))


def check_unambiguous(keys: Iterable[Any], source: object) -> None:
    """Refuse shared keys. Matching those by their order would swap labels if the list has been sorted or joined."""
    if shared := next((key for key in keys if isinstance(key, Occurrence)), None):
        raise FileError(
            f"the key {shared.key} is repeated in {source}, so the list's labels cannot be matched to the records. "
            "Leave out the list to use the records' own labels, or pack them again with a key for each"
        )
