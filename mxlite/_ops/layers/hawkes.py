"""The likelihood of sequences of events that excite further ones."""

from typing import NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_floating, check_rank, check_shape
from mxlite._ops.movement.gather import positions
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._runtime import Operator, Spec, operator


class _Event(NamedTuple):
    """One step of the sequences that are long enough to have it."""

    rows: Array
    marked: Array
    state: Array  # Just before it.
    intensity: Array


class _History(NamedTuple):
    events: list[_Event]
    remaining: Array  # The time after the last event.
    state: Array  # At the end of that.
    lost: Array  # All that the state has lost to decay, which is the integral of beta * state.


def _replay(*inputs: Array) -> _History:
    lda, alpha, beta, first_state, lags, marks, valid_length, max_time = (x.astype(np.float64) for x in inputs)
    state, gained, remaining, events = first_state.copy(), first_state.copy(), max_time.copy(), []
    for step in range(lags.shape[1]):
        (rows,) = np.nonzero(step < valid_length)
        marked = positions(marks[rows, step], len(alpha), "raise")
        state[rows] *= np.exp(-beta * lags[rows, step, None])
        intensity = lda[rows, marked] + (alpha * beta)[marked] * state[rows, marked]
        events.append(_Event(rows, marked, state[rows], intensity))
        state[rows, marked] += 1
        gained[rows, marked] += 1
        remaining[rows] -= lags[rows, step]
    state *= np.exp(-beta * remaining[:, None])
    return _History(events, remaining, state, gained - state)


@with_reference_gradient
@operator("_contrib_hawkesll", inputs=["lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time"])
class HawkesLikelihood(Operator):
    """Return each sequence's log-likelihood under independent Hawkes processes, and their `state` at `max_time`.

    The first `valid_length` events count. Each comes `lags` after the one before, and adds 1 to the state of the
    process that `marks` names. States decay at the rate `beta`, and the intensity is lda + alpha * beta * state.
    """

    def output_names(self) -> list[str]:
        return ["output", "out_state"]

    def infer(self, lda: Spec, *others: Spec) -> list[Spec]:
        check_floating(lda, "lda")
        check_rank(lda, 2, 2, "lda")
        (batch, processes), events = lda.shape, others[3].shape[-1]
        shapes = [(processes,), (processes,), lda.shape, (batch, events), (batch, events), (batch,), (batch,)]
        reason = f"there are {batch} sequences, {processes} processes and room for {events} events"
        for name, array, shape in zip(self.inputs[1:], others, shapes, strict=True):
            check_shape(name, array, shape, reason)
        return [Spec((batch,), lda.dtype), lda]

    def reference(self, *inputs: Array) -> Array:
        (lda, alpha, *_, max_time), history = inputs, _replay(*inputs)
        likelihood = -(lda.astype(np.float64) * max_time[:, None] + alpha * history.lost).sum(1)
        for event in history.events:
            likelihood[event.rows] += np.log(event.intensity)
        return [likelihood, history.state]

    def reference_gradient(self, grad: Array, of_end: Array, *inputs: Array) -> list[Array]:
        (lda, alpha, beta, _, lags, marks, valid_length, max_time), history = inputs, _replay(*inputs)
        of_lda, of_gained = -np.outer(grad, np.ones(len(alpha))) * max_time[:, None], -np.outer(grad, alpha)
        of_state, of_beta = (of_end - of_gained).astype(np.float64), np.zeros(len(beta))
        of_lags, of_product = np.zeros(lags.shape), np.zeros(len(beta))  # The product is alpha * beta.

        def undo_decay(rows: Array, decayed: Array, duration: Array) -> Array:
            """Take `of_state` back to before a decay, and return the gradient of its duration."""
            of_exponent = -of_state[rows] * decayed
            of_beta[:] += duration @ of_exponent
            of_state[rows] *= np.exp(-np.outer(duration, beta))
            return of_exponent @ beta

        of_remaining = undo_decay(slice(None), history.state, history.remaining)
        for step, (rows, marked, state, intensity) in reversed(list(enumerate(history.events))):
            of_intensity = grad[rows] / intensity
            of_lda[rows, marked] += of_intensity
            of_state[rows, marked] += of_intensity * (alpha * beta)[marked]
            np.add.at(of_product, marked, of_intensity * state[np.arange(len(rows)), marked])
            of_lags[rows, step] = undo_decay(rows, state, lags[rows, step]) - of_remaining[rows]
        return [
            of_lda,
            of_product * beta - grad @ history.lost,
            of_product * alpha + of_beta,
            of_state + of_gained,
            of_lags,
            np.zeros_like(marks),
            np.zeros_like(valid_length),
            of_remaining - grad * lda.sum(1),
        ]
