"""Measure request threads that share one model: `python -m tests.benchmarks.serving`.

The numbers of threads take turns. It prints the requests a second of the first, and each other's multiple of that in
the same round, as medians. Then it prints the processor time that the process uses while those threads, and so their
workers, wait for more.
"""

import argparse
import itertools
import os
import statistics
import tempfile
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


def block_request(net, values):
    return lambda: net(nd.array(values)).asnumpy()


def onnx_request(net, values):
    with tempfile.TemporaryDirectory() as folder:
        stem = os.path.join(folder, "net")
        net.export(stem)
        files = f"{stem}-symbol.json", f"{stem}-0000.params"
        session = mx.onnx.InferenceSession(mx.onnx.export_model(*files, [values.shape], onnx_file_path=f"{stem}.onnx"))
    return lambda: session.run(None, {"data": values})


FRONT_ENDS = {"gluon": block_request, "onnx": onnx_request}


def make_request(model, front_end):
    layers, shape = model()
    net = gluon.nn.HybridSequential()
    net.add(*layers)
    net.initialize()
    net.hybridize()
    values = nd.random.normal(shape=shape).asnumpy()
    net(nd.array(values)).wait_to_read()
    request = FRONT_ENDS[front_end](net, values)
    request()
    return request


def on_threads(callers, task):
    """Return what `task` gives on each of as many new threads.

    No thread outlives its turn, as OpenMP stops spinning once a process has more of its workers than processors.
    """
    with ThreadPoolExecutor(callers) as pool:
        together = threading.Barrier(callers)
        return list(pool.map(lambda _: task(together), range(callers)))


def throughput(callers, request, seconds):
    starts = []

    def call(together):
        request()
        together.wait()
        starts.append(time.perf_counter())
        count = 0
        while time.perf_counter() < starts[0] + seconds:
            request()
            count += 1
        return count, time.perf_counter()

    counts, ends = zip(*on_threads(callers, call), strict=True)
    return sum(counts) / (max(ends) - starts[0])


def idle_share(callers, request, seconds):
    def call(together):
        request()
        together.wait()
        time.sleep(0.02)  # Workers stay awake for a moment after a kernel.
        start = time.process_time()
        time.sleep(seconds)
        used = time.process_time() - start
        together.wait()
        return used / seconds

    return min(on_threads(callers, call))


def measure(model, front_end, options):
    with ThreadPoolExecutor(1) as loader:
        request = loader.submit(make_request, model, front_end).result()
    rounds = [[throughput(each, request, options.seconds) for each in options.callers] for _ in range(options.rounds)]
    yield f"{options.callers[0]}: {statistics.median(rates[0] for rates in rounds):,.0f}/s"
    for place, callers in list(enumerate(options.callers))[1:]:
        yield f"{callers}: {statistics.median(rates[place] / rates[0] for rates in rounds):.2f}"
    yield f"idle: {idle_share(max(options.callers), request, options.seconds):.2%} of a core"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=positive, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--backends", nargs="+", choices=mx.available_backends(), default=["auto"])
    parser.add_argument("--front-ends", nargs="+", choices=FRONT_ENDS, default=["gluon"])
    parser.add_argument("--rounds", type=positive, default=11)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    options = parser.parse_args()
    models = perceptron, convolutional
    for backend, front_end, model in itertools.product(options.backends, options.front_ends, models):
        mx.set_backend(backend)
        print(backend, front_end, model.__name__, *measure(model, front_end, options), sep="  ", flush=True)


if __name__ == "__main__":
    main()
