"""Callbacks for `Module.fit`: progress after a batch, and checkpoints after an epoch."""

import logging
import time
from collections.abc import Callable
from typing import Any

from mxlite._support.files import PathLike
from mxlite.module._base import BatchEndParam
from mxlite.module._bucketing import BucketingModule
from mxlite.module._checkpoint import save_checkpoint

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def _every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            save(iter_no + 1, sym, arg, aux)

    return callback


def do_checkpoint(prefix: PathLike, period: int = 1) -> Callable[..., None]:
    """Save the symbol and parameters after every `period` epochs."""
    return _every(period, lambda *checkpoint: save_checkpoint(prefix, *checkpoint))


def module_checkpoint(
    mod: Any, prefix: PathLike, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Save a module after every `period` epochs, if asked with all that it takes to resume."""
    # As in MXNet, a BucketingModule's third argument is another one.
    options = (False, save_optimizer_states) if isinstance(mod, BucketingModule) else (save_optimizer_states,)
    return _every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, *options))


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """Log the metric after every `period` batches."""

    def callback(param: BatchEndParam) -> None:
        if param.nbatch % period == 0 and param.eval_metric is not None:
            for name, value in param.eval_metric.get_name_value():
                logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
            if auto_reset:
                param.eval_metric.reset_local()

    return callback


class Speedometer:
    """Logs samples a second and the metric after every `frequent` batches, in the form that MXNet's log tools read."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self._since: tuple[int, float] | None = None

    def __call__(self, param: BatchEndParam) -> None:
        now = time.perf_counter()
        if self._since is None or param.nbatch <= self._since[0]:
            self._since = param.nbatch, now
        elif param.nbatch % self.frequent == 0:
            (first, start), self._since = self._since, (param.nbatch, now)
            speed = (param.nbatch - first) * self.batch_size / (now - start)
            scores = param.eval_metric.get_name_value() if param.eval_metric is not None else []
            shown = "".join(f"\t{name}={value:f}" for name, value in scores)
            span = first if self.auto_reset else 0, param.nbatch
            logging.info("Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s", param.epoch, *span, speed, shown)
            if self.auto_reset and param.eval_metric is not None:
                param.eval_metric.reset_local()


class ProgressBar:
    """Logs a bar that is full after `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.length = total, length

    def __call__(self, param: BatchEndParam) -> None:
        share = param.nbatch / self.total
        logging.info("[%s] %.0f%%", ("=" * round(share * self.length)).ljust(self.length, "-"), 100 * share)


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
