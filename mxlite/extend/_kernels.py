"""Users' kernels, as Python functions or C function pointers, and their plans."""

import _ctypes
import abc
import ctypes
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._runtime import table
from mxlite._runtime.encoding import Values
from mxlite._runtime.foreign import ForeignKernel, blamed
from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call, Input, Plan
from mxlite._runtime.reference import argument_names
from mxlite._runtime.spec import Spec, Storage
from mxlite._runtime.table import SomeBuilder
from mxlite.errors import ExtensionError, InvalidTypeError, InvalidValueError
from mxlite.extend._checks import checked_values, shown, write_bytes

_C_SIGNATURE = "int f(inputs, outputs, constants, arguments, scratch)"


def kernel(
    *families: type[Operator] | str, backend: str, storage: Storage = Storage.DENSE, priority: int = 0
) -> Callable[[SomeBuilder], SomeBuilder]:
    """Add the decorated `builder(op, call)` to the table. It returns a kernel for the call, or a `Decline`.

    It serves each operator that is named, and each class with its subclasses. A higher `priority` is tried earlier.
    `storage` is what the builder can be shown: it sees any other array as dense, and the executor
    converts it. A builder declines valid calls that it cannot serve; an exception from it is a bug.
    """
    return table.kernel(*families, backend=backend, storage=storage, priority=priority, is_built_in=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Kernel(ForeignKernel):
    # The forms in which it reads and writes the call's arrays, which the runtime converts. By default all are dense.
    inputs: Sequence[Spec] | None = None
    outputs: Sequence[Spec] | None = None

    def plan(self, op: Operator, call: Call, backend: str, name: str) -> Plan:
        subject = f"{backend} kernel {name}"
        inputs = _forms("inputs", self.inputs, call.inputs, op.casts_to_out)
        outputs = _forms("outputs", self.outputs, call.outputs, op.casts_to_out)
        native = self._native(op, subject, inputs, outputs)
        reorders = op.casts_to_out and inputs[0].layout != outputs[0].layout
        return Plan(native, name, list(map(Input._make, enumerate(inputs))), outputs, reorders)

    @abc.abstractmethod
    def _native(self, op: Operator, subject: str, inputs: list[Spec], outputs: list[Spec]) -> _core.Kernel: ...


def _forms(subject: str, wanted: Sequence[Spec] | None, given: Sequence[Spec], is_conversion: bool) -> list[Spec]:
    """Check the specs that a kernel asks for. The operator that makes conversions cannot ask for one."""
    if wanted is None:  # A sparse one stays, to be refused: here it would be made dense with no guard or warning.
        wanted = [spec if is_conversion or spec.stype != "default" else spec.dense() for spec in given]
    if not isinstance(wanted, list | tuple) or len(wanted) != len(given) or set(map(type, wanted)) - {Spec}:
        raise InvalidTypeError(f"{subject} is {wanted!r:.200}, expected a list of {len(given)} specs")
    for ours, theirs in zip(wanted, given, strict=True):
        if ours.stype != "default":
            raise InvalidValueError(f"{subject} has {ours}, but only built-in kernels take sparse storage as it is")
        is_other_layout = ours._replace(layout=None) == theirs.dense() and not is_conversion
        if ours != theirs and not (is_other_layout and (ours.layout is None or ours.layout.shape == ours.shape)):
            raise InvalidValueError(f"{subject} has {ours}, which is not a form of the call's {theirs}")
    return list(wanted)


@dataclasses.dataclass(frozen=True)
class PythonKernel(_Kernel):
    """A builder's answer: run `function(*inputs, **arguments)`, which returns the output or a list of them.

    Inputs are read-only NumPy arrays, and `arguments` are the operator's `Argument` attributes. A result must have
    exactly its spec's shape and dtype. An array in a tiled layout has its physical shape, and one in an added layout
    is its bytes.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InvalidTypeError(f"PythonKernel: function is {shown(self.function)}, expected a callable")

    def _native(self, op: Operator, subject: str, inputs: list[Spec], outputs: list[Spec]) -> _core.Kernel:
        function, names, subject = self.function, argument_names(op), f"{op.name}: {subject}"
        shapes = [spec.layout.physical_shape if spec.layout else spec.shape for spec in outputs]

        @np.errstate(all="ignore")
        def run(arguments: Sequence[float], sources: Sequence[Values], destinations: Sequence[Any]) -> None:
            try:
                with _core.holding_off_fork:
                    returned = function(*sources, **dict(zip(names, arguments, strict=True)))
            except Exception as error:
                raise blamed(subject, error) from error
            results = returned if isinstance(returned, list | tuple) else [returned]
            if len(results) != len(outputs):
                raise ExtensionError(f"{subject} returned {len(results)} results, expected {len(outputs)}")
            # All are checked before any is written, so a failure leaves `out=` as it was.
            copies = []
            for result, spec, shape, destination in zip(results, outputs, shapes, destinations, strict=True):
                if spec.is_encoded:
                    write_bytes(subject, result, destination)
                else:
                    copies.append((destination, checked_values(subject, result, shape, spec.dtype)))
            for destination, values in copies:
                np.copyto(destination, values)

        return _core.python_kernel(run, inputs, outputs, len(names))


@dataclasses.dataclass(frozen=True)
class CKernel(_Kernel):
    """A builder's answer: call a ctypes, cffi or Numba function pointer, with no Python in between.

        int f(const void *const *inputs, void *const *outputs, const void *constants, const double *arguments,
              void *scratch);

    It returns 0, or else a status that the error reports. `constants` are integers, which it reads as int64_t, or the
    bytes of a NumPy array or a ctypes structure. `arguments` are the operator's `Argument` attributes, in order.
    """

    function: object
    constants: Sequence[int] | Values | bytes | ctypes.Structure = ()
    _: dataclasses.KW_ONLY
    scratch_bytes: int = 0
    encoded_bytes: Sequence[int] = ()  # The size of each output that is in an added layout.
    in_place: bool = False  # Whether an output may be the very memory of an input. Otherwise that input is copied.
    releases_gil: bool = False  # Worth it from about 20 microseconds. Several threads may then be in it at once.

    def _native(self, op: Operator, subject: str, inputs: list[Spec], outputs: list[Spec]) -> _core.Kernel:
        encoded = [place for place, spec in enumerate(outputs) if spec.is_encoded]
        if len(self.encoded_bytes) != len(encoded):
            raise InvalidValueError(f"encoded_bytes is {self.encoded_bytes}, expected {len(encoded)} sizes")
        for size in (self.scratch_bytes, *self.encoded_bytes):
            if not isinstance(size, int | np.integer) or not 0 <= size <= _core.physical_memory:
                raise InvalidValueError(f"a size is {size!r}, expected a number of bytes that this machine has")
        return _core.c_kernel(
            _address(self.function),
            self.function,
            subject,
            _packed(self.constants),
            len(argument_names(op)),
            list(zip(encoded, self.encoded_bytes, strict=True)),
            self.scratch_bytes,
            bool(self.in_place),
            bool(self.releases_gil),
        )


def _packed(constants: Any) -> bytes:
    if isinstance(constants, np.ndarray | bytes | ctypes.Structure):
        return memoryview(constants).tobytes()  # type: ignore[arg-type]
    if not isinstance(constants, list | tuple) or not all(isinstance(item, int | np.integer) for item in constants):
        raise InvalidTypeError(f"constants is {constants!r:.100}, expected integers, an array or a ctypes structure")
    return np.array(constants, np.int64).tobytes()


def _address(function: Any) -> int:
    """Return a function pointer's address, once what is known of its type has been checked."""
    if isinstance(pointer := getattr(function, "ctypes", None), _ctypes.CFuncPtr):  # As a Numba cfunc has.
        function = pointer
    cffi = sys.modules.get("_cffi_backend")  # No pointer of cffi's can exist before that has loaded.
    ffi = cffi and cffi.FFI()
    if isinstance(function, _ctypes.CFuncPtr):
        address = ctypes.cast(function, ctypes.c_void_p).value
        fits = function.restype is ctypes.c_int and (function.argtypes is None or len(function.argtypes) == 5)
    elif ffi and isinstance(function, ffi.CData) and (declared := ffi.typeof(function)).kind == "function":
        address = int(ffi.cast("uintptr_t", function))
        fits = declared.result.cname in ("int", "int32_t") and len(declared.args) == 5
    else:
        raise InvalidTypeError(
            f"function is {shown(function)}, expected a function pointer of ctypes or cffi, or a Numba cfunc"
        )
    if not address:
        raise InvalidValueError("the function pointer is null")
    if not fits:
        raise InvalidTypeError(f"the function is not declared as {_C_SIGNATURE}")
    return address
