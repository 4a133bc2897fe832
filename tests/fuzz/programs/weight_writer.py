"""Programs that run the same small or int8 weights on inputs of several sizes, so that plans meet new shapes."""

import contextlib
import itertools

from mxlite._runtime import small
from tests.fuzz.programs.writer import UnfitError, Writer

_WIDTHS = 1, 5, 31, 32, 33, 64, 100
_ROWS = 1, 2, 3, 7, 28, 29, 61, 130


class WeightWriter(Writer):
    def write(self):
        self._emit(f"use(backend={self.pick('auto', 'auto', self._backend())!r}, threads={self.pick(1, 1, 3, 8)})")
        self._random.seed(self._seed)
        self._room = max(_WIDTHS) * max(_ROWS)
        self.pick(self._network, self._network, self._int8_convolutions)()
        return self

    def _network(self):
        widths = [self.pick(*_WIDTHS) for _ in range(self.pick(2, 3, 4))]
        layers = [self._layer(depth, width) for depth, width in itertools.pairwise(widths)]
        for _ in range(4):
            result = self._input((self.pick(*_ROWS), widths[0]), "float32")
            with contextlib.suppress(UnfitError):
                for layer in layers:
                    result = self._assign(layer.format(result))

    def _int8_convolutions(self):
        """Their sums are integers, so they must be exact."""
        channels, filters, taps = self.pick(1, 3, 4, 17, 32), self.pick(1, 5, 16, 33), self.pick(1, 3)
        weight, dtype = self._input((filters, channels, taps, taps), "int8"), self.pick("int8", "uint8")
        ends = ", ".join([f"draw(0, (1,), 'float32', {low}, {low + 1})" for low in (-2, 1)] * 2)
        window = f"kernel={(taps,) * 2}, stride={(self.pick(1, 2),) * 2}, pad={(self.pick(0, 1),) * 2}"
        for _ in range(4):
            data = self._input((self.pick(1, 2), channels, self.pick(3, 7, 12), self.pick(3, 8, 13)), dtype)
            with contextlib.suppress(UnfitError):
                arguments = f"{data}, {weight}, {ends}, {window}, num_filter={filters}, no_bias=True"
                self._assign(f"call('_contrib_quantized_conv', {arguments})")

    def _layer(self, depth, width):
        """Return an expression with a gap for its input."""
        transposes, layout = self.chance(0.5), self.pick(*sorted(small.NAMES))
        values = f"draw({self.pick(0, 1, 2)}, {(width, depth) if transposes else (depth, width)}, 'float32', -0.2, 0.2)"
        self._emit(f"{(weight := self._name())} = small({values}, {layout!r})", [weight])
        bias = self._input((width,), "float32")
        forms = [f"nd.dot({{}}, {weight}, transpose_b={transposes})"]
        forms += [f"nd.FullyConnected({{}}, {weight}, {bias}, num_hidden={width})"] * transposes
        after = self.pick("{}", "nd.relu({})", f"nd.tanh({{}} + {bias})", "nd.softmax({})", f"{{}} * {bias} - 1")
        return after.format(self.pick(*forms))
