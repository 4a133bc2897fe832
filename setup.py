"""Builds mxlite._core with ninja, and bundles oneDNN where there is one.

DNNLROOT names a oneDNN 3.x installation to use instead of the packaged one, or is "none".
CXX, CXXFLAGS and LDFLAGS are honoured, MAX_JOBS limits the compilers, and MXLITE_WERROR=1 makes warnings errors.
ccache is used where it is installed, unless CCACHE_DISABLE=1.
"""

import importlib.metadata
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import ninja
import numpy
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ONEDNN_LIBRARY = "libdnnl.so.3"

FLAGS = ["-std=c++20", "-O3", "-DNDEBUG", "-fPIC", "-fopenmp", "-fvisibility=hidden", "-Wall", "-Wextra"]
# Results are unchanged, but the compiler may then vectorise loops with comparisons and square roots.
FLAGS += ["-fno-trapping-math", "-fno-math-errno"]
if platform.machine() != "x86_64":
    # There GCC would fuse multiplications and additions everywhere, which only *.simd.cc files are written to allow.
    FLAGS += ["-ffp-contract=off"]

# kernels/native/isa.cc picks among these at run time.
INSTRUCTION_SETS: dict[str, list[str]] = {"kPortable": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["kAvx2"] = ["-mavx2", "-mfma", "-mtune=haswell"]
    INSTRUCTION_SETS["kAvx512"] = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"]

# Outside kernels/native, a folder is compiled as one unit, since pybind11 alone costs each compilation four seconds.
# These files and folders go to another unit: they are small, or repeat a private name of a file in their folder.
OTHER_UNITS = {
    "kernels/python/regions": "kernels/python",
    "kernels/python/arrays/delegate.cc": "kernels/python",
    "kernels/python/arrays/scalar.cc": "kernels/python",
    "kernels/python/arrays/ufunc.cc": "kernels/python/arrays/ufunc.cc",
}


class Onednn(NamedTuple):
    include: Path
    library: Path
    licences: list[Path]
    is_bundled: bool


def compiler_command() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def packaged_files(package: str, *names: str) -> list[Path]:
    # Under recent pips, a search by name also finds mxlite itself, and first.
    found = [each for each in importlib.metadata.distributions(name=package) if each.name == package]
    if not found:
        raise importlib.metadata.PackageNotFoundError(package)
    files = found[0].files or []
    return [Path(str(file.locate())).resolve() for name in names for file in files if file.name == name]


def check_threading(include: Path, library: Path) -> None:
    """Refuse a oneDNN with threads of its own, which would ignore our thread count and hang a forked child."""
    config = include / "oneapi/dnnl/dnnl_config.h"
    found = re.search(r"define DNNL_CPU_RUNTIME\s+DNNL_RUNTIME_(\w+)", config.read_text("utf-8"))
    runtime = found[1] if found else "unknown"
    if runtime != "OMP":
        sys.exit(f"DNNLROOT's oneDNN has the threading runtime {runtime}, expected OMP: see {config}")
    # -### prints the linker's command without running it.
    link = subprocess.run([*compiler_command(), "-###", "-fopenmp", os.devnull], capture_output=True, text=True)
    ours = re.search(r"-l(gomp|iomp5|omp)\b", link.stderr)
    theirs = re.search(rb"\0lib(gomp|iomp5|omp)\.so", library.read_bytes())
    if ours and theirs and ours[1] != theirs[1].decode():
        sys.exit(f"DNNLROOT's {library} uses lib{theirs[1].decode()}, expected the compiler's OpenMP, lib{ours[1]}")


def onednn_in(root: Path) -> Onednn:
    header = root / "include/oneapi/dnnl/dnnl_version.h"
    libraries = sorted(root.glob(f"lib*/**/{ONEDNN_LIBRARY}"))
    if not (libraries and header.exists() and re.search(r"DNNL_VERSION_MAJOR\s+3\b", header.read_text("utf-8"))):
        sys.exit(f"DNNLROOT is {root}, which lacks oneDNN 3.x: expected {header} and lib/{ONEDNN_LIBRARY}")
    check_threading(header.parents[2], libraries[0])
    # Only its headers are compiled in. Each opens with its notice, which serves where the licence is not installed.
    licences = sorted(root.glob("share/doc/*dnn*/LICENSE"))[:1] or [header]
    return Onednn(header.parents[2].resolve(), libraries[0].absolute(), licences, is_bundled=False)


def find_onednn() -> Onednn | None:
    if root := os.environ.get("DNNLROOT"):
        return None if root == "none" else onednn_in(Path(root))
    try:
        (header,) = packaged_files("onednn-devel-cpu-gomp", "dnnl_version.h")[-1:]
        library, *licences = packaged_files("onednn-cpu-gomp", ONEDNN_LIBRARY, "LICENSE", "THIRD-PARTY-PROGRAMS")
    except importlib.metadata.PackageNotFoundError:
        return None
    include = next(folder for folder in header.parents if folder.name == "include")
    return Onednn(include, library, licences, is_bundled=True)


def bundled_files(onednn: Onednn | None) -> dict[str, Path]:
    """Return what mxlite/_libs holds, by name: oneDNN, and the notices of all that is bundled or compiled in."""
    files = {}
    for package in ("numpy", "pybind11"):
        # The others are deeper, and cover parts that we do not use.
        licences = [file for file in packaged_files(package, "LICENSE", "LICENSE.txt") if ".dist-info" in str(file)]
        if licences:
            files[f"{package}-LICENSE"] = min(licences, key=lambda file: len(file.parts))
        else:
            print(f"mxlite: {package} is installed without its licence, so this build lacks it.", file=sys.stderr)
    if onednn:
        files |= {f"oneDNN-{licence.name}": licence for licence in onednn.licences}
        if onednn.is_bundled:
            files[ONEDNN_LIBRARY] = onednn.library
    return files


def units(sources: Iterable[Path]) -> list[tuple[str, list[Path]]]:
    """Return the name and the sources of each unit that is compiled."""
    groups = defaultdict(list)
    for source in sorted(sources):
        name = str(source if source.parts[1] == "native" or str(source) in OTHER_UNITS else source.parent)
        groups[OTHER_UNITS.get(name, name)].append(source)
    # The linker keeps the first copy of an inline function, which must be well optimised and run on any CPU.
    return sorted(groups.items(), key=lambda unit: (".simd" in unit[0], "bindings" in unit[0]))


def compilations(onednn: Onednn | None) -> Iterator[tuple[list[Path], str, list[str]]]:
    """Yield each object's sources, name and own flags. Only the folders that may use a library see its headers."""
    python_headers = [sysconfig.get_path("include"), pybind11.get_include(), numpy.get_include()]
    unused = Path("kernels/python/bindings", "no_onednn.cc" if onednn else "onednn.cc")
    for label, unit in units(set(Path("kernels").rglob("*.cc")) - {unused}):
        source = unit[0]
        if source.parent.name == "onednn":
            if onednn:
                yield unit, label, ["-O2", f"-isystem{onednn.include}"]
        elif source.parts[1] == "python":
            # The bindings only call factories, which run once for each plan.
            level = "-O1" if source.parent.name == "bindings" else "-O2"
            yield unit, label, [level, *(f"-isystem{folder}" for folder in python_headers)]
        elif ".simd" in source.suffixes:
            for name, flags in INSTRUCTION_SETS.items():
                yield unit, f"{label}.{name}", [f"-DMXLITE_ISA={name}", "-ffp-contract=fast", "-Wno-psabi", *flags]
        else:
            yield unit, label, []


def cached(compiler: list[str]) -> list[str]:
    """Put ccache before the compiler, if it is installed and the compiler is not already its wrapper."""
    is_wrapper = Path(shutil.which(compiler[0]) or compiler[0]).resolve().name.endswith("ccache")
    return compiler if is_wrapper or not shutil.which("ccache") else ["ccache", *compiler]


def write_ninja_file(path: Path, target: Path, onednn: Onednn | None) -> None:
    def command(*words: str) -> str:
        return str(ninja.escape(shlex.join(words)))

    compiler = compiler_command()
    flags = [*FLAGS, "-Iinclude", "-Ikernels", *(["-Werror"] if os.environ.get("MXLITE_WERROR") == "1" else [])]
    user_flags = command(*shlex.split(os.environ.get("CXXFLAGS", "")))
    # kernels/python/exiting.cc has the wrapper, and says why.
    libraries = ["-Wl,--wrap=__gxx_personality_v0", *shlex.split(os.environ.get("LDFLAGS", ""))]
    if onednn:
        folder = "$ORIGIN/_libs" if onednn.is_bundled else onednn.library.parent
        # The loader searches the old tag, RPATH, before LD_LIBRARY_PATH, and the new one after it.
        libraries += [str(onednn.library), f"-Wl,--disable-new-dtags,-rpath,{folder}"]
    with path.open("w", encoding="utf-8") as file:
        writer = ninja.Writer(file)
        writer.variable("builddir", str(path.parent))
        compile_command = f"{command(*cached(compiler), *flags)} $own {user_flags} -MMD -MF $out.d -c $in -o $out"
        writer.rule("compile", compile_command, "compiling $label", depfile="$out.d", deps="gcc")
        writer.rule("link", f"{command(*compiler)} -shared -fopenmp $in {command(*libraries)} -o $out", "linking")
        objects = []
        for (*others, source), label, own in compilations(onednn):
            variables = {"own": command(*own, *(f"-include{other}" for other in others)), "label": label}
            objects += writer.build(f"{path.parent / label}.o", "compile", str(source), variables=variables)
        writer.build(str(target), "link", objects)


def install(source: Path, destination: Path) -> None:
    """Copy a file that has changed, never into the old one, which a running process may have mapped."""
    if not destination.exists() or destination.stat().st_mtime != source.stat().st_mtime:
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        shutil.copy2(source, destination)


class BuildWithNinja(build_ext):
    def run(self) -> None:
        onednn = find_onednn()
        if onednn is None:
            print(
                "mxlite: building without oneDNN; the loops and numpy backends will serve every call.", file=sys.stderr
            )
        # A fixed folder, where pip's would be temporary, keeps later builds incremental.
        folder = Path("build", f"ninja-{sys.implementation.cache_tag}")
        folder.mkdir(parents=True, exist_ok=True)
        write_ninja_file(folder / "build.ninja", folder / "_core.so", onednn)
        jobs = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
        subprocess.run(
            [shutil.which("ninja", path=ninja.BIN_DIR) or "ninja", "-f", folder / "build.ninja", "-j", jobs], check=True
        )

        extension = Path(self.get_ext_fullpath("mxlite._core"))
        install(folder / "_core.so", extension)
        bundle, files = extension.parent / "_libs", bundled_files(onednn)
        for stale in [file for file in bundle.glob("*") if file.name not in files]:
            stale.unlink()
        for name, source in files.items():
            install(source, bundle / name)


if __name__ == "__main__":
    setup(ext_modules=[Extension("mxlite._core", sources=[])], cmdclass={"build_ext": BuildWithNinja})
