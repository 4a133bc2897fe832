"""The base of all layers and models: a tree of blocks, with names, parameters and hooks."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from mxlite import name as naming
from mxlite import nd
from mxlite._runtime.caller import runs_layers
from mxlite._runtime.config import precision
from mxlite._runtime.dialect import built_in, handed_out
from mxlite._runtime.layer_errors import kept
from mxlite._support.files import PathLike, atomic_write
from mxlite.errors import FailedCheckError, InvalidTypeError, UnsupportedError
from mxlite.gluon import _outline
from mxlite.gluon._parameter import DEFAULT_INITIALIZER, Contexts, Parameter, Registered, begin_epoch, change_layouts
from mxlite.gluon._parameter_dict import ParameterDict, assign
from mxlite.gluon._summary import summarize
from mxlite.nd._named_files import load_named

_Self = TypeVar("_Self", bound="Block")
_Hooks = dict["HookHandle", Callable[..., object]]

_parent: ContextVar["Block | None"] = ContextVar("mxlite_name_scope", default=None)


class HookHandle:
    """Removes its hook on `detach`, or at the end of a `with` block."""

    def __init__(self, hooks: _Hooks, hook: Callable[..., object]) -> None:
        self._hooks = hooks
        hooks[self] = hook

    def detach(self) -> None:
        self._hooks.pop(self, None)

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


class Block:
    """A layer or a model. A subclass sets blocks and parameters as attributes, and defines `forward`.

    Blocks made inside `with self.name_scope():` have names that begin with this one's `prefix`.
    `params`, another block's `collect_params()`, makes this block share that one's parameters.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        parent = _parent.get()
        self._has_own_scope = prefix != ""
        if prefix is None:
            prefix = (naming.current() if parent is None else parent._child_names).get(None, self._alias()) + "_"
        self._prefix: str = prefix if parent is None else parent.prefix + prefix
        if params is not None:
            self._params: ParameterDict = ParameterDict(params.prefix, params)
        elif parent is not None:
            self._params = ParameterDict(parent.params.prefix + prefix, parent.params._shared)
        else:
            self._params = ParameterDict(prefix)
        self._name = self._prefix.removesuffix("_")
        self._child_names: naming.NameManager = naming.NameManager()
        self._children: dict[str, Block] = {}
        self._reg_params: dict[str, Parameter] = Registered()
        self._forward_hooks: _Hooks = {}
        self._forward_pre_hooks: _Hooks = {}
        self._has_had_hooks = False

    def _alias(self) -> str:
        """Return the stem of the automatic name."""
        return type(self).__name__.lower()

    def __repr__(self) -> str:
        lines = [f"({key}): {child!r}".replace("\n", "\n  ") for key, child in self._children.items()]
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(f"  {line}" for line in lines))

    def __setattr__(self, name: str, value: Any) -> None:
        present = vars(self).get(name)
        if isinstance(present, Block | Parameter) and not isinstance(value, type(present)):
            kinds = f"a {type(present).__name__}, and cannot become a {type(value).__name__}"
            raise InvalidTypeError(f"{type(self).__name__}.{name} is {kinds}")
        if isinstance(value, Block | Parameter) and "_children" not in vars(self):
            raise AttributeError(f"call super().__init__() before setting {type(self).__name__}.{name}")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            if name in self._reg_params:
                raise FailedCheckError(f"{type(self).__name__}.{name} is set already; share parameters with params=")
            self._reg_params[name] = value
        super().__setattr__(name, value)
        if name == "_reg_params" or isinstance(value, Parameter):
            begin_epoch()

    @property
    def prefix(self) -> str:
        """What the names of the block's parameters and children begin with."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """The block's own parameters, without those of its children."""
        return self._params

    @contextmanager
    def name_scope(self) -> Iterator[None]:
        """Put the prefix before the names of blocks and symbols that are made inside."""
        if not self._has_own_scope:
            yield
            return
        token = _parent.set(self)
        try:
            with naming.Prefix(self._prefix):
                yield
        finally:
            _parent.reset(token)

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Make `block` a child, as setting it as an attribute does."""
        if not isinstance(block, Block):
            raise InvalidTypeError(f"a child of {self.name} is a {type(block).__name__}, expected a Block")
        self._children[str(len(self._children)) if name is None else name] = block

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Return the parameters of the block and all below it, or those whose names match the pattern `select`."""
        for name, value in vars(self).items():
            is_container = name != "_children" and isinstance(value, list | tuple | dict)
            if is_container and any(block not in self._children.values() for block in _blocks_in(value)):
                warnings.warn(
                    f'"{type(self).__name__}.{name}" is an unregistered container with Blocks, whose parameters '
                    "are left out. Use nn.Sequential, or call register_child for each",
                    stacklevel=2,
                )
        found = ParameterDict(self._params.prefix)
        found.update({name: param for name, param in self.params.items() if re.match(select or "", name)})
        for child in self._children.values():
            found.update(child.collect_params(select=select))
        return found

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Return the parameters by their paths of attributes, as in 'features.0.weight'."""
        stem = f"{prefix}." if prefix else ""
        found = {stem + name: param for name, param in self._reg_params.items()}
        for name, child in self._children.items():
            found |= child._collect_params_with_prefix(stem + name)
        return found

    def initialize(
        self, init: Any = DEFAULT_INITIALIZER, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize all parameters, with `init` for those that have no initializer of their own."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def save_parameters(self, filename: PathLike, deduplicate: bool = False) -> None:
        """Write the parameters under their paths of attributes. With `deduplicate`, a shared one is written once."""
        params = self._collect_params_with_prefix()
        paths = {param: path for path, param in params.items()}.values() if deduplicate else params
        nd.save(filename, handed_out({path: params[path]._reduce() for path in paths}))

    def load_parameters(
        self,
        filename: PathLike,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save_parameters` or `save_params` wrote. After an error, no parameter has changed.

        With `cast_dtype`, dtypes may differ, and `dtype_source` keeps the 'current' or the 'saved' one.
        """
        arrays, params = load_named(filename), self._collect_params_with_prefix()
        if arrays.keys() <= params.keys() or any("." in name for name in arrays):
            assign(params, arrays, filename, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
        else:
            options = self.prefix, filename, cast_dtype, dtype_source
            self.collect_params().load_dict(arrays, ctx, allow_missing, ignore_extra, *options)

    def save_params(self, filename: PathLike) -> None:
        """Write the parameters under their names, less the prefix. Prefer `save_parameters`."""
        self.collect_params().save(filename, self.prefix)

    def load_params(
        self, filename: PathLike, ctx: Contexts = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """Do as `load_parameters`, whose older name this is."""
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: PathLike) -> None:
        """Write `prefix-model.json` and `prefix-model.params`, which hold even if children's keys differ by run."""
        with atomic_write(f"{os.fspath(prefix)}-model.json") as file:
            file.write(_outline.outline(self))
            self.save_parameters(f"{os.fspath(prefix)}-model.params")

    def load(self, prefix: PathLike) -> None:
        """Read what `save` wrote into a model that was built in the same order, and hybridize what was hybridized."""
        matches = _outline.match(self, f"{os.fspath(prefix)}-model.json")
        filename = f"{os.fspath(prefix)}-model.params"
        arrays = _outline.renamed(load_named(filename), matches)
        assign(self._collect_params_with_prefix(), arrays, filename, None, False, False, False, "current")
        for found in matches:
            if found.was_traced:
                found.block.hybridize()

    def _outline_fields(self) -> dict[str, Any]:
        """Return what `save` writes about this block besides names."""
        return {}

    def register_op_hook(self, callback: Callable[[str, str, Any], object], monitor_all: bool = False) -> None:
        """Have hybridized blocks call `callback(name, operator_name, array)` for each output of each operator.

        With `monitor_all` it sees their inputs too. It replaces any earlier callback, in the blocks below as well.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def register_forward_pre_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Call `hook(block, inputs)` before each call of the block."""
        self._has_had_hooks = True
        return HookHandle(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., object]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each call of the block."""
        self._has_had_hooks = True
        return HookHandle(self._forward_hooks, hook)

    def apply(self: _Self, fn: Callable[[Any], object]) -> _Self:
        """Call `fn` on every block below this one, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize the hybrid blocks below this one."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Change the dtype of all parameters."""
        for child in self._children.values():
            child.cast(dtype)
        for param in self.params.values():
            param.cast(dtype)

    def to_layout(self, name: str, select: str | None = None) -> None:
        """Hold parameters as small weights, 'bfloat16', 'float16', 'q8' or 'q4', and freeze them. Or as 'dense' again.

        It takes all float32 matrices, or with `select` the parameters whose names match that regular expression.
        Values that they are given later, as by `load_parameters`, get the layout too.
        """
        params = list(self.collect_params(select).values())
        if select is None and name != "dense":
            params = [param for param in params if len(param.shape or ()) == 2 and np.dtype(param.dtype) == np.float32]
        change_layouts(params, name)

    def summary(self, *inputs: Any) -> None:
        """Run the block on `inputs`, and print each layer's output shape and number of parameters."""
        print(summarize(self, inputs))

    @built_in
    def __call__(self, *args: Any) -> Any:
        if (names := kept.get()) is None and not self._has_had_hooks:
            return self.forward(args[0]) if len(args) == 1 else self.forward(*args)  # Python inlines the first form.
        for hook in list(self._forward_pre_hooks.values()):
            hook(self, args)
        with precision("float32") if names and names.holds(self.name) else nullcontext():
            output = self.forward(*args)
        for hook in list(self._forward_hooks.values()):
            hook(self, args, output)
        return output

    @built_in
    def forward(self, *args: Any) -> Any:
        """Compute the output from arrays. A subclass defines it."""
        raise UnsupportedError(f"{type(self).__name__} does not define forward")


runs_layers(Block.__call__, "self")


def _blocks_in(value: object) -> Iterator[Block]:
    if isinstance(value, Block):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _blocks_in(item)
