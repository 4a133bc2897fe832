"""The dispatch table: for each operator, the kernels that may serve it, in order."""

import dataclasses
import enum
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from mxlite import _core
from mxlite._runtime import config, loading
from mxlite._runtime.foreign import ForeignKernel
from mxlite._runtime.operator import Operator, find_operator
from mxlite._runtime.plan import Call, Decline, Plan
from mxlite._runtime.spec import Spec, Storage
from mxlite.errors import InvalidTypeError, InvalidValueError, suggestion

Builder: TypeAlias = Callable[[Any, Call], Plan | ForeignKernel | Decline]
SomeBuilder = TypeVar("SomeBuilder", bound=Builder)
# Says why a later row would serve a call better, or gives None.
Objection: TypeAlias = Callable[[Any, Call], str | None]


class Policy(NamedTuple):
    """How a built-in backend setting walks the table."""

    groups: Sequence[Sequence[str]]  # The backends that it may use. Each group is tried whole before the next.
    objections: dict[Builder, Objection]  # A row that meets one has its turn after the rest of its group.


USUAL = Storage(0)

policies: dict[str, Policy] = {}  # The backends fill it.


class Kind(enum.Enum):
    """MXNet's two kinds of kernel."""

    FComputeEx = "FComputeEx"  # Sees storage as it is.
    FCompute = "FCompute"  # Sees contiguous dense data only.


@dataclasses.dataclass(frozen=True)
class Row:
    """One kernel's entry. It serves `family` and, unless it `is_exact`, its subclasses."""

    family: type[Operator]
    backend: str
    storage: Storage
    priority: int
    builder: Builder
    is_exact: bool = False
    is_built_in: bool = True  # Otherwise it came through `mxlite.extend`, and its errors are blamed on it.
    objection: Objection | None = dataclasses.field(default=None, compare=False)

    def build(self, op: Operator, call: Call) -> Plan | ForeignKernel | Decline:
        reason = self.objection and self.objection(op, call)
        return Decline(reason) if reason else self.builder(op, call)

    @property
    def name(self) -> str:
        return builder_name(self.builder)

    @property
    def is_reference(self) -> bool:
        return self.backend == config.REFERENCE

    @property
    def is_sparse(self) -> bool:
        return bool(self.storage & Storage.SPARSE)

    @property
    def rare(self) -> Storage:
        """The storage that it is there for. Such a row is only for the calls that have it, and then leads."""
        if self.is_sparse:
            return Storage.SPARSE
        return Storage.SMALL if Storage.SMALL in self.storage and Storage.OPAQUE not in self.storage else USUAL

    @property
    def kind(self) -> Kind:
        return Kind.FCompute if self.storage == Storage.DENSE else Kind.FComputeEx

    def sees(self, spec: Spec) -> Spec:
        """Return the spec that its builder is shown for an array: dense, unless it takes that storage."""
        return spec if spec.storage in self.storage else spec.dense()


_rows: list[Row] = []
_changes = 0
_places: dict[str, int] = {}  # The modules of builders that load on demand, in the order that settles ties.
_needed: dict[str, list[str]] = {}  # Those that serve the operators of a module, by that one's name.


def announce(builders: str, operator_modules: Iterable[str]) -> None:
    """Name a module of builders, which is imported before the rows of any of those operators are first listed."""
    _places[builders] = len(_places)
    for name in operator_modules:
        _needed.setdefault(name, []).append(builders)


def _module_of(builder: Builder) -> str:
    return getattr(builder, "__module__", "")


def _forget_unfinished() -> None:
    unfinished = _places.keys() - sys.modules.copy().keys()
    for row in [row for row in _rows.copy() if _module_of(row.builder) in unfinished]:
        _rows.remove(row)


def builder_name(build: Builder) -> str:
    return getattr(build, "__name__", type(build).__name__)


def _changed() -> None:
    """Drop every cached route, as any may hold a conversion by the row. Calls that wait keep the routes they have."""
    global _changes
    _changes += 1
    _core.clear_routes()


def on_one_table(resolve: Callable[..., _core.Route]) -> Callable[..., _core.Route]:
    """Make `resolve` start again if another thread changes the table meanwhile, so that no stale route is cached."""

    def repeated(*args: object) -> _core.Route:
        for _ in range(8):  # Bounded, as a builder may itself change the table.
            before = _changes
            route = resolve(*args)
            if _changes == before:
                break
        return route

    return repeated


def kernel(
    *families: type[Operator] | str,
    backend: str,
    storage: Storage = Storage.DENSE,
    priority: int = 0,
    is_built_in: bool = True,
) -> Callable[[SomeBuilder], SomeBuilder]:
    """Add the decorated builder to the table, as `extend.kernel` describes."""
    served = [(find_operator(family), True) if isinstance(family, str) else (family, False) for family in families]
    if not served or not all(isinstance(family, type) and issubclass(family, Operator) for family, _ in served):
        raise InvalidTypeError(f"kernel: the operators are {families!r:.200}, expected names or Operator classes")
    if backend not in (known := [name for name in config.backend_names() if name != "auto"]):
        hint = suggestion(str(backend), known) or " Call add_backend first."
        raise InvalidValueError(f"kernel: backend is {backend!r}, expected one of {', '.join(known)}.{hint}")
    if not isinstance(storage, Storage) or not storage:
        raise InvalidTypeError(f"kernel: storage is {storage!r}, expected such as Storage.DENSE | Storage.OPAQUE")
    if not isinstance(priority, int):
        raise InvalidTypeError(f"kernel: priority is {priority!r}, expected an integer")

    def register(build: SomeBuilder) -> SomeBuilder:
        if not callable(build):
            raise InvalidTypeError(f"kernel: it decorates {build!r:.100}, expected a function of (op, call)")
        _rows.extend([Row(family, backend, storage, priority, build, exact, is_built_in) for family, exact in served])
        if not (is_built_in and _module_of(build) in _places):  # No route was planned without those.
            _changed()
        return build

    return register


def remove_kernel(builder: Builder) -> None:
    """Take all that `kernel` added for `builder` out of the table."""
    own = [row for row in _rows.copy() if row.builder == builder]
    if not own:
        raise InvalidValueError(f"remove_kernel: {builder!r:.100} is not in the table")
    for row in own:
        _rows.remove(row)
    _changed()


def rows(definition: type[Operator], setting: str = "auto", rare: Storage = USUAL) -> list[Row]:
    """Return the rows that a backend setting tries: by group, priority, FComputeEx first, then backend.

    Rows for the call's `rare` storage come first, even references.
    A row that the setting may object to is listed at both of its turns.
    """
    return list(_ranked(definition, setting, rare, _changes))


def rows_behind(definition: type[Operator], backend: str) -> list[Row]:
    """Return the built-in kernels that come next when those of `backend` lead, and decline."""
    later = rows(definition, backend)
    return [row for row in later if row.backend != backend and row.is_built_in and not row.is_reference]


def _rank_rows(definition: type[Operator], setting: str, rare: Storage, changes: int) -> list[Row]:
    ancestors = set(definition.__mro__)
    for ancestor in definition.__mro__:
        for builders in _needed.get(ancestor.__module__, ()):
            loading.load(builders)
    groups, objections = policies[config.base_of(setting)]
    places = {
        backend: (group, place)
        for group, backends in enumerate(groups if setting in policies else [[setting], *groups])
        for place, backend in enumerate(backends)
    }

    def objection(row: Row) -> Objection | None:
        return objections.get(row.builder) if row.is_built_in else None  # A user's builder need not be hashable.

    def rank(row: Row) -> tuple[bool, int, bool, int, bool, int, int]:
        group, place = places[row.backend]
        is_second_turn = row.objection is not objection(row)
        file = _places.get(_module_of(row.builder), len(_places)) if row.is_built_in else len(_places)
        return not row.rare, group, is_second_turn, -row.priority, row.kind is Kind.FCompute, place, file

    inherited = (row for row in _rows.copy() if row.family in ancestors and row.backend in places)
    # By name, since an operator's variants for sparse calls are subclasses that keep it.
    own = (row for row in inherited if not row.is_exact or row.family.name == definition.name)
    found = [row for row in own if row.rare in (USUAL, rare)]
    found += [dataclasses.replace(row, objection=objection(row)) for row in found if objection(row)]
    return sorted(found, key=rank)


# The search would be a seventh of the time that planning a call takes. `changes` is only for the cache's key.
_ranked = cast(Callable[..., list[Row]], functools.lru_cache(1024)(_rank_rows))


_core.add_container(Row, None)
loading.cleaners.append(_forget_unfinished)
