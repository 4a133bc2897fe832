"""NumPy 1's behaviour, lent to the modules of libraries that lean on it.

Each gets global names of its own, so NumPy and the built-ins stay as they are for all other code.
"""

from collections.abc import Sequence
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

import numpy


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return getattr(numpy, name)

    @staticmethod
    def save(file: Any, arr: Any, *args: Any, **options: Any) -> None:
        """Save a ragged list as an array of objects."""
        if isinstance(arr, list | tuple) and len(set(map(numpy.shape, arr))) > 1:
            arr = numpy.fromiter(arr, object, len(arr))
        numpy.save(file, arr, *args, **options)


def _converter(kind: type) -> Any:
    """Return `int` or `float` as a function that takes any array of one element. It cannot serve as a type."""

    def convert(value: Any, *base: int) -> Any:
        return kind(value.item() if isinstance(value, numpy.ndarray) and value.size == 1 else value, *base)

    return convert


_LOANS: dict[str, dict[str, Any]] = {
    "sockeye.data_io": {"np": _NumPy()},
    "sockeye.inference": {"float": _converter(float), "int": _converter(int)},
}


class Lender:
    """A finder that gives a module its loans once it has run, so that its imports and annotations are as usual."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in _LOANS else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_lend(module: ModuleType) -> None:
                execute(module)
                vars(module).update(_LOANS[name])

            spec.loader.exec_module = execute_and_lend
        return spec
