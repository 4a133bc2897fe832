"""The error for a name that one of MXNet's modules does not have here."""

import importlib
import sys

import mxlite
from mxlite.errors import suggestion

_HOMES = ["nd", "symbol", "gluon", *sorted(mxlite._FRONT_ENDS - {"alias", "extend", "testing", *mxlite._SHORT_NAMES})]
_HOMES += ["autograd", "context", "engine", "random", "registry", "runtime", "util"]


class AbsentAttributeError(AttributeError):
    """Its arguments are the module's path and the name. The text is made on reading, which `hasattr` never does."""

    def __str__(self) -> str:
        path, name = self.args
        if home := _home_of(name):
            return f"{path} has no {name!r} here, but there is {home}.{name}."
        module = importlib.import_module(path)
        return f"mxlite lacks {path}.{name}.{suggestion(name, [*vars(module), *getattr(module, '__all__', ())])}"


def _home_of(name: str) -> str | None:
    """Return a module that has `name`. MXNet's modules show all that they import, and code leans on that."""
    if name.startswith("__"):
        return None
    homes = {f"mxnet.{path}": importlib.import_module(f"mxnet.{path}") for path in _HOMES}
    for path, module in sorted(sys.modules.items()):
        if path.startswith("mxlite.") and "._" not in path and f"mxnet.{path.split('.')[1]}" in homes:
            homes.setdefault(path.replace("mxlite", "mxnet", 1), module)
    for path, module in {"mxnet": importlib.import_module("mxnet"), **homes}.items():
        if name in getattr(module, "__all__", ()) or f"{path}.{name}" in homes:
            return path
    return None
