"""The half of `ndarray` that is written in Python."""

import math
import operator
import sys
from collections.abc import Iterator
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy

from mxlite import _core, autograd
from mxlite._core import NDArray, ndarray
from mxlite._runtime import calls, small
from mxlite.errors import InvalidValueError
from mxlite.np import _accessors, _protocols, _saving
from mxlite.np._creation import astype, check_device, numpy_astype
from mxlite.np._delegation import delegate, named
from mxlite.np._namespace import FUNCTIONS
from mxlite.np._operator_calls import spelled
from mxlite.np._table import delegates

# Functions that are methods just as they are.
_FUNCTIONS = "conj conjugate dot max mean min sum"
# NumPy's own methods: those that compute, that make views or Python values, and that write.
_COMPUTERS = """
    all any argmax argmin argpartition argsort byteswap choose cumprod cumsum nonzero prod repeat round searchsorted
    std take trace var
"""
_MAKERS = """
    __complex__ __contains__ __format__ __index__ __str__ diagonal item squeeze swapaxes tobytes tolist view
"""
_WRITERS = "fill partition put sort"
# What an np array keeps of nd's. The others would have MXNet's semantics.
_INHERITED = """
    as_in_context as_in_ctx as_nd_ndarray as_np_ndarray asnumpy asscalar backward context copyto ctx detach grad
    is_opaque layout ndim shape size stype to_layout wait_to_read writable
"""

_set = delegate("setitem", operator.setitem, writes_first=True)
_flatten = delegate("flatten", numpy.ndarray.flatten)
_attribute = delegate("getattr", getattr, computes=False)
_new = delegate("ndarray", numpy.ndarray, computes=False)
_set_attribute = delegate("setattr", setattr, writes_first=True)

if TYPE_CHECKING:
    _Base = ndarray
else:
    _Base = object


class _Methods(_Base):
    """Never instantiated: `extend_ndarray` copies its members to the core's type."""

    __array_ufunc__ = _protocols.array_ufunc
    __array_function__ = _protocols.array_function
    __reduce_ex__ = _protocols.reduce
    __dask_tokenize__ = _protocols.dask_token

    device = property(lambda self: "cpu", doc="The device, as the Array API names it.")
    itemsize = property(lambda self: self.dtype.itemsize, doc="The bytes of one element.")
    strides = property(
        lambda self: _attribute(self, "strides"), doc="The bytes from one element to the next, along each axis."
    )
    flags = property(_accessors.Flags, doc="NumPy's description of the memory.")
    flat = property(
        _accessors.flat,
        lambda self, value: _set_attribute(self, "flat", value),
        doc="NumPy's iterator over the elements.",
    )
    ctypes = property(lambda self: self._export().ctypes, doc="NumPy's handle on the memory, for foreign functions.")
    __array_interface__ = property(_protocols.array_interface, doc="The memory, as Pillow asks for it.")
    mT = property(FUNCTIONS["matrix_transpose"], doc="A view with the last two axes swapped.")
    real = property(FUNCTIONS["real"], lambda self, value: _set(self.real, ..., value), doc="The real parts.")
    imag = property(FUNCTIONS["imag"], lambda self, value: _set(self.imag, ..., value), doc="The imaginary parts.")

    tofile = _saving.tofile

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return _new(*args, **options)._as(cls)

    @property
    def nbytes(self) -> int:
        """The bytes of all elements, which for small weights are fewer than the dtype's."""
        return small.to_bytes(self).size if self.layout in small.NAMES else self.size * self.itemsize

    def to_numpy(self) -> Any:
        """Return a NumPy array on the same memory. pandas and Matplotlib ask for it by this name."""
        return self._export()

    # The core calls these for what it does not serve itself.
    _get_by_numpy = delegate("getitem", operator.getitem)
    _set_by_numpy = _set
    _ravel = FUNCTIONS["ravel"]._general

    def _reshape(self, *shape: Any, **options: Any) -> Any:
        return FUNCTIONS["reshape"]._general(self, *([shape] if len(shape) > 1 else shape), **options)

    def _transpose(self, *axes: Any) -> Any:
        transpose = FUNCTIONS["transpose"]._general if _core.is_recording() else FUNCTIONS["transpose"]
        return transpose(self, *([axes] if len(axes) > 1 else axes))

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        """Return the values in `dtype`. Without `copy`, an array that has it is returned as it is."""
        if order != "K" or casting != "unsafe":
            return numpy_astype(self, dtype, order, casting, subok, copy)
        return astype(self, dtype) if copy else astype(self, dtype, copy=False)

    def copy(self, order: Any = "C") -> Any:
        """Return a copy that shares no memory with this array."""
        return self.__copy__() if order == "C" else FUNCTIONS["copy"](self, order)

    def flatten(self, order: Any = "C") -> Any:
        """Return a copy with one axis."""
        return calls._copy(self)._view((self.size,)) if order == "C" else _flatten(self, order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        """Limit each element to a range."""
        return FUNCTIONS["clip"](self, min, max, out, **options)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        """Return the slices along `axis` for which `condition` holds."""
        return FUNCTIONS["compress"](condition, self, axis, out=out)

    def attach_grad(self, grad_req: str = "write") -> None:
        """Let `backward` 'write' or 'add' this array's gradient to `grad`, or with 'null' do neither."""
        autograd.mark_variables(self, FUNCTIONS["zeros"](self.shape, self.dtype)._as(type(self)), grad_req)

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        """Return this array, as there is one device."""
        check_device(device)
        if stream is not None:
            raise InvalidValueError(f"stream is {stream!r:.100}, but the CPU has none")
        return self

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        numpy.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        _protocols.heed_array_api_switch()
        return sys.modules["mxlite.np"]

    def __imatmul__(self, other: Any) -> Any:
        if (rank := FUNCTIONS["ndim"](other)) < 2:  # The product would be broadcast.
            raise InvalidValueError(f"@=: the second operand has {rank} axes, expected at least 2")
        return FUNCTIONS["matmul"](self, other, out=self)

    def __divmod__(self, other: Any) -> Any:
        return FUNCTIONS["divmod"](self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return FUNCTIONS["divmod"](other, self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    def __trunc__(self) -> Any:
        return math.trunc(self.item())

    def __floor__(self) -> Any:
        return math.floor(self.item())

    def __ceil__(self) -> Any:
        return math.ceil(self.item())

    def is_integer(self) -> bool:
        """Tell whether the one element is a whole number."""
        return float(self).is_integer()

    def __reversed__(self) -> Iterator[Any]:
        return map(self.__getitem__, reversed(range(len(self))))

    def __repr__(self) -> str:
        return repr(self.asnumpy())


def _absent(name: str) -> property:
    def refuse(self: ndarray) -> NoReturn:
        raise AttributeError(f"an np array has no attribute {name!r}; as_nd_ndarray() gives an nd array, which has")

    return property(refuse)


def extend_ndarray() -> None:
    members = {name: each for name, each in vars(_Methods).items() if callable(each) or isinstance(each, property)}
    members |= {
        name: named(spelled(f"ndarray.{name}", members[name]), f"ndarray.{name}") for name in ("astype", "copy")
    }
    members |= {name: FUNCTIONS[name] for name in _FUNCTIONS.split()}
    members |= delegates(numpy.ndarray, _COMPUTERS) | delegates(numpy.ndarray, _MAKERS, computes=False)
    members |= delegates(numpy.ndarray, _WRITERS, writes_first=True)
    # pandas unwraps what has this mark with `to_numpy`. It would otherwise keep our array, which its C code refuses.
    members["_typ"] = "npy_extension"
    members["__class_getitem__"] = classmethod(GenericAlias)
    hidden = vars(NDArray).keys() - {*members, *vars(ndarray), *_INHERITED.split()}
    members |= {name: _absent(name) for name in hidden if not name.startswith("_")}
    for name, member in members.items():
        setattr(_core.ndarray, name, member)
