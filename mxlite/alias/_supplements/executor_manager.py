"""The helper of `mxnet.executor_manager` that data loaders import."""

import itertools
from collections.abc import Sequence

from mxlite.errors import InvalidValueError
from mxlite.module._shares import extents

__all__ = ["_split_input_slice"]


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Share out a batch in proportion to the work loads. The last slice ends it."""
    rows = extents(batch_size, work_load_list)
    if len(rows) < len(work_load_list):
        raise InvalidValueError(f"a batch of {batch_size} is too small for the work loads {list(work_load_list)}")
    return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(rows)])))
