"""Running a symbol with its parameters on batches of data, as in MXNet's `mx.mod`."""

from mxlite._support.stored_names import publish as _publish
from mxlite.module._base import BaseModule
from mxlite.module._bucketing import BucketingModule
from mxlite.module._module import Module
from mxlite.module._python import PythonLossModule, PythonModule
from mxlite.module._sequential import SequentialModule

__all__ = ["BaseModule", "BucketingModule", "Module", "PythonLossModule", "PythonModule", "SequentialModule"]

_publish(__name__, __all__)
