"""Time MiniLM in several `np` spellings beside the race's `nd` version: `python -m tests.benchmarks.np_encoder`."""

import argparse
import math
import time

import numpy

import mxlite
from mxlite import np, npx
from tests.benchmarks.nd_layers import nd_network
from tests.benchmarks.networks import NETWORKS, sample_inputs
from tests.benchmarks.networks.builder import Builder, random_weights
from tests.benchmarks.race import TOLERANCE, positive
from tests.benchmarks.runner import count_fallbacks, print_profile, wait_until_idle


class WrittenOutLayers:
    """Layers in nothing but NumPy's functions, from the module `np`. GELU is spelled with tanh."""

    def __init__(self, np):
        self.np = np
        self.parameter = np.array

    def dense(self, weight, bias):
        return lambda x: x @ weight.T + bias

    def layer_norm(self, gamma, beta, eps):
        def normalize(x):
            centred = x - x.mean(axis=-1, keepdims=True)
            variance = (centred**2).mean(axis=-1, keepdims=True)
            return centred / self.np.sqrt(variance + eps) * gamma + beta

        return normalize

    def add(self, x, shortcut):
        return x + shortcut

    def gelu(self, x):
        return 0.5 * x * (1 + self.np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    def softmax(self, x):
        weights = self.np.exp(x - x.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def attention(self, query, key, value, mask, heads):
        q, k, v = (x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3) for x in (query, key, value))
        attended = self.softmax(q @ k.transpose(0, 1, 3, 2) / q.shape[-1] ** 0.5 + mask) @ v
        return attended.transpose(0, 2, 1, 3).reshape(query.shape)


class ErfLayers(WrittenOutLayers):
    def gelu(self, x):
        return 0.5 * x * (1 + npx.erf(x / math.sqrt(2)))


class NpxFunctions(WrittenOutLayers):
    def layer_norm(self, gamma, beta, eps):
        return lambda x: npx.layer_norm(x, gamma, beta, eps=eps)

    def gelu(self, x):
        return npx.leaky_relu(x, act_type="gelu")

    def softmax(self, x):
        return npx.softmax(x)


class NpxLayers(NpxFunctions):
    def dense(self, weight, bias):
        return lambda x: npx.fully_connected(x, weight, bias, num_hidden=len(weight), no_bias=False, flatten=False)


FORMS = {
    "npx's layers": NpxLayers,
    "npx, with x @ w.T + b": NpxFunctions,
    "written out, with erf": ErfLayers,
    "written out, with tanh": WrittenOutLayers,
}


def encoder(layers):
    """Return MiniLM as a function from NumPy arrays to a NumPy array."""
    forward = NETWORKS["minilm"].define(Builder(layers, random_weights()))
    return lambda *inputs: numpy.asarray(forward(*map(layers.np.array, inputs)))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.np_encoder", description=__doc__)
    parser.add_argument("--tokens", type=positive, nargs="+", default=[16, 128], help="sequence lengths")
    parser.add_argument("--rounds", type=positive, default=40, help="turns for each form")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--profile", action="store_true", help="also print the profile of each form's warm pass")
    options = parser.parse_args()
    mxlite.set_num_threads(options.threads)
    encoders = {"nd": nd_network("minilm")} | {name: encoder(layers(np)) for name, layers in FORMS.items()}
    # The tanh spelling only approximates nd's GELU, so NumPy judges it.
    judges = {"written out, with tanh": encoder(WrittenOutLayers(numpy))}
    for length in options.tokens:
        inputs = sample_inputs("minilm", length)
        for name, encode in encoders.items():
            expected = judges.get(name, encoders["nd"])(*inputs)
            numpy.testing.assert_allclose(encode(*inputs), expected, atol=TOLERANCE * abs(expected).max(), err_msg=name)
        wait_until_idle()
        times = {name: [] for name in encoders}
        for _ in range(options.rounds):
            for name, encode in encoders.items():
                start = time.perf_counter()
                encode(*inputs)
                times[name].append(time.perf_counter() - start)
        print(f"{f'{length} tokens':<26}{'median ms':>10}{'over nd':>10}{'fallbacks':>11}")
        for name, encode in encoders.items():
            median, fallbacks = numpy.median(times[name]), count_fallbacks(encode, inputs)
            print(f"  {name:<24}{median * 1e3:10.2f}{median / numpy.median(times['nd']):10.3f}{fallbacks:11}")
            if options.profile:
                print_profile(encode, inputs)


if __name__ == "__main__":
    main()
