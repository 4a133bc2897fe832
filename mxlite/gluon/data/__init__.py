"""Data sets, the orders in which to read them, and a loader that makes batches of them."""

from mxlite._support.stored_names import publish as _publish
from mxlite.gluon.data import vision
from mxlite.gluon.data._datasets import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from mxlite.gluon.data._loader import DataLoader, default_batchify_fn
from mxlite.gluon.data._samplers import BatchSampler, FilterSampler, RandomSampler, Sampler, SequentialSampler

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "FilterSampler",
    "RandomSampler",
    "RecordFileDataset",
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
    "default_batchify_fn",
    "vision",
]

_publish(__name__, __all__)
