"""Handing back the results of a call that runs several operators, as one operator would."""

from collections.abc import Sequence

from mxlite._core import NDArray
from mxlite._runtime.expansion import deliver
from mxlite.errors import InvalidValueError, MXNetError, named


def delivered(
    subject: str, results: Sequence[NDArray], out: NDArray | Sequence[NDArray] | None
) -> NDArray | Sequence[NDArray]:
    """Return `out` with the results copied into it, or without it the results, of which a lone one is unwrapped."""
    if out is None:
        return results[0] if len(results) == 1 else results
    destinations = [out] if isinstance(out, NDArray) else out
    if len(destinations) != len(results):
        raise InvalidValueError(f"{subject}: out holds {len(destinations)} arrays, expected {len(results)}")
    try:
        deliver(results, destinations)
    except MXNetError as error:
        raise named(subject, error) from error.__cause__
    return out
