"""The module of one symbol: an executor for each context, and the roles of its variables."""

import copy
import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mxlite import kvstore as kv
from mxlite import metric, nd
from mxlite import optimizer as optimizers
from mxlite._runtime import Shape
from mxlite._runtime.attributes import parse
from mxlite._runtime.sparse import densified
from mxlite._support.files import PathLike, saved_together
from mxlite.context import Context
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, UnsupportedError, listed, suggestion
from mxlite.initializer import InitDesc
from mxlite.io import DataDesc
from mxlite.module import _shares
from mxlite.module._base import DEFAULT_INITIALIZER, BaseModule
from mxlite.module._batches import arrays_of, describe
from mxlite.module._checkpoint import GivenParams, Params, load_checkpoint, save_checkpoint, states_path
from mxlite.nd import NDArray
from mxlite.nd._sparse_methods import stored_whole
from mxlite.symbol import Executor, Symbol
from mxlite.symbol._binding import label_nodes, simple_bind
from mxlite.symbol._stypes import declared_stype

_KEPT_EXECUTORS = 16  # An image pyramid has about a dozen sizes.


class _CurrentExecutor:
    """Stands for whichever executor a module is using, as each shape of input has its own."""

    def __init__(self, module: "Module") -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module._executor, name)


class Module(BaseModule):
    """Runs `symbol`. Its variables are parameters, except those named as data, labels or states.

    A sparse parameter is held whole and dense, so that an update costs only the rows that its gradient stores.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] | None = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: object = None,
        compression_params: object = None,
    ) -> None:
        super().__init__(logger)
        if not isinstance(symbol, Symbol):
            raise InvalidTypeError(f"symbol is a {type(symbol).__name__}, expected a Symbol")
        self._symbol = symbol
        self._context = list(context) if isinstance(context, list | tuple) else [context]
        self._loads = list(work_load_list or [1] * len(self._context))
        if len(self._loads) != len(self._context) or min(self._loads, default=0) <= 0:
            raise FailedCheckError(f"work_load_list is {self._loads}, expected a positive number for each context")
        if compression_params and len(self._context) > 1:
            raise UnsupportedError("mxlite does not compress gradients; leave out compression_params")
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names, self._fixed_param_names = list(state_names or ()), list(fixed_param_names or ())
        arguments = symbol.list_arguments()
        for name in {*self._data_names, *self._state_names, *self._fixed_param_names} - {*arguments}:
            raise InvalidValueError(f"the symbol has no argument {name!r}.{suggestion(name, arguments)}")
        # No result depends on these, so they need no values whether or not they are named as labels.
        self._idle_labels = {node.name for node in label_nodes(symbol._graph) if node.is_variable}
        self._unfed_labels: set[str] = set()  # A gradient would take their stale values or zeros for the truth.
        inputs = {*self._data_names, *self._label_names, *self._state_names, *self._idle_labels}
        self._param_names = [name for name in dict.fromkeys(arguments) if name not in inputs]
        self._aux_names = symbol.list_auxiliary_states()
        self._arg_params: Params | None = None
        self._aux_params: Params | None = None
        self._states_path: str | None = None  # What `init_optimizer` is to load.
        self._updater: Any = None
        self._indices = {name: index for index, name in enumerate(self._param_names)}  # The optimizer's.
        self._data_shapes: list[DataDesc] = []
        self._label_shapes: list[DataDesc] | None = None
        self._executors: dict[tuple[tuple[str, Shape], ...], list[Executor]] = {}  # By input shapes, the current last.

    @staticmethod
    def load(prefix: PathLike, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> "Module":
        """Return the module in a checkpoint, which is ready once it is bound."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)._adopt(arg_params, aux_params)
        module._states_path = states_path(prefix, epoch) if load_optimizer_states else None
        return module

    def _adopt(self, arg_params: Params, aux_params: Params) -> "Module":
        """Let `bind` use these very arrays."""
        self._arg_params, self._aux_params, self.params_initialized = arg_params, aux_params, True
        return self

    def save_checkpoint(
        self, prefix: PathLike, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write the symbol and the parameters, and if asked the optimizer's states."""
        with saved_together():
            if save_optimizer_states:
                self.save_optimizer_states(states_path(prefix, epoch))
            save_checkpoint(prefix, epoch, self._symbol, *self._declared_params(), remove_amp_cast)

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        names: list[str] = self._symbol.list_outputs()
        return names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._check_bound()
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._check_bound()
        return self._label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, Shape]]:
        return [(name, output.shape) for name, output in zip(self.output_names, self._outputs(True), strict=True)]

    @property
    def _executor(self) -> Executor:
        """That of the first share, which holds the parameters and their gradients."""
        return self._group[0]

    @property
    def _group(self) -> list[Executor]:
        self._check_bound()
        return next(reversed(self._executors.values()))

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
        """Prepare for inputs described by `DataDesc`s or `(name, shape)` pairs. Later batches may have other shapes."""
        if self._stays_bound(force_rebind):
            return
        for context in self._context:
            parse("context", context, Context | None)
        data, labels = self._describe(data_shapes, label_shapes)
        if shared_module is not None:
            self._adopt(*shared_module._own_params())
        inputs = [*data, *(labels or ())]
        own = {**(self._arg_params or {}), **(self._aux_params or {})} if self.params_initialized else {}
        held = dict.fromkeys([*self._param_names, *self._aux_names])
        shared = {name: densified(own[name]) for name in held if name in own}
        if self.params_initialized:
            _require(held, shared)
        (shapes, *others), dtypes = _shares.shapes_of(inputs, self._loads), {desc.name: desc.dtype for desc in inputs}
        requests = self._requests(grad_req, inputs_need_grad) if for_training else {}
        shared_gradients = shared_module._executor.grad_dict if shared_module is not None else {}
        executor = simple_bind(self._symbol._graph, shapes, dtypes, requests, shared, shared_gradients, None, held)

        self._executors = {
            tuple((desc.name, desc.shape) for desc in inputs): [
                executor,
                *(self._beside(executor, each) for each in others),
            ]
        }
        self._data_shapes, self._label_shapes = data, labels
        self._arg_params = {name: executor.arg_dict[name] for name in self._param_names}
        self._aux_params = dict(executor.aux_dict)
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        if shared_module is not None and shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _beside(self, first: Executor, shapes: Mapping[str, Shape]) -> Executor:
        """Bind a later share of the batch."""
        shared = {name: first.arg_dict[name] for name in self._param_names}
        requests = {name: "add" if name in shared else request for name, request in first._requests.items()}
        shared |= {name: state.copy() for name, state in first.aux_dict.items()}
        dtypes = {name: array.dtype for name, array in first.arg_dict.items()}
        return simple_bind(self._symbol._graph, shapes, dtypes, requests, shared, first.grad_dict)

    def _requests(self, grad_req: Any, inputs_need_grad: bool) -> dict[str, str]:
        learnt = [name for name in self._param_names if name not in self._fixed_param_names]
        names = learnt + self._data_names if inputs_need_grad else learnt
        if isinstance(grad_req, str):
            return dict.fromkeys(names, grad_req)
        if isinstance(grad_req, Mapping):
            return dict.fromkeys(names, "write") | dict(grad_req)
        return dict(zip(self._symbol.list_arguments(), grad_req, strict=True))

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Prepare for inputs of other shapes, with the same parameters."""
        current = self._group
        data, labels = self._describe(data_shapes, label_shapes)
        inputs = [desc for desc in (*data, *(labels or ())) if desc.name in current[0].arg_dict]
        group = self._executors.pop(key := tuple((desc.name, desc.shape) for desc in inputs), None)
        if group is None:
            group = []
            for index, shapes in enumerate(_shares.shapes_of(inputs, self._loads)):
                is_bound = index < len(current)
                group.append(self._reshaped(current[index], shapes) if is_bound else self._beside(group[0], shapes))
        group[0].set_monitor_callback(*current[0]._monitor_options)
        self._executors[key] = group
        if len(self._executors) > _KEPT_EXECUTORS:
            del self._executors[next(iter(self._executors))]
        self._data_shapes, self._label_shapes = data, labels

    def _reshaped(self, old: Executor, shapes: Mapping[str, Shape]) -> Executor:
        new = old.reshape(partial_shaping=True, allow_up_sizing=True, **shapes)
        arrays = new.arg_dict | new.aux_dict
        for name, array in self._bound_params().items():
            if arrays[name].shape != array.shape:
                raise InvalidValueError(
                    f"inputs of shapes {shapes} need {name!r} of shape {arrays[name].shape}, not {array.shape}"
                )
        return new

    def _describe(self, data_shapes: Any, label_shapes: Any) -> tuple[list[DataDesc], list[DataDesc] | None]:
        data = describe("data_shapes", data_shapes)
        if sorted(names := [desc.name for desc in data]) != sorted(self._data_names):
            raise InvalidValueError(f"data_shapes names {names}, but data_names is {self._data_names}")
        return data, describe("label_shapes", label_shapes) if label_shapes else None

    def get_params(self) -> tuple[Params, Params]:
        """Return copies of the arguments and of the auxiliary states, by name."""
        return copy.deepcopy(self._declared_params())

    def _declared_params(self) -> tuple[Params, Params]:
        arguments, states = self._own_params()
        for node in self._symbol._graph.arguments:
            if node.name in arguments:
                arguments[node.name] = stored_whole(arguments[node.name], declared_stype(node))
        return arguments, states

    def _own_params(self) -> tuple[Params, Params]:
        self._check_params()
        return dict(self._arg_params or {}), dict(self._aux_params or {})

    def _bound_params(self) -> Params:
        self._check_bound()
        return {**(self._arg_params or {}), **(self._aux_params or {})}

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: GivenParams = None,
        aux_params: GivenParams = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy the given values into the parameters. With `allow_missing`, `initializer` fills the others."""
        arrays = self._bound_params()
        if self.params_initialized and not force_init:
            warnings.warn("the parameters are set already; pass force_init=True to replace them", stacklevel=2)
            return
        given = {name: value for group in (arg_params, aux_params) for name, value in (group or {}).items()}
        if not allow_missing:
            # As in MXNet, a group that is not given at all is left to the initializer.
            groups = (self._param_names, arg_params), (self._aux_names, aux_params)
            _require(
                [name for names, group in groups if group is not None or initializer is None for name in names], given
            )
        for name in given.keys() & arrays:
            if given[name].shape != arrays[name].shape:
                raise InvalidValueError(f"{name!r} has shape {given[name].shape}, expected {arrays[name].shape}")
        attrs = self._symbol.attr_dict() if initializer is not None else {}
        for name, array in arrays.items():
            if name in given:
                array[:] = given[name]
            elif initializer is not None:
                initializer(InitDesc(name, attrs.get(name)), array)
        if initializer is None and not self.params_initialized and (unset := arrays.keys() - given):
            self.logger.warning("No value is given for %s, which stay zero", listed(sorted(unset)))
        self.params_initialized = True

    def set_params(
        self,
        arg_params: GivenParams,
        aux_params: GivenParams,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing` others stay, and an unknown name is taken as a slip."""
        if allow_missing and not allow_extra:
            known = self._symbol.list_inputs()
            for name in {*(arg_params or ()), *(aux_params or ())} - {*known}:
                raise InvalidValueError(f"there is no parameter {name!r}; see allow_extra.{suggestion(name, known)}")
        super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Overwrite the outputs with those of a batch of any shapes, or a list of batches that are joined."""
        self._check_ready()
        data, labels = arrays_of(data_batch, "data"), arrays_of(data_batch, "label")
        if len(data) != len(self._data_shapes):
            raise InvalidValueError(f"the batch has {len(data)} arrays, expected one for each of {self._data_names}")
        pairs = [*zip(self._data_shapes, data, strict=True), *zip(self._label_shapes or (), labels, strict=False)]
        if any(desc.shape != array.shape for desc, array in pairs):
            known = [DataDesc(desc.name, array.shape, desc.dtype, desc.layout) for desc, array in pairs]
            bound_labels = self._label_shapes
            self.reshape(known[: len(data)], known[len(data) :])
            if bound_labels and not labels:  # A later batch may bring them again.
                arrays = self._executor.arg_dict
                self._label_shapes = [
                    DataDesc(desc.name, arrays.get(desc.name, desc).shape, desc.dtype, desc.layout)
                    for desc in bound_labels
                ]
        group = self._group
        for desc, array in pairs:
            if desc.name in group[0].arg_dict:
                _shares.fill(group, desc.name, array)
        self._unfed_labels = self._idle_labels - {*self._state_names, *(desc.name for desc, _ in pairs)}
        _shares.forward(group, self.for_training if is_train is None else is_train)

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients for the last `forward`."""
        self._check_ready()
        if not self.for_training:
            raise FailedCheckError("the module has no gradients; bind it with for_training=True")
        if self._unfed_labels:
            raise FailedCheckError(
                f"the loss reads {listed(sorted(self._unfed_labels))}, which the last batch did not fill. "
                f"Give the batches labels, and name them so in label_shapes, label_names and the iterator's label_name"
            )
        _shares.backward(self._group, out_grads)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Take an optimizer, or make one by name, which by default averages gradients over the batch."""
        self._check_ready()
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The module has an optimizer already; pass force_init=True to replace it")
            return
        if isinstance(kvstore, str):
            kv.create(kvstore)  # It refuses a distributed one. In one memory there is nothing else for it to do.
        names = {index: name for name, index in self._indices.items()}
        if isinstance(optimizer, str):
            first = self._data_shapes[0]
            options = {"rescale_grad": 1 / first.shape[max(DataDesc.get_batch_axis(first.layout), 0)]}
            optimizer = optimizers.create(
                optimizer, sym=self._symbol, param_idx2name=names, **(options | dict(optimizer_params))
            )
        elif not optimizer.idx2name:
            optimizer.idx2name = names
        self._updater, self.optimizer_initialized = optimizers.get_updater(optimizer), True
        if self._states_path is not None:
            self.load_optimizer_states(self._states_path)
            self._states_path = None

    @property
    def _optimizer(self) -> Any:
        return self._updater and self._updater.optimizer

    def borrow_optimizer(self, shared_module: "Module") -> None:
        """Update through the optimizer and states of a module that has these parameters."""
        shared_module._check_optimizer()
        self._updater, self._indices, self.optimizer_initialized = shared_module._updater, shared_module._indices, True

    def _check_optimizer(self) -> None:
        if not self.optimizer_initialized:
            raise FailedCheckError("the module has no optimizer; call init_optimizer first")

    def update(self) -> None:
        """Apply the gradients to the parameters."""
        self._check_optimizer()
        executor = self._executor
        for name in self._param_names:
            if (grad := executor.grad_dict[name]) is not None:
                self._updater(self._indices[name], grad, executor.arg_dict[name])

    def save_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        self._updater.save(fname)

    def load_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        params = self._bound_params()
        self._updater.load(fname, {index: params.get(name) for name, index in self._indices.items()})

    def install_monitor(self, mon: Any) -> None:
        self._check_bound()
        mon.install(_CurrentExecutor(self))

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the gradients of the data, as `get_outputs` does."""
        if not self.inputs_need_grad:
            raise FailedCheckError("the data has no gradients; bind the module with inputs_need_grad=True")
        return self._by_context(self._data_names, [each.grad_dict for each in self._group], merge_multi_context)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the outputs of the last `forward`. Unless they are merged, each is a list of the contexts' shares."""
        return self._outputs(merge_multi_context)

    def _outputs(self, is_merged: bool) -> list[Any]:
        columns = zip(*(executor.outputs for executor in self._group), strict=True)
        if not is_merged or len(self._context) == 1:
            return [parts[0] if is_merged else list(parts) for parts in columns]
        axes = (DataDesc.get_batch_axis(head.attr("__layout__")) for head in self._symbol)
        return [_shares.joined(parts, axis) for parts, axis in zip(columns, axes, strict=True)]

    def _by_context(self, names: Sequence[str], shares: Sequence[Mapping[str, Any]], is_merged: bool) -> list[Any]:
        columns = [[arrays[name] for arrays in shares] for name in names]
        if not is_merged or len(self._context) == 1:
            return [parts[0] if is_merged else parts for parts in columns]
        axes = {desc.name: DataDesc.get_batch_axis(desc.layout) for desc in self._data_shapes}
        return [_shares.joined(parts, axes.get(name, 0)) for name, parts in zip(names, columns, strict=True)]

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the arrays of `state_names`, as `get_outputs` does."""
        return self._by_context(self._state_names, [each.arg_dict for each in self._group], merge_multi_context)

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Copy `states`, in either form that `get_states` has, or fill the states with `value`."""
        if (states is None) == (value is None):
            raise FailedCheckError("set_states takes either states or value")
        for name, state in zip(self._state_names, states or [value] * len(self._state_names), strict=True):
            if isinstance(state, NDArray):
                _shares.fill(self._group, name, state)
                continue
            parts = state if isinstance(state, list) else [state] * len(self._group)
            for executor, part in zip(self._group, parts, strict=True):
                executor.arg_dict[name][:] = part

    def update_metric(self, eval_metric: metric.EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            labels = [nd.concatenate(list(parts)) for parts in zip(*labels, strict=True)]
        labels = list(labels or ())
        names = [desc.name for desc in self._label_shapes or ()] or self._label_names
        names = [*names, *(f"label{index}" for index in range(len(names), len(labels)))]
        outputs = dict(zip(self.output_names, self.get_outputs(), strict=True))
        eval_metric.update_dict(dict(zip(names, labels, strict=False)), outputs)


def _require(names: Iterable[str], given: Mapping[str, object]) -> None:
    if missing := [name for name in names if name not in given]:
        raise InvalidValueError(f"no value is given for {listed(missing)}")
