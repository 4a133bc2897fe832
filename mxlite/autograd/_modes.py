"""Whether this thread or task records its calls, and whether its layers train."""

from contextlib import AbstractContextManager

from mxlite._runtime.config import Override, settings


def record(train_mode: bool = True) -> AbstractContextManager[None]:
    """Record the calls that `backward` is to differentiate."""
    return Override(recording=True, training=bool(train_mode))


def pause(train_mode: bool = False) -> AbstractContextManager[None]:
    """Leave calls out of the recording."""
    return Override(recording=False, training=bool(train_mode))


def train_mode() -> AbstractContextManager[None]:
    """Let Dropout drop and BatchNorm use the batch's statistics, whether or not calls are recorded."""
    return Override(training=True)


def predict_mode() -> AbstractContextManager[None]:
    """Let layers behave as in prediction, whether or not calls are recorded."""
    return Override(training=False)


def is_recording() -> bool:
    return settings().recording


def is_training() -> bool:
    return settings().training


def set_recording(is_recording: bool) -> bool:
    """Begin or end recording, and return whether it was on."""
    previous = settings().recording
    Override(recording=bool(is_recording)).apply()
    return previous


def set_training(train_mode: bool) -> bool:
    """Begin or end training mode, and return whether it was on."""
    previous = settings().training
    Override(training=bool(train_mode)).apply()
    return previous
