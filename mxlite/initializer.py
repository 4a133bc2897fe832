"""First values for parameters, as in MXNet's `mx.init`."""

import itertools
import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._ops.headroom import at_least_float32
from mxlite._support.by_name import Registry
from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, UnsupportedError, check_choice
from mxlite.nd import NDArray
from mxlite.nd._named_files import without_kind

__all__ = [
    "Bilinear",
    "Constant",
    "FusedRNN",
    "InitDesc",
    "Initializer",
    "LSTMBias",
    "Load",
    "MSRAPrelu",
    "Mixed",
    "Normal",
    "One",
    "Orthogonal",
    "Uniform",
    "Xavier",
    "Zero",
    "alias",
    "create",
    "register",
]

# The method that fills a parameter, by the pattern of its name. The first match counts.
_METHODS = {
    ".*weight": "_init_weight",
    ".*bias": "_init_bias",
    ".*gamma": "_init_gamma",
    ".*beta": "_init_beta",
    ".*(min|moving_mean|moving_inv_var|moving_avg)": "_init_zero",
    ".*(max|moving_var)": "_init_one",
}
# A name that is a plain string has no attributes to say what it wants, so more names have a meaning.
_METHODS_FOR_STRINGS = {
    "upsampling.*": "_init_bilinear",
    "stn_loc.*weight": "_init_zero",
    "stn_loc.*bias": "_init_loc_bias",
    **_METHODS,
}


class InitDesc(str):
    """A parameter's name, with its symbol's attributes and the initializer of the whole model."""

    attrs: Mapping[str, Any]
    global_init: "Initializer | None"

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: "Initializer | None" = None
    ) -> "InitDesc":
        self = super().__new__(cls, name)
        self.attrs, self.global_init = attrs or {}, global_init
        return self


def _check_axes(initializer: str, name: str, arr: NDArray, least: int) -> None:
    if arr.ndim < least:
        raise InvalidValueError(f"{initializer} cannot fill {name} of shape {arr.shape}, expected {least} axes or more")


def _as_json(value: Any) -> Any:
    if isinstance(value, NDArray | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    raise InvalidTypeError(f"an initializer's argument {value!r:.100} cannot be written as JSON")


class Initializer:
    """Fills a parameter according to the end of its name. A subclass overrides `_init_weight`, and perhaps others.

    `kwargs` are the subclass's own arguments, from which `create(self.dumps())` makes it again.
    """

    _verbose = False
    _print_func: Callable[[NDArray], object] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], object] | None = None
    ) -> "Initializer":
        """Log `print_func` of each filled array, by default its root mean square."""
        self._verbose = verbose
        self._print_func = print_func or (lambda arr: (nd.norm(at_least_float32(arr)) / math.sqrt(arr.size)).asscalar())
        return self

    def dumps(self) -> str:
        """Return the JSON text from which `create` makes an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_as_json)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr`. An initializer in the attribute `__init__` of `desc` takes precedence, whatever the name."""
        if not isinstance(desc, str):
            raise InvalidTypeError(f"the parameter's name is {desc!r:.100}, expected a string or an InitDesc")
        if not hasattr(arr, "asnumpy"):
            raise InvalidTypeError(f"the array for {desc} is of type {type(arr).__name__}, expected an NDArray")
        methods, own = _METHODS_FOR_STRINGS, None
        if isinstance(desc, InitDesc):
            methods, own = _METHODS, desc.attrs.get("__init__")
            desc.global_init = desc.global_init or self
        if own:
            create(own)._init_weight(desc, arr)
            self._verbose_print(desc, own, arr)
        else:
            method = next((methods[pattern] for pattern in methods if re.fullmatch(pattern, desc)), "_init_default")
            getattr(self, method)(desc, arr)
            self._verbose_print(desc, method.removeprefix("_init_"), arr)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Initializer):
            return NotImplemented
        return type(self) is type(other) and self._kwargs == other._kwargs

    def __hash__(self) -> int:
        return hash(type(self))

    def _verbose_print(self, desc: str, init: object, arr: NDArray) -> None:
        if self._verbose and self._print_func:
            logging.info("Initialized %s as %s: %s", desc, init, self._print_func(arr))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise UnsupportedError(f"cannot fill {name}: {type(self).__name__} does not define _init_weight")

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise InvalidValueError(
            f"cannot tell how to fill {name}, whose name does not end in weight, bias, gamma or beta. "
            "Give it an initializer of its own, as in mx.sym.Variable(name, init=mx.init.Zero())"
        )

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[:] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[:] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        _check_axes("Bilinear", name, arr, 4)
        factor = (arr.shape[-1] + 1) // 2
        centre = 1 - (1 + factor % 2) / (2 * factor)
        rows, columns = (1 - np.abs(np.arange(extent) / factor - centre) for extent in arr.shape[-2:])
        arr[:] = np.broadcast_to(np.outer(rows, columns), arr.shape)

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        arr[:] = np.eye(2, 3).ravel()  # The affine map that changes nothing.


_registry = Registry(Initializer, "initializer")
register = _registry.register
alias = _registry.alias
create = _registry.create


@register
@alias("zeros")
class Zero(Initializer):
    """Fill weights with 0."""

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Fill weights with 1."""

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Fill weights with `value`: a number, or an array that broadcasts to their shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[:] = self.value


@register
class Uniform(Initializer):
    """Draw weights evenly from -`scale` to `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        nd.random.uniform(-self.scale, self.scale, out=arr)


@register
class Normal(Initializer):
    """Draw weights from a normal distribution about 0 with the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        nd.random.normal(0, self.sigma, out=arr)


@register
class Orthogonal(Initializer):
    """Draw a matrix with orthonormal rows or columns, times `scale`. All axes but the first count as one."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        check_choice("rand_type", rand_type, ["uniform", "normal"])
        self.rand_type = rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        rows, columns = shape = arr.shape[0], math.prod(arr.shape[1:])
        drawn = nd.random.uniform(-1, 1, shape) if self.rand_type == "uniform" else nd.random.normal(0, 1, shape)
        left, _, right = np.linalg.svd(drawn.asnumpy().astype(np.float64), full_matrices=False)
        arr[:] = self.scale * (left if rows >= columns else right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Draw weights with the bound, or the standard deviation, sqrt(`magnitude` / fan).

    The fan is the count of inputs to a unit, that of its outputs, or their mean, as `factor_type` says.
    """

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        check_choice("rnd_type", rnd_type, ["uniform", "gaussian"])
        self.rnd_type = rnd_type
        check_choice("factor_type", factor_type, ["avg", "in", "out"])
        self.factor_type = factor_type
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _check_axes(type(self).__name__, name, arr, 2)
        outputs, inputs, *window = arr.shape
        fan = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type] * math.prod(window)
        scale = math.sqrt(self.magnitude / (fan or 1))
        (Uniform if self.rnd_type == "uniform" else Normal)(scale)._init_weight(name, arr)


@register
class MSRAPrelu(Xavier):
    """Draw weights that keep the variance through rectifiers whose negative side has the given `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """Fill each filter with the one that makes a deconvolution interpolate bilinearly."""

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """Fill an LSTM's bias with 0, but its second quarter, the forget gate's, with `forget_bias`."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = len(arr) // 4
        arr[:] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


_GATES = {"rnn_relu": [""], "rnn_tanh": [""], "lstm": ["_i", "_f", "_c", "_o"], "gru": ["_r", "_z", "_o"]}


@register
class FusedRNN(Initializer):
    """Fill the `RNN` operator's flat parameters gate by gate, with `init` or else the whole model's initializer."""

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        super().__init__(
            init=self._init and self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=mode,
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )
        self._hidden, self._layers, self._forget_bias = num_hidden, num_layers, forget_bias
        check_choice("mode", mode, list(_GATES))
        self._gates = _GATES[mode]
        self._directions = "lr" if bidirectional else "l"

    def _parts(self, features: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield the name and shape of each gate's weights and biases, in the order in which they are stored."""
        order = ["weight", "bias"], range(self._layers), self._directions, ["i2h", "h2h"], self._gates
        for kind, layer, direction, source, gate in itertools.product(*order):
            inputs = self._hidden if source == "h2h" else self._hidden * len(self._directions) if layer else features
            shape = (self._hidden, inputs) if kind == "weight" else (self._hidden,)
            yield f"{direction}{layer}_{source}{gate}_{kind}", shape

    def _init_weight(self, name: str, arr: NDArray) -> None:
        init = self._init or getattr(name, "global_init", None)
        if init is None or init is self:
            raise InvalidValueError(f"cannot fill {name}: FusedRNN has no init, and the model has none to fall back on")
        fixed = sum(math.prod(shape) for _, shape in self._parts(0))
        features, rest = divmod(arr.size - fixed, self._hidden * len(self._gates) * len(self._directions))
        if features < 1 or rest:
            raise InvalidValueError(f"{name} has {arr.size} values, which fits no RNN with {self._kwargs}")
        flat, offset = arr.reshape(-1), 0
        for part, shape in self._parts(features):
            view = flat[offset : offset + math.prod(shape)].reshape(shape)
            offset += view.size
            if part.endswith("_f_bias"):
                view[:] = self._forget_bias
            else:
                init(InitDesc(part, global_init=getattr(name, "global_init", None)), view)


class Load:
    """Copy parameters by name from a file or a dict, and fill the others with `default_init`."""

    def __init__(
        self,
        param: PathLike | Mapping[str, NDArray],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = param if isinstance(param, Mapping) else nd.load(param)
        if not isinstance(arrays, Mapping):
            raise FailedCheckError(f"{param} holds a list of arrays, expected arrays with names")
        self.param = {without_kind(name): array for name, array in arrays.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            if self.param[name].shape != arr.shape:
                raise FailedCheckError(f"the loaded {name} has shape {self.param[name].shape}, expected {arr.shape}")
            arr[:] = self.param[name]
        elif self.default_init is None:
            raise FailedCheckError(f"{name} is not among the loaded parameters, and there is no default_init")
        else:
            self.default_init(name, arr)
        if self.verbose:
            logging.info("Initialized %s by %s", name, "loading" if name in self.param else "default")


class Mixed:
    """Fill each parameter with the initializer of the first regular expression that matches the start of its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Callable[[str, NDArray], None]]) -> None:
        if len(patterns) != len(initializers):
            raise FailedCheckError(f"there are {len(patterns)} patterns but {len(initializers)} initializers")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        for pattern, init in self.map:
            if pattern.match(name):
                return init(name, arr)
        raise InvalidValueError(f"{name} matches no pattern. End the patterns with '.*' to give a default")
