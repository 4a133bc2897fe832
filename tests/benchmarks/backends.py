"""Time each kind of call on oneDNN and on the native kernels: `python -m tests.benchmarks.backends`.

The backends take turns, and each figure is the best of their turns. `auto` should choose the faster one.
"""

import argparse
import itertools
from collections.abc import Callable

import numpy as np

import mxlite as mx
from mxlite import nd
from tests.benchmarks.products import turn
from tests.benchmarks.race import positive

Case = Callable[[], nd.NDArray]


def array(*shape: int) -> nd.NDArray:
    values = nd.array(np.random.default_rng(0).standard_normal(shape, np.float32))
    return values.to_layout("nhwc") if len(shape) > 3 else values


def applied(function: Callable[..., nd.NDArray], *shapes: tuple[int, ...], **attributes: object) -> Case:
    arrays = [array(*shape) for shape in shapes]
    return lambda: function(*arrays, **attributes)


def block(image: tuple[int, ...], filters: int, taps: int, stride: int = 1, groups: int = 1, up: bool = False) -> Case:
    """A convolution or deconvolution, BatchNorm and relu."""
    rank, channels = len(image) - 2, image[1]
    matrix = (channels, filters // groups) if up else (filters, channels // groups)
    x, weight, ones = array(*image), array(*matrix, *[taps] * rank).to_layout("dense"), nd.ones(filters)
    window = {"kernel": (taps,) * rank, "stride": (stride,) * rank, "pad": ((taps - 1) // 2,) * rank}
    layer = nd.Deconvolution if up else nd.Convolution

    def run() -> nd.NDArray:
        y = layer(x, weight, num_filter=filters, num_group=groups, no_bias=True, **window)
        return nd.relu(nd.BatchNorm(y, ones, ones, ones, ones))

    return run


def dense(rows: int, features: int, hidden: int) -> Case:
    return applied(nd.FullyConnected, (rows, features), (hidden, features), (hidden,), num_hidden=hidden)


IMAGE = (1, 64, 56, 56)
CASES: dict[str, Callable[[], Case]] = {
    "7x7 of 3 channels": lambda: block((1, 3, 224, 224), 64, 7, stride=2),
    "3x3 at 56": lambda: block(IMAGE, 64, 3),
    "3x3 at 7": lambda: block((1, 512, 7, 7), 512, 3),
    "3x3, stride 2": lambda: block((1, 128, 56, 56), 128, 3, stride=2),
    "3x3 to 3 channels": lambda: block(IMAGE, 3, 3),
    "3x3 in 4 groups": lambda: block((1, 128, 28, 28), 128, 3, groups=4),
    "3x3 in 32 groups": lambda: block((1, 128, 56, 56), 128, 3, groups=32),
    "1x1 at 56": lambda: block(IMAGE, 256, 1),
    "1x1 at 7": lambda: block((1, 2048, 7, 7), 512, 1),
    "depthwise 3x3": lambda: block((1, 144, 56, 56), 144, 3, groups=144),
    "depthwise 7x7": lambda: block((1, 192, 28, 28), 192, 7, groups=192),
    "depthwise, two filters each": lambda: block(IMAGE, 128, 3, groups=64),
    "1-d convolution": lambda: block((1, 128, 1000), 128, 5),
    "3-d convolution": lambda: block((1, 32, 8, 28, 28), 32, 3),
    "deconvolution 2x2": lambda: block((1, 128, 28, 28), 64, 2, stride=2, up=True),
    "deconvolution 4x4": lambda: block((1, 128, 28, 28), 64, 4, stride=2, up=True),
    "deconvolution to 3 channels": lambda: block(IMAGE, 3, 4, stride=2, up=True),
    "depthwise deconvolution": lambda: block((1, 64, 28, 28), 64, 4, stride=2, groups=64, up=True),
    "layer of 1 row": lambda: dense(1, 2048, 1000),
    "layer of 16 rows": lambda: dense(16, 384, 1536),
    "layer of 128 rows": lambda: dense(128, 384, 1536),
    "dot": lambda: applied(nd.dot, (512, 512), (512, 512)),
    "batch_dot": lambda: applied(nd.batch_dot, (12, 128, 32), (12, 128, 32), transpose_b=True),
    "max pooling": lambda: applied(nd.Pooling, (1, 64, 112, 112), kernel=(3, 3), stride=(2, 2)),
    "average pooling": lambda: applied(nd.Pooling, (1, 192, 28, 28), kernel=(3, 3), pad=(1, 1), pool_type="avg"),
    "global pooling": lambda: applied(nd.Pooling, (1, 2048, 7, 7), global_pool=True, pool_type="avg"),
    "LayerNorm": lambda: applied(nd.LayerNorm, (512, 384), (384,), (384,)),
    "LRN": lambda: applied(nd.LRN, IMAGE, nsize=5),
    "softmax": lambda: applied(nd.softmax, (1536, 128)),
    "tanh": lambda: applied(nd.tanh, IMAGE),
    "add": lambda: applied(nd.elemwise_add, IMAGE, IMAGE),
    "concat": lambda: applied(nd.concat, IMAGE, IMAGE),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=4)
    parser.add_argument("--turn", type=positive, default=10, help="in milliseconds")
    options = parser.parse_args(arguments)
    mx.set_num_threads(options.threads)
    print(f"| Call | Native, us | oneDNN | Of native | `auto` takes |\n{'|---' * 5}|")
    for name in (name for name in CASES if options.only in name):
        case, best = CASES[name](), {"loops": np.inf, "onednn": np.inf}

        def run(case: Case = case) -> None:
            case().wait_to_read()

        with mx.precision(options.precision):
            for _, backend in itertools.product(range(options.rounds), best):
                with mx.backend(backend):
                    best[backend] = min(best[backend], turn(run, options.turn / 1e3))
            with mx.backend("auto"), mx.profile() as profile:
                run()
        native, onednn = (seconds * 1e6 for seconds in best.values())
        print(f"| {name} | {native:.0f} | {onednn:.0f} | {onednn / native:.2f} | {profile.events[0].backend} |")


if __name__ == "__main__":
    main()
