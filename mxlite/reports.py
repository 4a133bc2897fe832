"""The classes of what `mx.explain`, `mx.profile` and `mx.precision_errors` give, for annotations and pickles."""

from mxlite._runtime.explain import Candidate, Explanation, Packing
from mxlite._runtime.layer_errors import LayerError, PrecisionErrors
from mxlite._runtime.profile import Event, Planning, Profile
from mxlite._runtime.route import Conversion
from mxlite._runtime.spec import Spec
from mxlite._support.stored_names import publish as _publish

__all__ = [
    "Candidate",
    "Conversion",
    "Event",
    "Explanation",
    "LayerError",
    "Packing",
    "Planning",
    "PrecisionErrors",
    "Profile",
    "Spec",
]

_publish(__name__, __all__)
