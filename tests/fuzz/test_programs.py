"""A slice of the random programs, and checks that their judge can tell right from wrong."""

import collections

import mxlite as mx
from mxlite import nd
from tests.fuzz.programs import checking, runtime
from tests.fuzz.programs.region_writer import LONG
from tests.fuzz.programs.writer import FAMILY


def test_programs_agree_with_the_model():
    tally = collections.Counter()
    with mx.profile() as profile:
        for seed in (family * FAMILY + member for family in range(120) if family % 4 != 3 for member in range(4)):
            report = checking.check(seed, tally)
            assert not report, report
    fused = {event.kernel.partition(":")[0].partition("_")[0] for event in profile.events if event.fused}
    assert {"direct", "product", "attention"} <= fused
    assert any("q4" in str(event.inputs) for event in profile.events)
    assert {event.backend for event in profile.events} >= set(mx.available_backends()) - {"auto"}
    assert tally["sensitive to rounding"] <= tally["programs"] / 100


def test_programs_of_waiting_calls_agree_too_and_reach_every_kind_of_region():
    firsts = range(3 * FAMILY, 160 * FAMILY, 4 * FAMILY)
    seeds = [first + member for first in firsts for member in range(4)] + [first + LONG[0] for first in firsts[:6]]
    tally = collections.Counter()
    with mx.profile() as profile:
        for seed in seeds:
            report = checking.check(seed, tally)
            assert not report, report
    expected = {f"sweep {trait}" for trait in ("through moves", "with several outputs", "along rows", "into an array")}
    expected |= {"direct with a prologue", "winograd", "depthwise", "deconvolution", "product", "attention"}
    expected |= {"ended by its size", "ended by the number of waiting calls"}
    assert expected - {kind for event in profile.events for kind in checking.kinds(event)} == set()
    assert tally["sensitive to rounding"] <= tally["programs"] / 50


def test_nan_must_be_where_the_model_has_it(monkeypatch):
    lines = ["x0 = draw(0, (9,), 'float32')", "x0[3] = numpy.nan", "x1 = nd.relu(x0)"]
    assert checking.find_fault(lines, checking.run_on_model(lines)) is None
    monkeypatch.setattr(nd, "relu", lambda data: nd.where(data > 0, data, nd.zeros_like(data)))
    assert checking.find_fault(lines, checking.run_on_model(lines)).startswith("Wrong values: x1[3] is 0.0")


def test_a_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(nd, "tanh", lambda data: nd.Activation(data, "tanh") * 1.001)
    lines = ["x0 = draw(0, (9,), 'float32')", "x1 = x0 + 1", "x2 = nd.tanh(x0)", "x1 *= 2", "x3 = x2 + x1"]
    fault = checking.find_fault(lines, checking.run_on_model(lines))
    shortest, fault = checking.shrink(lines, fault)
    assert shortest == [lines[0], lines[2]]
    assert fault.startswith("Wrong values: x2")


def test_rounding_at_a_step_is_no_fault(monkeypatch):
    monkeypatch.setitem(runtime._NAMES, "as_nd", lambda array: array + 1e-7)
    lines = ["x0 = as_nd(draw(0, (9,), 'float32') * 0)", "x1 = nd.sign(x0)"]
    tally = collections.Counter()
    assert checking.find_fault(lines, checking.run_on_model(lines), tally) is None
    assert tally["sensitive to rounding"] == 1
