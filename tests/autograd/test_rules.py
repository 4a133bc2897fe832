"""Every gradient rule against central differences. The rows are in the `cases` package."""

import functools

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd
from mxlite._ops.updates import Update
from mxlite._runtime import Operator, find_operator, function, operators
from mxlite._runtime.spec import LAYOUT_RANKS
from mxlite.autograd._calls import _rules
from tests.autograd.cases import all_cases
from tests.backends.kernels.harness import assert_close, in_layout

CASES = all_cases()

STEP, DIRECTIONS = 1e-6, 2
DIFFERENCE_TOLERANCE = 1e-6  # As a share of the sum of the magnitudes of a directional derivative's terms.
FLOAT32_TOLERANCE = 1e-4

# Beside the optimizers' updates. MXNet has no gradient for these either, or passes the output's on unchanged.
WITHOUT_GRADIENT = {
    "_digamma",
    "_shuffle",
    *("_quantize", "_dequantize", "_int8_Convolution", "_int8_FullyConnected"),
    "multi_sum_sq",
    "_image_resize",
    *(f"_image_random_flip_{way}" for way in ("left_right", "top_bottom")),
    *(f"_image_random_{name}" for name in ("brightness", "contrast", "saturation", "hue", "color_jitter")),
}


class Problem:
    """A function of arrays at one point. The sum of its outputs, weighted by random `heads`, is differentiated."""

    def __init__(self, compute, values, variables, training):
        self.compute, self.values, self.variables, self.training = compute, values, variables, training
        rng = np.random.default_rng(1)
        _, outputs = self.forward(values)
        self.heads = [rng.uniform(-1, 1, output.shape) for output in outputs]

    def forward(self, values, requests=None, layout="dense"):
        arrays = [in_layout(value, layout) for value in values]
        for position, request in (requests or dict.fromkeys(self.variables, "write")).items():
            arrays[position].attach_grad(request)
            arrays[position].grad[:] = 1 if requests else 0
        mx.random.seed(0)
        with autograd.record(self.training):
            return arrays, self.compute(*arrays)

    def objective(self, *values):
        _, outputs = self.forward(values)
        return sum((output.asnumpy() * head).sum() for output, head in zip(outputs, self.heads, strict=True))

    def gradients(self, requests=None, dtype=np.float64, layout="dense"):
        """Return the gradients by position, and the events of the pass. With `requests` they start as ones."""
        values = [value.astype(dtype) if value.dtype == np.float64 else value for value in self.values]
        arrays, outputs = self.forward(values, requests, layout)
        weighted = [(out, head.astype(out.dtype)) for out, head in zip(outputs, self.heads, strict=True) if out._origin]
        heads = [in_layout(head, layout) for _, head in weighted]
        for output in outputs:
            output.wait_to_read()
        with mx.profile() as profile:
            autograd.backward([output for output, _ in weighted], heads, train_mode=self.training)
        for array, (_, head) in zip(heads, weighted, strict=True):
            assert np.array_equal(array.asnumpy(), head), "a head gradient changed"
        return {position: arrays[position].grad.asnumpy() for position in requests or self.variables}, profile.events

    def check_differences(self, objective=None):
        rng = np.random.default_rng(2)
        for position, gradient in self.gradients()[0].items():
            for direction in rng.uniform(-1, 1, (DIRECTIONS, *gradient.shape)):
                before, value, after = self.values[:position], self.values[position], self.values[position + 1 :]
                above, below = (
                    (objective or self.objective)(*before, value + step * direction, *after) for step in (STEP, -STEP)
                )
                terms = gradient * direction
                rounding = 1e-14 * (1 + abs(above)) / STEP
                bound = DIFFERENCE_TOLERANCE * np.abs(terms).sum() + rounding
                assert terms.sum() == pytest.approx((above - below) / (2 * STEP), abs=bound), f"input {position}"


@functools.cache
def problem_of(case):
    def compute(first, *others):
        first = case.through(first) if case.through else first
        results = function(find_operator(case.name))(first, *others, **case.attributes)
        return (results if isinstance(results, list) else [results])[: case.outputs]

    rng = np.random.default_rng(0)
    values = [sample.draw(rng) for sample in case.inputs]
    values = [value.astype(np.float64) if value.dtype.kind == "f" else value for value in values]
    return Problem(compute, values, case.variables, case.training)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_differences_under_each_request(case):
    problem = problem_of(case)
    if case.surrogate:
        problem.check_differences(lambda *values: (case.surrogate(*values) * problem.heads[0]).sum())
    else:
        problem.check_differences(case.objective)
    expected, _ = problem.gradients()
    # Each input is added to while the others are null, and written while they are not recorded at all.
    for wanted in case.variables:
        requests = dict.fromkeys(case.variables, "null") | {wanted: "add"}
        for position, gradient in problem.gradients(requests)[0].items():
            assert_close(gradient, 1 + expected[position] if position == wanted else np.ones_like(gradient))
        assert_close(problem.gradients({wanted: "write"})[0][wanted], expected[wanted])


@pytest.mark.parametrize("case", [case for case in CASES if not case.draws], ids=str)
def test_float32_on_each_backend_and_layout(case):
    problem = problem_of(case)
    expected, _ = problem.gradients()
    has_layouts = any(value.ndim in LAYOUT_RANKS for value in problem.values)
    for backend in mx.available_backends():
        for layout in ["dense", "nChw8c"] if has_layouts else ["dense"]:
            with mx.backend(backend):
                found, events = problem.gradients(dtype=np.float32, layout=layout)
            try:
                if case.must_run_on(backend, [layout]):
                    assert [event.op for event in events if event.backend == "numpy"] == []
                for position, gradient in found.items():
                    assert gradient.dtype == np.float32
                    assert_close(gradient, expected[position], case.tolerance or FLOAT32_TOLERANCE)
            except AssertionError as error:
                raise AssertionError(f"backend {backend}, layout {layout}: {error}") from error


@pytest.mark.parametrize("case", [case for case in CASES if case.second], ids=str)
def test_second_derivative(case):
    first, count = problem_of(case), len(case.inputs)

    def compute(*arrays):
        variables = [arrays[position] for position in case.variables]
        outputs = first.compute(*arrays[:count])
        return autograd.grad(outputs, variables, arrays[count:], create_graph=True, train_mode=case.training)

    values = first.values + first.heads
    Problem(compute, values, [*case.variables, *range(count, len(values))], case.training).check_differences()


def test_every_rule_has_a_case():
    covered = {find_operator(case.name) for case in CASES}
    ruled = [definition for definition in operators() if _rules(definition) and not definition.has_zero_gradient]
    assert [definition.name for definition in ruled if definition not in covered] == []


def test_only_the_listed_operators_lack_a_gradient():
    def is_served(definition):
        return definition.has_zero_gradient or _rules(definition) or definition.expands is not Operator.expands

    candidates = [op for op in operators() if op.inputs and not issubclass(op, Update)]
    lacking = {op.name for op in candidates if not is_served(op) and not op.name.startswith("_backward_")}
    assert lacking == WITHOUT_GRADIENT
