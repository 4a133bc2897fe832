"""What all optimizers share: rates and their multipliers, counts of updates, mixed precision and the registry."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from mxlite import nd
from mxlite._runtime.dialect import built_in
from mxlite._support.by_name import Class, Registry
from mxlite.errors import FailedCheckError, InvalidTypeError, TrainingError, UnsupportedError
from mxlite.nd import NDArray

Index: TypeAlias = int | str


def zeros_like(weight: NDArray, is_lazy: bool = False) -> NDArray:
    """Return a new state, in at least float32. A lazy update needs it in the weight's storage type."""
    dtype = np.float32 if weight.dtype == np.float16 else weight.dtype
    return nd.zeros(weight.shape, dtype=dtype, stype=weight.stype if is_lazy else None)


class Optimizer:
    """The base of optimizers. A subclass overrides `update`, and `create_state` if it keeps something for each weight.

    Gradients are multiplied by `rescale_grad`, and their magnitude is limited to `clip_gradient`. The rate and the
    weight decay `wd` have a multiplier for each weight: that of its Parameter in `param_dict`, or else one from
    `set_lr_mult` and `set_wd_mult`, by index or by its name in `param_idx2name`. The states and arithmetic for a
    float16 weight are float32. With `multi_precision` it also has a float32 copy, in which small updates add up.
    """

    opt_registry: ClassVar[dict[str, type["Optimizer"]]]
    # The attributes that training changes. Saved states always hold them, as they do not the settings.
    _progress: ClassVar[tuple[str, ...]] = ("num_update", "_index_update_count")

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        if not isinstance(param_idx2name, Mapping | None):
            raise FailedCheckError(f"param_idx2name is {param_idx2name!r:.100}, expected a dict of names by index")
        for name, value in {"learning_rate": learning_rate, "wd": wd}.items():
            if isinstance(value, str):  # YAML reads 1e-3 as one.
                raise InvalidTypeError(f"{name} is the string {value!r:.100}, expected a number")
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise InvalidTypeError(f"lr_scheduler is {lr_scheduler!r:.100}, expected an LRScheduler or a function")
        if lr_scheduler is not None and learning_rate is not None:
            if getattr(lr_scheduler, "base_lr", learning_rate) != learning_rate:
                message = "the optimizer's learning_rate, %s, replaces the lr_scheduler's base_lr, %s"
                logging.getLogger(__name__).warning(message, learning_rate, lr_scheduler.base_lr)
            lr_scheduler.base_lr = learning_rate
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler: Callable[[int], float] | None = lr_scheduler
        self.wd = wd
        self.rescale_grad = rescale_grad
        self.clip_gradient = clip_gradient
        self.multi_precision = multi_precision
        self.num_update = self.begin_num_update = begin_num_update
        self._index_update_count: dict[Index, int] = {}
        self.idx2name = dict(param_idx2name or {})
        self.param_dict = param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: Class) -> Class:
        """Let `create` find a subclass by its name, in any case."""
        return _registry.register(klass)

    @staticmethod
    def create_optimizer(name: "str | Optimizer", **kwargs: Any) -> "Optimizer":
        """Make the optimizer that is registered as `name`."""
        return _registry.create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The current rate, before any multiplier."""
        rate: float = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        return rate

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise TrainingError("cannot set the learning rate, as an lr_scheduler decides it. Use one or the other")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set the rate's multipliers, by name or index. They override the symbol's `lr_mult` attributes."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set the decay's multipliers likewise. That of a name which ends in neither _weight nor _gamma is else 0."""
        undecayed = {name: 0.0 for name in self.idx2name.values() if not name.endswith(("_weight", "_gamma"))}
        self.wd_mult = {**undecayed, **self._symbol_multipliers("__wd_mult__"), **args_wd_mult}

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Return what `update` is to be given as the `state` of this weight."""
        return None

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change `weight` and `state` in place."""
        raise UnsupportedError(f"{type(self).__name__} does not define update")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Return the state for `update_multi_precision`: if the weight gets a float32 copy, that and its state."""
        if weight.dtype == np.float16:
            if self.multi_precision:
                weight32 = weight.astype(np.float32)
                return weight32, self.create_state(index, weight32)
            warnings.warn("small updates of float16 weights are lost to rounding; set multi_precision", stacklevel=2)
        return self.create_state(index, weight)

    def update_multi_precision(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Call `update`, on the weight's float32 copy if it has one."""
        if self.multi_precision and weight.dtype == np.float16:
            weight32, state = state
            self.update(index, weight32, grad.astype(np.float32), state)
            weight32.copyto(weight)
        else:
            self.update(index, weight, grad, state)

    def _symbol_multipliers(self, key: str) -> dict[str, float]:
        attributes, names = self.sym_info or ({}, [])
        return {name: float(attributes[name][key]) for name in names if key in attributes.get(name, ())}

    def _update_count(self, index: Index | Iterable[Index]) -> None:
        counts = self._index_update_count
        for one in index if isinstance(index, list | tuple) else (index,):
            count = counts[one] = counts.get(one, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def _multiplier(self, index: Index, kind: str) -> float:
        if index in self.param_dict:
            multiplier: float = getattr(self.param_dict[index], kind)
            return multiplier
        table: Mapping[Any, float] = getattr(self, kind)
        return table.get(index if index in table else self.idx2name.get(index), 1.0)

    def _get_lr(self, index: Index) -> float:
        return self.learning_rate * self._multiplier(index, "lr_mult")

    def _get_wd(self, index: Index) -> float:
        return self.wd * self._multiplier(index, "wd_mult")

    def _get_lrs(self, indices: Iterable[Index]) -> list[float]:
        return list(map(self._get_lr, indices))

    def _get_wds(self, indices: Iterable[Index]) -> list[float]:
        return list(map(self._get_wd, indices))

    def _begin_update(self, index: Index) -> dict[str, float]:
        """Count an update, and return the attributes that the update operators share."""
        self._update_count(index)
        return {
            "lr": self._get_lr(index),
            "wd": self._get_wd(index),
            "rescale_grad": self.rescale_grad,
            "clip_gradient": self.clip_gradient or -1,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "param_dict": {}}  # A copy or a pickle should not take the model along.


_registry = Registry(Optimizer, "optimizer")
Optimizer.opt_registry = _registry.classes
register = Optimizer.register
create = Optimizer.create_optimizer
