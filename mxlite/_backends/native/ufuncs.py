"""The builder of the ufuncs that only np has. A few have a loop under their row's name, as `np.power` has."""

from mxlite._backends.native.pointwise import elementwise
from mxlite._backends.native.pointwise.views import ANY_STORAGE
from mxlite._ops.pointwise.elementwise import Binary, OfNumPy, Unary, WithScalar
from mxlite._runtime import Call, Decline, Plan, kernel


@kernel(OfNumPy, backend="loops", storage=ANY_STORAGE)
def ufunc(op: Unary | Binary | WithScalar, call: Call) -> Plan | Decline:
    if isinstance(op, Unary):
        return elementwise.unary(op, call)
    return elementwise.binary(op, call) if isinstance(op, Binary) else elementwise.with_scalar(op, call)
