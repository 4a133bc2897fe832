"""A block's weights: arrays that may learn their shape from the first input, with their gradients."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from mxlite import autograd, initializer, nd, symbol
from mxlite._runtime import Shape, small
from mxlite._runtime.dialect import as_nd, as_np, is_np_array, is_scoped_np, np_class
from mxlite._runtime.sparse import densified
from mxlite.context import Context, current_context, entered_context
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, MXNetError, check_choice, named
from mxlite.nd import NDArray
from mxlite.nd._sparse_methods import stored_whole

Contexts: TypeAlias = Context | Sequence[Context] | None
_Arrays = TypeVar("_Arrays")

DEFAULT_INITIALIZER = initializer.Uniform()


class DeferredInitializationError(MXNetError):
    """A parameter was read before the first forward pass had told its shape."""


class _Pending(NamedTuple):
    """How to fill a parameter once its shape is known."""

    own: Any
    default: Any


def is_known(shape: Shape | None) -> bool:
    return shape is not None and len(shape) > 0 and all(extent > 0 for extent in shape)


def _listed(ctx: Contexts) -> list[Context]:
    contexts = [current_context()] if ctx is None else [ctx] if isinstance(ctx, Context) else list(ctx)
    if not contexts or not all(isinstance(context, Context) for context in contexts):
        raise InvalidTypeError(f"ctx is {ctx!r:.100}, expected a context or a list of them")
    return [context.usable() for context in dict.fromkeys(contexts)]


# It is replaced whenever any parameter or its arrays are, so that a block may keep its own until then.
epoch = object()


def begin_epoch() -> None:
    global epoch
    epoch = object()


class Registered(dict[str, "Parameter"]):
    """A block's parameters by attribute. Libraries swap them here, to tie weights or to wrap them."""


def _beginning_epoch(change: Callable[..., Any]) -> Callable[..., Any]:
    def method(*args: Any, **options: Any) -> Any:
        result = change(*args, **options)
        begin_epoch()
        return result

    return method


for _name in "__setitem__", "__delitem__", "clear", "pop", "update":
    setattr(Registered, _name, _beginning_epoch(getattr(dict, _name)))


def _rows_of(table: NDArray, row_id: NDArray) -> NDArray:
    with autograd.pause():
        rows = nd.sparse.retain(table, as_nd(row_id).reshape(-1))
    rows._origin = table._origin  # It stands for the parameter, even if recording begins only later.
    return rows


class Parameter:
    """A named weight, with a copy and a gradient for each of its contexts.

    An extent of 0 in `shape` is unknown. With `allow_deferred_init`, `initialize` waits for the first forward pass.
    Whatever `stype` is, the values are held whole and dense, so that an update costs only its gradient's rows.
    """

    _layout = "dense"  # Or that of small weights, which all new values then get.
    _stays_np = False  # It was made under `use_np`, and its users outside expect np arrays too.
    _np_class: type[Any] | None = None  # The class that was chosen there.

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for subject, given in ("stype", stype), ("grad_stype", grad_stype):
            check_choice(f"the {subject} of {name}", given, ["default", "row_sparse", "csr"])
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape: Shape | None = None
        self._stays_np = is_scoped_np()
        self._np_class = np_class() if self._stays_np else None
        self._dtype, self._stype, self._grad_stype = dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._ctx_list: list[Context] = []
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._deferred_init: _Pending | None = None
        self._var: symbol.Symbol | None = None
        self._grad_req = "null"
        self.grad_req = grad_req
        if shape is not None:
            self.shape = (int(shape),) if isinstance(shape, int | np.integer) else tuple(shape)

    def __repr__(self) -> str:
        kind = "Constant" if isinstance(self, Constant) else "Parameter"
        return f"{kind} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in ("_data", "data", "__class__"):
            begin_epoch()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays are copied and pickled without their place on the tape."""
        vars(self).update(state)
        if self._data is not None and self._grad is not None:
            autograd.mark_variables(self._data, self._grad, self.grad_req)

    @property
    def grad_req(self) -> str:
        """Whether backward should 'write' or 'add' the gradient, or with 'null' compute none."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        check_choice(f"the grad_req of {self.name}", request, ["write", "add", "null"])
        if self._differentiable and request != self._grad_req:
            self._grad_req = request
            if self._data is not None:
                self._adopt([array.detach() for array in self._data] if request == "null" else self._data)

    @property
    def dtype(self) -> Any:
        """The dtype. Setting it casts the parameter."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The shape, or None. Setting it may only fill in what is unknown."""
        return self._shape

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._shape = self._merged(shape)

    def _merged(self, shape: Sequence[int]) -> Shape:
        new = tuple(max(int(extent), 0) for extent in shape)
        old = self._shape or (0,) * len(new)
        if len(old) != len(new) or any(a and b and a != b for a, b in zip(old, new, strict=True)):
            raise FailedCheckError(f"{self.name} has shape {self._shape}, which does not fit {tuple(shape)}")
        return tuple(map(max, old, new))

    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        default_init: Any = DEFAULT_INITIALIZER,
        force_reinit: bool = False,
    ) -> None:
        """Fill the parameter with the first that there is of `init`, its own initializer and `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(f"{self.name} is already initialized; give force_reinit=True to do it again", stacklevel=2)
            return
        if not is_known(self.shape) and not self._allow_deferred_init:
            raise InvalidValueError(f"cannot initialize {self.name}, as its shape {self._shape} is not fully known")
        self._ctx_list = _listed(ctx)
        self._data = self._grad = None
        own = next(given for given in (init, self.init, default_init) if given is not None)
        self._deferred_init = _Pending(own, default_init)
        if is_known(self.shape):
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        if self._deferred_init is None:
            return
        if not is_known(self.shape):
            raise FailedCheckError(
                f"cannot initialize {self.name}, as nothing decides its shape {self._shape}. "
                "Give its layer in_units, in_channels or the like"
            )
        own, default = self._deferred_init
        with autograd.pause():
            values = nd.zeros(self.shape, dtype=self.dtype)
            initializer.create(default)(initializer.InitDesc(self.name, {"__init__": own}), self._handed_out(values))
        self._fill(values)

    def _fill(self, values: NDArray) -> None:
        """Make new arrays that hold `values`."""
        with autograd.pause():
            values = as_nd(densified(values))
            values = values.astype(self.dtype, copy=False)
            if self._layout != "dense" or values.layout in small.NAMES:
                values = values.to_layout(self._layout)
            self._adopt([values.copyto(context) for context in self._ctx_list])

    def _adopt(self, copies: list[NDArray]) -> None:
        self._data, self._grad, self._deferred_init = copies, None, None
        if self.grad_req != "null":
            self._grad = [nd.zeros(self.shape, context, self.dtype, self._grad_stype) for context in self._ctx_list]
            if not self.shape:  # A file may hold a 0-d array, which `nd` makes only under np_shape.
                self._grad = [grad._view(()) for grad in self._grad]
            autograd.mark_variables(copies, self._grad, self.grad_req)

    def _check_load(self, values: NDArray, ctx: Contexts, cast_dtype: bool, dtype_source: str) -> None:
        check_choice("dtype_source", dtype_source, ["current", "saved"])
        self._merged(values.shape)
        if not cast_dtype and self.dtype and np.dtype(self.dtype) != values.dtype:
            raise FailedCheckError(
                f"{self.name} is {np.dtype(self.dtype)}, but the saved values are {np.dtype(values.dtype)}. "
                "Give cast_dtype=True to convert them"
            )
        if self._ctx_list and ctx is not None and set(_listed(ctx)) != set(self._ctx_list):
            raise FailedCheckError(f"cannot load {self.name} on {ctx}, as it was initialized on {self._ctx_list}")

    def _load_init(
        self, data: NDArray, ctx: Contexts = None, cast_dtype: bool = False, dtype_source: str = "current"
    ) -> None:
        """Take saved values, with or without an earlier `initialize`."""
        self._check_load(data, ctx, cast_dtype, dtype_source)
        if not self.dtype or (dtype_source == "saved" and np.dtype(self.dtype) != data.dtype):
            self.cast(data.dtype)
        self._ctx_list = self._ctx_list or _listed(ctx)
        if self._data is None:
            self.shape = data.shape
            self._fill(data)
        else:
            self.set_data(data)

    def set_data(self, data: Any) -> None:
        """Copy `data` into the parameter, on all its contexts."""
        if not self._ctx_list:
            raise FailedCheckError(self._uninitialized())
        self.shape = data.shape
        if self._data is None or self._layout != "dense":
            self._fill(data if isinstance(data, NDArray) else nd.array(data, dtype=self.dtype))
            return
        with autograd.pause():
            for array in self._data:
                array[:] = as_nd(data)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameter to other contexts."""
        if not self._ctx_list:
            raise InvalidValueError(self._uninitialized())
        values = None if self._data is None else self._reduce()
        self._ctx_list = _listed(ctx)
        if values is not None:
            self._fill(values)

    def cast(self, dtype: Any) -> None:
        """Change the dtype of the values and the gradients."""
        self._dtype, self._var = dtype, None
        if self._layout != "dense" and np.dtype(dtype) == np.float32:
            return
        self._layout = "dense"
        if self._data is not None:
            with autograd.pause():
                grads = self._grad or []
                self._adopt([array.astype(dtype) for array in self._data])
                for old, new in zip(grads, self._grad or [], strict=True):
                    old.copyto(new)

    def _reduce(self) -> NDArray:
        """Return the mean of the copies, which differ only if they are statistics, in the storage type `stype`."""
        with autograd.pause():
            copies = as_nd(self.list_data())
            if self._layout != "dense":
                return cast(NDArray, copies[0].copy())
            mean = nd.add_n(*copies) / len(copies) if len(copies) > 1 else as_nd(self.data()).copy()
            return stored_whole(mean, self._stype)

    def _handed_out(self, arrays: _Arrays) -> _Arrays:
        return cast(_Arrays, as_np(arrays, self._np_class)) if self._stays_np or is_np_array() else arrays

    def _uninitialized(self) -> str:
        return (
            f"{self.name} has not been initialized. Call the block's initialize() or load_parameters(); "
            "note that block.params, unlike block.collect_params(), leaves out those of its children"
        )

    def _position(self, ctx: Context | None) -> int:
        if len(self._ctx_list) == 1 and ctx is None:
            return 0
        ids = [context.device_id for context in self._ctx_list]
        if (ctx := ctx or entered_context()).device_id not in ids:
            raise MXNetError(f"{self.name} was not initialized on {ctx}, but only on {self._ctx_list}")
        return ids.index(ctx.device_id)

    def _overrides(self, method: str) -> bool:
        """Tell whether a subclass, or an assignment, has replaced a method."""
        return getattr(getattr(self, method), "__func__", None) is not _OWN_METHODS[method]

    def _is_fixed(self) -> bool:
        """Tell whether `_on` gives the same array for every call until the next epoch."""
        return len(self._ctx_list) == 1 and not self._overrides("data")

    def _copy_for(self, ctx: Context) -> NDArray:
        """A single copy serves every context, as all are the same memory."""
        copies = self._data or self._copies()
        return copies[0] if len(copies) == 1 else copies[self._position(ctx)]

    def _on(self, ctx: Context) -> NDArray:
        """Return what a block computes with in a call on `ctx`, which is whatever `data` gives."""
        if not self._overrides("data"):
            return self._copy_for(ctx)
        return cast(NDArray, as_nd(self.data(self._ctx_list[0] if len(self._ctx_list) == 1 else ctx)))

    def data(self, ctx: Context | None = None) -> NDArray:
        """Return the values on a context: no copy, and after `npx.set_np()` an np array."""
        return self._check_and_get(self._data, ctx)  # type: ignore[no-any-return]

    def list_data(self) -> list[NDArray]:
        """Return the values on each context."""
        return self._handed_out(self._copies())

    def _check_and_get(self, arrays: list[NDArray] | None, ctx: Any) -> Any:
        """Pick one of `_data` or `_grad`, or all if `ctx` is `list`. Subclasses written for MXNet call this."""
        arrays = arrays or self._copies()
        return self._handed_out(arrays if ctx is list else arrays[self._position(ctx)])

    def _copies(self) -> list[NDArray]:
        if self._data is not None:
            return self._data
        if self._deferred_init is None:
            raise MXNetError(self._uninitialized())
        raise DeferredInitializationError(
            f"{self.name} has no values yet, as its shape {self._shape} waits for the first forward pass. "
            "Pass a batch through the network, or give the layer in_units, in_channels or the like"
        )

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Return the rows at `row_id`, on its context, as a row_sparse copy whose gradient is the parameter's."""
        self._check_row_id(row_id)
        return _rows_of(self._copy_for(row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """Return `row_sparse_data` for each context."""
        self._check_row_id(row_id)
        return [_rows_of(table, row_id) for table in self._copies()]

    def _check_row_id(self, row_id: object) -> None:
        if self._stype != "row_sparse":
            raise MXNetError(f"the stype of {self.name} is {self._stype!r}, expected 'row_sparse'; call data()")
        if not isinstance(row_id, NDArray):
            raise InvalidTypeError(f"row_id is a {type(row_id).__name__}, expected an NDArray")

    def grad(self, ctx: Context | None = None) -> NDArray:
        """Return the gradient on a context."""
        return self._check_and_get(self._grads(), ctx)  # type: ignore[no-any-return]

    def list_grad(self) -> list[NDArray]:
        """Return the gradient on each context."""
        return self._handed_out(self._grads())

    def _grads(self) -> list[NDArray]:
        self._copies()
        if self._grad is None:
            raise MXNetError(f"{self.name} has no gradient, as its grad_req is 'null'")
        return self._grad

    def list_ctx(self) -> list[Context]:
        """Return the contexts that the parameter was initialized on."""
        if not self._ctx_list:
            raise MXNetError(self._uninitialized())
        return self._ctx_list

    def zero_grad(self) -> None:
        """Set the gradients, if there are any, to zero."""
        for grad in self._grad or ():
            grad[:] = 0

    def var(self) -> symbol.Symbol:
        """Return the variable that stands for the parameter in symbols."""
        if self._var is None:
            hints = {"lr_mult": self.lr_mult, "wd_mult": self.wd_mult, "init": self.init, "stype": self._stype}
            self._var = symbol.var(self.name, shape=self.shape, dtype=self.dtype, **hints)
        return self._var


def change_layouts(params: Sequence[Parameter], name: str) -> None:
    """Give all the parameters the layout `name`, or if one cannot have it, none. A shared array stays shared."""
    check_choice("the layout", name, ["dense", *small.FORMATS])
    changing, converted = [param for param in params if param._layout != name], dict[int, NDArray]()
    for param in changing:
        try:
            if np.dtype(param.dtype) != np.float32:
                raise InvalidTypeError(f"layout {name} is for float32, but the dtype is {np.dtype(param.dtype)}")
            if param._data and id(param._data[0]) not in converted:
                converted[id(param._data[0])] = param._data[0].detach().to_layout(name)
        except MXNetError as error:
            raise named(param.name, error) from None
    for param, values in [(param, converted[id(param._data[0])] if param._data else None) for param in changing]:
        param._layout, param._grad_req = name, "null"
        if values is not None:
            param._fill(values)


_OWN_METHODS = dict(vars(Parameter))


class Constant(Parameter):
    """A parameter that holds `value`, and that training leaves alone."""

    def __init__(self, name: str, value: Any) -> None:
        self.value = value if isinstance(value, NDArray) else nd.array(np.atleast_1d(value))
        super().__init__(name, "null", self.value.shape, self.value.dtype, differentiable=False)

    def _finish_deferred_init(self) -> None:
        if self._deferred_init is not None:
            self._fill(self.value)
