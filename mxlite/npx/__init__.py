"""What np arrays need beyond NumPy: the neural-network operators, files and contexts, under MXNet's `npx` names."""

import sys as _sys
import typing as _typing

from mxlite import nd as _nd
from mxlite import np as _np
from mxlite._runtime.dialect import is_np_array, is_np_shape
from mxlite.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus
from mxlite.nd import image, waitall
from mxlite.npx import random
from mxlite.npx._functions import constraint_check, load, nonzero, reshape, save
from mxlite.npx._operators import OPERATORS as _OPERATORS
from mxlite.npx._switches import reset_np, set_np, use_np
from mxlite.npx._transformer import gelu, rms_norm, rotary_embedding, scaled_dot_product_attention, silu
from mxlite.npx.random import seed

__all__ = [
    "Context",
    "constraint_check",
    "cpu",
    "cpu_pinned",
    "current_context",
    "gelu",
    "gpu",
    "image",
    "is_np_array",
    "is_np_shape",
    "load",
    "nonzero",
    "num_gpus",
    "random",
    "reset_np",
    "reshape",
    "rms_norm",
    "rotary_embedding",
    "save",
    "scaled_dot_product_attention",
    "seed",
    "set_np",
    "silu",
    "use_np",
    "waitall",
]

globals().update(_OPERATORS)
__all__ += list(_OPERATORS)

# A block's `hybrid_forward` reaches both as `F.np` and `F.npx`.
vars(_nd).update(np=_np, npx=_sys.modules[__name__])

if _typing.TYPE_CHECKING:
    from mxlite._stubs import npx as _declared
    from mxlite._stubs.npx import *  # noqa: F403

    __all__ += _declared.__all__
