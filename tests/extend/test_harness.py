"""`mxlite.testing` catches the mistakes that kernels make."""

import numpy as np
import pytest

from mxlite.extend import CKernel, Decline, PythonKernel, Storage, kernel
from mxlite.testing import SPECIAL_VALUES, Case, check, f32


def remembering(call):
    results = []
    return PythonKernel(lambda data: (results.append(np.exp(data)), results[0])[1])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda call: PythonKernel(np.exp2), "the value at"),
        (lambda call: PythonKernel(lambda data: np.exp(np.nan_to_num(data))), "expected nan"),
        (remembering, "the value at"),
        (lambda call: PythonKernel(np.exp, inputs=call.inputs, outputs=call.inputs), "the padding is not zero"),
        (lambda call: Decline("it is shy"), "mine served no call.*it is shy"),
    ],
)
def test_it_catches_a_wrong_kernel(answer, message):
    @kernel("exp", backend="loops", storage=Storage.DENSE | Storage.OPAQUE, priority=100)
    def mine(op, call):
        return answer(call)

    with pytest.raises(AssertionError, match=f"(?s){message}"):
        check(Case("exp", [f32(2, 3, 2, planted=SPECIAL_VALUES[:1])]), kernel=mine)


def test_it_catches_a_false_claim_to_run_in_place(library):
    @kernel("reverse", backend="loops", priority=100)
    def mine(op, call):
        return CKernel(library.reverse, [call.inputs[0].size], in_place=True)

    with pytest.raises(AssertionError, match="request 0"):
        check(Case("reverse", [f32(9)], axis=0), kernel=mine)
