"""The exceptions that mxlite raises, and their wording. Each is an `MXNetError` and the built-in class that fits."""

from collections.abc import Iterable, Sequence


class MXNetError(RuntimeError):
    """The base of every error that mxlite raises."""

    def __str__(self) -> str:
        """Return the message, without the middle of a line that a long name or list has swollen."""
        lines = super().__str__().split("\n")
        return "\n".join(line if len(line) <= 1500 else f"{line[:1000]} ... {line[-400:]}" for line in lines)


class InvalidValueError(MXNetError, ValueError):
    """A wrong shape or attribute value."""


class InvalidTypeError(MXNetError, TypeError, ValueError):
    """A wrong dtype, or an argument that is missing, unknown or of the wrong type.

    It is a `ValueError` too because MXNet raises that for an unknown attribute or dtype.
    """


class InvalidIndexError(MXNetError, IndexError, ValueError):
    """An index or axis out of range. Like NumPy's `AxisError`, it is both built-in classes."""


class OutOfMemoryError(MXNetError, MemoryError):
    """An allocation that the machine cannot serve."""


class FileError(InvalidValueError, OSError):
    """A file that cannot be read or written, or whose content is damaged."""


class MissingFileError(FileError, FileNotFoundError):
    """A file that does not exist."""


class ForbiddenFileError(FileError, PermissionError):
    """A file that the user may not read, or may not write."""


class MissingDependencyError(MXNetError, ImportError):
    """An optional package that is not installed."""


class UnsupportedError(MXNetError, NotImplementedError):
    """A feature of MXNet that mxlite lacks."""


class FailedCheckError(InvalidValueError, AssertionError):
    """A misuse for which MXNet's Python raises an `AssertionError`."""


class TrainingError(MXNetError, UserWarning):
    """A misuse of a trainer or an optimizer, such as a stale gradient. MXNet raises a `UserWarning` for it."""


class FallbackError(MXNetError):
    """A call would fall back to NumPy, under `mx.on_fallback("raise")`."""


class FallbackWarning(UserWarning):
    """An operator fell back to NumPy, under `mx.on_fallback("warn")`."""


class StorageFallbackWarning(FallbackWarning):
    """An operator has no kernel for sparse storage, and ran on dense copies."""


class KernelMismatchError(MXNetError):
    """A kernel's result differs from the reference's, under `mx.check_kernels()`."""


class ExtensionError(MXNetError):
    """A plug-in, or a user's operator, builder, kernel or layout, raised or broke its contract."""


def named(subject: str, error: MXNetError) -> MXNetError:
    """Return `error` with `subject` before its message. An inner call of the same operator has put it there already."""
    return type(error)(f"{subject}: {str(error).removeprefix(f'{subject}: ')}")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence to append to a message about a mistyped `name`, or nothing."""
    import difflib  # Here, as it is slow to load and seldom needed.

    known = list(known)
    close = difflib.get_close_matches(name.lower(), [candidate.lower() for candidate in known], n=1)
    # Some names differ only in case, as softmax and Softmax do.
    alike = difflib.get_close_matches(name, [candidate for candidate in known if [candidate.lower()] == close], 1, 0)
    return f" Did you mean {alike[0]!r}?" if alike else ""


def listed(names: Iterable[str], most: int = 10) -> str:
    """Quote the first names for a message, and count the rest."""
    names = list(names)
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def check_choice(subject: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise FailedCheckError(f"{subject} is {value!r:.100}, expected one of {', '.join(map(repr, choices))}")
