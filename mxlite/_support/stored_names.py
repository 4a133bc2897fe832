"""The names in pickles: public ones for new pickles, and the private ones that old pickles hold."""

import importlib
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType

# For each module that pickles of 0.1.0 name: the module that its contents went to, and the names that they hold.
_MOVED = {
    "mxlite._image_geometry": ("mxlite.io._geometry", "center_crop imrotate random_rotate random_size_crop"),
    "mxlite.dispatch.explain": ("mxlite._runtime.explain", "Candidate Explanation"),
    "mxlite.dispatch.profile": ("mxlite._runtime.profile", "Event Profile"),
    "mxlite.dispatch.spec": ("mxlite._runtime.spec", "Spec"),
    "mxlite.ops.recurrent": ("mxlite._ops.layers.recurrent", "RNN"),
}


def publish(module: str, names: Iterable[str]) -> None:
    """Have classes and functions pickle as members of the public `module`, so that their files are free to move."""
    for name in names:
        member = getattr(sys.modules[module], name)
        if isinstance(member, type | FunctionType) and member.__name__ == name:
            member.__module__ = module


class _Finder:
    """Pickle finds a name by importing its module, so this makes one with just those names, when it is asked."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_known = any(f"{old}.".startswith(f"{name}.") for old in _MOVED)
        return ModuleSpec(name, self, is_package=name not in _MOVED) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home, names = _MOVED.get(module.__name__, ("", ""))
        vars(module).update({name: getattr(importlib.import_module(home), name) for name in names.split()})


def install() -> None:
    sys.meta_path.append(_Finder())
