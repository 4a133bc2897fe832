"""Checkpoints, and `FeedForward`, the interface that MXNet had before modules."""

import inspect
import logging
from typing import Any

import numpy as np

from mxlite import metric
from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError
from mxlite.io import NDArrayIter, ResizeIter
from mxlite.module import Module
from mxlite.module._base import DEFAULT_INITIALIZER, BatchEndParam, Callbacks, notify
from mxlite.module._batches import without_padding
from mxlite.module._checkpoint import GivenParams, load_checkpoint, load_params, save_checkpoint
from mxlite.nd import NDArray
from mxlite.symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class FeedForward:
    """A symbol and its parameters, which predicts NumPy arrays. It learns its inputs from the data that it is given."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = None,
        numpy_batch_size: int = 128,
        arg_params: GivenParams = None,
        aux_params: GivenParams = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol = symbol
        self.ctx = ctx
        self.num_epoch = num_epoch
        self.epoch_size = epoch_size
        self.optimizer = optimizer
        self.initializer = initializer
        self.numpy_batch_size = numpy_batch_size
        self.arg_params = arg_params
        self.aux_params = aux_params
        self.allow_extra_params = allow_extra_params
        self.begin_epoch = begin_epoch
        self.kwargs = kwargs
        self._module: Module | None = None
        self._module_key: object = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_module": None, "_module_key": None}

    @staticmethod
    def load(prefix: PathLike, epoch: int, ctx: Any = None, **kwargs: Any) -> "FeedForward":
        """Return the model in a checkpoint."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **kwargs)

    def save(self, prefix: PathLike, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default for the epoch `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None:
            raise FailedCheckError("save needs an epoch, as the model has no num_epoch")
        save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params, remove_amp_cast)

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """Return the outputs for an array or an iterator, and with `return_data` also its data and its labels."""
        batches = self._batches(X)
        outputs, data, labels = [], [], []
        for results, _, batch in self._module_for(batches).iter_predict(batches, num_batch, reset):
            outputs.append([result.asnumpy() for result in results])
            if return_data:
                data.append([without_padding(array, batch).asnumpy() for array in batch.data])
                labels.append([without_padding(array, batch).asnumpy() for array in batch.label or ()])
        return (_joined(outputs), _joined(data), _joined(labels)) if return_data else _joined(outputs)

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        reset: bool = True,
    ) -> Any:
        """Return the score of `eval_metric` over an iterator. As in MXNet, it goes on from what it has counted."""
        if isinstance(X, NDArray | np.ndarray):
            raise InvalidTypeError("X is an array, which has no labels to score against; use an NDArrayIter")
        eval_metric = metric.create(eval_metric)
        for _, nbatch, batch in (module := self._module_for(self._batches(X))).iter_predict(X, num_batch, reset):
            eval_metric.update(batch.label, module.get_outputs())
            notify(batch_end_callback, BatchEndParam(0, nbatch, eval_metric, locals()))
        return eval_metric.get()[1]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Callbacks = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: object = None,
        monitor: Any = None,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
    ) -> "FeedForward":
        """Train on an iterator, or on arrays of data and labels. `eval_data` is an iterator or such a pair."""
        if y is None and isinstance(X, NDArray | np.ndarray):
            raise InvalidValueError("X is an array, so fit needs its labels as y")
        batches = self._batches(X, y, shuffle=True, last_batch_handle="roll_over")
        if self.epoch_size:
            batches = ResizeIter(batches, self.epoch_size, reset_internal=False)
        names = ([name for name, _ in inputs] for inputs in (batches.provide_data, batches.provide_label))
        module = Module(self.symbol, *names, logger=logger or logging, context=self.ctx)  # type: ignore[misc]
        module.fit(
            batches,
            self._batches(*eval_data) if isinstance(eval_data, list | tuple) else eval_data,
            eval_metric,
            epoch_end_callback,
            batch_end_callback,
            kvstore,
            self.optimizer,
            self.kwargs,
            eval_end_callback,
            eval_batch_end_callback,
            self.initializer or DEFAULT_INITIALIZER,
            self.arg_params,
            self.aux_params,
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )
        self.arg_params, self.aux_params = module.get_params()
        return self

    @staticmethod
    def create(symbol: Symbol, X: Any, y: Any = None, ctx: Any = None, **kwargs: Any) -> "FeedForward":
        """Make a model and train it. The keywords are those of the constructor and of `fit`."""
        for_fit = {name: kwargs.pop(name) for name in inspect.signature(FeedForward.fit).parameters.keys() & kwargs}
        return FeedForward(symbol, ctx, **kwargs).fit(X, y, **for_fit)

    def _batches(self, source: Any, labels: Any = None, **options: Any) -> Any:
        if isinstance(source, NDArray | np.ndarray):
            if not source.size:
                raise InvalidValueError(f"X has shape {source.shape}, expected at least one sample")
            labels = np.zeros(len(source)) if labels is None else labels
            return NDArrayIter(source, labels, min(len(source), self.numpy_batch_size), **options)
        if not hasattr(source, "provide_data"):
            raise InvalidTypeError(f"X is a {type(source).__name__}, expected an array or a DataIter")
        return source

    def _module_for(self, batches: Any) -> Module:
        """Return a module on our own arrays, which is kept until the user replaces one of them or the symbol."""
        names = [name for name, _ in batches.provide_data]
        params = dict(self.arg_params or {}), dict(self.aux_params or {})
        # The module keeps these objects alive, so their ids cannot be reused.
        key = id(self.symbol), names, [(name, id(array)) for group in params for name, array in group.items()]
        if self._module is None or key != self._module_key:
            module = Module(self.symbol, names, label_names=None, context=self.ctx)._adopt(*params)
            module.bind(batches.provide_data, for_training=False)
            self._module, self._module_key = module, key
        return self._module


def _joined(batches: list[list[np.ndarray[Any, Any]]]) -> Any:
    arrays = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
    return arrays[0] if len(arrays) == 1 else arrays
