"""Race a training step against PyTorch eager: `python -m tests.benchmarks.training`.

A step is the forward pass, the backward pass and the update, from a NumPy batch to the loss as a number.
The transformer is updated by Adam, and the others by SGD with momentum.
Each entrant has its own process. They start from the same weights, and take turns once their first losses agree.
"""

import argparse
import contextlib
import importlib
import os
import sys
from pathlib import Path

import numpy as np

from tests.benchmarks import turns
from tests.benchmarks.runner import answer, print_profile
from tests.benchmarks.workloads import WORKLOADS, small_network

COMPARED_STEPS = 3
TOLERANCE = 3e-3  # Of each loss.
SETTLING_STEPS = 100
ALLOWED_GROWTH = 1 << 20  # In bytes, from then on.


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def serve(workload, entrant):
    """Be one entrant's process, which answers each line on standard input with a line of JSON."""
    library = importlib.import_module(entrant.split()[0])
    imported_bytes = resident_bytes()
    step = WORKLOADS[workload][entrant]()
    # Initializers may run on NumPy, but nothing in a step.
    with library.on_fallback("raise") if entrant == "mxlite" else contextlib.nullcontext():
        answer(losses=[step() for _ in range(COMPARED_STEPS)], imported_bytes=imported_bytes)
    turns.serve_turns(step)


def race(workload, options):
    """Return each entrant's figures for one workload."""

    def check(entrant, ours, theirs):
        if not np.allclose(ours["losses"], theirs["losses"], rtol=TOLERANCE, atol=0):
            sys.exit(f"{workload}: mxlite's losses are {ours['losses']}, and those of {entrant} are {theirs['losses']}")

    return turns.race_in_turns(["-m", __spec__.name, "--serve", workload], list(WORKLOADS[workload]), check, options)


def report(figures):
    row = "  {:<22}{:>10}{:>10}{:>10}{:>20}".format
    print(row("", "median ms", "best", "peak MB", "beyond the import"))
    for entrant, found in figures.items():
        times = (f"{pick(found['times']) * 1e3:.1f}" for pick in (np.median, min))
        sizes = (f"{(found['peak_bytes'] - base) / 1e6:.0f}" for base in (0, found["imported_bytes"]))
        print(row(entrant, *times, *sizes))
    ours, peers = figures["mxlite"], [found for entrant, found in figures.items() if entrant != "mxlite"]
    time_share = np.median(ours["times"]) / min(np.median(peer["times"]) for peer in peers)
    memory_share = ours["peak_bytes"] / min(peer["peak_bytes"] for peer in peers)
    print(f"  mxlite takes {time_share:.2f} of PyTorch's time and {memory_share:.2f} of its memory")


def check_flat_memory(steps):
    step, sizes = small_network(), []
    for count in (SETTLING_STEPS, steps):
        for _ in range(count):
            step()
        sizes.append(resident_bytes())
    growth = sizes[1] - sizes[0]
    print(f"A small network's memory grows by {growth / 1e3:.0f} kB over {steps} steps")
    if growth > ALLOWED_GROWTH:
        sys.exit(f"That is over {ALLOWED_GROWTH / 1e3:.0f} kB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    option = parser.add_argument
    option("--workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help="what to train")
    turns.add_options(parser, rounds=5, turn=1000)
    option("--memory-steps", type=int, default=1000, help="steps over which memory must stay flat, or 0")
    option("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
        return
    for workload in options.workloads:
        print(f"{workload}, {options.threads} threads", flush=True)
        if options.profile:
            print_profile(WORKLOADS[workload]["mxlite"](), (), options.threads)
        else:
            report(race(workload, options))
    if options.memory_steps and not options.profile:
        check_flat_memory(options.memory_steps)


if __name__ == "__main__":
    main()
