"""nd's neural-network operators under their npx names. Any operator gives np arrays if it is given one."""

from collections.abc import Callable
from typing import Any

from mxlite._core import NDArray
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._runtime.dialect import narrowed
from mxlite.nd._operators import entry_point

_SAME_NAMES = "batch_dot cast gather_nd log_softmax one_hot pick reshape_like shape_array slice smooth_l1 softmax topk"
ND_NAMES = {name: name for name in _SAME_NAMES.split()} | {name: name for name, row in FUNCTIONS.items() if row.in_npx}
ND_NAMES |= {
    "activation": "Activation",
    "arange_like": "_contrib_arange_like",
    "batch_flatten": "Flatten",
    "batch_norm": "BatchNorm",
    "convolution": "Convolution",
    "deconvolution": "Deconvolution",
    "dropout": "Dropout",
    "embedding": "Embedding",
    "fully_connected": "FullyConnected",
    "group_norm": "GroupNorm",
    "instance_norm": "InstanceNorm",
    "layer_norm": "LayerNorm",
    "leaky_relu": "LeakyReLU",
    "multibox_detection": "_contrib_MultiBoxDetection",
    "multibox_prior": "_contrib_MultiBoxPrior",
    "multibox_target": "_contrib_MultiBoxTarget",
    "pooling": "Pooling",
    "rnn": "RNN",
    "roi_pooling": "ROIPooling",
    "sequence_last": "SequenceLast",
    "sequence_mask": "SequenceMask",
    "sequence_reverse": "SequenceReverse",
    "softmin": "softmin",
    "stop_gradient": "BlockGrad",
}
# These need arrays of one dtype.
_OF_ONE_DTYPE = """
    batch_dot batch_norm convolution deconvolution fully_connected group_norm instance_norm layer_norm leaky_relu
    multibox_detection multibox_target rnn roi_pooling
"""


def _narrowing(name: str, operator: Callable[..., Any]) -> Callable[..., Any]:
    """Let float64 arrays meet narrower ones, whose dtype the call then has."""

    def call(*args: Any, **options: Any) -> Any:
        try:
            return operator(*args, **options)
        except (TypeError, ValueError):
            dtypes = [each._spec.dtype for each in (*args, *options.values()) if isinstance(each, NDArray)]
            narrow = [dtype for dtype in dtypes if dtype.kind == "f" and dtype != "f8"]
            if not narrow or "f8" not in dtypes:
                raise
        inputs = {key: value if key == "out" else narrowed(value, narrow[0]) for key, value in options.items()}
        return operator(*narrowed(args, narrow[0]), **inputs)

    call.__name__ = call.__qualname__ = name
    call.__module__, call.__doc__ = "mxlite.npx", operator.__doc__
    vars(call)["__wrapped__"] = operator
    return call


OPERATORS: dict[str, Any] = {name: entry_point(nd_name) for name, nd_name in ND_NAMES.items()}
OPERATORS |= {name: _narrowing(name, OPERATORS[name]) for name in _OF_ONE_DTYPE.split()}
