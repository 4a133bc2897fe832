"""MXNet's automatic mixed precision, as `mx.precision("bfloat16")`. A target of float16 means the same.

Arrays and gradients stay float32. So no parameter is cast, and no loss needs scaling.
"""

import contextlib
import copy
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mxlite._runtime.config import set_precision
from mxlite._runtime.operator import operators_by_name
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, listed
from mxlite.gluon import HybridBlock, SymbolBlock, Trainer
from mxlite.gluon._parameter import Contexts
from mxlite.module import BucketingModule
from mxlite.nd import NDArray
from mxlite.symbol import Symbol
from mxlite.symbol._mixed_precision import LAYERS, PRECISION

__all__ = [
    "convert_bucketing_module",
    "convert_hybrid_block",
    "convert_model",
    "convert_symbol",
    "init",
    "init_trainer",
    "list_conditional_fp32_ops",
    "list_fp32_ops",
    "list_loss_output_functions",
    "list_lp16_fp32_ops",
    "list_lp16_ops",
    "list_lp16_use_fp32_params",
    "list_widest_type_cast",
    "scale_loss",
    "unscale",
]

_Kind = TypeVar("_Kind")
_Names: TypeAlias = Sequence[str] | None
# Each has an operator's name, one of its attributes, and the values of that for which it stays in float32.
_Conditions: TypeAlias = Sequence[tuple[str, str, Sequence[str]]] | None

_TARGETS = ("float16", "bfloat16", np.float16, np.dtype("float16"), np.dtype([("bfloat16", np.uint16)]))


def init(
    target_dtype: object = "float16",
    target_precision_ops: _Names = None,
    conditional_fp32_ops: _Conditions = None,
    fp32_ops: _Names = None,
) -> None:
    """Make bfloat16 the process's default precision.

    That is one setting for all layers. So if the lists keep any of them in float32, it warns and changes nothing.
    """
    conditional = {name for name, _, _ in _conditions(conditional_fp32_ops)}
    if kept := set(LAYERS) - (_lowered(target_dtype, target_precision_ops, fp32_ops) - conditional):
        warnings.warn(
            f"all layers stay in float32, as {' and '.join(sorted(kept))} must; amp.convert_hybrid_block and "
            "amp.convert_model choose layer by layer",
            stacklevel=2,
        )
    else:
        set_precision("bfloat16")


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Prepare a trainer for `scale_loss` and `unscale`."""
    trainer = _expect("optimizer_or_trainer", optimizer_or_trainer, Trainer)
    vars(trainer).setdefault("_scale_before_unscale", trainer._scale)


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Yield the loss, or a list of the losses, to call `backward` on. The scale is always 1."""
    init_trainer(optimizer_or_trainer)
    optimizer_or_trainer._scale = vars(optimizer_or_trainer)["_scale_before_unscale"]
    yield list(loss) if isinstance(loss, list | tuple) else loss


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Apply the optimizer's `rescale_grad` to the gradients now, as before clipping them, and not in this step."""
    init_trainer(trainer := optimizer_or_trainer)
    if trainer._scale != 1:
        for grad in (grad for param in trainer._params if param.grad_req != "null" for grad in param.list_grad()):
            grad *= trainer._scale
    trainer._scale = 1.0


def convert_symbol(
    sym: Symbol,
    target_dtype: object = "float16",
    target_dtype_ops: _Names = None,
    fp32_ops: _Names = None,
    conditional_fp32_ops: _Conditions = None,
    excluded_sym_names: _Names = None,
    data_names: _Names = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """Return a copy whose layers multiply in bfloat16, but for those that the lists keep in float32."""
    converted = _expect("sym", sym, Symbol).copy()
    nodes = converted._graph.nodes
    lowered, conditions = _lowered(target_dtype, target_dtype_ops, fp32_ops), _conditions(conditional_fp32_ops)
    excluded = _names("excluded_sym_names", excluded_sym_names)
    if unknown := excluded - {node.name for node in nodes}:
        warnings.warn(f"excluded_sym_names has {listed(sorted(unknown))}, which the graph lacks", stacklevel=2)
    for node in nodes:
        if (kind := node.operator.name) in LAYERS:
            is_kept = any(name == kind and node.attrs.get(key) in values for name, key, values in conditions)
            is_lowered = kind in lowered and node.name not in excluded and not is_kept
            node.attrs[PRECISION] = "bfloat16" if is_lowered else "float32"
    return converted


def convert_model(
    sym: Symbol,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    target_dtype: object = "float16",
    target_dtype_ops: _Names = None,
    fp32_ops: _Names = None,
    conditional_fp32_ops: _Conditions = None,
    excluded_sym_names: _Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Return what `convert_symbol` does, and the same parameters."""
    converted = convert_symbol(sym, target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names)
    return converted, dict(arg_params), dict(aux_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: object = "float16",
    target_dtype_ops: _Names = None,
    fp32_ops: _Names = None,
    conditional_fp32_ops: _Conditions = None,
    excluded_sym_names: _Names = None,
    ctx: Contexts = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """Return a block of the converted graph, with copies of the parameters. `block` must have run, hybridized."""
    trace = _expect("block", block, HybridBlock)._exported_trace()
    graph = convert_symbol(
        trace.output, target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    )
    converted = SymbolBlock(graph, trace.inputs)
    arrays = {param.name: param._reduce().copy() for param in trace.bind(block.collect_params()._params)}
    converted.params.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    return converted


def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: object = "float16",
    target_dtype_ops: _Names = None,
    fp32_ops: _Names = None,
    conditional_fp32_ops: _Conditions = None,
    excluded_sym_names: _Names = None,
    cast_optional_params: bool = False,
) -> BucketingModule:
    """Return a module that converts each bucket's graph, with copies of the parameters. Bind it before use."""
    source = _expect("bucketing_mod", bucketing_mod, BucketingModule)
    if not source.params_initialized:
        raise FailedCheckError("bucketing_mod has no parameters yet; initialize or load them first")
    sym_gen = source._sym_gen
    choices = target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names

    def generate(key: Hashable) -> tuple[Symbol, Sequence[str], _Names]:
        symbol, data_names, label_names = sym_gen(key)
        return convert_symbol(symbol, *choices), data_names, label_names

    module = BucketingModule(
        generate, source._default_bucket_key, source.logger, *source._module_args, **source._module_options
    )
    module._default._adopt(*copy.deepcopy(source.get_params()))
    module.params_initialized = True
    return module


def list_lp16_ops(target_dtype: object) -> list[str]:
    """Name the operators that multiply in bfloat16."""
    if target_dtype not in _TARGETS:
        raise InvalidValueError(f"target_dtype is {target_dtype!r:.100}, expected 'float16' or 'bfloat16'")
    return list(LAYERS)


def list_fp32_ops(target_dtype: object) -> list[str]:
    """Name the operators that stay in float32, which are all the others."""
    lowered = list_lp16_ops(target_dtype)
    return sorted(name for name, definition in operators_by_name().items() if definition.name not in lowered)


def _no_operators(target_dtype: object) -> list[Any]:
    """Return an empty list: as arrays stay float32, no operator needs this treatment."""
    list_lp16_ops(target_dtype)
    return []


list_conditional_fp32_ops = list_loss_output_functions = list_lp16_fp32_ops = list_widest_type_cast = _no_operators


def list_lp16_use_fp32_params(target_dtype: object) -> dict[str, list[str]]:
    """Return an empty dict: as all parameters stay float32, no operator has to ask for that."""
    return dict(_no_operators(target_dtype))


def _expect(what: str, value: object, kind: type[_Kind]) -> _Kind:
    if not isinstance(value, kind):
        raise InvalidTypeError(f"{what} is a {type(value).__name__}, expected a {kind.__name__}")
    return value


def _names(what: str, names: _Names) -> set[str]:
    if not isinstance(names, list | tuple | None) or not all(isinstance(name, str) for name in names or ()):
        raise InvalidTypeError(f"{what} is {names!r:.100}, expected a list of names")
    return set(names or ())


def _conditions(conditions: _Conditions) -> list[tuple[str, str, set[str]]]:
    if not all(isinstance(each, list | tuple) and len(each) == 3 for each in conditions or ()):
        raise InvalidTypeError(
            f"conditional_fp32_ops is {conditions!r:.100}, expected a list of (operator, attribute, list of values)"
        )
    return [(name, key, _names(f"the last item for {name}", values)) for name, key, values in conditions or ()]


def _lowered(target_dtype: object, wanted: _Names, fp32_ops: _Names) -> set[str]:
    default = list_lp16_ops(target_dtype)
    return _names("the list of operators to convert", default if wanted is None else wanted) - _names(
        "fp32_ops", fp32_ops
    )
