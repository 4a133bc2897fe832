"""The one file that compares backends: what `auto` prefers.

`auto` ranks native kernels and oneDNN's together. One that reads storage as it is comes before one that needs a dense
copy. Among equals the native one leads, as it fuses more, and oneDNN's need a pass that checks their values.
The functions here name the exceptions. Their times are for float32, on one thread, and by default on Zen 3.
`python -m tests.benchmarks.backends` compares the two on each kind of call.
"""

from collections.abc import Callable
from typing import Any

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import physical_shape
from mxlite._backends.native.layers import pooling
from mxlite._backends.native.products import layers, matrices
from mxlite._ops.layers.convolution import Deconvolution
from mxlite._ops.layers.pooling import Pooling
from mxlite._runtime import Call
from mxlite._runtime.table import Objection, policies

_LARGE_MATRIX = 128 * 1024
# Before 3.4, oneDNN never frees the code of most convolutions: up to 50 kB for each shape. Depthwise ones are freed.
_FREES_CODE = tuple(map(int, (_core.onednn.version or "0").split("."))) >= (3, 4)


def _short_runs(op: Pooling, call: Call) -> str | None:
    """For 3x3 averages, oneDNN takes half our time on 8 to 48 innermost channels, and 0.75 to 0.85 on dense rows of
    7 to 14. We win from 64 channels and from rows of 28. On smaller arrays, waking its threads costs what it saves.
    """
    data = call.inputs[0]
    is_short = physical_shape(data)[-1] < (16 if data.layout is None else 64)
    if op.pool_type == "avg" and not pooling.is_global(op, data) and data.size > 1_000_000 and data.shape[1] >= 8:
        return f"the innermost axis of {data} is short" if is_short else None
    return None


def _depthwise(op: Deconvolution, call: Call) -> str | None:
    """Our kernel multiplies group by group, so a group of one channel fills one lane of each vector.

    With AVX-512, a 3x3 deconvolution of (4, 64, 28, 28) takes 270 times oneDNN's time.
    """
    return "each channel has one filter" if 1 < op.num_group == call.inputs[0].shape[1] == op.num_filter else None


def _few_filters(op: Deconvolution, call: Call) -> str | None:
    """On two threads of Zen 5, oneDNN takes 0.55 to 0.65 of our time for 3 or 16 filters, 0.83 for 32, and 0.9 to 1.3
    for more. It loses on small images, and may hand a sum of over 1,024 terms to the reference.
    Signals come in ever new lengths, and for each it takes up to 0.6 s to plan 2 ms of work.
    """
    data, weight = call.inputs[:2]
    is_thin = data.ndim > 3 and op.num_group == 1 and op.num_filter <= 32 and weight.size <= 1024 * op.num_filter
    return f"there are only {op.num_filter} filters" if is_thin and data.size >= _LARGE_MATRIX else _depthwise(op, call)


def _thin_product(op: matrices.Product, call: Call) -> str | None:
    """On Zen 5, with AVX-512 or AVX2, (m, k, n) of (24, 1000, 1000) and (40, 1000, 1000) take 1.05 to 1.45 of oneDNN's
    time, but up to 8 rows take 0.4 to 1.05. With a transposed left operand, (1000, 1000, n) takes 1.1 to 1.8 for n of 8
    to 100, and 0.9 for 3. (1000, 1, 1000) and (1000, 3, 1000) take 1.1 to 1.7.
    """
    if not matrices.why_float32(op, call):
        return None
    _, m, k, n = op.dimensions(*call.inputs)
    # What varies least is asked first, since each bound that a shape crosses has it planned anew.
    if not matrices.may_be_weights(matrices.operand_stack(op, call, 1)) and k * n >= _LARGE_MATRIX and 16 <= m < 48:
        return f"{m} rows do not repay packing the right operand"
    if not matrices.operand_stack(op, call, 0).has_contiguous_rows and m * k >= _LARGE_MATRIX and 4 < n < 128:
        return f"{n} columns do not repay transposing the left operand"
    return f"each sum has only {k} terms" if k < 4 and m * n >= _LARGE_MATRIX else None


def _onednn_is_faster(why: Callable[[Any, Call], str | None]) -> Objection:
    def objection(op: Any, call: Call) -> str | None:
        reason = _core.onednn.available and not require_float32(call.inputs[0]) and why(op, call)
        return f"oneDNN is faster, as {reason}" if reason else None

    return objection


policies["auto"].objections.update(
    {
        pooling.pooling: _onednn_is_faster(_short_runs),
        layers.deconvolution: _onednn_is_faster(_few_filters if _FREES_CODE else _depthwise),
        matrices.product: _onednn_is_faster(_thin_product),
    }
)
