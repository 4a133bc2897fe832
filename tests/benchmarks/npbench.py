"""Time NPBench's whole-array programs with only the import swapped: `python -m tests.benchmarks.npbench CHECKOUT`.

CHECKOUT is a clone of https://github.com/spcl/npbench, whose code this runs. As there, arguments are copied to the
runtime before the clock starts, and results must agree with NumPy's within each program's tolerances. Numba's time is
that of the best of NPBench's versions. Numba and numexpr must be importable here.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

import mxlite
from tests.benchmarks.array_programs import Version, best_times, on_mxlite, run
from tests.benchmarks.race import positive
from tests.benchmarks.runner import print_profile

RUNTIMES = "mxlite", "numba", "numexpr"
# Their innermost loops index single elements. element_loops.py runs them.
ELEMENT_PROGRAMS = (
    *("cholesky", "crc16", "durbin", "go_fast", "gramschmidt", "lu", "ludcmp", "nussinov"),
    *("scattering_self_energies", "seidel_2d", "spmv", "symm", "syr2k", "syrk", "trisolv", "trmm"),
)
TOLERANCES = {"rtol": 1e-5, "atol": 1e-8, "norm_error": 1e-5}  # NPBench's, unless a program has its own.
# nbody is chaotic: at preset M, one ulp in the positions changes NumPy's own last velocities by 0.9 of their norm.
# So only the energies that it returns are compared, as in NPBench.
COMPARED_RESULTS = {"nbody": slice(2)}


def load_function(path, name, import_line="import numpy as np"):
    source, namespace = path.read_text().replace("import numpy as np", import_line), {}
    exec(compile(source, path, "exec"), namespace)
    return namespace[name]


class Program:
    def __init__(self, checkout, name):
        self.name = name
        self.info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self.folder = checkout / "npbench" / "benchmarks" / self.info["relative_path"]
        self.tolerances = {key: self.info.get(key, usual) for key, usual in TOLERANCES.items()}

    def arguments(self, preset):
        values = dict(self.info["parameters"][preset])
        if setup := self.info.get("init"):
            initialize = load_function(self.folder / f"{self.info['module_name']}.py", setup["func_name"])
            made, names = initialize(*(values[name] for name in setup["input_args"])), setup["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        return [values[name] for name in self.info["input_args"]]

    def versions(self, runtimes):
        """Return NumPy's, and those of the runtimes. The first word of a version's name is its runtime."""
        module, function = self.info["module_name"], self.info["func_name"]
        path = self.folder / f"{module}_numpy.py"
        versions = {"numpy": Version(load_function(path, function))}
        if "mxlite" in runtimes:
            versions["mxlite"] = on_mxlite(load_function(path, function, "from mxlite import np"))
        if "numba" in runtimes:
            for path in sorted(self.folder.glob(f"{module}_numba_*.py")):
                versions[f"numba {path.stem.rpartition('_')[2]}"] = Version(load_function(path, function))
        if "numexpr" in runtimes:
            from tests.benchmarks.numexpr_programs import PROGRAMS

            if self.name in PROGRAMS:
                versions["numexpr"] = Version(PROGRAMS[self.name])
        return versions


def measure(name, preset, options):
    """Return a program's best time on each runtime, and the failures."""
    warnings.simplefilter("ignore")  # Numba warns of each loop that it leaves serial.
    os.environ.update({f"{library}_NUM_THREADS": str(options.threads) for library in ("OMP", "NUMBA", "NUMEXPR")})
    threadpool_limits(options.threads)
    mxlite.set_num_threads(options.threads)
    program = Program(options.npbench, name)
    versions, arguments = program.versions(options.runtimes), program.arguments(preset)
    compared = COMPARED_RESULTS.get(name, slice(None))
    times, failures = best_times(versions, arguments, options.rounds, compared, **program.tolerances)
    best = {}
    for version, seconds in times.items():
        runtime = version.split()[0]
        best[runtime] = min(seconds, best.get(runtime, math.inf))
    if options.profile and "mxlite" in best:
        print_profile(run, (versions["mxlite"], arguments))
    return best, failures


def measure_apart(*task):
    """In a process of its own, so that neither a crash nor a runtime's threads and memory reach the next program."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(measure, *task).result()
        except Exception as error:
            return {}, {"the run": repr(error)}


def race(names, preset, options):
    """Print each runtime's share of NumPy's time, and return the programs that mxlite failed."""
    row = ("  {:<26}{:>10}" + "{:>10}" * len(options.runtimes)).format
    print(f"NPBench at preset {preset}, {options.threads} threads: shares of NumPy's time")
    print(row("", "NumPy ms", *options.runtimes), flush=True)
    shares, failed = {runtime: [] for runtime in options.runtimes}, []
    for name in names:
        times, failures = measure_apart(name, preset, options)
        found = {runtime: times[runtime] / times["numpy"] for runtime in shares if runtime in times}
        cells = [f"{found[runtime]:.2f}" if runtime in found else "-" for runtime in shares]
        notes = [f"    {version} failed: {why}" for version, why in failures.items()]
        print(row(name, f"{times['numpy'] * 1e3:.1f}" if times else "-", *cells), *notes, sep="\n", flush=True)
        for runtime, share in found.items():
            shares[runtime].append(share)
        if "mxlite" in shares and "mxlite" not in found:
            failed.append(f"{name} at {preset}")
    for label, summarize in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        print(row(label, "", *(f"{summarize(each):.2f}" if each else "-" for each in shares.values())))
    print(row("programs", len(names), *map(len, shares.values())), flush=True)
    return failed


def add_options(parser, presets):
    option = parser.add_argument
    option("--programs", nargs="+", metavar="NAME", help="any of NPBench's, in place of the usual ones")
    option("--presets", nargs="+", choices=("S", "M", "L", "paper"), default=presets, help="NPBench's sizes")
    option("--runtimes", nargs="+", choices=RUNTIMES, default=["mxlite"], help="who runs beside NumPy")
    option("--threads", type=positive, default=2, help="for every runtime")
    option("--rounds", type=int, default=3, help="turns for each runtime, after the run that is checked")
    option("--profile", action="store_true", help="also print mxlite's profile of a warm run")


def race_checkout(options, is_usual):
    if not (known := sorted(path.stem for path in options.npbench.glob("bench_info/*.json"))):
        sys.exit(f"{options.npbench} is not a checkout of NPBench: it has no bench_info/*.json")
    names = options.programs or list(filter(is_usual, known))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"NPBench has no {', '.join(unknown)}. It has {', '.join(known)}")
    if failed := [each for preset in options.presets for each in race(names, preset, options)]:
        sys.exit(f"Failed: {', '.join(failed)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("npbench", type=Path, metavar="CHECKOUT")
    add_options(parser, presets=["S", "M"])
    race_checkout(parser.parse_args(), lambda name: name not in ELEMENT_PROGRAMS)


if __name__ == "__main__":
    main()
