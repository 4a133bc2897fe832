"""The classes of what `mx.explain` and `mx.profile` give, for annotations and pickles."""

from mxlite._runtime.explain import Candidate, Explanation, Packing
from mxlite._runtime.profile import Event, Planning, Profile
from mxlite._runtime.route import Conversion
from mxlite._runtime.spec import Spec
from mxlite._support.stored_names import publish as _publish

__all__ = ["Candidate", "Conversion", "Event", "Explanation", "Packing", "Planning", "Profile", "Spec"]

_publish(__name__, __all__)
