"""Parameters by name, and their files."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._runtime.dialect import handed_out
from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.errors import FailedCheckError, listed, suggestion
from mxlite.gluon._parameter import DEFAULT_INITIALIZER, Constant, Contexts, Parameter
from mxlite.nd import NDArray
from mxlite.nd._named_files import load_named, without_kind


def assign(
    params: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    source: object,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Load each parameter from the array of its name, or of one of its names. After an error none has changed."""
    found = {params[name]: array for name, array in arrays.items() if name in params}
    missing = [name for name, param in params.items() if param not in found]
    extra = [name for name in arrays if name not in params]
    if missing and not allow_missing:
        raise FailedCheckError(
            f"{source} lacks {listed(missing, 5)}; it has {listed(extra or arrays, 5) or 'nothing'}. "
            "Check that the networks and their prefixes are the same, or give allow_missing=True"
        )
    if extra and not ignore_extra:
        raise FailedCheckError(
            f"{source} has {listed(extra, 5)}, which the network lacks. "
            f"Give ignore_extra=True to skip that.{suggestion(extra[0], params)}"
        )
    for param, array in found.items():
        param._check_load(array, ctx, cast_dtype, dtype_source)
    for param, array in found.items():
        param._load_init(array, ctx, cast_dtype=cast_dtype, dtype_source=dtype_source)


class ParameterDict:
    """Parameters by their full names. `get` makes them, or takes them from `shared` if that has the name."""

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}

    def __repr__(self) -> str:
        return "\n".join([f"{self._prefix} (".lstrip(), *(f"  {param}" for param in self.values()), ")"])

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    @property
    def prefix(self) -> str:
        """What `get` puts before each name."""
        return self._prefix

    def _existing(self, name: str) -> Parameter | None:
        if self._shared is not None and name in self._shared._params:
            self._params.setdefault(name, self._shared[name])
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """Return the parameter named `prefix + name`. A new one is made from `kwargs`; an old one must agree."""
        name = self._prefix + name
        if (param := self._existing(name)) is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        for key, value in kwargs.items():
            present = getattr(param, key, None)
            if value is None:
                continue
            if present is None or key == "shape":
                setattr(param, key, value)
            elif np.dtype(value) != np.dtype(present) if key == "dtype" else value != present:
                raise FailedCheckError(f"{name} exists with {key} {present!r}, but {value!r} is asked for")
        return param

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """Return the constant named `prefix + name`. It is made from `value`, or if it exists must equal that."""
        name = self._prefix + name
        if (param := self._existing(name)) is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r}; give a value to make one")
            return self._params.setdefault(name, Constant(name, value))
        if value is not None and not (
            isinstance(param, Constant) and np.array_equal(param.value.asnumpy(), Constant(name, value).value.asnumpy())
        ):
            raise FailedCheckError(f"{name} exists, and is not a constant of this value")
        return param

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, param in other.items():
            if self._params.get(name, param) is not param:
                raise FailedCheckError(f"two different parameters are named {name!r}; give their blocks other prefixes")
        self._params.update(other.items())

    def initialize(
        self, init: Any = DEFAULT_INITIALIZER, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize all parameters, with `init` for those that have no initializer of their own."""
        if verbose:
            init.set_verbosity(True)
        for param in self.values():
            param.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Set all gradients to zero."""
        for param in self.values():
            for grad in param.list_grad() if param._grad else ():
                grad[...] = 0

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move all parameters to other contexts."""
        for param in self.values():
            param.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """Return the contexts that any parameter is on."""
        return list(dict.fromkeys(context for param in self.values() for context in param.list_ctx()))

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, of all parameters."""
        for param in self.values():
            setattr(param, name, value)

    def save(self, filename: PathLike, strip_prefix: str = "") -> None:
        """Write the values under their names, less `strip_prefix`."""
        self._check_prefix(strip_prefix)
        arrays = {param.name.removeprefix(strip_prefix): param._reduce() for param in self.values()}
        nd.save(filename, handed_out(arrays))

    def load(
        self,
        filename: PathLike,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read a file that `save`, `export` or `save_checkpoint` wrote."""
        arrays = load_named(filename)
        self.load_dict(arrays, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: PathLike | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Take values by name. A leading 'arg:' or 'aux:' is dropped, and `restore_prefix` is put in front."""
        self._check_prefix(restore_prefix)
        arrays = {restore_prefix + without_kind(name): array for name, array in param_dict.items()}
        source = filename or "param_dict"
        assign(self._params, arrays, source, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def _check_prefix(self, prefix: str) -> None:
        if outside := [name for name in self if not name.startswith(prefix)]:
            raise FailedCheckError(
                f"the names {listed(outside, 5)} do not begin with {prefix!r}. "
                "Create child blocks inside `with self.name_scope():`, or use save_parameters and load_parameters"
            )
