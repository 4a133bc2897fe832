"""Data iterators, which hand out batches of arrays and labels."""

from mxlite._support.stored_names import publish as _publish
from mxlite.io._arrays import NDArrayIter
from mxlite.io._images import ImageRecordIter
from mxlite.io._libsvm import LibSVMIter
from mxlite.io._protocol import DataBatch, DataDesc, DataIter
from mxlite.io._tables import CSVIter, MNISTIter
from mxlite.io._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordIter",
    "LibSVMIter",
    "MNISTIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]

_publish(__name__, __all__)
