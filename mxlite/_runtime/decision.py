"""Walking the dispatch table for one call."""

from typing import NamedTuple

from mxlite import _core
from mxlite._runtime.config import REFERENCE
from mxlite._runtime.foreign import ForeignKernel, blamed
from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call, Decline, Plan, expansion_plan
from mxlite._runtime.small import is_small, transposed
from mxlite._runtime.spec import Spec, Storage
from mxlite._runtime.table import USUAL, Row, rows
from mxlite.errors import ExtensionError, MXNetError


class Decision(NamedTuple):
    """The row that serves a call, and why no earlier one does."""

    op: Operator
    call: Call  # As the chosen row was shown it.
    declined: tuple[tuple[Row, str], ...]
    row: Row
    plan: Plan
    sparse: tuple[Spec, ...] = ()  # The call's sparse arrays.
    rare: Storage = USUAL  # As `rows` takes it.

    @property
    def densified(self) -> list[Spec]:
        """The sparse arrays that are converted for a kernel that needs them dense."""
        return [] if self.row.is_sparse else list(self.sparse)

    @property
    def is_fallback(self) -> bool:
        return self.row.is_reference and self.call.settings.base_backend != REFERENCE

    @property
    def reason(self) -> str:
        """Say why no earlier kernel ran. It is empty when the first choice did."""
        if self.declined:
            return "; ".join(f"{row.backend} {row.name}: {reason}" for row, reason in self.declined)
        if not self.row.is_reference:
            return ""
        setting = self.call.settings.backend
        return (
            f"the backend is {setting}"
            if setting == REFERENCE
            else f"backend {setting} has no kernel for {self.op.name}"
        )

    def input_name(self, position: int) -> str:
        names = [name for place, name in enumerate(self.op.input_names()) if place not in self.call.absent]
        return names[position] if position < len(names) and not self.op.is_variadic() else f"input {position}"


def shown_to(row: Row, call: Call) -> Call:
    """Return a call as a row may see it, alone or as a region. The route converts what this hides."""
    return call._replace(inputs=tuple(map(row.sees, call.inputs)), outputs=tuple(map(row.sees, call.outputs)))


def _ask(row: Row, op: Operator, call: Call, shown: Call) -> Plan | Decline:
    arrays = call.inputs + call.outputs
    if not row.is_reference:
        for spec in arrays:
            if spec.size == 0:
                return Decline(f"shape {spec.shape} has no elements")
    # The operator that makes conversions cannot ask for one, and a row for sparse storage is there to avoid them.
    for spec in arrays:
        if spec.storage not in row.storage and (op.casts_to_out or (row.is_sparse and spec.stype != "default")):
            return Decline(f"it does not take {spec}")
    if Storage.DENSE not in row.storage and not any(spec.storage in row.storage for spec in arrays):
        return Decline(f"no array's storage is {str(row.storage.name).lower()}")
    return _build(row, op, shown)


def _build(row: Row, op: Operator, call: Call) -> Plan | Decline:
    """Run a builder, which may be a user's, and so is not trusted to answer."""
    if not row.is_built_in:
        _core.require_plain()
    subject = f"the builder of {row.backend} kernel {row.name}"
    try:
        answer = row.build(op, call)
        if isinstance(answer, ForeignKernel):
            return answer.plan(op, call, row.backend, row.name)
    except Exception as error:
        if row.is_built_in:
            raise
        raise blamed(subject, error) from error
    if isinstance(answer, Plan) or (isinstance(answer, Decline) and isinstance(answer.reason, str)):
        return answer
    raise ExtensionError(f"{subject} returned {answer!r:.100}, expected a PythonKernel, a CKernel or Decline(reason)")


def expansion(op: Operator, call: Call) -> Plan:
    return expansion_plan(type(op).expand, "a composition of other operators")


# It belongs to no backend: each call that it makes is dispatched in its turn.
_EXPANSION = Row(Operator, "any", ~Storage(0), 0, expansion)


def relabelling(op: Operator, call: Call) -> Plan:
    return Plan(_core.sharing_kernel(), "the same bytes", outputs=[transposed(call.inputs[0])])


# Nor does this, as layouts belong to none.
_RELABELLING = Row(Operator, "any", Storage.SMALL, 0, relabelling)


def _with_stypes(op: Operator, call: Call) -> Call:
    """Give each output the storage type that the operator makes. The route converts it for any other destination."""
    if op.casts_to_out and call.has_destination:
        return call
    stypes = op.infer_stype(*call.declared_inputs) or "default"
    pairs = zip(call.outputs, [stypes] * len(call.outputs) if isinstance(stypes, str) else stypes, strict=True)
    return call._replace(outputs=tuple(spec if spec.stype == stype else spec.in_stype(stype) for spec, stype in pairs))


def _may_replace_expansion(op: Operator, call: Call) -> bool:
    """Tell whether a user's kernel may serve an operator that is only ever made of others.

    Those others give it its gradient, its sparse forms and a shape that depends on values.
    """
    is_dense = all(spec.stype == "default" for spec in call.inputs + call.outputs)
    return is_dense and not (hasattr(op, "reference") or op.has_dynamic_shape or call.settings.recording)


def decide(op: Operator, call: Call) -> Decision:
    if op.transposes_matrix() and is_small(call.inputs[0]) and call.inputs[0].ndim == 2 and not call.has_destination:
        return Decision(op, call, (), _RELABELLING, relabelling(op, call), rare=Storage.SMALL)
    expands = op.expands(call.settings) or (op.expands_sparse and any(spec.stype != "default" for spec in call.inputs))
    rare = USUAL
    if expands:
        sparse: tuple[Spec, ...] = ()
        every = rows(type(op), call.settings.backend) if _may_replace_expansion(op, call) else []
        candidates = [row for row in every if not row.is_built_in]
    else:
        call = _with_stypes(op, call)
        sparse = tuple(spec for spec in call.inputs + call.outputs if spec.stype != "default")
        rare = Storage.SPARSE if sparse else Storage.SMALL if any(map(is_small, call.inputs)) else USUAL
        candidates = rows(type(op), call.settings.backend, rare)
    declined: list[tuple[Row, str]] = []
    for row in candidates:
        shown = shown_to(row, call)
        answer = _ask(row, op, call, shown)
        if isinstance(answer, Plan):
            return Decision(op, shown, tuple(declined), row, answer, sparse, rare)
        declined.append((row, answer.reason))
    if expands:
        return Decision(op, call, tuple(declined), _EXPANSION, expansion(op, call))
    raise MXNetError("no kernel serves this call")
