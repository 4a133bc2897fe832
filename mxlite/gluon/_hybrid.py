"""Blocks that compute on arrays and on symbols alike, and so can be traced and exported."""

import contextlib
import importlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import autograd, nd, symbol
from mxlite._core import is_np, ndarray
from mxlite._runtime.dialect import as_nd, as_np, built_in, choosing, is_built_in, narrowed, np_class
from mxlite._support.files import PathLike, saved_together
from mxlite.context import Context, cpu
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, MXNetError, UnsupportedError
from mxlite.gluon import _parameter
from mxlite.gluon._block import Block
from mxlite.gluon._parameter import Contexts, Parameter
from mxlite.gluon._parameter_dict import ParameterDict
from mxlite.gluon._trace import OpHook, Trace, flatten, map_symbols, regroup
from mxlite.nd import NDArray
from mxlite.symbol import Symbol
from mxlite.symbol._dtypes import variable_dtypes
from mxlite.symbol._json import is_for_np
from mxlite.symbol._mixed_precision import read_as_float32


def _tensors(args: Sequence[Any]) -> list[Any]:
    found: list[Any] = []
    for arg in args:
        found += _tensors(arg) if isinstance(arg, list | tuple) else [arg] if isinstance(arg, NDArray | Symbol) else []
    return found


def _np_class_of(args: Sequence[Any]) -> type[ndarray]:
    """Return the class of a block's outputs. As in any call, a subclass of np's among the inputs wins."""
    kinds = (type(tensor) for tensor in _tensors(args) if isinstance(tensor, ndarray))
    return next((kind for kind in kinds if kind is not ndarray), ndarray)


def _agree(found: NDArray, expected: NDArray, is_random: bool) -> bool:
    ours, theirs = found.asnumpy(), expected.asnumpy()
    peak = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
    return ours.shape == theirs.shape and (is_random or np.allclose(ours, theirs, 1e-3, 1e-4 * peak, equal_nan=True))


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, ...)`, where `F` is `nd` or `sym`, and parameters come by keyword.

    After `hybridize()` that runs once, on symbols, and later calls replay the operators that it called.
    """

    _active = False
    _trace: Trace | None = None
    _kept_weights: tuple[object, Mapping[str, NDArray]] = None, {}
    _op_hook: OpHook | None = None
    _np_inputs: Any = None  # The specs of the last np inputs, while it is hybridized and yet runs eagerly.
    _np_class = ndarray

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise InvalidTypeError(
                f"a child of the hybrid block {self.name} is a {type(block).__name__}, expected a HybridBlock; "
                "for a Sequential, use HybridSequential"
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        self._trace = None

    def hybridize(self, active: bool = True, backend: str | None = None, clear: bool = True, **options: Any) -> None:
        """Turn tracing on or off, for the blocks below too. MXNet's tuning options are accepted and need no effect."""
        self._active, self._kept_weights = active, (None, {})
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **options)

    def optimize_for(self, x: Any, *args: Any, backend: str | None = None, **options: Any) -> None:
        """Hybridize and trace the block. Operators are fused as they run, so no `backend` has anything to rewrite."""
        self.hybridize()
        self._traced((x, *args))

    def register_op_hook(self, callback: Callable[[str, str, Any], object], monitor_all: bool = False) -> None:
        self._op_hook = OpHook(callback, monitor_all)
        super().register_op_hook(callback, monitor_all)

    def _outline_fields(self) -> dict[str, Any]:
        return {"hybridized": False} if self._trace is None else {"hybridized": True, **self._trace.as_json()}

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def infer_shape(self, *args: Any) -> None:
        """Work out the parameters' shapes from inputs."""
        self._new_trace(args).infer(args, "shape", self.collect_params()._params)

    def infer_type(self, *args: Any) -> None:
        """Work out the parameters' dtypes from inputs."""
        self._new_trace(args).infer(args, "dtype", self.collect_params()._params)

    def export(self, path: PathLike, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Write `path-symbol.json` and `path-0000.params`, which `SymbolBlock.imports`, Module and MXNet read."""
        trace = self._exported_trace()
        output, params = trace.output, trace.bind(self.collect_params()._params)
        states = set(output.list_auxiliary_states())
        arrays = {f"{'aux' if param.name in states else 'arg'}:{param.name}": param._reduce() for param in params}
        with saved_together():
            nd.save(f"{os.fspath(path)}-{epoch:04d}.params", as_np(arrays) if is_for_np(output._graph) else arrays)
            output.save(f"{os.fspath(path)}-symbol.json")

    def _exported_trace(self) -> Trace:
        if (trace := self._trace or self._checked_np_trace()) is None:
            raise MXNetError(f"call hybridize() and then run {self.name} once, before exporting or converting it")
        return trace

    def _checked_np_trace(self) -> Trace | None:
        """Trace code that was written for np arrays. Symbols lack dtypes and values, so compare both on a sample."""
        if self._np_inputs is None:
            return None
        (specs, form), kind = self._np_inputs, self._np_class
        stream = np.random.default_rng(0)
        args = regroup(
            (nd.array(stream.random(spec.size) * 2, dtype=spec.dtype)._view(spec.shape) for spec in specs), form
        )
        try:
            with autograd.pause():
                trace = self._new_trace(as_np(args, kind))
                trace.bind(self.collect_params()._params)
                found, expected = _tensors([trace.run(args, cpu())]), _tensors([self.forward(*as_np(args, kind))])
            # Samples differ from run to run, so only their shapes can agree.
            draws = any(
                node.operator.is_random and node.operator.name.startswith("_np") for node in trace.output._graph.nodes
            )
            if len(found) == len(expected) and all(map(_agree, found, expected, itertools.repeat(draws))):
                return trace
            cause = "the graph gives other results than the code does on np arrays"
        except (MXNetError, AttributeError, TypeError, ValueError, LookupError) as error:
            cause = str(error)
        raise UnsupportedError(
            f"cannot export {self.name}: {cause}. A graph cannot hold code that reads shapes or values, writes in "
            "place, or uses arrays that are neither inputs nor parameters. Change that code, or use save_parameters"
        )

    @built_in
    def forward(self, x: Any, *args: Any) -> Any:
        # Between kernels the caches are cold, and visiting each parameter would add 3% to ResNet-50.
        epoch, weights = self._kept_weights
        if epoch is _parameter.epoch and not args and type(x) is NDArray and not x._device:
            return self.hybrid_forward(nd, x, **weights) if weights else self.hybrid_forward(nd, x)
        first = x if isinstance(x, NDArray) and not args else self._first_tensor((x, *args))
        if isinstance(first, Symbol):
            return self._compose(x, *args)
        run = self._forward_np if is_np(first) or any(map(is_np, _tensors(args))) else self._forward_nd
        if not (ctx := first.context).device_id:
            return run((x, *args), ctx)
        with ctx:  # So that `data()` gives the copy that belongs with the input.
            return run((x, *args), ctx)

    def _forward_nd(self, args: Sequence[Any], ctx: Context) -> Any:
        if self._active:
            return (self._trace or self._traced(args)).run(args, ctx, self._op_hook)
        return self.hybrid_forward(nd, *args, **self._ready_weights(args, ctx))

    def _forward_np(self, args: Sequence[Any], ctx: Context) -> Any:
        """Built-in code computes on nd arrays. Users' code runs eagerly on np arrays, and may read their shapes."""
        importlib.import_module("mxlite.npx")  # It gives `F` its `np` and `npx`.
        is_ours, kind = is_built_in(self.hybrid_forward), _np_class_of(args)
        args = self._conformed(args) if is_ours else args
        # A float64 input runs eagerly too, so that each layer can narrow it.
        is_wide = any(tensor._spec.dtype == "f8" for tensor in _tensors(args))
        if self._active and not is_wide and not self._has_users_code():
            return as_np(self._forward_nd(as_nd(args), ctx), kind)
        if self._active:
            self._note_np_inputs(args)
        weights = self._ready_weights(args, ctx)
        if is_ours and self._is_leaf():
            return as_np(self.hybrid_forward(nd, *as_nd(args), **weights), kind)
        # `F.np` and `as_np_ndarray` follow the class of the inputs.
        with contextlib.nullcontext() if kind is np_class() else choosing(None, kind):
            return self.hybrid_forward(nd, *as_np(args, kind), **as_np(weights, kind))

    def _note_np_inputs(self, args: Sequence[Any]) -> None:
        with contextlib.suppress(InvalidValueError):  # Inputs other than arrays still run, though not in a graph.
            leaves, form = flatten(args, "input")
            self._np_inputs = [leaf._dense_spec for leaf in leaves], form
            self._np_class = _np_class_of(args)

    def _is_leaf(self) -> bool:
        """Whether its built-in `hybrid_forward` calls no other code, which should see np arrays."""
        return not self._children

    def _conformed(self, args: Sequence[Any]) -> Sequence[Any]:
        """Return np inputs in the dtypes that the block's operators need."""
        return narrowed(args, next(iter(self._reg_params.values())).dtype) if self._reg_params else args

    def _has_users_code(self) -> bool:
        if not all(map(is_built_in, (self.hybrid_forward, self.forward, self.__call__))):
            return True
        return any(child._has_users_code() for child in self._children.values() if isinstance(child, HybridBlock))

    def _ready_weights(self, args: Sequence[Any], ctx: Context) -> Mapping[str, NDArray]:
        if self._kept_weights[0] is _parameter.epoch:
            return self._kept_weights[1]
        if any(param._deferred_init for param in self._reg_params.values()):
            self._initialize_from(args, list(self._reg_params.values()))
        epoch, weights = _parameter.epoch, self._weights(ctx)
        if not self._active and all(param._is_fixed() for param in self._reg_params.values()):
            self._kept_weights = epoch, weights
        return weights

    @built_in
    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the output with the functions of `F`. A subclass defines it."""
        raise UnsupportedError(f"{type(self).__name__} does not define hybrid_forward")

    def _weights(self, ctx: Context) -> dict[str, NDArray]:
        return {name: param._on(ctx) for name, param in self._reg_params.items()}

    def _first_tensor(self, args: Sequence[Any]) -> Any:
        tensors = _tensors(args)
        if len({isinstance(tensor, Symbol) for tensor in tensors}) != 1:
            given = ", ".join(type(arg).__name__ for arg in args)
            raise InvalidTypeError(f"{self.name} is given ({given}), expected either NDArrays or Symbols")
        return tensors[0]

    def _compose(self, *args: Any) -> Any:
        variables = {name: param.var() for name, param in self._reg_params.items()}
        if any(getattr(tensor, "_is_np", False) for tensor in _tensors(args)):
            if not self._has_users_code():
                return map_symbols(Symbol.as_np_ndarray, self._compose(*map_symbols(Symbol.as_nd_ndarray, args)))
            args = map_symbols(Symbol.as_np_ndarray, args)
            variables = {name: variable.as_np_ndarray() for name, variable in variables.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **variables)

    def _new_trace(self, args: Sequence[Any]) -> Trace:
        if any(map(is_np, _tensors(args))) and self._has_users_code():
            return Trace.of(lambda *inputs: self._compose(*map_symbols(Symbol.as_np_ndarray, inputs)), args)
        return Trace.of(self._compose, args)

    def _traced(self, args: Sequence[Any]) -> Trace:
        trace = self._new_trace(args)
        params = trace.bind(self.collect_params()._params)
        if any(param._deferred_init for param in params):
            self._initialize_from(args, params)
        self._trace = trace
        return trace

    def _initialize_from(self, args: Sequence[Any], params: Sequence[Parameter]) -> None:
        try:
            self.infer_shape(*args)
            if any(map(is_np, _tensors(args))) and not all(_parameter.is_known(param.shape) for param in params):
                self.infer_shape(*as_nd(args))  # Operands that broadcast tell nothing of each other, but nd's do.
        except MXNetError as error:
            raise InvalidValueError(f"cannot infer the shapes of the parameters of {self.name}: {error}") from None
        except AttributeError as error:
            if not (isinstance(error.obj, Symbol) or getattr(error.obj, "__name__", "").startswith(symbol.__name__)):
                raise
            raise UnsupportedError(
                f"cannot infer the shapes of the parameters of {self.name}, as symbols lack {error.name!r}. "
                "Give their whole shapes, or set them in an infer_shape method"
            ) from None
        for param in [*params, *self.params.values()]:
            param._finish_deferred_init()


class SymbolBlock(HybridBlock):
    """A block made of a graph. Variables that are not among `inputs` become parameters, or are taken from `params`."""

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__("", None)
        self._prefix, self._params, self._active = "", ParameterDict("", params), True
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            (outputs,) = outputs
        self._graph = Trace(list(inputs), outputs)
        for variable in self._graph.inputs:
            if not (isinstance(variable, Symbol) and variable._heads[0].node.is_variable):
                raise FailedCheckError(f"an input is {variable!r:.100}, expected a variable")
        graph = self._graph.output._graph
        states = set(self._graph.output.list_auxiliary_states())
        dtypes = variable_dtypes(graph)
        for name in sorted(self._graph.parameter_names(), key=lambda name: name in states):  # The states come last.
            if self._params._existing(name) is None:
                request, dtype = "null" if name in states else "write", dtypes.get(name, np.dtype("float32")).type
                self._params.get(name, grad_req=request, dtype=dtype, allow_deferred_init=True)
        columns = zip(*self._params, strict=False)  # The keys drop the prefix that all names share.
        stem = len(list(itertools.takewhile(lambda letters: len(set(letters)) == 1, columns)))
        self._reg_params = {name[stem:]: param for name, param in self._params.items()}

    @staticmethod
    def imports(
        symbol_file: PathLike,
        input_names: str | Sequence[str],
        param_file: PathLike | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """Load what `export` or `save_checkpoint` wrote."""
        names = [input_names] if isinstance(input_names, str) else input_names
        block = SymbolBlock(symbol.load(symbol_file), [symbol.var(name) for name in names])
        if param_file is not None:
            block.params.load(param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved")
            for name in read_as_float32(block._graph.output._graph) & block.params.keys():
                if block.params[name].dtype == np.float16:  # Once is quicker than on every call.
                    block.params[name].cast(np.float32)
        return block

    def __repr__(self) -> str:
        output = self._graph.output
        return f"{type(self).__name__}(\n{output!r} : {len(self._graph.inputs)} -> {len(output)}\n)"

    def hybridize(self, active: bool = True, backend: str | None = None, clear: bool = True, **options: Any) -> None:
        """Do nothing: a graph is all that this block has."""

    def _exported_trace(self) -> Trace:
        return self._graph

    def _forward_np(self, args: Sequence[Any], ctx: Context) -> Any:
        return as_np(self._forward_nd(as_nd(args), ctx), _np_class_of(args))

    def _compose(self, *args: Any) -> Any:
        outputs = self._graph.compose(args)
        return map_symbols(Symbol.as_np_ndarray, outputs) if any(each._is_np for each in _tensors(args)) else outputs

    def _new_trace(self, args: Sequence[Any]) -> Trace:
        return self._graph
