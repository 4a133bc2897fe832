"""Time single layers in int8 over float32, on each microkernel: `python -m tests.benchmarks.int8_layers`.

The rule that keeps a layer in float32 is the same on every CPU, so it must hold for the least of them.
"""

import time

import numpy as np

import mxlite as mx
from mxlite import _core, nd
from tests.backends.machine import ISAS, machine

# Channels, filters, the filters' side, and the image's side. A side of 0 is that many rows of a dense layer.
LAYERS = [
    *[(3, 64, 7, 112), (32, 512, 3, 28), (128, 128, 3, 28), (256, 256, 3, 14), (512, 512, 3, 7)],
    *[(32, 512, 1, 28), (512, 32, 1, 28), (64, 256, 1, 56), (1024, 256, 1, 14)],
    *[(128, 128, 0, 1), (128, 128, 0, 256), (384, 384, 0, 128), (2048, 1000, 0, 1)],
]


def layer(channels, filters, side, extent):
    rng = np.random.default_rng(0)
    if side == 0:
        data, weight = (nd.array(rng.standard_normal((rows, channels))) for rows in (extent, filters))
        return lambda: nd.FullyConnected(data, weight, num_hidden=filters, no_bias=True)
    data = nd.array(rng.standard_normal((1, channels, extent, extent))).to_layout("nhwc")
    weight = nd.array(rng.standard_normal((filters, channels, side, side)))
    window = {"kernel": (side, side), "pad": (side // 2, side // 2)}
    return lambda: nd.Convolution(data, weight, num_filter=filters, no_bias=True, **window)


def share(call, rounds=20):
    best = {}
    for precision in ["float32", "int8"] * 2:
        with mx.precision(precision):
            for _ in range(rounds):
                start = time.perf_counter()
                call().wait_to_read()
                best[precision] = min(best.get(precision, np.inf), time.perf_counter() - start)
    return best["int8"] / best["float32"]


def main():
    calls = [layer(*shape) for shape in LAYERS]
    columns = {}
    for isa in ISAS:
        for extended in (False, True):
            _core.allow_extensions(extended)
            with machine(isa, 2):
                if (name := _core.products.microkernel("int8")) not in columns:
                    columns[name] = list(map(share, calls))
    print(f"{'':24}", *(f"{name:>12}" for name in columns))
    for shape, *shares in zip(LAYERS, *columns.values(), strict=True):
        print(f"{shape!s:24}", *(f"{each:12.2f}" for each in shares))


if __name__ == "__main__":
    main()
