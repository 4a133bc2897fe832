"""An optimizer together with the state of each weight, and the saving and restoring of both."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mxlite._ops.headroom import at_least_float32
from mxlite._runtime.config import UNRECORDED
from mxlite._runtime.dialect import handed_out, is_built_in
from mxlite._support.files import PathLike, atomic_write, open_to_read
from mxlite.errors import FileError, InvalidTypeError
from mxlite.lr_scheduler import LRScheduler
from mxlite.nd import NDArray
from mxlite.optimizer import _format
from mxlite.optimizer._base import Index, Optimizer

# These describe the model, which whoever loads the states has made anew.
_NOT_SAVED = ("param_dict", "sym_info", "idx2name")


def _schedulers(optimizer: Optimizer) -> list[object]:
    """Return the optimizer's scheduler, and those that it is made of."""
    found: list[object] = [optimizer.lr_scheduler] if hasattr(optimizer.lr_scheduler, "__dict__") else []
    for scheduler in found:  # It grows meanwhile.
        for value in vars(scheduler).values():
            for part in value if isinstance(value, list | tuple) else [value]:
                if isinstance(part, LRScheduler) and part not in found:
                    found.append(part)
    return found


def _restore(owner: object, attributes: Mapping[str, Any]) -> None:
    for name, value in attributes.items():
        if isinstance(value, dict) and isinstance(current := vars(owner).get(name), dict):
            current.clear()  # In place, so that a defaultdict stays one.
            current.update(value)
        else:
            vars(owner)[name] = value


def _attributes(owner: object) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if name not in _NOT_SAVED and _format.is_storable(value)}


def _class_names(owners: Sequence[object]) -> list[str]:
    return [type(owner).__name__ for owner in owners]


def _natural_key(name: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def _counterparts(saved: Sequence[str], own: Sequence[str]) -> list[int]:
    """Return the position in `own` of each saved name.

    A model that is built again has higher numbers in its names, and as text 'dense10' sorts before 'dense9'.
    """
    if len(saved) != len(own):
        return list(range(len(own)))
    pairs = dict(zip(sorted(saved, key=_natural_key), sorted(own, key=_natural_key), strict=True))
    positions = {name: position for position, name in enumerate(own)}
    return [positions[pairs[name]] for name in saved]


class Updater:
    """Calls an optimizer with the state of each weight, which it makes on first use.

    `names`, if they are what decides the weights' indices, go into saved states. Loading puts them in that order.
    """

    def __init__(self, optimizer: Optimizer, names: Sequence[str] = ()) -> None:
        self.optimizer, self.names = optimizer, list(names)
        self.states: dict[Index, Any] = {}
        self._forms: dict[Index, str] = {}  # Of the weights, so that states are not loaded for other ones.

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update one weight, or each of a list, given lists of indices and gradients too."""
        updates = zip(index, grad, weight, strict=True) if isinstance(index, list | tuple) else [(index, grad, weight)]
        optimizer, states = self.optimizer, self.states
        is_users = not is_built_in(optimizer.update)
        with UNRECORDED:
            for index, grad, weight in updates:
                if is_users:
                    grad, weight = handed_out((grad, weight))
                if index not in states:
                    states[index] = optimizer.create_state_multi_precision(index, weight)
                    self._forms[index] = _form(weight)
                optimizer.update_multi_precision(index, weight, grad, states[index])

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """Return all that training has built up: each weight's state, and the counts of updates that set the schedule.

        With `dump_optimizer`, the optimizer's settings go along, and will replace those of the one that loads them.
        They are all of its attributes and its scheduler's that hold numbers, strings, arrays or collections of those.
        """
        return self._encoded(with_progress=True, with_settings=dump_optimizer)

    def _encoded(self, with_progress: bool, with_settings: bool) -> bytes:
        optimizer, schedulers = self.optimizer, _schedulers(self.optimizer) if with_progress else []
        return _format.encode(
            {
                "optimizer": type(optimizer).__name__,
                "multi_precision": bool(optimizer.multi_precision),
                "progress": {name: getattr(optimizer, name) for name in optimizer._progress if with_progress},
                "settings": _attributes(optimizer) if with_settings else {},
                "schedulers": _class_names(schedulers),
                "schedules": list(map(_attributes, schedulers)),
                "names": self.names,
                "weights": self._forms,
                "states": self.states,
            }
        )

    def set_states(self, states: bytes, weights: Mapping[Any, NDArray | None] | None = None) -> None:
        """Restore what `get_states` returned. If that is damaged or does not fit, nothing changes.

        The states must be those of `weights`, if that is given: arrays by index, with None for one not yet made.
        """
        if not isinstance(states, bytes | bytearray | memoryview):
            raise InvalidTypeError(f"the states are of type {type(states).__name__}, expected bytes from get_states")
        saved = _format.decode(bytes(states))
        if not _is_complete(saved):
            raise FileError("the states are damaged: a part is missing or of the wrong type")
        optimizer, schedulers = self.optimizer, _schedulers(self.optimizer)
        order = _counterparts(saved.get("names", ()), self.names)
        if order and weights is not None:
            weights = {index: weights[position] for index, position in enumerate(order)}
        for mismatch in self._mismatches(saved, _class_names(schedulers), weights):
            raise FileError(f"the states do not fit: {mismatch}")
        # A new scheduler catches up with the count of updates by itself, and so keeps its own settings.
        is_new = optimizer.num_update == optimizer.begin_num_update
        if (saved["settings"] or not is_new) and saved["schedulers"] == _class_names(schedulers):
            for scheduler, attributes in zip(schedulers, saved["schedules"], strict=True):
                _restore(scheduler, attributes)
        _restore(optimizer, saved["settings"] | saved["progress"])
        self.states, self._forms = saved["states"], saved["weights"]
        if is_built_in(optimizer.create_state):  # A file may hold them in float16, where squares underflow.
            self.states = {index: _widened(state) for index, state in self.states.items()}
        self.names = [self.names[position] for position in order]

    def save(self, fname: PathLike, dump_optimizer: bool = False) -> None:
        """Write `get_states` to a file, whole or not at all."""
        with atomic_write(fname) as file:
            file.write(self.get_states(dump_optimizer))

    def load(self, fname: PathLike, weights: Mapping[Any, NDArray | None] | None = None) -> None:
        """Call `set_states` with the content of a file."""
        with open_to_read(fname) as file:
            try:
                self.set_states(file.read(), weights)
            except FileError as error:
                raise FileError(f"cannot load {fname}: {error}") from None

    def _mismatches(
        self, saved: Mapping[str, Any], schedulers: list[str], weights: Mapping[Any, NDArray | None] | None
    ) -> Iterator[str]:
        if saved["optimizer"] != type(self.optimizer).__name__:
            yield f"they are those of {saved['optimizer']}, but the optimizer is {type(self.optimizer).__name__}"
        if saved["settings"] and saved["schedulers"] != schedulers:
            theirs, ours = (", ".join(names) or "none" for names in (saved["schedulers"], schedulers))
            yield f"their lr_scheduler is {theirs}, but the optimizer's is {ours}"
        has_float16 = any(form.startswith("float16") for form in saved["weights"].values())
        if has_float16 and not saved["settings"] and saved["multi_precision"] != bool(self.optimizer.multi_precision):
            yield f"they were saved with multi_precision={saved['multi_precision']}"
        known = self._forms if weights is None else {i: _form(w) for i, w in weights.items() if w is not None}
        for index, form in saved["weights"].items():
            if weights is not None and index not in weights:
                yield f"they have a weight {index!r}, which is not among the {len(weights)} here"
            if known.get(index, form) != form:
                yield f"their weight {index!r} is {form}, but here it is {known[index]}"


def _widened(state: Any) -> Any:
    if isinstance(state, tuple):
        return tuple(map(_widened, state))
    return at_least_float32(state) if isinstance(state, NDArray) else state


def _form(weight: NDArray) -> str:
    return f"{weight._spec.dtype.name}{list(weight.shape)}"


def _is_complete(saved: Any) -> bool:
    match saved:
        case {
            "optimizer": str(),
            "multi_precision": bool(),
            "progress": dict(progress),
            "settings": dict(),
            "schedulers": list(names),
            "schedules": list(schedules),
            "weights": dict(forms),
            "states": dict(),
        }:
            if progress and not ("num_update" in progress and isinstance(progress.get("_index_update_count"), dict)):
                return False
            if not isinstance(weight_names := saved.get("names", []), list):  # The first files have none.
                return False
            has_texts = all(isinstance(text, str) for text in [*names, *weight_names, *forms.values()])
            has_texts = has_texts and len(set(weight_names)) == len(weight_names)
            return has_texts and [type(schedule) for schedule in schedules] == [dict] * len(names)
    return False


def get_updater(optimizer: Optimizer) -> Updater:
    """Return the function `updater(index, grad, weight)` that applies `optimizer`."""
    return Updater(optimizer)
