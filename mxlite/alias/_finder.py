"""Serves `mxnet` and its submodules.

Below the top they are mxlite's own modules, since programs compare them, as in `F is mx.nd`. What only MXNet's code
needs is in `_supplements`, in a file named for the module, and is added to that module when the alias first serves it.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import mxlite
from mxlite.alias._absences import AbsentAttributeError
from mxlite.alias._paths import RENAMED

_served: dict[str, ModuleType] = {}  # By path below the top, as mxlite spells it.


def is_served(module: ModuleType) -> bool:
    return module in _served.values()


def _import_if_present(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return None


def _child(parent: str, name: str) -> str:
    path = f"{parent}.{name}".lstrip(".")
    return RENAMED.get(path, path)


def _serve(path: str) -> ModuleType | None:
    if path in _served:
        return _served[path]
    if any(part.startswith("_") for part in path.split(".")):
        return None
    supplement = _import_if_present(f"mxlite.alias._supplements.{path.replace('.', '_') or 'mxnet'}")
    module = (_import_if_present(f"mxlite.{path}") if path else None) or supplement
    if module is None or path == "mxnet":
        return None
    _served[path] = module
    if supplement is not None and supplement is not module:
        vars(module).update({name: getattr(supplement, name) for name in supplement.__all__})
        if "__all__" in vars(module):  # For `import *`.
            public = [name for name in supplement.__all__ if not name.startswith("_")]
            vars(module)["__all__"] = [*module.__all__, *public]
    vars(module).setdefault("__path__", [])  # Python imports from packages only.
    _explain_absences(module, path)
    _serve_loaded_children()
    return module


def _serve_loaded_children() -> None:
    """Serve what mxlite's own imports have loaded. Those are attributes already, so no lookup would come here."""
    for path in [name.removeprefix("mxlite.") for name in list(sys.modules) if name.startswith("mxlite.")]:
        if "." in path and path.rpartition(".")[0] in _served:
            _serve(path)


def _explain_absences(module: ModuleType, path: str) -> None:
    """Let submodules be reached as attributes, and let any other missing name say that mxlite lacks it."""
    find_own = vars(module).get("__getattr__")

    def find(name: str) -> Any:
        found = None if name.startswith("__") else _serve(_child(path, name))
        if found is None and not path and not name.startswith("_"):
            found = getattr(mxlite, name, None)
        if found is None and find_own is not None:
            return find_own(name)
        if found is None:
            raise AbsentAttributeError(f"mxnet.{path}", name, name=name)
        setattr(module, name, found)
        return found

    vars(module)["__getattr__"] = find


class Finder:
    """The import system's finder and loader of `mxnet` and all below it."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, *parts = name.split(".")
        if top != "mxnet":
            return None
        ours = ""
        for part in parts:
            ours = _child(ours, part)
        if (module := _serve(ours)) is None:
            parent, _, last = name.rpartition(".")
            if hasattr(sys.modules.get(parent), last):
                raise ModuleNotFoundError(f"{name} is not a module; import {last} from {parent}", name=name)
            # `pydoc.locate` needs the name, but `from mxnet import ...` would drop the text of an error that has it.
            raise ModuleNotFoundError(f"mxlite lacks {name}", name=None if parent == "mxnet" else name)
        return ModuleSpec(name, cls, origin=module.__file__, loader_state=module, is_package=True)  # type: ignore[arg-type]

    @classmethod
    def create_module(cls, spec: ModuleSpec) -> None:
        """Let Python make a placeholder, as it would rename a module of ours."""

    @classmethod
    def exec_module(cls, placeholder: ModuleType) -> None:
        assert placeholder.__spec__ is not None
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
