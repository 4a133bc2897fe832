"""Parameter files whose arrays have names, as those of checkpoints and blocks do."""

from mxlite._core import NDArray
from mxlite._support.files import PathLike
from mxlite.errors import FileError
from mxlite.nd._serialization import load

# A checkpoint puts one of these before each name, for an argument or an auxiliary state.
KINDS = ("arg:", "aux:")


def load_named(path: PathLike) -> dict[str, NDArray]:
    stored = load(path)
    if isinstance(stored, dict):
        return stored
    if stored:
        raise FileError(f"{path} holds a list of arrays without names, expected parameters; nd.load reads it")
    return {}


def without_kind(name: str) -> str:
    return name.partition(":")[2] if name.startswith(KINDS) else name
