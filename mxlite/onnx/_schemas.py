"""What the onnx package knows of a node: whether it is valid, its outputs' types, and the function that defines it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from mxlite.errors import InvalidValueError, UnsupportedError
from mxlite.onnx._model import library


def domain_name(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(owner: Any) -> dict[str, int]:
    return {domain_name(each.domain): each.version for each in owner.opset_import}


def type_of(array: Any) -> Any:
    helper = library().helper
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


@functools.lru_cache(1024)
def _schema(domain: str, name: str, opset: int) -> Any:
    defs = library().defs
    return defs.get_schema(name, opset, domain_name(domain)) if defs.has(name, opset, domain_name(domain)) else None


def resolved(node: Any, attributes: Mapping[str, Any]) -> Any:
    """Return a node of a function's body, with the caller's `attributes` in place of references to them."""
    if not any(each.ref_attr_name for each in node.attribute):
        return node
    copy = type(node)()
    copy.CopyFrom(node)
    del copy.attribute[:]
    for each in node.attribute:
        if (value := attributes.get(each.ref_attr_name) if each.ref_attr_name else each) is not None:
            copy.attribute.append(value)
            copy.attribute[-1].name = each.name
    return copy


def output_types(
    node: Any, opset: int, inputs: Sequence[Any], values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the types that follow from those of the `inputs`, by name. Raise if the node breaks its schema.

    `values` has a `TensorProto` for some inputs, which may decide the shapes.
    """
    onnx, schema = library(), _schema(node.domain, node.op_type, opset)
    types = {name: kind for name, kind in zip(node.input, inputs, strict=True) if name}
    if schema is None or schema.deprecated or not all(kind and kind.WhichOneof("value") for kind in types.values()):
        return {}
    if any(each.type == each.GRAPH or each.name not in schema.attributes for each in node.attribute):
        return {}
    try:
        return dict(onnx.shape_inference.infer_node_outputs(schema, node, types, values))
    except onnx.checker.ValidationError as error:
        raise InvalidValueError(str(error)) from None
    except onnx.shape_inference.InferenceError:  # Declared shapes are often stale, so the run decides.
        return {}


def definition(node: Any, opset: int, inputs: Sequence[Any]) -> Any:
    """Return the `FunctionProto` by which ONNX defines a node, for `inputs` of these types."""
    onnx, schema = library(), _schema(node.domain, node.op_type, opset)
    name, body = f"operator {node.domain}.{node.op_type}" if node.domain else f"operator {node.op_type}", b""
    if schema is None:
        raise UnsupportedError(name)
    if versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(_nearest(versions, opset))
    elif versions := schema.context_dependent_function_opset_versions:
        if any(given and kind is None for given, kind in zip(node.input, inputs, strict=True)):
            raise UnsupportedError(f"{name} on inputs whose types are not known")
        types = [(kind or onnx.TypeProto()).SerializeToString() for kind in inputs]
        version = _nearest(versions, opset)
        body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    if not (function := onnx.FunctionProto.FromString(body)).node:
        raise UnsupportedError(name)
    function.attribute.extend(schema.attributes)
    for key, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = key
    return function


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((each for each in versions if each <= opset), default=min(versions))
