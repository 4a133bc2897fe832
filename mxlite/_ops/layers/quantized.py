"""MXNet's quantized operators. They hand on three arrays: codes, and the two ends of the range that those cover.

The codes are centred on zero, and the end of the larger magnitude, the peak, gives their step. All follows MXNet's
oneDNN build, whose operators disagree by half a step on the code that stands for the peak.

No code stands for NaN or infinity. So the range of codes for such values is NaN, and so is all that follows from it.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.family import Composite, define
from mxlite._ops.layers import convolution, fully_connected, integer, normalization, pooling, recurrent  # noqa: F401
from mxlite._ops.movement import gather, join, reshape  # noqa: F401
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise import activation, elementwise  # noqa: F401
from mxlite._runtime import DType, Operator, Shape, Spec, calls, function, operator
from mxlite._runtime.attributes import plain
from mxlite._runtime.operator import REQUIRED, find_operator
from mxlite.errors import InvalidTypeError, InvalidValueError

_INT8, _UINT8, _INT32 = np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.int32)
_PEAK_CODES = {_INT8: 127.5, _UINT8: 255.5, _INT32: 2.0**31}
_MOST_INT32 = 2.0**31 - 128  # As float32.
_LEAST_STEP = 1e-36
_END = Spec((1,), FLOAT32)

_Accepted = dict[str, Sequence[DType]]


class Encoding(NamedTuple):
    """What codes stand for. The peak is None where only a run can tell it."""

    dtype: DType
    peak: float | None = None

    @property
    def step(self) -> float:
        assert self.peak is not None
        return max(self.peak / _PEAK_CODES[self.dtype], _LEAST_STEP)

    @property
    def gain(self) -> float:
        """The factor that operators leave in values when they take the largest code for the peak."""
        return _PEAK_CODES[self.dtype] / np.iinfo(self.dtype).max


class _Operand(NamedTuple):
    """An input, and its range if it is codes."""

    array: NDArray
    low: float = 0
    high: float = 0

    @property
    def peak(self) -> float:
        return _peak(self.low, self.high)

    @property
    def encoding(self) -> Encoding:
        return Encoding(np.dtype(self.array.dtype), self.peak)

    def values(self) -> Any:
        if self.array.dtype == _INT32:
            return _floats(self.array) * self.encoding.step
        return calls._dequantize(self.array, scale=self.encoding.step)


def _peak(*ends: float) -> float:
    return math.nan if any(map(math.isnan, ends)) else max(map(abs, ends))


def _floats(array: NDArray) -> Any:
    return array.astype(np.float32, copy=False)


def _extremes(values: NDArray) -> tuple[float, float]:
    return (float(calls.min(values).asscalar()), float(calls.max(values).asscalar())) if values.size else (0, 0)


def _is_finite(values: NDArray) -> bool:
    if np.dtype(values.dtype).kind != "f":
        return True
    return math.isfinite((values if values.size == 1 else calls.sum(values * 0)).asscalar())


def _with_ends(codes: NDArray, *ends: float) -> list[NDArray]:
    return [codes, *(calls._full(shape=(1,), value=end) for end in ends)]


def _encoded(values: NDArray, dtype: DType, low: float, high: float, whole_steps: bool = False) -> list[NDArray]:
    """Return codes and their range. With `whole_steps`, the largest code stands for the peak."""
    encoding = Encoding(dtype, peak := _peak(low, high))
    step = encoding.step * (encoding.gain if whole_steps else 1)
    if not math.isfinite(step):
        step = low = high = peak = math.nan
    if dtype == _INT32:
        codes = calls.clip(calls.rint(values / step), a_min=-_MOST_INT32, a_max=_MOST_INT32).astype(dtype)
    else:
        codes = calls._quantize(_floats(values), scale=1 if math.isnan(step) else step, dtype=dtype)
    return _with_ends(codes, *((low, high) if dtype == _UINT8 else (-peak, peak)))


class Quantized(Composite):
    """An operator whose last inputs are the ends of a range for each of the earlier ones that `coded` names."""

    has_zero_gradient = True
    coded: ClassVar[_Accepted] = {"data": (_INT8, _UINT8)}  # With the dtypes that each may have.

    def operand_names(self) -> list[str]:
        return ["data"]

    def accepted(self) -> list[Sequence[DType] | None]:
        """Return the dtypes that each operand may have if it has a range, and otherwise None."""
        return [self.coded.get(name) for name in self.operand_names()]

    def usual_dtypes(self) -> list[DType]:
        accepted = self.accepted()
        return [dtypes[0] if dtypes else FLOAT32 for dtypes in accepted] + [FLOAT32] * 2 * sum(map(bool, accepted))

    def calibration(self) -> tuple[float, float] | None:
        low, high = getattr(self, "min_calib_range", None), getattr(self, "max_calib_range", None)
        return None if low is None or high is None else (low, high)

    def calibrated(self, dtype: DType) -> Encoding:
        ends = self.calibration()
        return Encoding(dtype, ends and _peak(*ends))

    def encoding(self, *operands: Encoding) -> Encoding:
        """Return that of the result, from those of the operands that have a range."""
        return operands[0]

    def result_shape(self, *operands: Spec) -> Shape:
        return operands[0].shape

    def compute(self, *operands: Any) -> Any:
        """Return the outputs, from an `_Operand` for each input but the ends."""
        raise NotImplementedError

    def output_names(self) -> list[str]:
        return ["output"] if self.gives_floats() else ["output", "min_output", "max_output"]

    def gives_floats(self) -> bool:
        return getattr(self, "enable_float_output", False)

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return dict.fromkeys(self.used_inputs()[len(self.operand_names()) :], _END.shape)

    def checked_operands(self, given: Sequence[Spec | None]) -> list[Spec]:
        specs, accepted = [spec for spec in given if spec is not None], self.accepted()
        if len(specs) != len(self.usual_dtypes()):
            raise InvalidTypeError(f"it has {len(specs)} inputs, expected {len(self.usual_dtypes())}")
        if (ends := self.calibration()) and not math.isfinite(sum(ends)):
            raise InvalidValueError(f"the calibrated range is {ends}, expected finite numbers")
        for name, spec, dtypes in zip(self.operand_names(), specs, accepted, strict=False):
            if dtypes and spec.dtype not in dtypes:
                raise InvalidTypeError(f"{name} is {spec.dtype}, expected {' or '.join(map(str, dtypes))}")
        for end in specs[len(accepted) :]:
            if end.size != 1:
                raise InvalidValueError(f"an end of a range has shape {end.shape}, expected one element")
        return specs[: len(accepted)]

    def infer(self, *given: Spec | None) -> Spec | list[Spec]:
        operands = self.checked_operands(given)
        shape = self.result_shape(*operands)
        encodings = [Encoding(spec.dtype) for spec, coded in zip(operands, self.accepted(), strict=True) if coded]
        if self.gives_floats():
            return Spec(shape, FLOAT32)
        return [Spec(shape, self.encoding(*encodings).dtype), _END, _END]

    def expand(self, *given: NDArray | None) -> Any:
        arrays, accepted = [array for array in given if array is not None], self.accepted()
        stated = [float(end.asscalar()) for end in arrays[len(accepted) :]]
        is_finite = math.isfinite(sum(stated)) and all(map(_is_finite, self.suspects(arrays[: len(accepted)])))
        ends, pairs = iter(stated if is_finite else [1.0] * len(stated)), zip(arrays, accepted, strict=False)
        results = self.compute(
            *(_Operand(array, next(ends), next(ends)) if coded else _Operand(array) for array, coded in pairs)
        )
        if is_finite:
            return results
        if not self.gives_floats():
            return _with_ends(results[0], math.nan, math.nan)
        return [each * math.nan for each in results] if isinstance(results, list) else results * math.nan

    def suspects(self, operands: Sequence[NDArray]) -> Sequence[NDArray]:
        """Return the operands whose NaN or infinity would be lost."""
        return () if self.gives_floats() else operands


class _Encoder(Quantized):
    """Makes codes of `out_type`. For "auto" that is uint8 if a calibrated range has no negative values."""

    def encoding(self, *operands: Encoding) -> Encoding:
        name, ends = vars(self).get("out_type", self.attributes()["out_type"].default), self.calibration()
        return self.calibrated(np.dtype(name) if name != "auto" else _UINT8 if ends and ends[0] >= 0 else _INT8)

    def output_names(self) -> list[str]:
        return ["output0", "output1", "output2"]


@operator("_contrib_quantize", inputs=["data", "min_range", "max_range"])
class QuantizeInRange(_Encoder):
    """Return codes for float32 `data`, and their range. The largest code stands for the larger end's magnitude."""

    coded: ClassVar[_Accepted] = {"data": (FLOAT32,)}

    out_type: Literal["int8", "uint8"] = "uint8"

    def compute(self, data: _Operand) -> list[NDArray]:
        return _encoded(data.array, self.encoding().dtype, data.low, data.high, whole_steps=True)


@operator("_contrib_quantize_v2", inputs=["data"])
class QuantizeCalibrated(_Encoder):
    """Return codes for `data`, and their range: the calibrated one, or else its own. Codes are handed on as they are.

    An `out_type` of "auto" is uint8 if the calibrated range has no negative values, and otherwise int8.
    """

    coded: ClassVar[_Accepted] = {}

    out_type: Literal["auto", "int8", "uint8", "int32"] = "int8"
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def result_shape(self, *operands: Spec) -> Shape:
        if operands[0].dtype not in (FLOAT32, dtype := self.encoding().dtype):
            raise InvalidTypeError(f"data is {operands[0].dtype}, expected float32 or {dtype}")
        return operands[0].shape

    def compute(self, data: _Operand) -> list[NDArray]:
        dtype = self.encoding().dtype
        if data.array.dtype != dtype:
            return _encoded(data.array, dtype, *(self.calibration() or _extremes(data.array)))
        peak = _PEAK_CODES[dtype]
        return _with_ends(data.array.copy(), *(self.calibration() or (0 if dtype == _UINT8 else -peak, peak)))


@operator("_quantize_result", inputs=["data", "end"])
class QuantizeResult(QuantizeCalibrated):
    """As `quantize_v2`, for `data` that is finite if the number `end` is. So a layer can make the codes as it runs."""

    def operand_names(self) -> list[str]:
        return ["data", "end"]

    def suspects(self, operands: Sequence[NDArray]) -> Sequence[NDArray]:
        return operands[1:]

    def compute(self, data: _Operand, *end: _Operand) -> list[NDArray]:
        return super().compute(data)


@operator("_contrib_requantize", inputs=["data", "min_range", "max_range"])
class Requantize(_Encoder):
    """Turn int32 codes into 8-bit ones, and return those and their range: the calibrated one, or else their own."""

    coded: ClassVar[_Accepted] = {"data": (_INT32,)}

    out_type: Literal["auto", "int8", "uint8"] = "int8"
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def compute(self, data: _Operand) -> list[NDArray]:
        values = data.values()
        peak = _peak(*(self.calibration() or _extremes(values)))
        return _encoded(values, self.encoding().dtype, 0, peak, whole_steps=True)


@operator("_contrib_dequantize", inputs=["data", "min_range", "max_range"])
class DequantizeInRange(Quantized):
    """Return the float32 values that codes in a range stand for."""

    coded: ClassVar[_Accepted] = {"data": (_INT8, _UINT8, _INT32)}

    out_type: Literal["float32"] = "float32"

    def gives_floats(self) -> bool:
        return True

    def compute(self, data: _Operand) -> Any:
        return data.values()


@operator("_contrib_quantize_asym", inputs=["data"])
class QuantizeShifted(Quantized):
    """Return the uint8 codes data * scale + shift, the scale and the shift. They cover the calibrated range, if any."""

    coded: ClassVar[_Accepted] = {}

    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def encoding(self, *operands: Encoding) -> Encoding:
        return Encoding(_UINT8)

    def output_names(self) -> list[str]:
        return ["output", "scale", "shift"]

    def compute(self, data: _Operand) -> list[NDArray]:
        values, dtype = _floats(data.array), np.dtype(data.array.dtype)
        limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in (_INT8, _UINT8) else None
        low, high = limits or self.calibration() or _extremes(values)
        scale = 255 / ((high - low) or 1)
        return _with_ends(calls._quantize(values * scale - low * scale, scale=1), scale, -low * scale)


class _Twin(Quantized):
    """The quantized form of the operator `original`, whose attributes it has."""

    original: ClassVar[type[Operator]]

    def shared(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items() if name in self.original.attributes()}

    def operand_names(self) -> list[str]:
        return self.original(**self.shared()).used_inputs()

    def used_inputs(self) -> list[str]:
        absent = set(self.original.input_names()) - set(self.operand_names())
        return [
            name
            for name in self.input_names()
            if absent.isdisjoint([name, name.removeprefix("min_").removeprefix("max_")])
        ]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return self.original(**self.shared()).parameters(Spec(data.shape, FLOAT32)) | super().parameters(data)

    def result_shape(self, *operands: Spec) -> Shape:
        result = self.original(**self.shared()).infer(*(Spec(spec.shape, FLOAT32) for spec in operands))
        if not isinstance(result, Spec):
            raise InvalidValueError(f"{self.original.name} would have several outputs, expected one")
        return result.shape

    def run(self, *arrays: NDArray, **attributes: object) -> Any:
        return function(self.original)(*arrays, **self.shared() | attributes)


class _KeepsRange(_Twin):
    def compute(self, *operands: _Operand) -> list[NDArray]:
        codes = operands[-1]
        if self.original.name in ("Embedding", "Flatten"):
            result = self.run(*(each.array for each in operands)).astype(codes.array.dtype)
        else:
            result = calls._quantize(
                self.run(calls._dequantize(codes.array, scale=1)), scale=1, dtype=codes.array.dtype
            )
        return _with_ends(result, codes.low, codes.high)


class _Activation(_KeepsRange):
    def result_shape(self, *operands: Spec) -> Shape:
        if (act_type := self.shared()["act_type"]) != "relu":
            raise InvalidValueError(f"act_type is {act_type!r}, expected 'relu'")
        return operands[0].shape


class _Layer(_Twin):
    coded: ClassVar[_Accepted] = {"data": (_INT8, _UINT8), "weight": (_INT8,), "bias": (_INT8,)}

    def encoding(self, *operands: Encoding) -> Encoding:
        return Encoding(_INT32)

    def compute(self, data: _Operand, weight: _Operand, bias: _Operand | None = None) -> Any:
        layer, step = getattr(calls, f"_int8_{self.original.name}"), data.encoding.step * weight.encoding.step
        if self.gives_floats():
            return layer(data.array, weight.array, bias and bias.values(), scale=step, **self.shared())
        sums = layer(data.array, weight.array, dtype=_INT32, **self.shared() | {"no_bias": True})
        if self.original.name == "Convolution":
            # MXNet adds the codes of the bias as they are, and states the range as if the data were int8.
            data_step = data.peak / 127
            shifts = bias and bias.array.reshape(-1, *[1] * (sums.ndim - 2))
        else:
            data_step = data.encoding.step * data.encoding.gain
            shifts = bias and calls.clip(bias.values() / step, a_min=-(2.0**30), a_max=2.0**30)
        peak = data_step * weight.peak / 127 * _PEAK_CODES[_INT32]
        return _with_ends(sums if shifts is None else calls.broadcast_add(sums, shifts.astype(_INT32)), -peak, peak)


class _BatchNorm(_Twin):
    auxiliary = ("moving_mean", "moving_var")

    def encoding(self, *operands: Encoding) -> Encoding:
        return self.calibrated(_INT8)

    def compute(self, data: _Operand, *parameters: _Operand) -> list[NDArray]:
        values = self.run(data.values(), *(_floats(each.array) for each in parameters), use_global_stats=True)
        return _encoded(values, _INT8, *(self.calibration() or _extremes(values)))


class _Recurrent(_Twin):
    """What stands in the place of its data's range is a scale and a shift."""

    def output_names(self) -> list[str]:
        return self.original(**self.shared()).output_names()

    def infer(self, *given: Spec | None) -> Spec | list[Spec]:
        operands = (Spec(spec.shape, FLOAT32) for spec in self.checked_operands(given))
        results: Spec | list[Spec] = self.original(**self.shared()).infer(*operands)
        return results

    def gives_floats(self) -> bool:
        return True

    def compute(self, data: _Operand, *others: _Operand) -> Any:
        codes, scale, shift = data
        if not scale:
            raise InvalidValueError("data_scale is 0, expected a number that codes can be divided by")
        return self.run((_floats(codes) - shift) / scale, *(_floats(each.array) for each in others))


class _Sum(_Twin):
    coded: ClassVar[_Accepted] = {"lhs": (_INT8, _UINT8), "rhs": (_INT8, _UINT8)}

    def encoding(self, *operands: Encoding) -> Encoding:
        is_unsigned = all(operand.dtype == _UINT8 for operand in operands)
        return self.calibrated(_UINT8 if is_unsigned else _INT8) if self.calibration() else Encoding(_INT32)

    def compute(self, lhs: _Operand, rhs: _Operand) -> list[NDArray]:
        dtype, ends = self.encoding(lhs.encoding, rhs.encoding).dtype, self.calibration() or (0, lhs.peak + rhs.peak)
        return _encoded(lhs.values() + rhs.values(), dtype, *ends)


class _Product(_Twin):
    coded: ClassVar[_Accepted] = _Sum.coded

    def encoding(self, *operands: Encoding) -> Encoding:
        return self.calibrated(_INT8) if self.calibration() else Encoding(_INT32)

    def compute(self, lhs: _Operand, rhs: _Operand) -> Any:
        if self.gives_floats():
            return lhs.values() * rhs.values()
        if ends := self.calibration():
            step = self.encoding().step
            return _encoded(calls.trunc(lhs.values() * rhs.values() / step) * step, _INT8, *ends)  # As MXNet rounds.
        peak = math.prod(each.encoding.step * each.encoding.gain for each in (lhs, rhs)) * _PEAK_CODES[_INT32]
        return _with_ends(lhs.array.astype(_INT32) * rhs.array.astype(_INT32), -peak, peak)


class _Concat(_Twin):
    def operand_names(self) -> list[str]:
        if not 0 < (count := self.shared().get("num_args") or 0) <= 100_000:
            raise InvalidValueError(f"num_args is {count}, expected the number of arrays to join")
        return ["data"] * count

    def used_inputs(self) -> list[str]:
        return []

    def encoding(self, *operands: Encoding) -> Encoding:
        peaks = [operand.peak for operand in operands if operand.peak is not None]
        dtype = _UINT8 if all(operand.dtype == _UINT8 for operand in operands) else _INT8
        return Encoding(dtype, _peak(*peaks) if len(peaks) == len(operands) else None)

    def compute(self, *operands: _Operand) -> list[NDArray]:
        joint = self.encoding(*(each.encoding for each in operands))
        low, high = np.min([0, *(each.low for each in operands)]), np.max([0, *(each.high for each in operands)])
        parts = (
            each.array if each.encoding == joint else _encoded(each.values(), joint.dtype, low, high)[0]
            for each in operands
        )
        return _with_ends(self.run(*parts), low, high)


def _twin(name: str, base: type[_Twin], of: str, inputs: str, doc: str, *extra: str, **members: object) -> None:
    """Define a quantized form. `extra` are the attributes that it has beyond the original's."""
    original = find_operator(of)
    attributes: dict[str, tuple[Any, Any]] = {**original.attributes(), **{key: _EXTRA[key] for key in extra}}
    members |= {key: default for key, (_, default) in attributes.items() if default is not REQUIRED}
    members["__annotations__"] = {key: annotation for key, (annotation, _) in attributes.items()}
    define(base, f"_contrib_quantized_{name}", inputs.split(), doc, (), original=original, **members)


_CALIBRATION = ("min_calib_range", "max_calib_range")
_EXTRA = {
    **dict.fromkeys(_CALIBRATION, (float | None, None)),
    **dict.fromkeys(["enable_float_output", "quantized"], (bool, False)),
}
_ONE, _TWO = "data min_data max_data", "lhs rhs lhs_min lhs_max rhs_min rhs_max"
_WEIGHTED = "data weight bias? min_data? max_data? min_weight? max_weight? min_bias? max_bias?"

_twin("act", _Activation, "Activation", _ONE, "Apply relu to codes, and return them with their range.")
_twin("flatten", _KeepsRange, "Flatten", _ONE, "Flatten codes, and return them with their range.")
_twin("pooling", _KeepsRange, "Pooling", _ONE, "Pool codes, and return them with their range.")
_twin(
    "embedding",
    _KeepsRange,
    "Embedding",
    "data weight min_weight max_weight",
    "Look up rows of int8 codes, and return them with their range.",
    coded={"weight": (_INT8,)},
)
_twin("conv", _Layer, "Convolution", _WEIGHTED, "Convolve codes, and return the int32 sums with their range.")
_twin(
    "fully_connected",
    _Layer,
    "FullyConnected",
    _WEIGHTED,
    "Multiply codes by weights, and return the int32 sums with their range, or float32 values.",
    "enable_float_output",
)
_twin(
    "batch_norm",
    _BatchNorm,
    "BatchNorm",
    "data gamma beta moving_mean moving_var min_data max_data",
    "Normalize codes by the moving statistics, and return int8 codes with their range.",
)
_twin(
    "elemwise_add",
    _Sum,
    "elemwise_add",
    _TWO,
    "Add codes, and return codes with their range. They have 8 bits if it is calibrated, and otherwise 32.",
    *_CALIBRATION,
)
_twin(
    "elemwise_mul",
    _Product,
    "elemwise_mul",
    _TWO,
    "Multiply codes, and return float32 values, or codes with their range: int8 if it is calibrated, or else int32.",
    *_CALIBRATION,
    "enable_float_output",
)
_twin("concat", _Concat, "Concat", "*data", "Join `num_args` arrays of codes, whose ranges follow them, in one range.")
_twin(
    "rnn",
    _Recurrent,
    "RNN",
    "data parameters state state_cell data_scale data_shift",
    "Run an LSTM on the codes that `quantize_asym` gives, in float32.",
    "quantized",
)
