"""Reading a model's file, its tensors and their types. The onnx package does the parsing."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import numpy

from mxlite import np
from mxlite._support.extras import require
from mxlite.errors import FileError, InvalidTypeError, MissingFileError, UnsupportedError

# By the names of `TensorProto.DataType`.
_DTYPES = {"FLOAT": "float32", "DOUBLE": "float64", "FLOAT16": "float16", "BOOL": "bool"}
_DTYPES |= {f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}


def library() -> Any:
    return require("onnx", "onnx", "mxlite.onnx")


def type_name(code: int) -> str:
    names = library().TensorProto.DataType
    return str(names.Name(code)) if code in names.values() else str(code)


def dtype_of(code: int) -> numpy.dtype[Any]:
    if (name := type_name(code)) not in _DTYPES:
        raise UnsupportedError(f"dtype {name.lower()}")
    return numpy.dtype(_DTYPES[name])


def describe(kind: Any) -> str:
    """Spell a type as ONNX Runtime does, such as `seq(tensor(float))`."""
    match kind.WhichOneof("value"):
        case "tensor_type":
            return f"tensor({type_name(kind.tensor_type.elem_type).lower()})"
        case "sequence_type":
            return f"seq({describe(kind.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({describe(kind.optional_type.elem_type)})"
        case other:
            return str(other or "unknown").removesuffix("_type")


def check_type(kind: Any) -> None:
    match which := kind.WhichOneof("value"):
        case "tensor_type":
            if kind.tensor_type.elem_type:
                dtype_of(kind.tensor_type.elem_type)
        case "sequence_type" | "optional_type":
            check_type(getattr(kind, which).elem_type)
        case str():
            raise UnsupportedError(f"type {describe(kind)}")


def read_model(source: Any) -> tuple[Any, Path | None]:
    """Return a `ModelProto` of our own, and its path if it came from a file."""
    onnx, path, subject = library(), None, "the model"
    if isinstance(source, str | os.PathLike):
        path, subject = Path(source).absolute(), repr(os.fspath(source))
        try:
            source = Path(source).read_bytes()
        except OSError as error:
            kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
            raise kind(f"cannot read {subject}: {error.strerror}") from None
    elif isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    elif not isinstance(source, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"the model is a {type(source).__name__}, expected a path, bytes or a ModelProto")
    try:
        model = onnx.ModelProto.FromString(bytes(source))
    except require("google.protobuf.message", "protobuf", "mxlite.onnx").DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        is_pointer = bytes(source[:23]) == b"version https://git-lfs"
        cause = "it is a Git LFS pointer" if is_pointer else "it is cut short, damaged or of another format"
        raise FileError(f"{subject} is not an ONNX model: {cause}")
    if not all(map(_has_text_names, [model.graph, *model.functions, *model.opset_import])):
        raise FileError(f"{subject} is damaged: a name in it is not UTF-8")
    return model, path


@functools.cache
def _naming_fields(descriptor: Any) -> list[str]:
    fields = [field for field in descriptor.fields if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)]
    return [field.name for field in fields if field.name not in ("doc_string", "metadata_props", "type")]


def _has_text_names(message: Any) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8. Its `ListFields` would copy every weight."""
    for name in _naming_fields(message.DESCRIPTOR):
        value = getattr(message, name)
        if hasattr(value, "DESCRIPTOR"):
            value = [value] if message.HasField(name) else []
        for each in [value] if isinstance(value, str | bytes) else value:
            if isinstance(each, bytes) or not (isinstance(each, str) or _has_text_names(each)):
                return False
    return True


def read_tensor(tensor: Any, model_path: Path | None) -> Any:
    """Return a `TensorProto` as an np array that NumPy does not share."""
    onnx, dtype = library(), dtype_of(tensor.data_type)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"its shape is {tuple(tensor.dims)}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            return np.array(_external(tensor, dtype, model_path))
        return np.array(onnx.numpy_helper.to_array(tensor))
    except (ValueError, OSError) as error:
        raise FileError(f"cannot read tensor {tensor.name!r}: {error}") from None


def _external(tensor: Any, dtype: numpy.dtype[Any], model_path: Path | None) -> Any:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, count = Path(entries.get("location", "")), int(entries.get("offset", 0)), math.prod(tensor.dims)
    if model_path is None:
        raise ValueError(f"its data is in {str(location)!r}, so the model must be loaded from its path")
    path = (model_path.parent / location).resolve()
    # A download cache links each file of a folder into one store. So data may also lie beside the model's target.
    is_home = path.is_relative_to(model_path.parent.resolve()) or path.parent == model_path.resolve().parent
    if location.is_absolute() or ".." in location.parts or not is_home:
        raise ValueError(f"its data is in {str(location)!r}, which is outside the model's folder")
    if not path.is_file():
        raise ValueError(f"its data is in {str(location)!r}, and there is no such file")
    size = count * dtype.itemsize
    if int(entries.get("length", size)) != size or not 0 <= offset <= path.stat().st_size - size:
        raise ValueError(f"{str(location)!r} does not hold its {size} bytes at offset {offset}")
    return numpy.fromfile(path, dtype, count, offset=offset).reshape(tuple(tensor.dims))
