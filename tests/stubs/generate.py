"""Writes mxlite/_stubs, which declares to editors and type checkers what mxlite defines at run time.

Run `python -m tests.stubs.generate`. With `--check` it writes nothing, and names what is stale.
"""

import ast
import importlib
import inspect
import re
import sys
from pathlib import Path

import numpy

import mxlite
from mxlite import nd, np
from tests.stubs.declarations import FROM_NUMPY, HEADER, INHERITED, UFUNC_TYPES, declare, declare_member

FOLDER = Path(mxlite.__file__).parent / "_stubs"
MODULES = ["nd", "nd.contrib", "nd.image", "nd.linalg", "nd.sparse"]
MODULES += ["np", "np.fft", "np.linalg", "np.random", "np.testing", "npx"]
# Python or NumPy calls these, or `_core/__init__.pyi` declares them.
_LEFT_OUT = re.compile(
    r"_[^_].*|dtype|shape|__(hash|init_subclass|(set|del)item|.*buffer|new|reduce_ex|setstate|annotate.*)__"
)
_ABSENT = object()


def _names_in_source(source):
    """Return the names that a reader of the source can see."""
    names = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.Assign):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return names


def _module_stub(path):
    module = importlib.import_module(f"mxlite.{path}")
    names = sorted(set(module.__all__) - _names_in_source(inspect.getsource(module)))
    array = "_NDArray" if path.startswith("nd") else "_ndarray"
    return "\n".join(
        [*(declare(name, getattr(module, name), array) for name in names), f"__all__: list[str] = {names}"]
    )


def _class_stub(heading, kind, array):
    members = [(name, member) for name, member in sorted(vars(kind).items()) if not _LEFT_OUT.fullmatch(name)]
    declarations = filter(None, (declare_member(name, member, array) for name, member in members))
    return "\n    ".join([heading, *"\n".join(declarations).splitlines()])


def stubs():
    """Return the text of each file, by its name."""
    bodies = {path.replace(".", "_"): _module_stub(path) for path in MODULES}
    bodies["methods"] = "\n\n".join(
        [
            _class_stub("class NDArrayMethods:", nd.NDArray, "_NDArray"),
            _class_stub("class NpMethods(_NDArray):", np.ndarray, "_ndarray"),
            INHERITED.rstrip(),
        ]
    )
    bodies["np"] = f"{UFUNC_TYPES}\n{bodies['np']}"
    return {"__init__.pyi": ""} | {f"{name}.pyi": f"{HEADER}\n{body}\n" for name, body in bodies.items()}


def _own_lines(text, filename):
    """Return the lines of a stub, without what another version of NumPy may change: its parameters, and its names."""
    owner = getattr(numpy, Path(filename).stem.removeprefix("np_")) if filename.startswith("np_") else numpy
    lines = []
    for line in text.splitlines():
        if line.startswith("__all__"):  # It repeats the others.
            continue
        if not line.endswith(FROM_NUMPY):
            lines.append(line)
            continue
        name = re.match(r" *(?:def |from numpy import )?(\w+)", line)[1]
        theirs = getattr(numpy.ndarray if line.startswith(" ") else owner, name, _ABSENT)
        if theirs is not _ABSENT and not isinstance(theirs, numpy.ufunc):  # np has whichever ufuncs NumPy has.
            lines.append(name)
    return lines


def is_current(stored, fresh, filename):
    return _own_lines(stored, filename) == _own_lines(fresh, filename)


def main():
    fresh = stubs()
    if sys.argv[1:] != ["--check"]:
        for name, text in fresh.items():
            (FOLDER / name).write_text(text, "utf-8")
        return
    stored = {path.name: path.read_text("utf-8") for path in FOLDER.glob("*.pyi")}
    stale = {name for name in stored.keys() & fresh.keys() if not is_current(stored[name], fresh[name], name)}
    if stale := stale | (stored.keys() ^ fresh.keys()):
        sys.exit(f"stale in mxlite/_stubs: {', '.join(sorted(stale))}; run `python -m tests.stubs.generate`")


if __name__ == "__main__":
    main()
