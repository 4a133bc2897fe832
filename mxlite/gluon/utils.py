"""Splitting batches, clipping gradients and downloading files."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._ops.headroom import at_least_float32
from mxlite._runtime.dialect import as_nd, handed_out
from mxlite._support.download import check_sha1, download
from mxlite.autograd._tape import in_dialect_of
from mxlite.context import Context
from mxlite.errors import FailedCheckError, InvalidValueError
from mxlite.nd import NDArray

__all__ = ["check_sha1", "clip_global_norm", "download", "split_and_load", "split_data"]


def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[NDArray]:
    """Split `data` along `batch_axis`. Without `even_split`, the first slices may be longer by one."""
    size = data.shape[batch_axis]
    if num_slice < 1 or (even_split and size % num_slice):
        raise InvalidValueError(
            f"cannot split axis {batch_axis} of shape {data.shape} into {num_slice} equal slices; "
            "change the batch size, or give even_split=False"
        )
    ends = itertools.accumulate((len(range(index, size, num_slice)) for index in range(num_slice)), initial=0)
    before = (slice(None),) * (batch_axis % data.ndim)
    return [data[(*before, slice(*bounds))] for bounds in itertools.pairwise(ends)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Split a batch into one slice for each context."""
    data = data if isinstance(data, NDArray) else handed_out(nd.array(data))
    slices = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(context) for part, context in zip(slices, ctx_list, strict=True)]


def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale `arrays` in place so that the 2-norm of all together is at most `max_norm`, and return what it was.

    That is a number, with a warning if it is not finite, or without `check_isfinite` an array of at least float32.
    """
    if not arrays:
        raise FailedCheckError("arrays is empty, expected at least one")
    norms = list(map(_norm, arrays))
    norm = np.float64(math.nan if any(map(math.isnan, norms)) else math.hypot(*norms))
    if check_isfinite and not np.isfinite(norm):
        warnings.warn(f"the norm is {norm}, so the clipped arrays are of no use", stacklevel=2)
    if not norm <= max_norm:
        for array in arrays:
            _rescale(array, float(norm), max_norm)
    if check_isfinite:
        return norm
    dtype = np.result_type(np.float32, *(array.dtype for array in arrays))
    return in_dialect_of(arrays[0], nd.full(1, norm, ctx=arrays[0].context, dtype=dtype))


def _norm(array: NDArray) -> float:
    array = at_least_float32(as_nd(array))
    norm = float(array.norm().asscalar())
    return float(array.astype(np.float64).norm().asscalar()) if math.isinf(norm) else norm


def _rescale(array: NDArray, old: float, new: float) -> None:
    if array.dtype != np.float16 and new > old * 1e-30:
        array *= new / old
    else:  # The ratio may be out of the range of the array's dtype.
        (as_nd(array).astype(np.float64) / old * new).copyto(as_nd(array))
