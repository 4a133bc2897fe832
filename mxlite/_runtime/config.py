"""Settings: the process's defaults from the environment, and overrides for one thread or task."""

import contextlib
import functools
import itertools
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mxlite import _core, context
from mxlite._runtime import plugins
from mxlite.errors import ExtensionError, InvalidValueError, MXNetError, suggestion

REFERENCE = "numpy"  # The backend that defines results. To run on it under another setting is to fall back.
BACKENDS = ("auto", "onednn", "loops", REFERENCE)
PRECISIONS = ("float32", "bfloat16", "int8")
ONLY_LOWERED = "lowered"  # As `check`: measure the kernels of lower precisions, and judge none.

# The value of the setting is a place in this list, so it only grows.
_backends = list(BACKENDS)
_bases: dict[str, str] = {}  # For each backend that was added, the built-in one that serves what it does not.
_awaited: dict[str, str] = {}  # The module of one that MXLITE_BACKEND selected before it could be imported.
_backends_lock = threading.Lock()


class Settings(NamedTuple):
    """All that a user can switch. It is part of every plan's key."""

    recording: bool  # First, as the core reads this bit.
    training: bool
    explaining: bool  # The first call that is dispatched stops, and gives its description.
    fallback: str
    log: bool
    check: bool | str  # Or ONLY_LOWERED.
    fusion: bool
    winograd: bool
    precision: str
    backend: str  # Last, as it takes all the bits that are left.

    @property
    def base_backend(self) -> str:
        """The backend, or for an added one the built-in one behind it."""
        return base_of(self.backend)


# Each setting's values, the default first. MXLITE_<NAME> sets it.
_FROM_ENVIRONMENT: dict[str, Sequence[Any]] = {
    "backend": _backends,
    "fallback": ("allow", "warn", "raise"),
    "log": (False, True),
    "check": (False, True),
    "fusion": (True, False),
    "winograd": (True, False),
    "precision": PRECISIONS,
}
_CHOICES = _FROM_ENVIRONMENT | dict.fromkeys(["recording", "training", "explaining"], (False, True))
_CHOICES["check"] = (False, True, ONLY_LOWERED)

_VERBOSE = "MXNET_STORAGE_FALLBACK_LOG_VERBOSE"

# MXNet's switches: the setting, and its values for off and for on. Ours win over them.
_MXNET_VARIABLES: dict[str, tuple[str, Any, Any]] = {
    "MXNET_MKLDNN_ENABLED": ("backend", "loops", "auto"),
    "MXNET_ONEDNN_ENABLED": ("backend", "loops", "auto"),
    _VERBOSE: ("fallback", "allow", "warn"),
    "MXNET_MKLDNN_DEBUG": ("check", False, True),
}

_SWITCH_WORDS = {
    "0": False,
    "false": False,
    "off": False,
    "no": False,
    "1": True,
    "true": True,
    "on": True,
    "yes": True,
}

# The core carries the settings as one word, with this many bits for each.
_FIELD_BITS = 2
_SHIFTS = {name: _FIELD_BITS * place for place, name in enumerate(Settings._fields)}
_MASKS = dict.fromkeys(Settings._fields, (1 << _FIELD_BITS) - 1) | {"backend": (1 << 32 - _SHIFTS["backend"]) - 1}


def _choose(label: str, value: object, choices: Sequence[Any]) -> int:
    if not isinstance(value, str | int) or value not in choices:
        names = [str(choice) for choice in choices]
        raise InvalidValueError(
            f"{label} is {value!r}, expected one of {', '.join(names)}.{suggestion(str(value), names)}"
        )
    return choices.index(value)


def _encode(name: str, value: object, label: str | None = None) -> tuple[int, int]:
    """Return the mask and the bits of one setting."""
    if name == "backend" and value not in _backends:
        module = _plugin_module(label or name, value)
        _load_backend(str(value), module)
    index = _choose(label or name, value, _CHOICES[name])
    if value == "onednn" and not _core.onednn.available:
        raise InvalidValueError(f"{label or name} is 'onednn', but this build of mxlite has no oneDNN")
    return _MASKS[name] << _SHIFTS[name], index << _SHIFTS[name]


def _plugin_module(label: str, name: object) -> str:
    modules = plugins.installed()
    _choose(label, name, list(dict.fromkeys([*_backends, *modules])))
    return modules[str(name)]


def _load_backend(name: str, module: str) -> None:
    plugins.load(module, f"backend {name}")
    if name not in _bases:
        raise ExtensionError(f"backend {name}: its module {module} has not called add_backend({name!r})")


def _number_backend(name: str) -> None:
    with _backends_lock:
        if name not in _backends:
            if len(_backends) > _MASKS["backend"]:
                raise InvalidValueError(f"backend {name}: a process may have at most {len(_backends)} backends")
            _backends.append(name)


def add_backend(name: str, base: str = "auto") -> None:
    """Add a backend. When it is selected its own kernels are tried first, and then those of the built-in `base`."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InvalidValueError(f"add_backend: name is {name!r}, expected lower-case letters, digits and underscores")
    if name in (*BACKENDS, *_bases, "any"):
        raise InvalidValueError(f"a backend named {name!r} exists already")
    _choose("add_backend: base", base, BACKENDS)
    _encode("backend", base, "add_backend: base")
    _number_backend(name)
    _bases[name] = base


def base_of(name: str) -> str:
    if name in _awaited and name not in _bases:
        _load_backend(name, _awaited[name])
    return _bases.get(name, name)


def backend_names() -> tuple[str, ...]:
    return (*BACKENDS, *_bases)


@functools.cache
def decode(modes: int) -> Settings:
    """Return the settings that the core's word stands for."""
    return Settings._make(_CHOICES[name][modes >> shift & _MASKS[name]] for name, shift in _SHIFTS.items())


def settings() -> Settings:
    """Return the settings of this thread or task."""
    return decode(_core.modes())


def available_backends() -> tuple[str, ...]:
    """Return the backend names that this build accepts, and those that have been added. It imports no plug-in."""
    return tuple(name for name in backend_names() if name != "onednn" or _core.onednn.available)


class Override(contextlib.ContextDecorator):
    """Changes settings within a `with`. It may be entered again, also by several threads or tasks at once."""

    def __init__(self, **values: object) -> None:
        self._mask, self._bits = map(sum, zip(*itertools.starmap(_encode, values.items()), strict=True))

    def apply(self) -> None:
        """Change them for this thread or task, with no end."""
        _core.mode_overrides.set(_core.mode_overrides.get(0) & ~self._mask | self._mask << 32 | self._bits)

    # In C, as Ctrl-C can cut any Python function short, and would leave the settings changed for good.
    __enter__, __exit__ = _core.enter_override, _core.exit_override


UNRECORDED = Override(recording=False)


def backend(name: str) -> contextlib.AbstractContextManager[None]:
    """Use 'auto', 'onednn', 'loops', 'numpy' or a plug-in's backend in this thread or task. Arrays cross freely."""
    return Override(backend=name)


def set_backend(name: str) -> None:
    """Change the process's default backend."""
    _core.set_default_modes(*_encode("backend", name))


def on_fallback(action: str) -> contextlib.AbstractContextManager[None]:
    """'allow' calls that fall back to NumPy, 'warn' once for each operator, or 'raise' before they run."""
    return Override(fallback=action)


def log_dispatch(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Print a line to standard error for each call."""
    return Override(log=enabled)


def check_kernels(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Compare each kernel's result with the NumPy reference, and raise at the first that differs."""
    return Override(check=enabled)


def fusion(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Let large layers wait and absorb the calls that follow them, or run every call at once and alone."""
    return Override(fusion=enabled)


def winograd(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """Allow or forbid Winograd's method for 3x3 convolutions. It is faster, and rounds about ten times worse."""
    return Override(winograd=enabled)


def precision(name: str) -> contextlib.AbstractContextManager[None]:
    """Let layers multiply in 'int8', or in 'bfloat16' where the CPU has it. Their arrays stay 'float32'."""
    return Override(precision=name)


def set_precision(name: str) -> None:
    """Change the process's default precision."""
    _core.set_default_modes(*_encode("precision", name))


def variable(name: str) -> str:
    """Return an environment variable as our settings spell it, or '' if it is not set."""
    return os.environ.get(name, "").strip().lower()


def _switch(name: str) -> bool:
    _choose(name, variable(name), tuple(_SWITCH_WORDS))
    return _SWITCH_WORDS[variable(name)]


def _read_environment() -> None:
    for name, (setting, off, on) in _MXNET_VARIABLES.items():
        if variable(f"MXLITE_{setting.upper()}"):
            continue
        # One that only asks for the default must not undo its twin.
        if variable(name) and (value := on if _switch(name) else off) != _CHOICES[setting][0]:
            _core.set_default_modes(*_encode(setting, value))
    for setting, choices in _FROM_ENVIRONMENT.items():
        if variable(name := f"MXLITE_{setting.upper()}"):
            value = _switch(name) if isinstance(choices[0], bool) else variable(name)
            if setting == "backend" and value not in _backends:
                _awaited[str(value)] = _plugin_module(name, value)
                _number_backend(str(value))
            _core.set_default_modes(*_encode(setting, value, name))
    if limit := variable("MXLITE_MAX_ISA"):
        _choose("MXLITE_MAX_ISA", limit, ("portable", "avx2", "avx512"))
        _core.limit_isa(limit)


def _is_command_line() -> bool:
    """Tell whether this import is that of `mxlite` or `python -m mxlite`, which has no other chance to catch it."""
    program, arguments = (sys.argv or [""])[0], sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    return os.path.basename(arguments[-1] if program == "-m" else program) == "mxlite"


@contextlib.contextmanager
def _during_import() -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        if not _is_command_line():
            raise
        print(f"mxlite: error: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def load_selected_plugin() -> None:
    """Import the plug-in that MXLITE_BACKEND names. It needs all of mxlite, whose import ends with this."""
    with _during_import():
        for name, module in _awaited.items():
            # If its package is what imports mxlite, it is half made. Then the first call finds the backend.
            if module.partition(".")[0] not in sys.modules:
                _load_backend(name, module)


with _during_import():
    _read_environment()
    context._gpu_is_cpu = bool(variable("MXLITE_GPU_AS_CPU")) and _switch("MXLITE_GPU_AS_CPU")
    warns_of_dense_copies: bool = not variable(_VERBOSE) or _switch(_VERBOSE)
