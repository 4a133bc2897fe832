"""npx's operators on symbols, which is what `F.npx` is while a block's shapes are inferred or it is exported."""

import types as _types
from typing import Any as _Any

from mxlite.npx._operators import ND_NAMES as _ND_NAMES
from mxlite.symbol._np_symbol import function as _function
from mxlite.symbol._np_symbol import sampler as _sampler
from mxlite.symbol._symbol import functions as _functions

_all = _functions("")
globals().update({name: _all[nd_name] for name, nd_name in _ND_NAMES.items()})

_OWN = ["constraint_check", "nonzero", "relu", "reshape", "sigmoid"]
_OWN += ["gelu", "rms_norm", "rotary_embedding", "scaled_dot_product_attention", "silu"]
globals().update({name: _function(f"_npx_{name}") for name in _OWN})


def _bernoulli(prob: _Any = None, logit: _Any = None, size: _Any = None, dtype: _Any = None) -> _Any:
    given = {"prob": prob} if logit is None else {"logit": logit}
    return _sampler("_npi_bernoulli", prob="None", logit="None")(
        **given, size=size, dtype=dtype, is_logit="logit" in given
    )


random = _types.SimpleNamespace(
    bernoulli=_bernoulli,
    normal_n=_sampler("_npi_normal_n", loc=0.0, scale=1.0, batch_shape=None, dtype=None),
    uniform_n=_sampler("_npi_uniform_n", low=0.0, high=1.0, batch_shape=None, dtype=None),
)

__all__ = list(dict.fromkeys([*_ND_NAMES, *_OWN, "random"]))
