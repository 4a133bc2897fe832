"""The names of the long tail that a plain delegate would not serve: objects, and functions that only may write."""

import operator
from typing import Any

import numpy

from mxlite.np._creation import asarray
from mxlite.np._delegation import Function, delegate, named

_nan_to_num = delegate("nan_to_num", numpy.nan_to_num)
_nan_to_num_in_place = delegate("nan_to_num", numpy.nan_to_num, writes_first=True)


class _Indexed:
    """One of the objects that make arrays when indexed, such as `r_`."""

    def __init__(self, name: str, computes: bool) -> None:
        self._target, self._index = getattr(numpy, name), delegate(name, operator.getitem, computes)

    def __getitem__(self, key: Any) -> Any:
        return self._index(self._target, key)


class _Archive(numpy.lib.npyio.NpzFile):
    def __getitem__(self, key: str) -> Any:
        return _ours_if_numbers(super().__getitem__(key))


def _ours_if_numbers(stored: Any) -> Any:
    """A file may hold names beside its numbers, and those stay NumPy's."""
    return asarray(stored) if isinstance(stored, numpy.ndarray) and stored.dtype.kind in "biufc" else stored


def load(file: Any, *args: Any, **options: Any) -> Any:
    """As NumPy's `load`."""
    stored = numpy.load(file, *args, **options)
    if type(stored) is numpy.lib.npyio.NpzFile:
        stored.__class__ = _Archive  # It owns the open file, so it cannot be made anew.
    return _ours_if_numbers(stored)


def nan_to_num(x: Any, copy: bool | None = True, *args: Any, **options: Any) -> Any:
    """As NumPy's `nan_to_num`."""
    return (_nan_to_num if copy else _nan_to_num_in_place)(x, copy, *args, **options)


def _sparing_input(name: str) -> Function:
    """`overwrite_input` only permits a write, so it is not passed on."""
    by_numpy = delegate(name, getattr(numpy, name))

    def statistic(*args: Any, overwrite_input: bool = False, **options: Any) -> Any:
        return by_numpy(*args, **options)

    vars(statistic)["__wrapped__"] = by_numpy
    return named(statistic, name, by_numpy.__doc__)  # type: ignore[no-any-return]


FUNCTIONS: dict[str, Any] = {each.__name__: named(each, each.__name__) for each in (load, nan_to_num)}
FUNCTIONS |= {name: _Indexed(name, computes=name.endswith("_")) for name in ("c_", "r_", "mgrid", "ogrid")}
FUNCTIONS |= {
    nan + name: _sparing_input(nan + name) for name in ("median", "percentile", "quantile") for nan in ("", "nan")
}
