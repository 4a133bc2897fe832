"""Arrays by key, to which gradients are pushed and from which weights are pulled, as in MXNet's local `mx.kv`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mxlite import nd
from mxlite._support.files import PathLike
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, UnsupportedError
from mxlite.nd import NDArray
from mxlite.optimizer import Optimizer, Updater

__all__ = ["KVStore", "create"]

_Key: TypeAlias = int | str
_Keys: TypeAlias = _Key | Sequence[_Key]
_Values: TypeAlias = NDArray | Sequence[NDArray] | Sequence[Sequence[NDArray]]

# They differ in how MXNet moved data between devices, so here they are all the same.
_LOCAL_TYPES = ("local", "device", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED_TYPES = ("dist", "horovod", "byteps")


def _grouped(key: _Keys, value: Any) -> dict[_Key, list[NDArray]]:
    """Return the arrays of each key, given one key or a list, each with one array or a list."""
    if isinstance(key, int | str):
        key, value = [key], [value]
    if not isinstance(key, list | tuple) or not all(isinstance(one, int | str) for one in key):
        raise FailedCheckError(f"the key is {key!r:.100}, expected an integer, a string, or a list of them")
    if not isinstance(value, list | tuple) or len(value) != len(key):
        raise FailedCheckError(f"there are {len(key)} keys, so the arrays must be a list of as many")
    groups: dict[_Key, list[NDArray]] = {}
    for one, given in zip(key, value, strict=True):
        arrays = given if isinstance(given, list | tuple) else [given]
        if not arrays or not all(isinstance(array, NDArray) for array in arrays):
            raise FailedCheckError(f"key {one!r} is given {given!r:.100}, expected an NDArray or a list of them")
        groups.setdefault(one, []).extend(arrays)
    return groups


class KVStore:
    """A store within this process. Each `priority` is ignored, as calls run in order."""

    rank = 0
    num_workers = 1

    def __init__(self, name: str = "local") -> None:
        if not isinstance(name, str):
            raise InvalidTypeError(f"the kvstore's type is {name!r:.100}, expected a string")
        if name.lower().startswith(_DISTRIBUTED_TYPES):
            raise UnsupportedError(f"the kvstore {name!r} is distributed, but mxlite runs in one process. Use 'local'")
        if name.lower() not in _LOCAL_TYPES:
            raise InvalidValueError(f"the kvstore's type is {name!r:.100}, expected 'local' or 'device'")
        self.type = name.lower()
        self._stored: dict[_Key, NDArray] = {}
        self._updater: Callable[[Any, NDArray, NDArray], object] | None = None

    def init(self, key: _Keys, value: _Values) -> None:
        """Store a copy of each new key's first value."""
        groups = _grouped(key, value)
        for taken in groups.keys() & self._stored.keys():
            raise InvalidValueError(f"key {taken!r} has been initialized already")
        self._stored.update({one: arrays[0].detach().copy() for one, arrays in groups.items()})

    def push(self, key: _Keys, value: _Values, priority: int = 0) -> None:
        """Sum each key's arrays, and hand the sum to the updater. Without one, it replaces the stored value."""
        for one, arrays in self._checked(key, value).items():
            total = nd.add_n(*arrays) if len(arrays) > 1 else arrays[0]
            if self._updater is None and total.stype == self._stored[one].stype:
                total.copyto(self._stored[one])
            elif self._updater is None:
                self._stored[one] = total.detach().astype(self._stored[one].dtype)
            else:
                if isinstance(self._updater, Updater) and self._stored[one].stype != "default":
                    # A sparse array is written whole, whereas a dense one lets a lazy update cost only its rows.
                    self._stored[one] = self._stored[one].tostype("default")
                self._updater(one, total, self._stored[one])

    def pull(self, key: _Keys, out: _Values | None = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy each key's value into its arrays in `out`. With `ignore_sparse`, sparse ones are left as they are."""
        for one, arrays in self._checked(key, out).items():
            for array in arrays:
                if ignore_sparse and array.stype != "default":
                    message = f"pull skips the {array.stype} array of key {one!r}; see row_sparse_pull, ignore_sparse"
                    warnings.warn(message, stacklevel=2)
                else:
                    self._stored[one].copyto(array)

    def row_sparse_pull(
        self, key: _Keys, out: _Values | None = None, priority: int = 0, row_ids: _Values | None = None
    ) -> None:
        """Copy the rows at `row_ids` of each key's value into its row_sparse arrays in `out`, and zero their others.

        `row_ids` is one array for all, or is laid out as `out` is. Its indices may repeat and come in any order.
        """
        targets = self._checked(key, out)
        if row_ids is None:
            raise FailedCheckError("row_ids is None, expected the indices of the rows to pull")
        if isinstance(row_ids, list | tuple) and len(row_ids) == 1 and isinstance(row_ids[0], NDArray):
            row_ids = row_ids[0]
        is_shared = isinstance(row_ids, NDArray)
        ids: Any = {one: [row_ids] * len(targets[one]) for one in targets} if is_shared else _grouped(key, row_ids)
        for one, arrays in targets.items():
            if len(ids[one]) != len(arrays):
                raise FailedCheckError(f"key {one!r} has {len(ids[one])} arrays of row_ids, expected {len(arrays)}")
            for stype in {array.stype for array in arrays} - {"row_sparse"}:
                raise InvalidValueError(f"key {one!r} is given a {stype} array, expected row_sparse; see pull")
        for one, arrays in targets.items():
            for array, rows in zip(arrays, ids[one], strict=True):
                nd.sparse.retain(self._stored[one], rows.reshape(-1)).copyto(array)

    def pushpull(self, key: _Keys, value: _Values, out: _Values | None = None, priority: int = 0) -> None:
        """Push `value`, then pull into `out`, or else into `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def broadcast(self, key: _Keys, value: _Values, out: _Values, priority: int = 0) -> None:
        """Initialize new keys, and pull them into `out`."""
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Treat what is pushed from now on as gradients, and update the stored values with `optimizer`."""
        self._set_updater(Updater(optimizer))

    def set_gradient_compression(self, compression_params: object) -> None:
        raise UnsupportedError("mxlite does not compress gradients, as they never leave the process")

    def is_capable(self, capability: str) -> bool:
        """Tell whether the store has a capability. The only one is 'optimizer'."""
        return capability.lower() == "optimizer"

    def save_optimizer_states(self, fname: PathLike, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states to a file. See `Updater.get_states`."""
        self._optimizers_updater().save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: PathLike) -> None:
        """Restore what `save_optimizer_states` wrote."""
        self._optimizers_updater().load(fname, self._stored or None)

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], object]) -> None:
        """Have each push call `updater(key, pushed, stored)`, which changes `stored` in place."""
        self._updater = updater

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    def _optimizers_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise FailedCheckError("the kvstore has no optimizer, and so no states. Call set_optimizer first")
        return self._updater

    def _checked(self, key: _Keys, value: _Values | None) -> dict[_Key, list[NDArray]]:
        groups = _grouped(key, value)
        for one, arrays in groups.items():
            if one not in self._stored:
                raise InvalidValueError(f"key {one!r} is not in the kvstore. Call init with it first")
            for shape in {array.shape for array in arrays} - {self._stored[one].shape}:
                raise InvalidValueError(f"key {one!r} is given shape {shape}, expected {self._stored[one].shape}")
        return groups


def create(name: str = "local") -> KVStore:
    """Make a store of the type 'local' or 'device', which are the same."""
    return KVStore(name)
