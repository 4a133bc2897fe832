"""The benchmarks time right programs, and notice wrong ones."""

import json

import numpy
import pytest

from mxlite import np
from tests.benchmarks import gpt2, race
from tests.benchmarks.array_programs import Version, best_times, on_mxlite
from tests.benchmarks.nd_layers import calibrated_network, int8_network, nd_network
from tests.benchmarks.networks import sample_inputs
from tests.benchmarks.networks.builder import random_weights


def double(x):
    x *= 2


def fail(x):
    raise RuntimeError("no such function")


def test_only_versions_that_agree_with_numpy_are_timed():
    values = numpy.arange(6.0)
    versions = {"numpy": Version(double), "right": on_mxlite(double), "idle": on_mxlite(lambda x: None)}
    times, failures = best_times(versions | {"broken": on_mxlite(fail)}, [values], rounds=0, rtol=1e-12)
    assert list(times) == ["numpy", "right"]
    assert "differs from NumPy's" in failures["idle"]
    assert failures["broken"] == "RuntimeError: no such function"
    numpy.testing.assert_array_equal(values, numpy.arange(6.0))


def test_the_int8_entrants_round_the_same_network():
    inputs = sample_inputs("resnet18", 32)
    exact = nd_network("resnet18")(*inputs)
    for predict in (
        int8_network("resnet18", random_weights()),
        calibrated_network("resnet18", random_weights(), [inputs]),
    ):
        assert 1e-3 < numpy.abs(predict(*inputs) - exact).max() / numpy.abs(exact).max() < 0.1


@pytest.mark.parametrize("library", [numpy, np], ids=["numpy", "mxlite"])
def test_decoding_with_a_cache_matches_reading_all_tokens_at_once(library):
    rng, width = numpy.random.default_rng(0), 24
    shapes = {"wte": (50, width), "wpe": (8, width), "ln_f": (width,), "h.0.ln_1": (width,), "h.0.ln_2": (width,)}
    shapes |= {"h.0.attn.c_attn": (width, 3 * width), "h.0.attn.c_proj": (width, width)}
    shapes |= {"h.0.mlp.c_fc": (width, 4 * width), "h.0.mlp.c_proj": (4 * width, width)}
    weights = {f"{name}.weight": rng.standard_normal(shape, "float32") / 3 for name, shape in shapes.items()}
    weights |= {f"{name}.bias": rng.standard_normal(shape[-1], "float32") / 3 for name, shape in shapes.items()}
    model, tokens, cache = gpt2.array_model(library, weights), [3, 14, 15, 9, 26], {}
    model(tokens[:3], 0, cache)
    model(tokens[3:4], 3, cache)
    expected = gpt2.array_model(numpy, weights)(tokens, 0, {})
    numpy.testing.assert_allclose(numpy.asarray(model(tokens[4:], 4, cache)), expected, atol=1e-5)


def test_saved_races_are_drawn_against_the_faster_engine(tmp_path, monkeypatch):
    def saved(name, **networks):
        rest = dict.fromkeys(["best", "first_result", "peak_bytes", "fallbacks", "speedup", "disagreement"], 1)
        rest["quartiles"] = [1, 1]
        runtimes = "mxlite", "onnxruntime", "openvino", "torch"
        results = {
            network: {runtime: {"median": time, **rest} for runtime, time in zip(runtimes, times, strict=False)}
            for network, times in networks.items()
        }
        (tmp_path / name).write_text(json.dumps(results))
        return name

    monkeypatch.chdir(tmp_path)
    files = saved("old.json", resnet18=[9, 1], unet=[9, 8, 7, 1]), saved("new.json", resnet18=[2, 3, 4])
    monkeypatch.setattr("sys.argv", ["race", "--chart", "race.svg", "--load", *files])
    race.main()
    picture = (tmp_path / "race.svg").read_text("utf-8")
    assert all(f"<!-- {text} -->" in picture for text in ("ResNet-18", "0.67", "U-Net", "1.29"))

    monkeypatch.setattr("sys.argv", ["race", "--chart", "race.svg", "--load", saved("alone.json", unet=[1])])
    with pytest.raises(SystemExit, match="figures of mxlite and of an engine"):
        race.main()
