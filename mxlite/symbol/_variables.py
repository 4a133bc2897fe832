"""Making a graph's variables, with what is declared about them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mxlite import attribute
from mxlite._runtime import DType
from mxlite._runtime.attributes import parse, plain
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.symbol._attributes import is_reserved, reserved, variable
from mxlite.symbol._dtypes import DTYPE_CODES
from mxlite.symbol._shapes import parse_shape
from mxlite.symbol._stypes import STYPE_CODES
from mxlite.symbol._symbol import Symbol


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: object = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: object,
) -> Symbol:
    """Make a variable. Inference uses its `shape` and `dtype` unless it is told others.

    `init` is an initializer or its JSON. Further attributes need names between double underscores.
    """
    if not isinstance(name, str):
        raise InvalidTypeError(f"the variable's name is {name!r:.100}, expected a string")
    for key in kwargs:
        if not is_reserved(key):
            raise InvalidValueError(f"the attribute {key} is unknown; name one of your own {reserved(key)}")
    parse_shape(name, shape)
    stype = parse("stype", stype, Literal["default", "row_sparse", "csr"] | None)
    given = {
        "__shape__": plain(shape),
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else DTYPE_CODES.index(parse("dtype", dtype, DType)),
        "__init__": init if isinstance(init, str | None) else init.dumps(),
        "__storage_type__": stype and STYPE_CODES.index(stype),
    }
    attrs = attribute.current().get(attr) | given | kwargs
    return Symbol(variable(name, {key: str(value) for key, value in attrs.items() if value is not None}).outputs)
