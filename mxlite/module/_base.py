"""The loops over batches that every module shares, and the methods that a module defines for them."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mxlite import metric, nd
from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError
from mxlite.initializer import Uniform
from mxlite.io import DataBatch
from mxlite.module._batches import without_padding
from mxlite.module._checkpoint import GivenParams, Params, read_params, write_params
from mxlite.nd import NDArray

DEFAULT_INITIALIZER = Uniform(0.01)


class BatchEndParam(NamedTuple):
    """What a callback is told after a batch. `locals` holds the variables of the loop that calls it."""

    epoch: int
    nbatch: int
    eval_metric: metric.EvalMetric | None
    locals: dict[str, Any] | None


Callbacks: TypeAlias = Callable[[BatchEndParam], object] | Sequence[Callable[[BatchEndParam], object]] | None


class BaseModule:
    """A computation with parameters. It is first bound to the shapes of its inputs, and then given parameters.

    A subclass defines `bind`, `init_params`, `get_params`, `forward`, `get_outputs` and `update_metric`, sets `binded`
    and `params_initialized`, and inherits prediction, scoring and parameter files. With `init_optimizer`, `backward`
    and `update` it inherits `fit` too.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = False
        self.for_training = False
        self.inputs_need_grad = False
        self.params_initialized = False
        self.optimizer_initialized = False
        self._symbol: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """The default logger is a Python module, which no pickle can hold. It writes to the root logger."""
        return vars(self) | {"logger": logging.root} if self.logger is logging else vars(self)

    @property
    def symbol(self) -> Any:
        """The graph, or None for a module that has none."""
        return self._symbol

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        """Prepare for inputs described by `DataDesc`s or `(name, shape)` pairs."""
        raise self._undefined("bind")

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: GivenParams = None,
        aux_params: GivenParams = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters their values."""
        raise self._undefined("init_params")

    def get_params(self) -> tuple[Params, Params]:
        """Return the values of the arguments and of the auxiliary states, by name."""
        raise self._undefined("get_params")

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs for one batch."""
        raise self._undefined("forward")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the outputs of the last `forward`."""
        raise self._undefined("get_outputs")

    def update_metric(self, eval_metric: metric.EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Count the outputs of the last `forward` against `labels`."""
        raise self._undefined("update_metric")

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Prepare for `update`."""
        raise self._undefined("init_optimizer")

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients for the last `forward`."""
        raise self._undefined("backward")

    def update(self) -> None:
        """Apply the gradients to the parameters."""
        raise self._undefined("update")

    def install_monitor(self, mon: Any) -> None:
        """Let a `Monitor` watch the module."""
        raise self._undefined("install_monitor")

    def forward_backward(self, data_batch: Any) -> None:
        self.forward(data_batch, is_train=True)
        self.backward()

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Let a subclass see each batch before `forward` does. Every row of a parameter is at hand without a pull."""

    def set_params(
        self,
        arg_params: GivenParams,
        aux_params: GivenParams,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, those that are not given stay as they are."""
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def save_params(self, fname: PathLike) -> None:
        """Write the parameters to a `.params` file."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: PathLike) -> None:
        """Set the parameters from a `.params` file."""
        self.set_params(*read_params(fname))

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """Yield each batch's outputs without its padding, its number, and the batch."""
        for number, batch in self._forward_batches(eval_data, num_batch, reset, sparse_row_id_fn):
            yield [without_padding(output, batch) for output in self.get_outputs()], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """Return the outputs for all of an iterator's batches, or the first output for one array.

        The batches are joined, and a lone output is taken out of its list, unless the arguments say otherwise.
        """
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([nd.array(eval_data, dtype=eval_data.dtype)]), is_train=False)
            return self.get_outputs()[0].copy()
        results = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [[output.copy() for output in outputs] for outputs, _, _ in results]
        if not merge_batches:
            return batches
        if len(counts := {len(outputs) for outputs in batches}) > 1:
            raise FailedCheckError(f"cannot merge batches that have {sorted(counts)} outputs")
        merged = [nd.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        score_end_callback: Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """Return the names and scores of `eval_metric` over an iterator's batches. As in MXNet, padding counts."""
        eval_metric = metric.create(eval_metric)
        eval_metric.reset()
        nbatch = -1
        # Callbacks look `eval_batch` up by that name.
        for nbatch, eval_batch in self._forward_batches(eval_data, num_batch, reset, sparse_row_id_fn):
            self._count(eval_metric, eval_batch)
            notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        notify(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        scores: list[tuple[str, Any]] = eval_metric.get_name_value()
        return scores

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Callbacks = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: GivenParams = None,
        aux_params: GivenParams = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Bind, initialise and train from `begin_epoch` up to `num_epoch`, scoring `eval_data` after each epoch.

        `epoch_end_callback` gets the epoch, the symbol, the arguments and the auxiliary states.
        """
        if num_epoch is None:
            raise FailedCheckError("fit needs num_epoch")
        if not self.binded or force_rebind:
            shapes = {"data_shapes": train_data.provide_data, "label_shapes": train_data.provide_label}
            self.bind(**shapes, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        if not self.params_initialized or force_init or arg_params:
            given = {"arg_params": arg_params, "aux_params": aux_params}
            self.init_params(initializer, **given, allow_missing=allow_missing, force_init=force_init)  # type: ignore[arg-type]
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        validation_metric = eval_metric if validation_metric is None else validation_metric
        eval_metric = metric.create(eval_metric)

        for epoch in range(begin_epoch, num_epoch):
            start = time.perf_counter()
            eval_metric.reset()
            nbatch = -1
            for nbatch, data_batch in enumerate(train_data):
                self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._count(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            if nbatch < 0:
                raise InvalidValueError(f"train_data gave no batch in epoch {epoch}; if it has been read, reset() it")
            for name, value in eval_metric.get_global_name_value():
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            notify(epoch_end_callback, epoch, self.symbol, *self.get_params())
            if eval_data is not None:
                callbacks = eval_batch_end_callback, eval_end_callback
                for name, value in self.score(eval_data, validation_metric, None, *callbacks, epoch=epoch):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _count(self, eval_metric: metric.EvalMetric, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _forward_batches(
        self, batches: Any, limit: int | None, reset: bool, sparse_row_id_fn: Any
    ) -> Iterator[tuple[int, Any]]:
        """Yield each batch, with its number, once it has been through `forward`."""
        self._check_ready()
        if reset:
            if not hasattr(batches, "reset"):
                raise InvalidTypeError(f"eval_data is a {type(batches).__name__}, expected a DataIter")
            batches.reset()
        for number, batch in enumerate(itertools.islice(batches, None if limit is None or limit < 0 else int(limit))):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield number, batch

    def _stays_bound(self, force_rebind: bool) -> bool:
        """Tell whether `bind` is to do nothing, and warn if so."""
        if self.binded and not force_rebind:
            self.logger.warning("The module is bound already; pass force_rebind=True to bind it again")
            return True
        return False

    def _check_bound(self) -> None:
        if not self.binded:
            raise FailedCheckError("the module is not bound; call bind first")

    def _check_ready(self) -> None:
        self._check_bound()
        self._check_params()

    def _check_params(self) -> None:
        if not self.params_initialized:
            raise FailedCheckError("the module has no parameters; call set_params first")

    def _undefined(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {method}")


def notify(callbacks: Any, *progress: object) -> None:
    for callback in [callbacks] if callable(callbacks) else callbacks or ():
        callback(*progress)
