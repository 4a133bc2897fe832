"""Quantization of a model's convolutions and fully connected layers to 8 bits.

The arguments are MXNet's. Whatever the dtype, mode and granularity, each tensor gets uint8 codes with a zero point and
each filter a scale of its own, which is as fast as any other choice and the most accurate. Parameters stay float32.
"""

import inspect
import itertools
import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import autograd, nd
from mxlite.context import Context
from mxlite.contrib._calibration import Collector, EntropyCollector
from mxlite.contrib._int8_graph import calibrated, marked_layers
from mxlite.errors import InvalidTypeError, InvalidValueError, listed
from mxlite.gluon import HybridBlock, SymbolBlock
from mxlite.io import DataBatch, DataIter
from mxlite.nd import NDArray
from mxlite.symbol import Symbol
from mxlite.symbol._graph import Graph
from mxlite.symbol._mixed_precision import LAYERS, PRECISION
from mxlite.symbol._program import Program

__all__ = [
    "calib_graph",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]

_Params = dict[str, NDArray]
_Names = Sequence[str] | None
_Logger = logging.Logger | None

_COLLECTORS = {"naive": Collector, "entropy": EntropyCollector}


def quantize_graph(
    sym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    ctx: Context | None = None,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: _Logger = None,
) -> tuple[Symbol, _Params, _Params, Any]:
    """Return a model whose layers find their ranges on each run, and a collector to fill for `calib_graph`."""
    _check_choice("calib_mode", calib_mode or "none", "none", *_COLLECTORS, "customize")
    _check_choice("quantized_dtype", quantized_dtype, "auto", "int8", "uint8")
    _check_choice("quantize_mode", quantize_mode, "full", "smart")
    _check_choice("quantize_granularity", quantize_granularity, "tensor-wise", "channel-wise")
    if calib_mode == "customize" and LayerOutputCollector is None:
        raise InvalidValueError("calib_mode is 'customize', which needs a LayerOutputCollector")
    if not isinstance(sym, Symbol):
        raise InvalidTypeError(f"sym is a {type(sym).__name__}, expected a Symbol")
    names, operators = _listed("layers", excluded_sym_names), _listed("operators", excluded_op_names)
    graph = Graph(sym._graph.copy({}))
    if unknown := sorted(set(names) - {node.name for node in graph.nodes}):
        warnings.warn(f"the model has no layer named {listed(unknown, 5)} to exclude", stacklevel=2)
    for node in graph.nodes:
        if node.operator.name in LAYERS and node.operator.name not in operators and node.name not in names:
            weight = arg_params.get(node.inputs[1].name)
            if weight is not None and weight.dtype == np.float32:
                node.attrs[PRECISION] = "int8"
    layers = marked_layers(graph)
    if not layers:
        warnings.warn("nothing was quantized: no float32 Convolution or FullyConnected of nd is left", stacklevel=2)
    if logger:
        logger.info("Quantizing %d layers", len(layers))
    collector = LayerOutputCollector if calib_mode == "customize" else None
    if calib_mode in _COLLECTORS:
        collector = _COLLECTORS[calib_mode]({layer.inputs[0].name: str(layer) for layer in reversed(layers)})
    return Symbol(graph.heads), dict(arg_params), dict(aux_params), collector


def calib_graph(
    qsym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    collector: Any,
    calib_mode: str = "entropy",
    quantized_dtype: str = "int8",
    logger: _Logger = None,
) -> tuple[Symbol, _Params, _Params]:
    """Fix the ranges of a model from `quantize_graph`. A collector of the user's has them in its `min_max_dict`."""
    _check_choice("calib_mode", calib_mode, *_COLLECTORS, "customize")
    ranges = collector.ranges() if calib_mode == "entropy" else collector.min_max_dict
    return Symbol(calibrated(qsym._graph, ranges).heads), dict(arg_params), dict(aux_params)


def quantize_model(
    sym: Symbol,
    arg_params: _Params,
    aux_params: _Params,
    data_names: Sequence[str] = ("data",),
    label_names: _Names = ("softmax_label",),
    ctx: Context | None = None,
    excluded_sym_names: _Names = None,
    excluded_op_names: _Names = None,
    calib_mode: str | None = "entropy",
    calib_data: Iterable[Any] | None = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: _Logger = None,
) -> tuple[Symbol, _Params, _Params]:
    """Return the quantized symbol and its parameters. `calib_mode` is "naive", "entropy" or "none"."""
    choices = calib_mode, quantized_dtype, quantize_mode, quantize_granularity
    qsym, args, states, collector = quantize_graph(
        sym, arg_params, aux_params, ctx, excluded_sym_names, excluded_op_names, *choices, logger=logger
    )
    if collector is None:
        return qsym, args, states
    names = [*data_names, *(label_names or ())]
    _collect(sym, qsym, args | states, names, _batches(calib_data), num_calib_examples, collector)
    return calib_graph(qsym, args, states, collector, str(calib_mode))


quantize_model_mkldnn = quantize_model


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: _Names = None,
    exclude_layers_match: _Names = None,
    exclude_operators: _Names = None,
    calib_data: Iterable[Any] | None = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context | None = None,
    LayerOutputCollector: Any = None,
    logger: _Logger = None,
) -> SymbolBlock:
    """Return a quantized block, with copies of the parameters. It hybridizes `network`.

    `calib_data` is a DataIter or yields batches, each an array or a list of the inputs and then any labels.
    """
    if not isinstance(network, HybridBlock):
        raise InvalidTypeError(f"network is a {type(network).__name__}, expected a HybridBlock")
    batches = iter(()) if calib_data is None and calib_mode in (None, "none") else _batches(calib_data)
    first = list(itertools.islice(batches, 1))
    shapes = data_shapes or getattr(calib_data, "provide_data", ())
    sample = first[0] if first else [nd.zeros(each[1], dtype=getattr(each, "dtype", None)) for each in shapes]
    network.hybridize()
    if not sample and calib_data is None:
        raise InvalidValueError("data_shapes is required where there is no calib_data")
    if not sample:
        raise InvalidValueError(f"cannot calibrate {_first_layer(network).name!r}: calib_data is empty")
    with autograd.pause():
        network(*sample[: len(shapes) or _input_count(network)])
    trace = network._exported_trace()
    arrays = {param.name: param._reduce().copy() for param in trace.bind(network.collect_params()._params)}

    parts = _listed("layers", exclude_layers_match)
    matches = [node.name for node in trace.output._graph.nodes if any(part in node.name for part in parts)]
    excluded = _listed("layers", exclude_layers) + matches
    choices = calib_mode, quantized_dtype, quantize_mode, quantize_granularity, LayerOutputCollector, logger
    qsym, _, _, collector = quantize_graph(trace.output, arrays, {}, ctx, excluded, exclude_operators, *choices)
    if collector is not None:
        names = [variable.name for variable in trace.inputs]
        _collect(trace.output, qsym, arrays, names, itertools.chain(first, batches), num_calib_examples, collector)
        qsym, _, _ = calib_graph(qsym, arrays, {}, collector, str(calib_mode))
    block = SymbolBlock(qsym, trace.inputs)
    block.params.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")
    return block


def quantize_net(
    network: HybridBlock, quantized_dtype: str = "auto", quantize_mode: str = "full", *args: Any, **kwargs: Any
) -> SymbolBlock:
    """Call `quantize_net_v2`, whose arguments these are but for `quantize_granularity`."""
    return quantize_net_v2(network, quantized_dtype, quantize_mode, "tensor-wise", *args, **kwargs)


def _check_choice(name: str, given: object, *choices: str) -> None:
    if given not in choices:
        raise InvalidValueError(f"{name} is {given!r}, expected one of {', '.join(choices)}")


def _listed(what: str, names: _Names) -> list[str]:
    if not isinstance(names, list | tuple | None):
        raise InvalidValueError(f"the excluded {what} are a {type(names).__name__}, expected a list of names")
    return list(names or ())


def _first_layer(block: Any) -> Any:
    layers = (layer for layer in map(_first_layer, block._children.values()) if hasattr(layer, "weight"))
    return next(layers, block)


def _input_count(network: HybridBlock) -> int | None:
    """Tell how many of a batch's arrays the network can take, or None for all. The rest are labels."""
    if isinstance(network, SymbolBlock):
        return len(network._graph.inputs)
    _, *parameters = inspect.signature(network.hybrid_forward).parameters.values()
    kinds = [each.kind for each in parameters if each.name not in network._reg_params]
    return None if inspect.Parameter.VAR_POSITIONAL in kinds else kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _batches(calib_data: Iterable[Any] | None) -> Iterator[list[NDArray]]:
    if calib_data is None:
        raise InvalidValueError("calib_data is required, unless calib_mode is 'none'")
    if isinstance(calib_data, DataIter):
        calib_data.reset()
    for batch in calib_data:
        arrays = [*batch.data, *(batch.label or ())] if isinstance(batch, DataBatch) else batch
        arrays = arrays if isinstance(arrays, list | tuple) else [arrays]
        yield [array if isinstance(array, NDArray) else nd.array(array) for array in arrays]


def _collect(
    sym: Symbol,
    qsym: Symbol,
    params: Mapping[str, NDArray],
    input_names: Sequence[str],
    batches: Iterable[list[NDArray]],
    most_examples: int | None,
    collector: Any,
) -> None:
    """Run `sym` on the batches, and show the collector the tensors that are to be codes in `qsym`."""
    layers = {layer.name for layer in marked_layers(qsym._graph)}
    readers = [node for node in sym._graph.nodes if node.name in layers and node.operator.name in LAYERS]
    graph = Graph(dict.fromkeys(layer.inputs[0] for layer in readers))
    program, seen = Program(graph, graph.variables), 0
    for batch in batches:
        arrays = {**params, **dict(zip(input_names, batch, strict=False))}
        for name in {node.name for node in graph.variables} - arrays.keys():
            raise InvalidValueError(f"{name!r} is neither a parameter nor among the inputs that calib_data gives")
        with autograd.pause():
            tensors = program([arrays[node.name] for node in graph.variables])
        for head, tensor in zip(graph.heads, tensors, strict=True):
            collector.collect(head.name, tensor)
        seen += len(batch[0])
        if most_examples is not None and seen >= most_examples:
            break
