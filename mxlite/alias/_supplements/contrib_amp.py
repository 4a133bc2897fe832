"""What GluonNLP asks of `mxnet.contrib.amp`."""

__all__ = ["_amp_initialized"]

_amp_initialized = False  # It would shrink attention's masks to the range of float16, which no precision of ours needs.
