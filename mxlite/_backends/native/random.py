"""The builder of uniform and normal samples."""

import functools
import struct
from collections.abc import Sequence

import numpy as np

from mxlite import _core
from mxlite._backends.geometry import ANY_LAYOUT, threads_for
from mxlite._ops.arithmetic import Array
from mxlite._ops.random import counting
from mxlite._ops.random.sampling import COUNTED, Sampler, reach
from mxlite._runtime import Call, Decline, Packed, Plan, Spec, Storage, kernel
from mxlite._runtime.refitting import reaches
from mxlite.errors import MXNetError, named

_DRAW = struct.Struct("=Q4d")  # `Draw`, of kernels/native/random/sample_loops.h.
_BYTES_PER_THREAD = 32 * 1024
_BYTES_TO_RELEASE_GIL = 128 * 1024


def _prepare(
    op: Sampler, result: Spec, arguments: Sequence[float], inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """Check this run's parameters, and take its key from the caller's stream."""
    try:
        least, greatest, may_overflow = reach(op.distribution.name, result.dtype, *arguments)
        key = counting.new_key()
        if may_overflow:  # The reference then raises for a sample that the dtype cannot hold.
            op.distribution.samples(result, arguments, key)
    except MXNetError as error:
        raise named(op.name, error) from error.__cause__
    _DRAW.pack_into(outputs[0], 0, key, *arguments, least, greatest)


@kernel(*COUNTED, backend="loops", storage=ANY_LAYOUT | Storage.STRIDED)
def sample(op: Sampler, call: Call) -> Plan | Decline:
    result, name = call.outputs[0].dense(), op.distribution.name
    nbytes = result.size * result.dtype.itemsize
    threads = threads_for(nbytes, _BYTES_PER_THREAD, call.threads)
    native = _core.random.sample(name, result.dtype, result.size, threads, reaches(nbytes, _BYTES_TO_RELEASE_GIL))
    if native is None:
        return Decline(f"no loop for {name} samples of {result.dtype}")
    draw = Spec((_DRAW.size,), np.dtype(np.uint8))
    prepare = _core.python_kernel(functools.partial(_prepare, op, result), [], [draw], 2)
    return Plan(native, name, [Packed(prepare, [], _DRAW.size, name, is_kept=False)], [result])
