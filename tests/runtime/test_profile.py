"""mx.profile records what ran, and where it was called."""

import asyncio
import inspect
import json
import threading

import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime.profile import planned
from tests.processes import output_of
from tests.runtime.watching import counting


def operators(profile):
    return [event.op for event in profile.events]


def test_events_point_to_the_users_line():
    x = nd.ones((4, 4))
    with mx.profile() as profile:
        line = inspect.currentframe().f_lineno
        nd.exp(x)
        nd.exp(x)
        x.astype("float64")  # Through a method written in Python.
    nd.exp(x)
    assert [(event.filename, event.lineno - line) for event in profile.events] == [(__file__, n) for n in (1, 2, 3)]
    first = profile.events[0]
    assert (first.op, first.backend, first.is_fallback) == ("exp", "loops", False)
    assert first.seconds >= 0


def test_plans_and_refits_point_to_the_users_line():
    first, second = nd.ones((40, 7)), nd.ones((41, 7))
    mx._core.clear_routes()
    with mx.profile() as profile, counting() as change:
        line = inspect.currentframe().f_lineno
        nd.softmax(first)
        nd.softmax(second)
        nd.softmax(second)
    found = [(each.op, each.is_refit, each.filename, each.lineno - line) for each in profile.plannings]
    assert found == [("softmax", False, __file__, 1), ("softmax", True, __file__, 2)]
    assert (change["plan_misses"], change["plan_refits"]) == (1, 1)
    for planning, event in zip(profile.plannings, profile.events[:2], strict=True):
        assert 0 < planning.seconds <= event.start - planning.start
    assert f"softmax at {__file__}:{line + 1}" in str(profile).partition("Planning:")[2]


def test_a_region_that_the_profiles_end_runs_is_planned_at_the_users_line():
    code = """
        import mxlite as mx
        x = mx.nd.ones((256, 256))
        with mx.profile() as profile:
            y = (x + 1).exp()
        print({each.filename for each in profile.plannings}, profile.plannings[-1].op)
    """
    assert output_of(code) == "{'<string>'} fusion"


def test_planning_is_summed_by_line_and_traced(tmp_path):
    with mx.profile() as profile:
        line = inspect.currentframe().f_lineno
        planned("exp", 1.0, 0.001, False)
        for name, is_refit in [("dot", False), ("relu", True), ("dot", True)]:
            planned(name, 2.0, 0.002, is_refit)
    planned("exp", 3.0, 0.001, False)
    assert not profile.events
    assert [row.split()[2:] for row in str(profile).partition("Planning:\n")[2].splitlines()[1:]] == [
        ["1", "2", "dot,", "relu", "at", f"{__file__}:{line + 3}"],
        ["1", "0", "exp", "at", f"{__file__}:{line + 1}"],
        ["2", "2", "all", "lines"],
    ]
    profile.save_trace(tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [entry["name"] for entry in entries] == ["plan exp", "plan dot", "refit relu", "refit dot"]
    assert (entries[1]["cat"], entries[1]["ts"], entries[1]["dur"]) == ("planning", 1e6, 2000)


def test_the_summary_and_the_counters_show_fallbacks_and_reorders():
    x = nd.ones((1, 8, 2, 2)).to_layout("nhwc")
    with mx.profile() as profile, counting() as change:
        for _ in range(3):
            nd.sort(x)
        x.wait_to_read()
    row = next(line for line in str(profile).splitlines() if line.startswith("sort")).split()
    assert row[:4] == ["sort", "numpy", "reference", "3"] and row[-4:] == ["100.0%", "3", "0", "3"]
    assert str(profile).count("no kernel for sort") == 1
    assert (change["reorders"], change["fallbacks"]) == (3, 3)


def test_the_numpy_backend_is_no_fallback():
    with mx.backend("numpy"), mx.profile() as profile, counting() as change:
        nd.exp(nd.ones((3,)))
    assert change["fallbacks"] == 0 and not any(event.is_fallback for event in profile.events)


def test_the_trace_has_a_slice_for_each_event(tmp_path):
    x = nd.ones((4, 4))
    nd.tanh(nd.exp(x))  # Planning would have slices too.
    with mx.profile() as profile:
        nd.tanh(nd.exp(x))
    profile.save_trace(tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (first["name"], first["ph"], first["ts"], first["tid"]) == ("exp", "X", 0, threading.get_native_id())
    assert second["name"] == "tanh" and second["ts"] >= first["dur"] == pytest.approx(profile.events[0].seconds * 1e6)
    assert __file__ in first["args"]["source"]


def test_an_empty_profile(tmp_path):
    with mx.profile() as profile:
        pass
    profile.save_trace(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"] == []
    assert "total" in str(profile)


def test_profiles_nest_and_end_on_an_error():
    x = nd.ones((3,))
    with mx.profile() as outer:
        with pytest.raises(mx.MXNetError), mx.profile() as inner:
            nd.exp(x)
            nd.softmax(x, axis=5)
        nd.tanh(x)
    assert (operators(outer), operators(inner)) == (["exp", "tanh"], ["exp"])


def test_it_sees_a_thread_without_a_profile_of_its_own():
    x = nd.ones((3,))
    with mx.profile() as profile:
        thread = threading.Thread(target=lambda: nd.exp(x))
        thread.start()
        thread.join()
    assert [(event.op, event.thread) for event in profile.events] == [("exp", thread.native_id)]


def test_tasks_keep_their_own_profiles():
    x = nd.ones((3,))

    async def task(function):
        with mx.profile() as profile:
            for _ in range(2):
                await asyncio.sleep(0)
                function(x)
        return operators(profile)

    async def both():
        return await asyncio.gather(task(nd.exp), task(nd.tanh))

    assert asyncio.run(both()) == [["exp"] * 2, ["tanh"] * 2]
