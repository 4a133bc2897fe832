"""What the table knows of users' kernels. `mxlite.extend` has the rest, and loads only for those who use it."""

import abc

from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call, Plan
from mxlite.errors import ExtensionError, MXNetError, OutOfMemoryError


class ForeignKernel(abc.ABC):
    """A builder's answer that becomes a plan once it has been checked against the call."""

    @abc.abstractmethod
    def plan(self, op: Operator, call: Call, backend: str, name: str) -> Plan: ...


def blamed(subject: str, error: Exception) -> MXNetError:
    kind = OutOfMemoryError if isinstance(error, MemoryError) else ExtensionError
    if isinstance(error, ExtensionError) and f"{subject} raised" in str(error):  # It has called itself.
        return kind(str(error))
    return kind(f"{subject} raised {type(error).__name__}: {error}")
