"""Race plain `nd` code against PyTorch eager, ONNX Runtime and OpenVINO: `python -m tests.benchmarks.race`.

Each runtime has its own process. They take turns, in float32, NumPy in and out, once their outputs agree.
With --new-sizes, a turn is one pass over sizes that the process has never seen, after a warm-up at the usual size.
"""

import argparse
import compileall
import contextlib
import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.networks import NETWORKS, OTHER_SIZES, USUAL_SIZES, images, tokens
from tests.benchmarks.runtimes import ENGINES, RUNTIMES

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 2e-4  # Of the output's largest value.


class Entrant:
    """One runtime with one network and thread count, and what has been measured of it."""

    def __init__(self, runtime, network, size, threads, options):
        self.runtime, self.threads = runtime, threads
        self.python = sys.executable if runtime == "mxlite" else options.peers_python
        self.task = [runtime, network, str(size), "fixed" if options.new_sizes is None else "open"]
        self.times, self.first_results, self.peak_bytes = [], [], 0
        self.folder = self.export(options.cache)

    def command(self, action, *arguments):
        return [self.python, "-m", "tests.benchmarks.runner", action, *self.task, *map(str, arguments)]

    def export(self, cache):
        """Return the folder of the saved model, which is kept until the code that defines it changes."""
        sources = (Path(__file__).with_name(name) for name in ("networks.py", "torch_layers.py", "runtimes.py"))
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
        folder = cache.resolve() / digest / "-".join(self.task)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (unfinished := Path(scratch, "model")).mkdir()
                if subprocess.run(self.command("export", unfinished), cwd=ROOT).returncode:
                    sys.exit(f"{self.python} could not export to {self.runtime}. Is it installed? See --peers-python.")
                unfinished.rename(folder)
        return folder

    def receive(self):
        return json.loads(self.process.stdout.readline() or sys.exit(f"{self.runtime} has stopped"))

    @contextlib.contextmanager
    def running(self):
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads)}
        with tempfile.NamedTemporaryFile(suffix=".npy") as output:
            command, pipe = self.command("run", self.folder, self.threads, output.name), subprocess.PIPE
            start = time.monotonic()
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=environment) as process:
                self.process = process
                self.first_results.append(self.receive()["first_result"] - start)
                self.output = np.load(output.name)
                yield
                self.output = np.load(output.name)

    def take_turn(self, turn):
        """Have it run for some seconds, or over a list of sizes."""
        print(json.dumps(turn), file=self.process.stdin, flush=True)
        answer = self.receive()
        self.times += answer["times"]
        self.peak_bytes = answer["peak_bytes"]


def disagreement(entrant, expected):
    return float(np.abs(entrant.output - expected).max() / np.abs(expected).max())


def check_agreement(network, entrants, judge):
    for entrant in entrants:
        if not (error := disagreement(entrant, judge.output)) <= TOLERANCE:
            sys.exit(f"{network}: {entrant.runtime} and {judge.runtime} differ by {error:.1e} of the largest value")


def in_turns(entrants, rounds):
    return [entrants[(first + place) % len(entrants)] for first in range(rounds) for place in range(len(entrants))]


def new_sizes(network, size, options):
    """Return the sizes of a pass, in an order that is as mixed as real inputs are."""
    bounds = options.new_sizes
    sizes = range(bounds[0], bounds[1] + 1, *bounds[2:]) if bounds else OTHER_SIZES[NETWORKS[network].inputs]
    if not (others := [each for each in sizes if each != size]):
        sys.exit(f"--new-sizes holds no size other than {size}, which is that of the warm-up")
    return random.Random(0).sample(others, len(others))


def race(network, size, options):
    """Return each runtime's figures for one network."""
    counts = [options.threads, 1] if options.scaling and options.threads > 1 else [options.threads]
    entrants = [Entrant(name, network, size, n, options) for n in counts for name in options.runtimes]
    contenders = entrants[: len(options.runtimes)]
    judge = contenders[-1]
    if options.new_sizes is None:
        for entrant in contenders * (options.starts - 1):
            with entrant.running():
                pass
        with contextlib.ExitStack() as stack:
            for entrant in entrants:
                stack.enter_context(entrant.running())
            check_agreement(network, entrants, judge)
            for entrant in in_turns(entrants, options.rounds):
                entrant.take_turn(options.turn)
    else:
        for entrant in in_turns(entrants, options.rounds):
            with entrant.running():  # A size is new to a process only once.
                entrant.take_turn(new_sizes(network, size, options))
        check_agreement(network, entrants, judge)

    alone = {entrant.runtime: np.median(entrant.times) for entrant in entrants[len(contenders) :]}
    return {
        entrant.runtime: {
            "median": np.median(entrant.times),
            "quartiles": list(np.percentile(entrant.times, [25, 75])),
            "best": min(entrant.times),
            "first_result": min(entrant.first_results),
            "peak_bytes": entrant.peak_bytes,
            "speedup": alone[entrant.runtime] / np.median(entrant.times) if alone else None,
            "disagreement": disagreement(entrant, judge.output),
        }
        for entrant in contenders
    }


def report(figures):
    row = "  {:<12}{:>10}{:>20}{:>10}{:>16}{:>10}{:>13}{:>12}".format
    print(row("", "median ms", "quartiles", "best", "first result s", "peak MB", "vs 1 thread", "difference"))
    for runtime, found in figures.items():
        cells = [
            f"{found['median'] * 1e3:.2f}",
            " to ".join(f"{quartile * 1e3:.2f}" for quartile in found["quartiles"]),
            f"{found['best'] * 1e3:.2f}",
            f"{found['first_result']:.2f}",
            f"{found['peak_bytes'] / 1e6:.0f}",
            f"{found['speedup']:.2f}x" if found["speedup"] else "-",
            f"{found['disagreement']:.0e}",
        ]
        print(row(runtime, *cells))
    for label, rivals in (("the faster engine", ENGINES), ("PyTorch", ["torch"])):
        medians = [figures[rival]["median"] for rival in rivals if rival in figures]
        if medians and "mxlite" in figures:
            print(f"  mxlite takes {figures['mxlite']['median'] / min(medians):.2f} of {label}'s time")


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    option = parser.add_argument
    option("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="what to run")
    option("--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES), help="who runs it")
    option("--image-size", type=positive, default=USUAL_SIZES[images], help="height and width")
    option("--tokens", type=positive, default=USUAL_SIZES[tokens], help="sequence length")
    option(
        "--new-sizes",
        nargs="*",
        type=positive,
        metavar="N",
        help="time a pass over FIRST LAST [STEP]; alone, over lengths 4 to 99 and odd image sizes 161 to 287",
    )
    option("--threads", type=positive, default=2, help="for every runtime")
    option("--rounds", type=positive, default=7, help="turns for each runtime")
    option("--turn", type=lambda text: positive(text) / 1e3, default="300", help="milliseconds in a turn")
    option("--starts", type=positive, default=2, help="process starts; the quickest gives the first result's time")
    option("--scaling", action=argparse.BooleanOptionalAction, default=True, help="also run each runtime on one thread")
    option("--peers-python", default=sys.executable, help="the interpreter that has the other runtimes")
    option("--cache", type=Path, default=ROOT / "build/race", help="the folder that keeps the exported models")
    option("--json", type=Path, help="a file for the figures")
    options = parser.parse_args()
    if len(options.new_sizes or ()) not in (0, 2, 3):
        parser.error("--new-sizes takes FIRST LAST, FIRST LAST STEP, or nothing")
    if not (python := shutil.which(options.peers_python)):
        parser.error(f"--peers-python: {options.peers_python} is not a program")
    options.peers_python = os.path.abspath(python)
    return options


def main():
    options = parse_options()
    compileall.compile_dir(ROOT / "mxlite", quiet=1)  # As pip has done for the peers.
    results = {}
    for network in options.networks:
        size = options.tokens if NETWORKS[network].inputs is tokens else options.image_size
        work = "size" if options.new_sizes is None else f"{len(new_sizes(network, size, options))} new sizes after"
        print(f"{network}, {work} {size}, {options.threads} threads", flush=True)
        results[network] = race(network, size, options)
        report(results[network])
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
