"""Users' layouts: encodings whose functions are held to their word."""

from collections.abc import Callable

from mxlite import _core
from mxlite._runtime import DType, Shape, Spec, Storage
from mxlite._runtime.encoding import Allocate, Encoding, Values, add_encoding
from mxlite._runtime.spec import LAYOUT_NAMES
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.extend._checks import blaming, checked_values, shown, write_bytes


def add_layout(
    name: str, *, encode: Callable[[Values], bytes | Values], decode: Callable[[Values, Spec], Values]
) -> None:
    """Add an opaque layout, which `to_layout` and kernels may ask for. The runtime converts to and from it on demand.

    `encode(values)` returns bytes or a vector of uint8, of any length. It raises for values that it cannot hold.
    `decode(data, spec)` gets them as a read-only vector of uint8, and returns values of the spec's shape and dtype.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise InvalidValueError(f"add_layout: name is {name!r}, expected an identifier")
    if name in (*LAYOUT_NAMES, "strided", "default"):
        raise InvalidValueError(f"a layout named {name!r} exists already")
    for role, function in (("encode", encode), ("decode", decode)):
        if not callable(function):
            raise InvalidTypeError(f"add_layout: {role} is {shown(function)}, expected a function")
    encoder, decoder = f"the encode of layout {name}", f"the decode of layout {name}"

    def checked_encode(values: Values, allocate: Allocate) -> None:
        values = values.view()
        values.flags.writeable = False
        with blaming(encoder), _core.holding_off_fork:
            data = encode(values)
        write_bytes(encoder, data, allocate)

    def checked_decode(data: Values, shape: Shape, dtype: DType) -> Values:
        with blaming(decoder), _core.holding_off_fork:
            values = decode(data, Spec(shape, dtype))
        return checked_values(decoder, values, shape, dtype)

    add_encoding(Encoding(name, Storage.ENCODED, checked_encode, checked_decode))
