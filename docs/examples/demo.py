"""Run a small network eagerly: see which kernel serves each call, then time and compare the backends."""

import math
import sys
import time
import timeit

import numpy as np

import mxlite as mx
from mxlite import nd

TOLERANCE = 2e-4  # Of the largest value.


def random_weight(*shape: int) -> nd.NDArray:
    return nd.random.normal(scale=math.sqrt(2 / math.prod(shape[1:])), shape=shape)


mx.random.seed(0)
images = nd.random.normal(shape=(4, 3, 64, 64))
stem, body, classifier = random_weight(32, 3, 3, 3), random_weight(32, 32, 3, 3), random_weight(10, 32)
gamma, beta, mean, variance = (nd.random.uniform(0.5, 1.5, shape=32) for _ in range(4))


def network() -> nd.NDArray:
    x = nd.Convolution(images, stem, kernel=(3, 3), pad=(1, 1), num_filter=32, no_bias=True)
    x = nd.Activation(x, act_type="relu")
    x = nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    y = nd.Convolution(x, body, kernel=(3, 3), pad=(1, 1), num_filter=32, no_bias=True)
    y = nd.BatchNorm(y, gamma, beta, mean, variance, fix_gamma=False)
    x = nd.Activation(y + x, act_type="relu")
    x = nd.Pooling(x, global_pool=True, pool_type="avg")
    return nd.softmax(nd.FullyConnected(x, classifier, num_hidden=10, no_bias=True))


def show_kernels() -> None:
    network().wait_to_read()  # The first run builds plans and packs weights; later ones replay them.
    with mx.profile() as profile:
        network()
    print("Which kernel ran each operator, and where the layout changed (+ joins calls that were fused):\n")
    row = "  {:<54}{:<9}{:<21}{}".format
    print(row("operator", "backend", "kernel", "layout"))
    for event in profile.events:
        before, after = event.inputs[0].layout_name, event.outputs[0].layout_name
        layout = before if before == after else f"{before} -> {after}"
        reorders = f" (reorders: {event.reorders})" if event.reorders else ""
        print(row(event.title, event.backend, event.kernel, layout + reorders))


def compare_backends() -> None:
    with mx.backend("numpy"):
        expected = network().asnumpy()
    print(f"\nThe same code on each backend (threads: {mx.get_num_threads()}):\n")
    for backend in mx.available_backends():
        with mx.backend(backend):
            difference = np.abs(network().asnumpy() - expected).max() / expected.max()
            time.sleep(0.2)  # Lets the last backend's threads stop spinning.
            seconds = min(timeit.repeat(lambda: network().asnumpy(), number=1, repeat=30))
        print(f"  {backend:<8}{seconds * 1e3:7.2f} ms   differs from the NumPy reference by {difference:.0e}")
        if not difference <= TOLERANCE:
            sys.exit(f"{backend} disagrees with the reference")
    print("\nAll backends agree.")


if __name__ == "__main__":
    show_kernels()
    compare_backends()
