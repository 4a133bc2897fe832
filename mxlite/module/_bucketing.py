"""A module whose graph depends on the batch, as for sequences of several lengths."""

import copy
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

from mxlite import nd
from mxlite._support.files import PathLike, saved_together
from mxlite.errors import FailedCheckError
from mxlite.module._base import BaseModule
from mxlite.module._checkpoint import Params, load_params, states_path
from mxlite.module._module import Module
from mxlite.name import NameManager
from mxlite.symbol import Symbol


def _delegated(name: str) -> property:
    return property(lambda self: getattr(self._curr_module, name), doc=getattr(Module, name, None).__doc__)


class BucketingModule(BaseModule):
    """Keeps a module for each `bucket_key`, for which `sym_gen` gives a symbol, its data names and its label names.

    All share the parameters and the optimizer of the default bucket. Other keywords are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], tuple[Symbol, Sequence[str], Sequence[str] | None]],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise FailedCheckError("BucketingModule needs default_bucket_key")
        self._default_bucket_key, self._sym_gen = default_bucket_key, sym_gen
        self._module_args, self._module_options = (context, *args), kwargs
        self._default = self._curr_module = self._make(default_bucket_key)
        self._buckets = {default_bucket_key: self._default}
        self._grad_req: Any = "write"
        self._monitor: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_monitor": None}  # As executors leave theirs behind.

    def _make(self, key: Hashable) -> Module:
        return Module(*self._generate(key), self.logger, *self._module_args, **self._module_options)

    def _generate(self, key: Hashable) -> tuple[Symbol, Sequence[str], Sequence[str] | None]:
        with NameManager():  # So that automatic names are the same in every bucket.
            return self._sym_gen(key)

    @staticmethod
    def load(
        prefix: PathLike,
        epoch: int,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        load_optimizer_states: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Return a module with the parameters of a checkpoint, which is ready once it is bound."""
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        module._default._adopt(*load_params(prefix, epoch))
        module._default._states_path = states_path(prefix, epoch) if load_optimizer_states else None
        module.params_initialized = True
        return module

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Hashable, Symbol] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        **kwargs: Any,
    ) -> Any:
        """Return a module with these parameters, in which the symbols of `sym_dict` replace those of `sym_gen`."""
        if sym_dict is None or arg_params is None or aux_params is None:
            raise FailedCheckError("BucketingModule.load_dict needs sym_dict, arg_params and aux_params")

        def generate(key: Hashable) -> tuple[Symbol, Sequence[str], Sequence[str] | None]:
            symbol, data_names, label_names = sym_gen(key)
            return sym_dict.get(key, symbol), data_names, label_names

        module = BucketingModule(generate, default_bucket_key, **kwargs)
        module._default._adopt(copy.deepcopy(arg_params), copy.deepcopy(aux_params))
        module.params_initialized = True
        return module

    def save_checkpoint(
        self, prefix: PathLike, epoch: int, remove_amp_cast: bool = False, save_optimizer_states: bool = False
    ) -> None:
        """Write the default bucket's checkpoint. If keys are integers, MXNet's files for each bucket go along."""
        with saved_together():
            self._default.save_checkpoint(prefix, epoch, save_optimizer_states, remove_amp_cast)
            if all(isinstance(key, Integral) for key in self._buckets):
                for key, module in self._buckets.items():
                    module.symbol.save(f"{prefix}-{key}-symbol.json")
                nd.save(f"{prefix}.buckets", nd.array(list(self._buckets), dtype="int32"))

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
        """Bind the default bucket. Each of the others is bound when its first batch comes."""
        self._default.bind(
            data_shapes, label_shapes, for_training, inputs_need_grad, force_rebind, shared_module, grad_req
        )
        if force_rebind or not self.binded:
            self._curr_module, self._buckets = self._default, {self._default_bucket_key: self._default}
            self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
            self._grad_req = grad_req

    def switch_bucket(self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None) -> None:
        self._check_ready()
        if bucket_key not in self._buckets:
            module = self._make(bucket_key)
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, shared_module=self._default, grad_req=self._grad_req)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        self._curr_module = self._buckets[bucket_key]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs with the module of the batch's bucket."""
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def _own_params(self) -> tuple[Params, Params]:
        return self._default._own_params()

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_params(*args, **kwargs)
        self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_optimizer(*args, **kwargs)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def install_monitor(self, mon: Any) -> None:
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)


for _name in """
    _executor _updater backward data_names data_shapes get_input_grads get_outputs get_states label_names label_shapes
    load_optimizer_states output_names output_shapes save_optimizer_states set_states symbol update update_metric
""".split():  # noqa: SIM905
    setattr(BucketingModule, _name, _delegated(_name))
