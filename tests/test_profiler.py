"""MXNet's profiler interface."""

import json

import pytest

import mxlite as mx
from mxlite import nd


def test_records_only_while_running(tmp_path):
    x = nd.ones(3)
    mx.profiler.set_config(profile_all=True, filename=str(tmp_path / "trace.json"))
    mx.profiler.set_state("run")
    task = mx.profiler.Domain("mine").new_task('<b>"step"')
    task.start()
    nd.exp(x)
    task.stop()
    mx.profiler.pause()
    nd.sqrt(x)
    mx.profiler.resume()
    nd.exp(x)
    assert json.loads(mx.profiler.dumps(format="json"))["Time"]["operator"]["exp"]["Count"] == 2
    mx.profiler.dump()
    nd.sqrt(x)
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [entry["name"] for entry in entries if entry.get("cat") != "planning"]
    assert names == ["exp", "exp", '<b>"step"', '<b>"step"']
    table = mx.profiler.dumps(reset=True)
    assert "exp" in table and "sqrt" not in table and "exp" not in mx.profiler.dumps()


def test_refuses_an_unknown_state():
    with pytest.raises(mx.MXNetError, match="state is 'go', expected one of 'run', 'stop'"):
        mx.profiler.set_state("go")
