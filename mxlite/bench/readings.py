"""The process in which `mxlite bench script` runs a script, and its log of the arrays that the script reads out."""

import atexit
import functools
import os
import pickle
import random
import runpy
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

import mxlite
from mxlite import _core, nd
from mxlite._ops.arithmetic import Array
from mxlite._runtime import config, plugins
from mxlite._runtime.caller import find_caller

# The methods by which values leave an array or an np scalar.
_READERS = {
    *("asnumpy", "asscalar", "item", "tolist", "tobytes"),
    *("__array__", "__dlpack__", "__float__", "__int__", "__format__", "__repr__", "__str__"),
}
# The parts of mxlite that read results for a script. The others read only to compute.
_READING_MODULES = ("mxlite.metric", "mxlite.nd._serialization")


class End(NamedTuple):
    """A log's last entry. Each of the others is a place, a dtype and a shape, and is followed by the array's bytes."""

    seconds: float
    backend: str


class _Log:
    def __init__(self, path: str) -> None:
        self._file, self._process = open(path, "wb", buffering=0), os.getpid()  # noqa: SIM115
        self._lock, self._thread = threading.Lock(), threading.local()
        self._start = time.perf_counter()

    def watching(self, reader: Callable[..., Any]) -> Callable[..., Any]:
        """Return a method that does as `reader`, and logs its array."""

        @functools.wraps(reader)
        def read(array: Any, /, *args: Any, **options: Any) -> Any:
            if getattr(self._thread, "is_reading", False):  # One reader may call another.
                return reader(array, *args, **options)
            self._thread.is_reading = True
            try:
                result = reader(array, *args, **options)
                if os.getpid() == self._process and _reads_for_script(sys._getframe().f_back):
                    self._add(array)
                return result
            finally:
                self._thread.is_reading = False

        return read

    def _add(self, array: Any) -> None:
        with self._lock:
            began, values = time.perf_counter(), array.asnumpy()
            self._write(pickle.dumps((str(find_caller()), values.dtype.str, values.shape)) + values.tobytes())
            self._start += time.perf_counter() - began  # The log is no part of the script's time.

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:  # The file has no buffer, since a forked process would flush that again.
            rest = rest[self._file.write(rest) :]

    def end(self) -> None:
        if os.getpid() == self._process:
            nd.waitall()
            with self._lock:
                self._write(pickle.dumps(End(time.perf_counter() - self._start, config.settings().backend)))


def _reads_for_script(caller: FrameType | None) -> bool:
    if caller is None or caller.f_code.co_name in _READERS:
        return True
    module = str(caller.f_globals.get("__name__"))
    return not module.startswith("mxlite.") or module.startswith(_READING_MODULES)


def _family(kind: type[nd.NDArray]) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _family(subclass)


def main() -> None:
    """Run a script. The arguments are the log's path, the backend, the plug-ins, and what would follow `python`."""
    path, backend, modules, *words = sys.argv[1:]
    for module in filter(None, modules.split(",")):
        plugins.load(module, "--plugin")
    config.set_backend(backend)
    if backend in config.BACKENDS or backend in plugins.installed():
        os.environ["MXLITE_BACKEND"] = backend  # For the processes that the script starts.
    random.seed(0)
    mxlite.np.random.seed(0)  # It seeds nd and NumPy too.
    log = _Log(path)
    for kind in [*_family(nd.NDArray), *(each for pair in _core.np.scalar_types for each in pair)]:
        for name in _READERS:
            # A scalar inherits some from NumPy's. An np array hides some of nd's behind properties.
            if callable(reader := getattr(kind, name, None)):
                setattr(kind, name, log.watching(reader))
    atexit.register(log.end)
    if words[0] == "-m":
        sys.argv, sys.path[0] = words[1:], os.getcwd()
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = words, os.path.dirname(os.path.realpath(words[0]))
        runpy.run_path(words[0], run_name="__main__")


def load(path: str) -> tuple[dict[str, list[Array]], End | None]:
    """Return a log's arrays by the line that read them, and its end. They are mapped, so they may exceed memory."""
    values: dict[str, list[Array]] = defaultdict(list)
    if not (size := os.path.getsize(path)):
        return {}, None
    mapped = np.memmap(path, mode="r")
    with open(path, "rb") as file:
        while file.tell() < size:
            if isinstance(entry := pickle.load(file), End):
                return dict(values), entry
            place, dtype, shape = entry
            values[place].append(array := np.ndarray(shape, dtype, mapped, file.tell()))
            file.seek(array.nbytes, os.SEEK_CUR)
    return {}, None
