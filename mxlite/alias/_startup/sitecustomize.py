"""Python runs this as it starts, when its folder is on PYTHONPATH.

It imports neither mxlite nor NumPy before the program does, as scripts set their environment variables first.
"""

import importlib.machinery
import importlib.util
import math
import os
import sys
from types import ModuleType
from typing import Any

_RENAMED = {
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], "inf"),
    **dict.fromkeys(["NaN", "NAN"], "nan"),
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "int0": "intp",
    "mat": "asmatrix",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "unicode_": "str_",
}


def restore_numpy_names(numpy: Any) -> None:
    removed = {
        **{kind.__name__: kind for kind in (complex, float, int, object, str)},
        **{old: getattr(numpy, new) for old, new in _RENAMED.items()},
        **{
            name: getattr(numpy.exceptions, name)
            for name in ("AxisError", "ComplexWarning", "VisibleDeprecationWarning")
        },
        "NINF": -math.inf,
        "asfarray": lambda a, dtype=float: numpy.asarray(a, dtype if numpy.dtype(dtype).kind in "fc" else float),
        "asscalar": lambda a: a.item(),
        "in1d": lambda ar1, *args, **options: numpy.isin(ar1, *args, **options).ravel(),
        "math": math,
        "unicode": str,
    }
    for name, value in removed.items():
        vars(numpy).setdefault(name, value)
    vars(numpy.lib).setdefault("arraysetops", numpy)  # Its functions are all at the top.


class _Watcher:
    """Acts at the first import of `numpy` or `mxnet`, unless this Python has no mxlite."""

    def __init__(self) -> None:
        self._awaited = {"mxnet", "numpy"}

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in self._awaited or importlib.util.find_spec("mxlite") is None:
            return None
        self._awaited.remove(name)
        try:
            if name == "mxnet":
                importlib.import_module("mxlite.alias").install()
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._awaited.add(name)  # The program may only have asked whether the module exists.
        if name == "numpy" and spec is not None:
            execute = spec.loader.exec_module

            def execute_and_restore(module: ModuleType) -> None:
                execute(module)
                restore_numpy_names(module)

            spec.loader.exec_module = execute_and_restore
        return spec


def _run_the_hidden_one() -> None:
    """Run the `sitecustomize` that Python would have run without this one."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Watcher())
    _run_the_hidden_one()
