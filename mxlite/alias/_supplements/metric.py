"""What GluonTS takes from `mxnet.metric`, which imports it in passing."""

from mxlite import nd as ndarray

__all__ = ["ndarray"]
