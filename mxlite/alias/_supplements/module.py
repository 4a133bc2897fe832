"""Private names of `mxnet.module`, among them the executor group through which scripts skip `Module.forward`."""

import itertools
from typing import Any

from mxlite.alias._supplements.base import _as_list
from mxlite.errors import InvalidValueError, UnsupportedError
from mxlite.module import Module
from mxlite.module._batches import describe

__all__ = ["DataParallelExecutorGroup", "_as_list", "_check_input_names", "_parse_data_desc"]


def _check_input_names(symbol: Any, names: list[str], typename: str, throw: bool) -> None:
    for name in set(names) - set(symbol.list_arguments()) if throw else ():
        raise InvalidValueError(f"{typename}_names holds {name!r}, which is not an argument of the symbol")


def _parse_data_desc(data_names: object, label_names: object, data_shapes: Any, label_shapes: Any) -> tuple[Any, Any]:
    return describe("data_shapes", data_shapes), label_shapes and describe("label_shapes", label_shapes)


class DataParallelExecutorGroup:
    """Scripts import it for training, in files that also predict."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise UnsupportedError("mxlite lacks DataParallelExecutorGroup; build on mx.mod.Module or Symbol.simple_bind")


class _ExecutorGroup:
    """A module seen as MXNet's group of one executor for each context."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.reshape = module.reshape

    @property
    def execs(self) -> list[Any]:
        return self._module._group

    @property
    def data_arrays(self) -> list[Any]:
        found = []
        for name, _ in self._module.data_shapes:
            arrays = [executor.arg_dict[name] for executor in self.execs]
            bounds = itertools.pairwise([0, *itertools.accumulate(map(len, arrays))])
            found.append([(slice(*pair), array) for pair, array in zip(bounds, arrays, strict=True)])
        return found

    @property
    def param_names(self) -> list[str]:
        return self._module._param_names

    @property
    def param_arrays(self) -> list[Any]:
        return [[self._module._executor.arg_dict[name]] for name in self.param_names]

    @property
    def grad_arrays(self) -> list[Any]:
        return [[self._module._executor.grad_dict[name]] for name in self.param_names]


Module._exec_group = property(_ExecutorGroup)  # type: ignore[attr-defined]
