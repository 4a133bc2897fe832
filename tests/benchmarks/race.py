"""Race plain `nd` code against PyTorch eager, ONNX Runtime and OpenVINO: `python -m tests.benchmarks.race`.

Each runtime has its own process. They take turns, in float32, NumPy in and out, once their outputs agree.
With --new-sizes, a turn is one pass over sizes that the process has never seen, after a warm-up at the usual size.
With --int8, each is at its best int8, and mxlite in float32 runs beside them and judges their outputs.
With --load, nothing runs: figures that --json saved are reported again, and --chart can draw them.
"""

import argparse
import compileall
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.model_cache import model_folder
from tests.benchmarks.networks import NETWORKS, WIDER_NETWORKS, images, sample_inputs
from tests.benchmarks.runner import print_profile
from tests.benchmarks.runtimes import ENGINES, FLOAT32_RUNTIMES, INT8_ENGINES, INT8_RUNTIMES, RUNTIMES, is_ours

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 2e-4  # Of the output's largest value.
INT8_TOLERANCE = 0.1
INT8_NETWORKS = ["resnet50", "minilm"]
RIVALS = {"the faster engine": ENGINES, "PyTorch": ["torch"]}
INT8_RIVALS = {"the faster engine": INT8_ENGINES, "our float32": ["mxlite"]}
QUICK = {"starts": 1, "scaling": False, "rounds": 4, "turn": 0.1}


class Entrant:
    """One runtime with one network and thread count, and what has been measured of it."""

    def __init__(self, runtime, network, size, threads, options):
        self.runtime, self.threads = runtime, threads
        self.python = sys.executable if is_ours(runtime) else options.peers_python
        self.exporter = options.peers_python if runtime == "mxlite-onnx" else self.python
        self.task = [runtime, network, str(size), "fixed" if options.new_sizes is None else "open"]
        self.times, self.first_results, self.peak_bytes = [], [], 0
        self.folder = self.export(options.cache)

    def command(self, action, *arguments):
        python = self.exporter if action == "export" else self.python
        return [python, "-m", "tests.benchmarks.runner", action, *self.task, *map(str, arguments)]

    def export(self, cache):
        """Return the folder of the saved model."""
        folder = model_folder(cache, *self.task)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (unfinished := Path(scratch, "model")).mkdir()
                if subprocess.run(self.command("export", unfinished), cwd=ROOT).returncode:
                    sys.exit(f"{self.exporter} could not export to {self.runtime}. See --peers-python.")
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
                answer = self.receive()
                self.first_results.append(answer["first_result"] - start)
                self.fallbacks = answer["fallbacks"]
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
        is_rounded = entrant.runtime in INT8_RUNTIMES or judge.runtime in INT8_RUNTIMES
        if not (error := disagreement(entrant, judge.output)) <= (INT8_TOLERANCE if is_rounded else TOLERANCE):
            sys.exit(f"{network}: {entrant.runtime} and {judge.runtime} differ by {error:.1e} of the largest value")


def in_turns(entrants, rounds):
    return [entrants[(first + place) % len(entrants)] for first in range(rounds) for place in range(len(entrants))]


def new_sizes(network, size, options):
    """Return the sizes of a pass, in an order that is as mixed as real inputs are."""
    bounds = options.new_sizes
    sizes = range(bounds[0], bounds[1] + 1, *bounds[2:]) if bounds else NETWORKS[network].other_sizes
    if not (others := [each for each in sizes if each != size]):
        sys.exit(f"--new-sizes holds no size other than {size}, which is that of the warm-up")
    return random.Random(0).sample(others, len(others))


def chosen_size(network, options):
    definition = NETWORKS[network]
    asked = options.image_size if definition.inputs is images else options.tokens
    return asked if asked and definition.other_sizes else definition.size


def chosen_runtimes(network, options):
    has_attention = NETWORKS[network].has_attention
    is_needless = {"torch": options.quick, "mxlite-calibrated": has_attention}
    is_needless |= dict.fromkeys(["openvino-onnx", "openvino-onnx-int8"], not has_attention)
    offered = [*INT8_RUNTIMES, "mxlite"] if options.int8 else FLOAT32_RUNTIMES
    return options.runtimes or [runtime for runtime in offered if not is_needless.get(runtime)]


def race(network, size, options):
    """Return each runtime's figures for one network."""
    counts = [options.threads, 1] if options.scaling and options.threads > 1 else [options.threads]
    runtimes = chosen_runtimes(network, options)
    entrants = [Entrant(name, network, size, n, options) for n in counts for name in runtimes]
    contenders = entrants[: len(runtimes)]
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
            "fallbacks": entrant.fallbacks,
            "speedup": alone[entrant.runtime] / np.median(entrant.times) if alone else None,
            "disagreement": disagreement(entrant, judge.output),
        }
        for entrant in contenders
    }


def report(figures):
    row = "  {:<18}{:>10}{:>20}{:>10}{:>16}{:>10}{:>13}{:>12}".format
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
    for ours in filter(is_ours, figures):
        for label, rivals in (INT8_RIVALS if ours in INT8_RUNTIMES else RIVALS).items():
            if found := share(figures, rivals, ours=ours):
                print(f"  {ours} takes {found:.2f} of {label}'s time")
    if found := share(figures, ["mxlite"], ours="mxlite-onnx"):
        print(f"  mxlite-onnx takes {found:.2f} of our eager calls' time")


def share(figures, rivals, measure="median", ours="mxlite"):
    """Return mxlite's figure over the least of the rivals', or None if either side did not run."""
    theirs = [figures[rival][measure] for rival in rivals if rival in figures]
    return figures[ours][measure] / min(theirs) if theirs and ours in figures else None


def summarize(results):
    row = "{:<18}{:>11}{:>25}{:>28}{:>11}".format
    print("\n" + row("", "mxlite ms", "over the faster engine", "memory over ONNX Runtime's", "fallbacks"))
    for network, figures in results.items():
        shares = share(figures, ENGINES), share(figures, ["onnxruntime"], "peak_bytes")
        cells, ours = [f"{each:.2f}" if each else "-" for each in shares], figures["mxlite"]
        print(row(network, f"{ours['median'] * 1e3:.2f}", *cells, ours["fallbacks"]))
    wider = [share(figures, ENGINES) for network, figures in results.items() if network in WIDER_NETWORKS]
    if wider and all(wider):
        mean, count = statistics.geometric_mean(wider), f"{len(wider)} of the {len(WIDER_NETWORKS)}"
        print(f"Over {count} wider networks, the geometric mean is {mean:.2f} and the worst is {max(wider):.2f}")


def draw(results, path):
    from tests.benchmarks.race_chart import save_chart  # The peers' Python imports this file too, and has no mxlite.

    shares = {NETWORKS[network].title: share(figures, ENGINES) for network, figures in results.items()}
    if not shares or not all(shares.values()):
        sys.exit("--chart needs float32 figures of mxlite and of an engine, for every network")
    save_chart(shares, path)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    option = parser.add_argument
    option("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS), help="what to run")
    option(
        "--runtimes",
        nargs="+",
        choices=RUNTIMES,
        help="who runs it; if None, all, but openvino-onnx only for attention",
    )
    option("--image-size", type=positive, help="height and width, if not the usual ones")
    option("--tokens", type=positive, help="sequence length, if not the usual one")
    option(
        "--new-sizes",
        nargs="*",
        type=positive,
        metavar="N",
        help="time a pass over FIRST LAST [STEP]; alone, over each network's own range",
    )
    option("--threads", type=positive, default=2, help="for every runtime")
    option("--rounds", type=positive, default=7, help="turns for each runtime")
    option("--turn", type=lambda text: positive(text) / 1e3, default="300", help="milliseconds in a turn")
    option("--starts", type=positive, default=2, help="process starts; the quickest gives the first result's time")
    option("--scaling", action=argparse.BooleanOptionalAction, default=True, help="also run each runtime on one thread")
    option("--peers-python", default=sys.executable, help="the interpreter that has the other runtimes")
    option("--cache", type=Path, default=ROOT / "build/race", help="the folder that keeps the exported models")
    option("--json", type=Path, help="a file for the figures")
    option("--load", nargs="+", type=Path, metavar="JSON", help="in place of a race, read such files; later ones win")
    option("--chart", type=Path, help="a .png, .svg or .pdf file for our share of the faster engine's time")
    option("--quick", action="store_true", help="a rough race: no PyTorch, one start, no scaling and short turns")
    option("--profile", action="store_true", help="in place of a race, print mxlite's profile of a warm pass")
    option("--int8", action="store_true", help=f"race in int8; the usual networks are then {INT8_NETWORKS}")
    if parser.parse_args().int8:
        parser.set_defaults(networks=INT8_NETWORKS)
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    options = parser.parse_args()
    if len(options.new_sizes or ()) not in (0, 2, 3):
        parser.error("--new-sizes takes FIRST LAST, FIRST LAST STEP, or nothing")
    if options.chart and (options.int8 or options.profile):
        parser.error("--chart draws a race in float32, so it goes with neither --int8 nor --profile")
    if not (python := shutil.which(options.peers_python)):
        parser.error(f"--peers-python: {options.peers_python} is not a program")
    options.peers_python = os.path.abspath(python)
    return options


def race_all(options):
    compileall.compile_dir(ROOT / "mxlite", quiet=1)  # As pip has done for the peers.
    results = {}
    for network in options.networks:
        if options.new_sizes is not None and not NETWORKS[network].other_sizes:
            print(f"{network} takes only one size")
            continue
        size = chosen_size(network, options)
        work = "size" if options.new_sizes is None else f"{len(new_sizes(network, size, options))} new sizes after"
        print(f"{network}, {work} {size}, {options.threads} threads", flush=True)
        if options.profile:
            for runtime in filter(is_ours, chosen_runtimes(network, options)):
                print(runtime)
                folder = Entrant(runtime, network, size, options.threads, options).folder
                predict = RUNTIMES[runtime].load(network, folder, options.threads, True)
                print_profile(predict, sample_inputs(network, size))
        else:
            results[network] = race(network, size, options)
            report(results[network])
    return results


def load(paths):
    results = {network: figures for path in paths for network, figures in json.loads(path.read_text()).items()}
    for network, figures in results.items():
        print(network)
        report(figures)
    return results


def main():
    options = parse_options()
    results = load(options.load) if options.load else race_all(options)
    if results and all("mxlite" in figures and not figures.keys() & INT8_RUNTIMES for figures in results.values()):
        summarize(results)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
