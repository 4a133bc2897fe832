"""Choosing a backend: by environment variable, for the process, and for one thread or task."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import mxlite as mx
from mxlite import nd
from tests.processes import output_of, run_python
from tests.runtime.watching import backend_in_use, needs_onednn

SHOW_SETTINGS = "from mxlite._runtime.config import settings; s = settings(); print(s.backend, *s[3:-1])"


@pytest.mark.parametrize(
    ("variables", "settings"),
    [
        ({}, "auto allow False False"),
        ({"MXLITE_BACKEND": " NumPy ", "MXLITE_LOG": ""}, "numpy allow False False"),
        ({"MXNET_ONEDNN_ENABLED": "0"}, "loops allow False False"),
        ({"MXNET_MKLDNN_ENABLED": "0", "MXNET_ONEDNN_ENABLED": "1"}, "loops allow False False"),
        ({"MXNET_MKLDNN_ENABLED": "0", "MXLITE_BACKEND": "auto"}, "auto allow False False"),
        ({"MXLITE_FALLBACK": "raise", "MXLITE_LOG": "1", "MXLITE_CHECK": "on"}, "auto raise True True"),
        ({"MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "1", "MXNET_MKLDNN_DEBUG": "1"}, "auto warn False True"),
        ({"MXNET_MKLDNN_DEBUG": "1", "MXLITE_CHECK": "0"}, "auto allow False False"),
    ],
    ids=str,
)
def test_environment_variables(variables, settings):
    assert output_of(SHOW_SETTINGS, **variables).startswith(settings)


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("MXLITE_BACKEND", "numpi", "auto, onednn, loops, numpy. Did you mean 'numpy'?"),
        ("MXLITE_CHECK", "2", "true"),
        ("MXLITE_MAX_ISA", "sse", "avx2"),
    ],
)
def test_a_wrong_variable_stops_the_import(name, value, hint):
    process = run_python("-c", "import mxlite", **{name: value})
    assert process.returncode == 1
    assert f"{name} is {value!r}" in process.stderr and hint in process.stderr


def test_variables_are_read_at_import_and_the_environment_is_left_alone():
    code = """
        import os
        before = dict(os.environ)
        import mxlite
        assert os.environ == before
        os.environ["MXLITE_BACKEND"] = "loops"
        print(mxlite.explain(mxlite.nd.exp, mxlite.nd.ones(3)).backend)
    """
    assert output_of(code, MXLITE_BACKEND="numpy") == "numpy"


@pytest.mark.parametrize("choose", [mx.backend, mx.set_backend])
@pytest.mark.parametrize("name", ["mkldnn", "", None, 0, ["numpy"]], ids=repr)
def test_an_unknown_backend_lists_the_valid_ones(choose, name):
    with pytest.raises(ValueError, match="auto, onednn, loops, numpy"):
        choose(name)
    assert backend_in_use() == "loops"


def test_scopes_nest_and_end_on_an_error():
    with pytest.raises(KeyError), mx.backend("numpy"):
        with mx.backend("loops"):
            assert backend_in_use() == "loops"
        with mx.check_kernels():
            assert backend_in_use() == "numpy"
        raise KeyError
    assert backend_in_use() == "loops"


def test_a_scope_is_for_its_thread_and_the_default_for_all():
    with ThreadPoolExecutor(1) as other:
        assert other.submit(backend_in_use).result() == "loops"
        with mx.backend("numpy"):
            assert (backend_in_use(), other.submit(backend_in_use).result()) == ("numpy", "loops")
        with mx.backend("auto"):
            mx.set_backend("numpy")
            assert (backend_in_use(), other.submit(backend_in_use).result()) == ("loops", "numpy")
    assert backend_in_use() == "numpy"


def test_tasks_that_take_turns_keep_their_own_backends():
    async def task(name):
        seen = set()
        with mx.backend(name):
            for _ in range(3):
                await asyncio.sleep(0)
                seen.add(backend_in_use())
            seen.add(await asyncio.to_thread(backend_in_use))
        return seen

    async def both():
        return await asyncio.gather(task("numpy"), task("loops"))

    assert asyncio.run(both()) == [{"numpy"}, {"loops"}]


@needs_onednn
@pytest.mark.parametrize("setting", ["loops", "numpy"])
def test_onednn_is_turned_off_after_its_plans_are_warm(setting):
    x, w = nd.ones((1, 16, 8, 8)), nd.ones((16, 16, 3, 3))

    def backends():
        with mx.profile() as profile:
            y = nd.Convolution(x, w, kernel=(3, 3), num_filter=16, no_bias=True)
            y = nd.Pooling(y + y, kernel=(2, 2))
        assert (y.asnumpy() == 288).all()
        return {event.backend for event in profile.events}

    with mx.backend("onednn"):
        assert "onednn" in backends()
        with mx.backend(setting):
            assert backends() <= {setting, "numpy"}
        assert "onednn" in backends()
