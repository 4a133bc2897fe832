"""The members in which sparse arrays differ from dense ones."""

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import canonical
from mxlite._runtime.sparse import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, parts_of
from mxlite._support.extras import require
from mxlite.errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from mxlite.nd import _functions, _indexing
from mxlite.nd._creation import arange, parse_dtype, zeros
from mxlite.nd._methods import copy_members
from mxlite.nd._operators import entry_point

_retain, _slice = entry_point("_sparse_retain"), entry_point("slice")

if TYPE_CHECKING:
    _Base = NDArray
else:
    _Base = object


def _are_alike(lhs: object, rhs: object) -> bool:
    return isinstance(lhs, NDArray) and isinstance(rhs, NDArray) and lhs.shape == rhs.shape


def arithmetic(name: str, stem: str) -> Callable[[Any, Any], Any]:
    """Make a function like `nd`'s of this name. Equal shapes go to the operator that has more sparse forms."""
    on_alike, on_others = entry_point(f"elemwise_{stem}"), getattr(_functions, name)

    def apply(lhs: NDArray | float, rhs: NDArray | float) -> Any:
        return (on_alike if _are_alike(lhs, rhs) else on_others)(lhs, rhs)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = on_others.__doc__
    return apply


def _operator(name: str, stem: str) -> Callable[[NDArray, Any], Any]:
    on_alike, on_others = entry_point(f"elemwise_{stem}"), getattr(NDArray, f"__{name}__")

    def apply(self: NDArray, other: Any) -> Any:
        if not _are_alike(self, other):
            return on_others(self, other)
        return on_alike(self, other, out=None if name == stem else self)

    return apply


def _component(name: str) -> property:
    def copy(array: NDArray) -> NDArray:
        values = getattr(parts_of(array), name)
        result = _core.copy_of(values, values.dtype)
        result._device = array._device
        return result

    return property(copy, doc=f"A copy of the component `{name}`. Writing to it does not change the array.")


def _is_whole(key: object) -> bool:
    return key is ... or (isinstance(key, slice) and key.start is None and key.stop is None and key.step is None)


class _Shared(_Base):
    """Like the two below, never instantiated: `extend_sparse_types` copies its members."""

    data, indices = _component("data"), _component("indices")

    __add__, __sub__, __mul__ = (_operator(stem, stem) for stem in ("add", "sub", "mul"))
    __iadd__, __isub__, __imul__ = (_operator(f"i{stem}", stem) for stem in ("add", "sub", "mul"))

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Return a dense copy as a NumPy array."""
        return parts_of(self).dense()

    def astype(self, dtype: DTypeLike | None, copy: bool = True) -> NDArray:
        """Return a copy in `dtype`. Without `copy`, an array that has that dtype is returned as it is."""
        if not copy and parse_dtype(dtype) == self.dtype:
            return self
        result: NDArray = self.copyto(zeros(self.shape, self.context, dtype, self.stype))
        return result

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the components are malformed. Constructors see to it that they never are."""
        parts = parts_of(self)
        if parts.indptr is None:
            canonical.row_sparse(parts.shape, parts.data, parts.indices)
        else:
            canonical.csr(parts.shape, parts.data, parts.indices, parts.indptr)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_whole(key):
            raise InvalidIndexError(f"the key is {key!r:.100}, but a {self.stype} array is assigned only whole, by [:]")
        if isinstance(value, numbers.Real) and value == 0:
            value = self.zeros_like()
        elif not _are_alike(self, value):
            value, given = zeros(self.shape, dtype=self.dtype), _indexing.as_value(self, value)
            value[:] = given
        value.copyto(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise InvalidValueError(f"copy is False, but it takes a copy to make a {self.stype} array dense")
        return np.asarray(self.asnumpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        raise BufferError(f"DLPack cannot describe a {self.stype} array; convert it with tostype('default')")

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"


class _CSR(_Base):
    indptr = _component("indptr")

    def asscipy(self) -> Any:
        """Return a copy as a `scipy.sparse.csr_matrix`."""
        parts, module = parts_of(self), require("scipy.sparse", "scipy", "asscipy")
        return module.csr_matrix((parts.data, parts.indices, parts.indptr), self.shape, copy=True)

    def __getitem__(self, key: Any) -> NDArray:
        """Return a copy of a range of rows and columns, or with `[:]` the array itself. One row is still a matrix."""
        if _is_whole(key):
            return self
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -len(self) <= key < len(self):
                raise InvalidIndexError(f"index {key} is out of range for axis 0 of shape {self.shape}")
            key = slice(key, key + 1 or None)
        parts = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(part, slice) and part.step in (None, 1) for part in parts):
            raise InvalidIndexError(
                f"the key is {key!r:.100}, but a csr array takes only a row, or ranges without a step; see nd.take"
            )
        return _slice(self, [part.start for part in parts], [part.stop for part in parts])


class _RowSparse(_Base):
    def retain(self, *args: Any, **kwargs: Any) -> NDArray:
        """Return a copy that keeps only the rows at `indices`."""
        return _retain(self, *args, **kwargs)

    def __getitem__(self, key: Any) -> NDArray:
        if not _is_whole(key):
            raise InvalidIndexError(f"the key is {key!r:.100}, but a row_sparse array takes only [:]; see retain")
        return self


def stored_whole(table: NDArray, stype: str) -> NDArray:
    """Return a dense parameter in the storage type that was declared for it. MXNet's updates need every row stored."""
    if stype == "row_sparse":
        return _retain(table, arange(len(table), dtype=np.int64))
    return table if stype == "default" else table.tostype(stype)


def _placeholder(array_type: type, *args: object) -> NDArray:
    """MXNet's pickles call the class with None, and then give that placeholder its values."""
    if len(args) != 1 or args[0] is not None or array_type is BaseSparseNDArray:
        raise InvalidTypeError(f"{array_type.__name__} cannot be called; see nd.sparse.csr_matrix and row_sparse_array")
    return zeros((0, 0), stype="csr" if array_type is CSRNDArray else "row_sparse")


def extend_sparse_types() -> None:
    BaseSparseNDArray.__new__ = staticmethod(_placeholder)  # type: ignore[assignment,method-assign]
    copy_members(_Shared, BaseSparseNDArray)
    copy_members(_CSR, CSRNDArray)
    copy_members(_RowSparse, RowSparseNDArray)
