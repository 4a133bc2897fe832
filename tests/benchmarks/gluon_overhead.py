"""Time Gluon's `resnet50_v1` against the same network in bare calls: `python -m tests.benchmarks.gluon_overhead`."""

import copy
import time

import numpy as np

import mxlite as mx
from mxlite import nd
from mxlite.gluon.model_zoo import vision
from tests.benchmarks.networks import images
from tests.benchmarks.networks.builder import sequence


def in_bare_calls(net):
    """Return the network as plain functions, on copies of its weights, which it lists in the order of their use."""
    weights = (param.data().copy() for param in net.collect_params().values())

    def layer(stride=1, has_bias=False):
        weight, bias = next(weights), next(weights) if has_bias else None
        gamma, beta, mean, variance = (next(weights) for _ in range(4))
        filters, _, *kernel = weight.shape
        window = {"kernel": tuple(kernel), "stride": (stride,) * 2, "pad": (kernel[0] // 2,) * 2}

        def run(x):
            y = nd.Convolution(x, weight, bias, num_filter=filters, no_bias=not has_bias, **window)
            return nd.BatchNorm(y, gamma, beta, mean, variance, eps=1e-5, fix_gamma=False)

        return run

    def relu(x):
        return nd.Activation(x, "relu")

    def block(stride, is_first):
        body = sequence(layer(stride, True), relu, layer(), relu, layer(1, True))
        shortcut = layer(stride) if is_first else sequence()
        return lambda x: relu(body(x) + shortcut(x))

    layers = [layer(2), relu, lambda x: nd.Pooling(x, (3, 3), "max", stride=(2, 2), pad=(1, 1))]
    for stage, depth in enumerate((3, 4, 6, 3)):
        layers += [block(2 if stage and not index else 1, not index) for index in range(depth)]
    weight, bias = weights
    return sequence(
        *layers,
        lambda x: nd.Pooling(x, pool_type="avg", global_pool=True),
        lambda x: nd.FullyConnected(x, weight, bias, 1000),
    )


def main():
    eager, x = vision.resnet50_v1(), nd.array(*images(1, 224))
    eager.initialize(mx.init.Xavier())
    expected = eager(x).asnumpy()
    hybridized = copy.deepcopy(eager)
    hybridized.hybridize()
    forms = {"bare nd calls": in_bare_calls(eager), "Gluon": eager, "Gluon, hybridized": hybridized}
    times = {name: [] for name in forms}
    for _ in range(40):
        for name, form in forms.items():
            np.testing.assert_allclose(form(x).asnumpy(), expected, atol=1e-4 * abs(expected).max())
            for _ in range(3):
                start = time.perf_counter()
                form(x).wait_to_read()
                times[name].append(time.perf_counter() - start)
    for name, found in times.items():
        print(f"{name:<20}{np.median(found) * 1e3:8.2f} ms{np.median(found) / np.median(times['bare nd calls']):8.3f}")


if __name__ == "__main__":
    main()
