"""Checkpoints whose recurrent weights are stored by gate, so that fused and unfused cells both load them."""

from collections.abc import Callable
from typing import Any

from mxlite import model
from mxlite._support.files import PathLike
from mxlite.callback import _every
from mxlite.rnn._cells import BaseRNNCell


def _listed(cells: Any) -> list[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else list(cells)


def save_rnn_checkpoint(
    cells: Any, prefix: PathLike, epoch: int, symbol: Any, arg_params: Any, aux_params: Any
) -> None:
    """Save as `model.save_checkpoint` does, with the weights of a cell or a list of cells unpacked."""
    for cell in _listed(cells):
        arg_params = cell.unpack_weights(arg_params)
    model.save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Any, prefix: PathLike, epoch: int) -> tuple[Any, Any, Any]:
    """Load as `model.load_checkpoint` does, and pack the weights for `cells`."""
    symbol, arg_params, aux_params = model.load_checkpoint(prefix, epoch)
    for cell in _listed(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: PathLike, period: int = 1) -> Callable[..., None]:
    """Return a callback for `fit` that saves after every `period` epochs."""
    return _every(period, lambda *checkpoint: save_rnn_checkpoint(cells, prefix, *checkpoint))
