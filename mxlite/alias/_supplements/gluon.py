"""What MXNet's code takes from `gluon.parameter`, and the private attributes of Gluon's classes that libraries use."""

from types import SimpleNamespace
from typing import Any

from mxlite.errors import InvalidValueError
from mxlite.gluon import HybridBlock, Parameter, SymbolBlock, Trainer
from mxlite.gluon._trace import Trace
from mxlite.nd import NDArray
from mxlite.symbol import Symbol

__all__ = ["tensor_types"]

tensor_types = (Symbol, NDArray)


def _trace_of(block: HybridBlock) -> Trace | None:
    return block._graph if isinstance(block, SymbolBlock) else block._trace


def _count(form: Any) -> int:
    return sum(map(_count, form)) if isinstance(form, list) else 0 if form < 0 else max(form, 1)


def _nesting(field: str) -> property:
    """How a traced block's inputs or outputs nest. A graph's file lacks that, so GluonTS sets it after loading one."""

    def get(block: HybridBlock) -> Any:
        return getattr(_trace_of(block), field, None)

    def put(block: HybridBlock, form: Any) -> None:
        if (present := get(block)) is None:
            return  # Tracing will decide it.
        if _count(form) != _count(present):
            raise InvalidValueError(f"the format {form} holds {_count(form)} arrays, expected {_count(present)}")
        setattr(_trace_of(block), field, form)

    return property(get, put)


HybridBlock._in_format = _nesting("_input_form")  # type: ignore[attr-defined]
HybridBlock._out_format = _nesting("_output_form")  # type: ignore[attr-defined]

# GluonNLP copies these to the parameter that wraps another. Here a parameter needs neither.
Parameter._ctx_map = Parameter._trainer = None  # type: ignore[attr-defined]


class _Updater:
    """A trainer's updater, as Sockeye sees it."""

    def __init__(self, trainer: Trainer) -> None:
        self._updater = trainer._updater

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The counts of updates go only with the optimizer. Sockeye goes back to older states, and keeps counting."""
        return self._updater._encoded(with_progress=dump_optimizer, with_settings=dump_optimizer)


# Sockeye asks these where the optimizer's states are. No store ever holds them, and one updater serves all contexts.
Trainer._kv_initialized, Trainer._params_to_init, Trainer._update_on_kvstore = True, (), False  # type: ignore[attr-defined]
Trainer._updaters = property(lambda trainer: [_Updater(trainer)])  # type: ignore[attr-defined]

# With `--amp` it saves and restores these. The loss's scale is always 1, so each read gets a new object.
_NO_SCALING = {"_loss_scale": 1.0, "_next_loss_scale": 1.0, "_unskipped": 0}
Trainer._amp_loss_scaler = property(lambda _: SimpleNamespace(**_NO_SCALING))  # type: ignore[attr-defined]
