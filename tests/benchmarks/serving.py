"""Measure request threads that share one model: `python -m tests.benchmarks.serving`.

It prints requests a second for each number of threads, as the median of rounds in which they take turns. Then it prints
the processor time that the process uses while those threads, and so their workers, wait for more.
"""

import argparse
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mxlite as mx
from mxlite import gluon, nd
from tests.benchmarks.race import positive


def perceptron():
    return [gluon.nn.Dense(width, activation="relu") for width in (512, 512, 512, 10)], (16, 512)


def convolutional():
    layers = [gluon.nn.Conv2D(64, 3, strides, padding=1, activation="relu") for strides in (2, 1, 2, 1, 1)]
    return [*layers, gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(10)], (1, 3, 112, 112)


def make_request(model):
    layers, shape = model()
    net = gluon.nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize()
    values = nd.random.normal(shape=shape).asnumpy()
    net(nd.array(values)).wait_to_read()
    return lambda: net(nd.array(values)).asnumpy()


def throughput(pool, callers, request, seconds):
    together = threading.Barrier(callers)

    def call(_):
        together.wait()
        count = 0
        while time.perf_counter() < start + seconds:
            request()
            count += 1
        return count

    start = time.perf_counter()
    return sum(pool.map(call, range(callers))) / (time.perf_counter() - start)


def idle_share(seconds):
    time.sleep(0.02)  # Workers stay awake for a moment after a kernel.
    start = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - start) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=positive, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--backends", nargs="+", choices=mx.available_backends(), default=["auto"])
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    options = parser.parse_args()
    pools = {callers: ThreadPoolExecutor(callers) for callers in options.callers}
    for backend in options.backends:
        mx.set_backend(backend)
        for model in perceptron, convolutional:
            request, rates = make_request(model), {callers: [] for callers in pools}
            for _ in range(options.rounds):
                for callers, pool in pools.items():
                    rates[callers].append(throughput(pool, callers, request, options.seconds))
            cells = [f"{callers}: {statistics.median(each):,.0f}/s" for callers, each in rates.items()]
            print(backend, model.__name__, *cells, f"idle: {idle_share(options.seconds):.2%} of a core", sep="  ")


if __name__ == "__main__":
    main()
