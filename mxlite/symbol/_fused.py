"""The nodes that MXNet's oneDNN fusion leaves in a graph. Each holds the plain calls that it stands for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mxlite._ops.layers.quantized import Encoding, Quantized
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidValueError
from mxlite.symbol._attributes import applied, parse_operator
from mxlite.symbol._graph import Entry, Graph, Node

FUSED = ("_sg_mkldnn_conv", "_sg_mkldnn_fully_connected", "_sg_mkldnn_selfatt_qk", "_sg_mkldnn_selfatt_valatt")


def is_quantized(attrs: Mapping[str, str]) -> bool:
    """Such a node also reads and gives ranges, of which the plain calls within it know nothing."""
    return _is_set(attrs, "quantized")


def _is_set(attrs: Mapping[str, str], key: str) -> bool:
    return bool(parse(key, attrs.get(key, False), bool | None))


def inlined(name: str, subgraphs: Sequence[Graph], inputs: Sequence[Entry]) -> Node:
    """Return the last of a fused node's calls, which read its `inputs`. It gets the name, as outputs go by that."""
    graph = _body(subgraphs)
    if len(graph.variables) != len(inputs):
        raise InvalidValueError(f"it has {len(inputs)} inputs, but its subgraph has {len(graph.variables)}")
    graph.heads[0].node.name = name
    return graph.copy(dict(zip(graph.variables, inputs, strict=True)))[0].node


def _body(subgraphs: Sequence[Graph]) -> Graph:
    if len(subgraphs) != 1:
        raise InvalidValueError(f"it has {len(subgraphs)} subgraphs, expected one")
    (graph,) = subgraphs
    last = graph.heads[0].node
    if last.is_variable or len(graph.heads) > 1 or len(last.output_names) > 1:
        raise InvalidValueError("its subgraph must end in one call, with one output")
    for node in graph.nodes:
        if node.operator.name == "BatchNorm":  # Once fused, it uses its stored statistics even in training.
            node.attrs["use_global_stats"] = "True"
            node.operator = parse_operator(type(node.operator), node.attrs)
    return graph


class _Coded(NamedTuple):
    """An input of a quantized node, the ends of its range, and what the graph alone tells of it."""

    entries: tuple[Entry, ...]
    encoding: Encoding | None

    @property
    def step(self) -> float | None:
        return None if self.encoding is None or self.encoding.peak is None else self.encoding.step


class Codes:
    """Follows the calibrated ranges through a graph as it is read, so that a fused node's scales become constants."""

    def __init__(self) -> None:
        self._encodings: dict[tuple[Entry, ...], Encoding] = {}  # By the codes and the ends of their range.

    def note(self, node: Node) -> None:
        if isinstance(operator := node.operator, Quantized) and not operator.gives_floats():
            accepted = operator.accepted()
            coded = self._coded(node.inputs, len(accepted), [at for at, dtypes in enumerate(accepted) if dtypes])
            found = [operand.encoding for operand in coded.values() if operand.encoding]
            if len(found) == len(coded):
                self._encodings[tuple(node.outputs)] = operator.encoding(*found)

    def _coded(self, inputs: Sequence[Entry], count: int, positions: Sequence[int]) -> dict[int, _Coded]:
        """Pair the inputs at `positions` with their ranges, which follow the first `count`."""
        if len(inputs) != count + 2 * len(positions):
            raise InvalidValueError(f"it has {len(inputs)} inputs, expected {count + 2 * len(positions)}")
        triples = zip([inputs[at] for at in positions], inputs[count::2], inputs[count + 1 :: 2], strict=True)
        return {at: _Coded(triple, self._encodings.get(triple)) for at, triple in zip(positions, triples, strict=True)}

    def lowered(self, name: str, attrs: Mapping[str, str], subgraphs: Sequence[Graph], inputs: Sequence[Entry]) -> Node:
        """Return the last of the calls that stand for a quantized fused node. It has that node's outputs."""
        graph = _body(subgraphs)
        calls, count = [node for node in graph.nodes if not node.is_variable], len(graph.variables)
        leader, positions = calls[0], list(range(count))
        if leader.operator.name == "Convolution" or _is_set(attrs, "channel_wise_quantize"):  # Weights are floats.
            positions = [0, count - 1] if _is_set(attrs, "with_sum") else [0]
        by_position = self._coded(inputs, count, positions)
        coded = {Entry(graph.variables[at]): operand for at, operand in by_position.items()}
        copies = dict(zip(map(Entry, graph.variables), inputs, strict=False))
        for node in calls:
            copies[Entry(node)] = _on_codes(node, coded, copies)
        result = copies[graph.heads[0]]
        # The calls take their scales for constants, so a range that is NaN has to go round them.
        end = applied("add_n", f"{name}_ends", *inputs[count + 1 :: 2])
        if _is_set(attrs, "enable_float_output"):
            return _with_nan_of(end, name, result).node
        ends = {key: attrs[key] for key in ("min_calib_range", "max_calib_range") if key in attrs}
        if len(ends) == 2:
            dtype = np.dtype(np.uint8 if _is_unsigned(calls[-1]) else np.int8)
            residual = by_position[positions[-1]].encoding if _is_set(attrs, "with_sum") else None
            if residual and residual.dtype != dtype:
                # MXNet writes the result in the residual's dtype, so only the codes that both dtypes have occur.
                peak = max(abs(parse(key, end, float)) for key, end in ends.items())
                before = result.node.inputs[0] if calls[-1].attrs.get("act_type") == "relu" else result
                result = applied("clip", f"{name}_clip", before, a_min=0, a_max=127 * Encoding(dtype, peak).step)
            if all(node.operator.name not in ("exp", "log", "sqrt", "square") for node in calls):
                return applied("_quantize_result", name, result, end, out_type=dtype, **ends).node
            result = _with_nan_of(end, f"{name}_checked", result)
            return applied("_contrib_quantize_v2", name, result, out_type=dtype, **ends).node
        # MXNet states the range of such sums as if the largest codes stood for their operands' peaks.
        weight = Encoding(np.dtype(np.int8))
        gain = (by_position[0].encoding or weight).gain * weight.gain
        result = applied("_mul_scalar", f"{name}_gain", result, scalar=gain)
        return applied("_quantize_result", name, result, end, out_type="int32").node


def _with_nan_of(end: Entry, name: str, result: Entry) -> Entry:
    return applied("broadcast_add", name, result, applied("_mul_scalar", f"{name}_alarm", end, scalar=0))


def _on_codes(node: Node, coded: Mapping[Entry, _Coded], copies: Mapping[Entry, Entry]) -> Entry:
    """Copy a call of a fused node, with the operands that are `coded` read as codes where a kernel can do that."""
    kind, operands = node.operator.name, [coded.get(entry) for entry in node.inputs]
    if len(node.output_names) > 1:
        raise InvalidValueError(f"its {node} has several outputs")
    inputs, found = [copies[entry] for entry in node.inputs], [each for each in operands if each]
    if kind == "FullyConnected" and len(found) == len(operands):
        ends = [end for operand in found for end in operand.entries[1:]]
        attrs = {**node.attrs, "enable_float_output": True}
        return applied("_contrib_quantized_fully_connected", node.name, *inputs, *ends, **attrs)
    if len(found) == 1 and (step := found[0].step):
        if kind in ("Convolution", "FullyConnected") and operands[0]:
            return applied(f"_int8_{kind}", node.name, *inputs, **node.attrs | {"scale": str(step)})
        if kind == "elemwise_add":
            return applied("_dequantize", node.name, *inputs[:: 1 if operands[0] else -1], scale=step)
    for at, operand in enumerate(operands):
        if operand:
            inputs[at] = applied("_contrib_dequantize", f"{node.name}_operand{at}", *operand.entries)
    return Entry(Node(node.name, node.attrs, node.operator, inputs))


def _is_unsigned(last: Node) -> bool:
    """Tell whether MXNet takes the results of a fused node's last call to have no sign."""
    kind = last.attrs.get("act_type") if last.operator.name == "Activation" else last.operator.name
    return kind in ("relu", "sigmoid", "softrelu", "clip", "square", "sqrt", "exp", "abs")
