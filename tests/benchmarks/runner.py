"""One runtime's process in the race. It answers each line on standard input with a line of JSON."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from tests.benchmarks.networks import open_shapes, sample_inputs
from tests.benchmarks.runtimes import RUNTIMES, is_ours


def peak_bytes():
    # getrusage would count the parent's memory from before exec.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def wait_until_idle():
    """Return once the runtime's threads have stopped spinning, so that they take nothing from the next one's turn."""
    for _ in range(500):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return
    sys.exit("its threads are still busy 10 seconds after its turn")


def answer(**message):
    wait_until_idle()
    print(json.dumps(message), flush=True)


def take_turn(predict, inputs, seconds):
    predict(*inputs)  # The last runtime's turn has emptied the caches.
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        predict(*inputs)
        times.append(time.perf_counter() - start)
    return times


def take_pass(predict, samples, output):
    """Run each sample once, save all the results, and return the time of the whole pass."""
    start = time.perf_counter()
    results = [predict(*inputs).flatten() for inputs in samples]  # Copies, as OpenVINO reuses its output.
    seconds = time.perf_counter() - start
    np.save(output, np.concatenate(results))
    return [seconds]


def count_fallbacks(predict, inputs):
    import mxlite

    before = mxlite.stats()["fallbacks"]
    predict(*inputs)
    return mxlite.stats()["fallbacks"] - before


def print_profile(predict, inputs, threads=None):
    """Print mxlite's profile of a warm call."""
    import mxlite

    if threads:
        mxlite.set_num_threads(threads)
    for _ in range(3):
        predict(*inputs)
    with mxlite.profile() as profile:
        predict(*inputs)
    print(profile, flush=True)


def main(action, runtime, network, size, extents, folder, threads=None, output=None):
    inputs = sample_inputs(network, int(size))
    if action == "export":
        warnings.simplefilter("ignore")  # Tracing warns that it fixes the shapes, which the engines like best.
        shapes = open_shapes(network) if extents == "open" else [array.shape for array in inputs]
        RUNTIMES[runtime].export(network, inputs, shapes, Path(folder))
        return
    predict = RUNTIMES[runtime].load(network, Path(folder), int(threads), extents == "fixed")
    predict(*inputs)
    first_result = time.monotonic()
    np.save(output, predict(*inputs))
    answer(first_result=first_result, fallbacks=count_fallbacks(predict, inputs) if is_ours(runtime) else None)
    for turn in map(json.loads, sys.stdin):
        if extents == "open":
            times = take_pass(predict, [sample_inputs(network, each) for each in turn], output)
        else:
            times = take_turn(predict, inputs, turn)
        answer(times=times, peak_bytes=peak_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
