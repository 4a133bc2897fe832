"""Time an encoder in `@`, `.T` and `+` beside one in npx's layers: `python -m tests.benchmarks.np_encoder`."""

import argparse
import time

import numpy

from mxlite import np, npx
from tests.benchmarks.networks import NETWORKS, sample_inputs
from tests.benchmarks.networks.builder import Builder, random_weights
from tests.benchmarks.race import TOLERANCE, positive


class PlainLayers:
    parameter = staticmethod(np.array)

    def dense(self, weight, bias):
        return lambda x: x @ weight.T + bias

    def layer_norm(self, gamma, beta, eps):
        return lambda x: npx.layer_norm(x, gamma, beta, eps=eps)

    def add(self, x, shortcut):
        return x + shortcut

    def gelu(self, x):
        return npx.leaky_relu(x, act_type="gelu")

    def attention(self, query, key, value, mask, heads):
        q, k, v = (x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3) for x in (query, key, value))
        attended = npx.softmax(q @ k.transpose(0, 1, 3, 2) / q.shape[-1] ** 0.5 + mask) @ v
        return attended.transpose(0, 2, 1, 3).reshape(query.shape)


class NpxLayers(PlainLayers):
    def dense(self, weight, bias):
        return lambda x: npx.fully_connected(x, weight, bias, num_hidden=len(weight), no_bias=False, flatten=False)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.np_encoder", description=__doc__)
    parser.add_argument("--tokens", type=positive, nargs="+", default=[16, 128], help="sequence lengths")
    parser.add_argument("--rounds", type=positive, default=40, help="turns for each form")
    options = parser.parse_args()
    forms = {"npx.fully_connected": NpxLayers(), "x @ w.T + b": PlainLayers()}
    encoders = {name: NETWORKS["minilm"].define(Builder(layers, random_weights())) for name, layers in forms.items()}
    for length in options.tokens:
        inputs = [np.array(values) for values in sample_inputs("minilm", length)]
        expected, found = (encode(*inputs).asnumpy() for encode in encoders.values())
        numpy.testing.assert_allclose(found, expected, atol=TOLERANCE * abs(expected).max())
        times = {name: [] for name in encoders}
        for _ in range(options.rounds):
            for name, encode in encoders.items():
                start = time.perf_counter()
                encode(*inputs).wait_to_read()
                times[name].append(time.perf_counter() - start)
        medians = {name: numpy.median(each) for name, each in times.items()}
        for name, median in medians.items():
            print(f"{length:>4} tokens  {name:<20}{median * 1e3:8.2f} ms{median / medians['npx.fully_connected']:8.3f}")


if __name__ == "__main__":
    main()
