"""Does memory level off, and do costs grow with the work? `python -m tests.benchmarks.scaling [NAME ...]`

Each measurement has a process of its own, on one thread, and counts CPU time. It needs Linux's /proc.
"""

import argparse
import gc
import itertools
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy

import mxlite as mx
from mxlite import autograd, gluon, nd, np, sym
from tests.benchmarks.race import positive

MIB = 1 << 20
FACTOR = 10
# Ten times the data no longer fits the same cache, so the bound leaves room. A square law would give 100.
MOST_GROWTH = 2.5 * FACTOR
SLACK_SECONDS, SLACK_BYTES = 0.02, 4 * MIB

WORKLOADS = {}


def workload(usual):
    """Add a function that prepares work of a size, of which `usual` is common, and returns what runs it."""

    def add(prepare):
        WORKLOADS[prepare.__name__] = prepare, usual
        return prepare

    return add


def uniform(*shape):
    return nd.array(numpy.random.default_rng(0).random(shape, numpy.float32))


@workload(1000)
def array_arithmetic(rows):
    x = uniform(rows, 1000)
    return lambda: nd.softmax(nd.tanh(x * 2 + x.mean(0)).T).sum(1).asnumpy()


@workload(1000)
def array_np(rows):
    x = uniform(rows, 1000).as_np_ndarray()
    return lambda: np.cumsum(np.where(x > 0.5, np.hypot(x, x[::-1]), 0), axis=0)[::2, [1, 5]].sum()


@workload(224)
def array_image(height):
    x, first, second = uniform(1, 3, height, 224), uniform(32, 3, 3, 3), uniform(32, 32, 3, 3)
    second.attach_grad()

    def run():
        with autograd.record():
            y = nd.relu(nd.Convolution(x, first, kernel=(3, 3), num_filter=32, no_bias=True))
            y = nd.Pooling(nd.Convolution(y, second, kernel=(3, 3), num_filter=32, no_bias=True), (2, 2), stride=(2, 2))
        y.backward()

    return run


@workload(20_000)
def array_sparse(rows):
    columns = (numpy.arange(rows)[:, None] % (rows // 20) + numpy.arange(20) * (rows // 20)).ravel()
    x = nd.sparse.csr_matrix((numpy.ones(rows * 20, "float32"), columns, numpy.arange(rows + 1) * 20), (rows, rows))
    weight = uniform(rows, 8)
    return lambda: nd.dot(x, nd.dot(x + x, weight), transpose_a=True)


def deep_symbol(layers):
    y = sym.var("data")
    for _ in range(layers):
        y = y + sym.tanh(sym.FullyConnected(y, num_hidden=4))
    return y


@workload(200)
def graph_symbol(layers):
    def run():
        executor = deep_symbol(layers).simple_bind(mx.cpu(), data=(2, 4))
        executor.forward(is_train=True)
        executor.backward(nd.ones((2, 4)))

    return run


@workload(200)
def graph_module(layers):
    def run():
        module = mx.mod.Module(sym.SoftmaxOutput(deep_symbol(layers), name="softmax"))
        module.fit(mx.io.NDArrayIter(nd.ones((2, 4)), nd.zeros(2), 2), num_epoch=1)

    return run


@workload(200)
def graph_gluon(layers):
    def run():
        net = gluon.nn.HybridSequential()
        for _ in range(layers):
            net.add(gluon.nn.Dense(4, "tanh"))
        net.initialize()
        net.hybridize()
        trainer = gluon.Trainer(net.collect_params(), "adam")
        with autograd.record():
            y = net(nd.ones((2, 4)))
        y.backward()
        trainer.step(2)

    return run


@workload(3000)
def graph_tape(steps):
    """Every step saves the same weight, as an unrolled recurrence does."""
    weight = uniform(4, 4)
    weight.attach_grad()

    def run():
        y = nd.ones((2, 4))
        with autograd.record():
            for _ in range(steps):
                y = nd.tanh(nd.dot(y, weight))
        y.backward()

    return run


@workload(3000)
def graph_dropped_tape(steps):
    weight = uniform(4)
    weight.attach_grad()

    def run():
        with autograd.record():
            results = [weight * weight for _ in range(steps)]
        while results:
            results.pop(0 if len(results) % 2 else -1)

    return run


@workload(2000)
def graph_waiting(chains):
    """Every chain leaves an intermediate that waits, until its own input is overwritten."""
    inputs, weight = [nd.ones((8, 256)) for _ in range(chains)], uniform(400, 256)

    def run():
        kept = []
        for x in inputs:
            kept.append(nd.FullyConnected(x, weight, num_hidden=400, no_bias=True))
            nd.relu(kept[-1])
            nd.waitall()
        for x in inputs:
            x[:] = 0

    return run


@workload(10)
def file_large_parameters(count):
    arrays = [uniform(250_000 * count)]
    return lambda: (nd.save("large.params", arrays), nd.load("large.params"))


@workload(1000)
def file_many_parameters(count):
    arrays = {f"weight{index}": nd.ones((4, 4)) for index in range(count)}
    return lambda: (nd.save("many.params", arrays), nd.load("many.params"))


@workload(200)
def file_symbol(layers):
    symbol = deep_symbol(layers)
    return lambda: (symbol.save("symbol.json"), sym.load("symbol.json").get_internals().list_outputs())


@workload(5000)
def file_records(count):
    def run():
        writer = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "w")
        for index in range(count):
            writer.write_idx(index, bytes(200))
        writer.close()
        reader = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "r")
        return sum(len(reader.read_idx(index)) for index in reversed(reader.keys))

    return run


@workload(5000)
def file_libsvm(lines):
    Path("data.libsvm").write_text(("1" + "".join(f" {7 * column}:0.5" for column in range(20)) + "\n") * lines)
    return lambda: sum(1 for _ in mx.io.LibSVMIter(data_libsvm="data.libsvm", data_shape=(200,), batch_size=100))


@workload(5000)
def file_csv(lines):
    Path("data.csv").write_text((",".join(["0.5"] * 20) + "\n") * lines)
    return lambda: sum(1 for _ in mx.io.CSVIter(data_csv="data.csv", data_shape=(20,), batch_size=100))


def resident(field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def cost(name, size):
    """Return the CPU time of a workload, and the most memory that it adds."""
    prepare, usual = WORKLOADS[name]
    mx.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare(usual // 10)()  # Imports what it needs.
        run = prepare(size)
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, start = resident(), time.process_time()
        run()
        nd.waitall()
        return time.process_time() - start, resident("VmHWM") - before


def in_new_process(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def grows_with_work(name):
    usual = WORKLOADS[name][1]
    (seconds, memory), (more_seconds, more_memory) = (in_new_process(cost, name, usual * n) for n in (1, FACTOR))
    holds = more_seconds <= MOST_GROWTH * seconds + SLACK_SECONDS and more_memory <= MOST_GROWTH * memory + SLACK_BYTES
    times = f"{seconds * 1e3:8.1f} ms {more_seconds * 1e3:8.1f} ms {more_seconds / seconds:5.1f}x"
    sizes = f"{memory / MIB:7.1f} MiB {more_memory / MIB:7.1f} MiB"
    print(f"{name:<22}{usual:>7,}{times}{sizes}{'' if holds else '  GROWS TOO FAST'}", flush=True)
    return holds


def mixed_calls(choose, weights):
    """Make a round of calls of every kind on a new shape, and return that."""
    channels = choose.choice(list(weights))
    shape = (choose.randint(1, 2), channels, choose.randint(3, 40), choose.randint(3, 40))
    x, weight = nd.ones(shape), weights[channels]
    layer = {"kernel": (3, 3), "pad": (1, 1), "num_filter": channels, "no_bias": True}
    with mx.backend(choose.choice(mx.available_backends())):
        for _ in range(4):
            with mx.backend("auto"):  # The bundled oneDNN keeps convolutions' code, as docs/limits.md says.
                y = nd.relu(nd.Convolution(x, weight, **layer) + x)
            table = nd.Pooling(y, (2, 2)).reshape((-1, shape[3] - 1))
            nd.dot(table.tostype("csr"), table.T[:, :3], out=nd.zeros((len(table), 3)))
            np.hypot(table.as_np_ndarray()[::-1], choose.random()).sum(axis=0)
            numpy.asarray(table)[0] = 1
            row = table[0]
            for _ in range(30):
                row += nd.tanh(row * choose.random())
            with autograd.record():
                loss = (nd.softmax(weight) * weight).sum()
            loss.backward()
            weight *= -1
    return shape


def memory_levels_off(calls):
    mx.set_num_threads(1)
    weights = {channels: uniform(channels, channels, 3, 3) for channels in (3, 8, 22, 32)}
    for weight in weights.values():
        weight.attach_grad()
    choose, shapes, sizes = random.Random(0), set(), []
    for tenth in range(1, 11):
        while (stats := mx.stats())["plan_hits"] + stats["plan_misses"] + stats.get(
            "plan_refits", 0
        ) < calls * tenth / 10:
            shapes.add(mixed_calls(choose, weights))
        sizes.append(resident())
        caches = f"{stats['plan_misses']:7,} plans built, {stats['pooled_bytes'] / MIB:.1f} MiB pooled"
        print(
            f"{calls * tenth // 10:>9,} calls {len(shapes):6,} shapes {sizes[-1] / MIB:7.1f} MiB {caches}", flush=True
        )
    return levels_off("MiB", [size / MIB for size in sizes], SLACK_BYTES / MIB)


def levels_off(unit, tenths, slack):
    added = tenths[-1] - tenths[4]
    print(f"The second half added {round(added, 1):,} {unit}{'' if added <= slack else '  KEEPS GROWING'}", flush=True)
    return added <= slack


def calls_at(shape, weight, dense):
    """Make a call of each family on a batch of images."""
    x = nd.ones(shape)
    y = nd.relu(nd.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=len(weight), no_bias=True) + x)
    rows = nd.Pooling(y, (2, 2), stride=(2, 2)).transpose((0, 2, 3, 1)).reshape((-1, len(weight)))
    scores = nd.softmax(nd.dot(nd.concat(rows, rows[1:], dim=0), dense) * 2)
    nd.take(scores, nd.zeros(shape[3])).sum(axis=0).wait_to_read()


def shapes_level_off(count):
    mx.set_num_threads(1)
    weight, dense = uniform(4, 4, 3, 3), uniform(4, 8)
    sides = range(4, 5 + math.isqrt(count // 16))
    shapes = random.Random(0).sample(list(itertools.product(range(1, 17), [4], sides, sides)), count)
    sizes, misses = [], []
    for tenth in range(1, 11):
        for shape in shapes[count * (tenth - 1) // 10 : count * tenth // 10]:
            calls_at(shape, weight, dense)
        stats = mx.stats()
        sizes.append(resident() / MIB)
        misses.append(stats["plan_misses"])
        plans = f"{misses[-1]:9,} plan_misses {stats['plan_refits']:11,} plan_refits"
        pool = f"{stats['pooled_bytes'] / MIB:.1f} MiB pooled"
        print(f"{count * tenth // 10:>9,} shapes {plans} {sizes[-1]:7.1f} MiB, {pool}", flush=True)
    # A rare class of shapes may first come late.
    return levels_off("MiB", sizes, SLACK_BYTES / MIB) & levels_off("plan_misses", misses, misses[4] / 4)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.scaling", description=__doc__)
    names = [*WORKLOADS, "memory", "shapes"]
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--shapes", type=positive, default=100_000, help="for shapes: how many different ones")
    parser.add_argument("--calls", type=int, default=1_000_000, help="for memory")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no workload named {unknown.pop()!r}")
    long_runs = {"memory": (memory_levels_off, options.calls), "shapes": (shapes_level_off, options.shapes)}
    results = [
        in_new_process(*long_runs[name]) if name in long_runs else grows_with_work(name) for name in options.names
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
