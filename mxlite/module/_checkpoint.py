"""Checkpoints: a graph in `PREFIX-symbol.json`, and its parameters at some epoch in `PREFIX-0007.params`."""

import logging
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from mxlite import nd
from mxlite._support.files import PathLike, saved_together
from mxlite.errors import FileError, InvalidTypeError
from mxlite.nd import NDArray
from mxlite.nd._named_files import KINDS, load_named
from mxlite.symbol import Symbol
from mxlite.symbol import load as load_symbol
from mxlite.symbol._mixed_precision import read_as_float32

Params: TypeAlias = dict[str, NDArray]
GivenParams: TypeAlias = Mapping[str, NDArray] | None

_log = logging.getLogger("mxlite")


def load_checkpoint(prefix: PathLike, epoch: int) -> tuple[Symbol, Params, Params]:
    """Return the symbol, the values of its arguments, and those of its auxiliary states."""
    symbol = load_symbol(f"{prefix}-symbol.json")
    arguments, states = load_params(prefix, epoch)
    for name in read_as_float32(symbol._graph) & arguments.keys():
        if arguments[name].dtype == np.float16:  # Once is quicker than on every call.
            arguments[name] = arguments[name].astype(np.float32)
    return symbol, arguments, states


def load_params(prefix: PathLike, epoch: int) -> tuple[Params, Params]:
    """Return the values of a checkpoint's arguments and of its auxiliary states."""
    return read_params(_params_path(prefix, epoch))


def save_checkpoint(
    prefix: PathLike,
    epoch: int,
    symbol: Symbol | None,
    arg_params: GivenParams,
    aux_params: GivenParams,
    remove_amp_cast: bool = True,
) -> None:
    """Write the parameters, and the symbol unless it is None. A failure leaves both old files."""
    with saved_together():
        write_params(path := _params_path(prefix, epoch), arg_params, aux_params)
        if symbol is not None:
            symbol.save(f"{prefix}-symbol.json", remove_amp_cast=remove_amp_cast)
    _log.info("Saved checkpoint to %s", path)


def read_params(path: PathLike) -> tuple[Params, Params]:
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    for key, array in load_named(path).items():
        if not key.startswith(KINDS):
            raise FileError(
                f"{path} holds {key!r:.100}, expected names that begin with 'arg:' or 'aux:'. "
                "Gluon's save_parameters writes such files, and nd.load reads them"
            )
        kind, _, name = key.partition(":")
        groups[kind][name] = array
    return groups["arg"], groups["aux"]


def write_params(path: PathLike, arg_params: GivenParams, aux_params: GivenParams) -> None:
    groups = {"arg": arg_params or {}, "aux": aux_params or {}}
    nd.save(path, {f"{kind}:{name}": array for kind, group in groups.items() for name, array in group.items()})


def states_path(prefix: PathLike, epoch: int) -> str:
    return f"{_params_path(prefix, epoch).removesuffix('.params')}.states"


def _params_path(prefix: PathLike, epoch: int) -> str:
    try:
        return f"{prefix}-{int(epoch):04d}.params"
    except (TypeError, ValueError):
        raise InvalidTypeError(f"epoch is {epoch!r:.100}, expected an integer") from None
