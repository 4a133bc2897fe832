"""Check the programs of a range of seeds, in a child process so that a crash or a hang has a seed too."""

import argparse
import collections
import faulthandler
import gc
import multiprocessing
import os
import random
import sys
import time

_PATIENCE = 300  # Seconds for a hundred programs.


def _check_all(seeds, most_failures, current):
    from tests.fuzz.programs.checking import check  # After the environment is set.

    faulthandler.enable()
    gc.freeze()  # So that collections skip the modules.
    gc.set_threshold(100_000)
    tally = collections.Counter(failures=0)
    for current.value in seeds:
        if tally["programs"] % 100 == 0:
            faulthandler.dump_traceback_later(_PATIENCE, exit=True)
        if report := check(current.value, tally):
            print(report, flush=True)
            tally["failures"] += 1
        is_last = current.value == seeds[-1] or tally["failures"] == most_failures
        if is_last or tally["programs"] % 5000 == 0:
            counts = ", ".join(f"{count:,} {name}" for name, count in tally.items())
            print(f"{counts}; {time.process_time():.0f} s of CPU", flush=True)
        if is_last:
            break
    current.value = -1
    sys.exit(bool(tally["failures"]))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.programs", description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="how many programs")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first; by default random")
    parser.add_argument("--failures", type=int, default=1, help="stop after this many")
    options = parser.parse_args()
    if options.count < 1 or options.seed < 0 or options.failures < 1:
        parser.error("--count and --failures must be positive, and --seed must not be negative")
    seeds = range(options.seed, options.seed + options.count)
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)
    # Workers that spin would take more time than these small kernels do.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    context = multiprocessing.get_context("fork")
    current = context.RawValue("q", seeds[0])
    child = context.Process(target=_check_all, args=[seeds, options.failures, current], daemon=True)
    child.start()
    child.join()
    if current.value >= 0:
        print(f"seed {current.value}: the process ended with status {child.exitcode}")
    return int(child.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
