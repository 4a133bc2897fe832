"""Added backends, and the plug-ins that offer them through an entry point."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import config
from mxlite.extend import ExtensionError, PythonKernel, add_backend, kernel
from tests.processes import output_of, run_python

BROKEN = {
    "raising": ("raise RuntimeError('no device')", "importing plugin_raising raised RuntimeError: no device"),
    "exiting": ("raise SystemExit(3)", "importing plugin_exiting raised SystemExit"),
    "garbled": ("def", "importing plugin_garbled raised SyntaxError"),
    "idle": ("", "its module plugin_idle has not called add_backend"),
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder in which the broken plug-ins are installed."""
    for name, (code, _) in BROKEN.items():
        (tmp_path / f"plugin_{name}.py").write_text(code)
    (metadata := tmp_path / "broken-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    entries = "".join(f"{name} = plugin_{name}\n" for name in BROKEN)
    (metadata / "entry_points.txt").write_text(f"[mxlite.backends]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.mark.parametrize("base", ["loops", "numpy"])
def test_its_kernels_run_only_when_it_is_selected_and_its_base_serves_the_rest(base):
    add_backend("mine", base)
    kernel("exp", backend="mine")(lambda op, call: PythonKernel(np.exp))
    x = nd.ones(3)
    with mx.profile() as profile:
        nd.exp(x)
        with mx.backend("mine"):
            nd.exp(x)
            nd.relu(x)
    assert [event.backend for event in profile.events] == ["loops", "mine", base]
    assert "mine" in mx.available_backends()


def test_many_backends_keep_their_own_plans():
    for number in range(12):
        add_backend(f"b{number}")
        kernel("exp", backend=f"b{number}")(lambda op, call, number=number: PythonKernel(lambda x: x * number))
    for number in range(12):
        with mx.backend(f"b{number}"):
            assert nd.exp(nd.ones(1)).asscalar() == number


@pytest.mark.parametrize(
    ("arguments", "message"), [(["loops"], "exists already"), (["Mine"], "lower-case"), (["mine", "gpu"], "base is")]
)
def test_a_wrong_backend_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        add_backend(*arguments)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_is_named_to_those_who_select_it(name, site):
    with pytest.raises(ExtensionError, match=f"backend {name}: {BROKEN[name][1]}"):
        mx.set_backend(name)
    assert config.settings().backend == "auto"


@pytest.mark.parametrize("text", [b"[mxlite.backends]\nno value\n", b"\xff"])
def test_one_packages_damaged_list_hides_no_other_plugin(site, text):
    (site / "damaged-1.0.dist-info").mkdir()
    (site / "damaged-1.0.dist-info/entry_points.txt").write_bytes(text)
    with pytest.raises(ExtensionError, match="no device"):
        mx.backend("raising")


def test_a_mistyped_name_is_matched_with_the_plugins(site):
    with pytest.raises(ValueError, match="Did you mean 'raising'"):
        mx.backend("raisin")


def test_an_import_looks_for_no_plugin_unless_one_is_selected(site):
    code = """
        import sys, mxlite
        print([name for name in sys.modules if name.startswith(("plugin_", "mxlite.extend", "importlib.metadata"))])
    """
    assert output_of(code, PYTHONPATH=str(site)) == "[]"


def test_the_command_line_reports_a_broken_selection_in_one_line(site):
    process = run_python("-m", "mxlite", "info", PYTHONPATH=str(site), MXLITE_BACKEND="raising")
    assert (process.returncode, process.stderr) == (2, f"mxlite: error: backend raising: {BROKEN['raising'][1]}\n")
