"""GluonTS's estimators, trained on each runtime and loaded on both. Each step that works on MXNet must work here."""

import json

import numpy as np
import pytest

# Their training draws from the runtime's own random stream.
RANDOM_LOSSES = {"deepar_zoneout", "deepvar_hierarchical"}


@pytest.fixture(scope="module")
def results(on_mxlite, on_mxnet, tmp_path_factory):
    """By the command, the runtime that ran it and the one that trained: what each step gave, or a traceback."""
    folder, runtimes, found = tmp_path_factory.mktemp("gluonts"), {"mxlite": on_mxlite, "mxnet": on_mxnet}, {}
    for trainer in runtimes:
        for command, runtime in [("train", trainer), ("load", "mxlite"), ("load", "mxnet")]:
            output = folder / f"{command}-{runtime}-{trainer}.json"
            runtimes[runtime]("forecasting.py", command, folder / trainer, output)
            found[command, runtime, trainer] = json.loads(output.read_text())
    return found


def working(results, command, step):
    """Return the keys of the steps that work on MXNet alone. GluonTS itself is at fault for the others."""
    steps = results[command, "mxnet", "mxnet"]
    keys = [key for key, value in steps.items() if key.endswith(f"/{step}") and not isinstance(value, str)]
    assert {f"{name}/{step}" for name in ("deepar", "nbeats_generic", "transformer", "wavenet")} <= set(keys)
    return keys


def loaded(results, trainer, step):
    for key in working(results, "load", step):
        ours, theirs = (results["load", runtime, trainer][key] for runtime in ("mxlite", "mxnet"))
        assert not isinstance(ours, str), ours
        assert not isinstance(theirs, str), theirs
        yield key, ours, theirs


@pytest.mark.parametrize("step", ["forecast", "evaluate", "block", "graph"])
def test_estimators_train_forecast_and_save(results, step):
    ours = results["train", "mxlite", "mxlite"]
    for key in working(results, "train", step):
        assert not isinstance(ours[key], str), ours[key]


@pytest.mark.parametrize("form", ["block", "graph"])
@pytest.mark.parametrize("trainer", ["mxlite", "mxnet"])
def test_a_saved_predictor_forecasts_alike_on_both(results, trainer, form):
    for key, ours, theirs in loaded(results, trainer, form):
        ((kind, ours),), ((_, theirs),) = ours.items(), theirs.items()
        assert np.shape(ours) == np.shape(theirs), key
        if kind == "quantiles":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=key)
            continue
        # Of 200 samples, a quantile strays by 0.2 in rank at four standard errors. A point forecast must be equal.
        for level in (0.25, 0.5, 0.75):
            low, high = np.quantile(theirs, [level - 0.2, level + 0.2], axis=1)
            found = np.quantile(ours, level, axis=1)
            np.testing.assert_allclose(found, found.clip(low, high), rtol=1e-4, atol=1e-5, err_msg=key)


@pytest.mark.parametrize("trainer", ["mxlite", "mxnet"])
def test_training_goes_on_with_the_same_losses(results, trainer):
    for key, ours, theirs in loaded(results, trainer, "losses"):
        assert len(ours) == 2 and np.isfinite(ours).all(), key
        if key.partition("/")[0] not in RANDOM_LOSSES:
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, err_msg=key)
