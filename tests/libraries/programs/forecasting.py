"""The work of GluonTS's users, with tiny models: `forecasting.py train|load FOLDER RESULTS [NAME...]`.

`train` leaves each estimator's predictor in FOLDER, as a block and as a graph. `load` reads those, forecasts, and
trains on. RESULTS gets what each step gave, or its traceback, as JSON.
"""

import functools
import json
import logging
import sys
import traceback
from pathlib import Path

import mxnet as mx
import numpy as np
import pandas as pd
from gluonts import mx as ts
from gluonts.dataset.common import ListDataset
from gluonts.evaluation import Evaluator, backtest_metrics
from gluonts.model.predictor import Predictor
from gluonts.mx import distribution
from gluonts.mx.model.canonical._estimator import MLPForecasterEstimator
from gluonts.mx.model.tpp.deeptpp import _estimator as deeptpp
from gluonts.mx.trainer.callback import Callback

SAMPLES = 200
STREAM = np.random.RandomState(0)
VALUES = (3 + np.sin(np.arange(40) + STREAM.rand(2, 1)) + STREAM.rand(2, 40)).astype("float32")


def series(targets, **options):
    entries = [{"start": "2020-01-01", "target": row, "feat_static_cat": [0]} for row in targets]
    return ListDataset(entries, "D", **options)


def events():
    start = pd.Timestamp("2020-01-01")
    targets = [np.stack([row / 8, row > 3.5]) for row in VALUES]
    return [
        {"start": start, "end": start + pd.Timedelta(hours=int(row[0].sum()) + 1), "target": row} for row in targets
    ]


PLAIN, COUNTS = series(VALUES), series(np.maximum(VALUES.round() - 3, 0))
JOINT = series([[VALUES.sum(0), *VALUES]], one_dim_target=False)

STEPS = {"prediction_length": 2, "context_length": 6}
DAILY = {"freq": "D", **STEPS}
CELLS = {"num_layers": 1, "num_cells": 4, "dropout_rate": 0.0}
DEEP = {**DAILY, **CELLS, "lags_seq": [1, 2], "batch_size": 4, "num_parallel_samples": SAMPLES}
STACKS = {"num_stacks": 3, "widths": [4], "num_block_layers": [1], "stack_types": ["G", "T", "S"]}
STACKS |= {"expansion_coefficient_lengths": [2]}

# The estimator, its data, and its arguments.
CASES = {
    "canonical_mlp": (MLPForecasterEstimator, PLAIN, DAILY),
    "canonical_rnn": (ts.CanonicalRNNEstimator, PLAIN, DAILY | {"num_cells": 4}),
    "deep_factor": (ts.DeepFactorEstimator, PLAIN, DAILY | {"num_hidden_global": 4, "num_factors": 2}),
    "deepar": (ts.DeepAREstimator, PLAIN, DEEP),
    "deepar_counts": (ts.DeepAREstimator, COUNTS, DEEP | {"distr_output": distribution.NegativeBinomialOutput()}),
    "deepar_zoneout": (ts.DeepAREstimator, PLAIN, DEEP | {"cell_type": "gru", "dropout_rate": 0.1}),
    "deepstate": (
        ts.DeepStateEstimator,
        PLAIN,
        {"freq": "D", "prediction_length": 2, "past_length": 6, "cardinality": [2], **CELLS},
    ),
    "deeptpp": (
        ts.DeepTPPEstimator,
        events(),
        {
            "prediction_interval_length": 2,
            "context_interval_length": 4,
            "num_marks": 2,
            "num_parallel_samples": SAMPLES,
            "batch_size": 1,
            "num_training_instances": 4,
        },
    ),
    "deepvar": (ts.DeepVAREstimator, JOINT, DEEP | {"target_dim": 3, "rank": 2}),
    "deepvar_hierarchical": (
        ts.DeepVARHierarchicalEstimator,
        JOINT,
        DEEP | {"S": np.array([[1, 1], [1, 0], [0, 1]]), "num_samples_for_loss": 8},
    ),
    "feedforward": (ts.SimpleFeedForwardEstimator, PLAIN, STEPS | {"batch_normalization": True}),
    "gaussian_process": (ts.GaussianProcessEstimator, PLAIN, DAILY | {"cardinality": 1}),
    "gpvar": (ts.GPVAREstimator, JOINT, DEEP | {"target_dim": 3}),
    "lstnet": (
        ts.LSTNetEstimator,
        JOINT,
        STEPS
        | {
            "num_series": 3,
            "skip_size": 2,
            "ar_window": 2,
            "channels": 2,
            "kernel_size": 2,
            "rnn_num_cells": 4,
            "rnn_num_layers": 1,
            "dropout_rate": 0.0,
        },
    ),
    "mqcnn": (ts.MQCNNEstimator, PLAIN, DAILY | {"batch_size": 4}),
    "mqrnn": (ts.MQRNNEstimator, PLAIN, DAILY | {"batch_size": 4}),
    "nbeats": (ts.NBEATSEstimator, PLAIN, DAILY | STACKS),
    "nbeats_generic": (ts.NBEATSEstimator, PLAIN, DAILY | {"num_stacks": 2, "widths": [4]}),
    "nbeats_ensemble": (
        ts.NBEATSEnsembleEstimator,
        PLAIN,
        {
            "freq": "D",
            "prediction_length": 2,
            "meta_context_length": [4],
            "meta_loss_function": ["sMAPE", "MASE"],
            "meta_bagging_size": 1,
            **STACKS,
        },
    ),
    "renewal": (ts.DeepRenewalProcessEstimator, COUNTS, STEPS | CELLS),
    "tft": (
        ts.TemporalFusionTransformerEstimator,
        PLAIN,
        DAILY | {"hidden_dim": 4, "num_heads": 2, "dropout_rate": 0.0},
    ),
    "transformer": (
        ts.TransformerEstimator,
        PLAIN,
        DAILY | {"model_dim": 4, "num_heads": 2, "dropout_rate": 0.0, "lags_seq": [1, 2]},
    ),
    "wavenet": (
        ts.WaveNetEstimator,
        PLAIN,
        {
            "freq": "D",
            "prediction_length": 2,
            "num_bins": 16,
            "n_residue": 4,
            "n_skip": 4,
            "dilation_depth": 2,
            "batch_size": 4,
        },
    ),
}
OUTPUTS = {
    "binned": distribution.BinnedOutput(mx.nd.array([2, 3, 4, 5])),
    "gamma": distribution.GammaOutput(),
    "gaussian": distribution.GaussianOutput(),
    "laplace": distribution.LaplaceOutput(),
    "mixture": distribution.MixtureDistributionOutput([distribution.GaussianOutput(), distribution.StudentTOutput()]),
    "pareto": distribution.GenParetoOutput(),
    "piecewise": distribution.PiecewiseLinearOutput(3),
    "poisson": distribution.PoissonOutput(),
}
CASES |= {
    f"deepar_{name}": (ts.DeepAREstimator, PLAIN, DEEP | {"distr_output": output}) for name, output in OUTPUTS.items()
}
EAGER_ONLY = {"deeptpp", "renewal"}

# DeepTPP's estimator forgets an argument, on MXNet too.
deeptpp.ContinuousTimeInstanceSplitter = functools.partial(
    deeptpp.ContinuousTimeInstanceSplitter, freq=pd.offsets.Hour()
)


class Resuming(Callback):
    """Starts from a predictor's weights, as `train_from` would for all but WaveNet, and reports each epoch's loss."""

    def __init__(self, predictor, report):
        self.network, self.report = predictor.network, report

    def on_network_initializing_end(self, training_network):
        training_network.initialize(force_reinit=True)  # MXNet cannot load into convolutions that have predicted.
        ts.copy_parameters(self.network, training_network, ignore_extra=True)

    def on_train_epoch_end(self, epoch_no, epoch_loss, training_network, trainer):
        self.report(epoch_loss)
        return True


def seed():
    np.random.seed(0)
    mx.random.seed(0)


def estimator(name, **options):
    kind, _, arguments = CASES[name]
    return kind(trainer=ts.Trainer(epochs=2, num_batches_per_epoch=1, learning_rate=0.01, **options), **arguments)


def forecasts(predictor, data):
    """Return each series' samples, or its quantiles."""
    seed()
    found = list(predictor.predict(data, num_samples=SAMPLES))
    if hasattr(found[0], "forecast_array"):
        return {"quantiles": [each.forecast_array for each in found]}
    if isinstance(found[0], ts.PointProcessSampleForecast):
        return {"samples": [each.valid_length for each in found]}
    return {"samples": [each.samples for each in found]}


def save(predictor, folder):
    folder.mkdir(parents=True)
    predictor.serialize(folder)


def train(name, folder):
    data = CASES[name][1]
    validation = None if name == "wavenet" else data  # MXNet cannot save its convolutions after they have predicted.
    trained = functools.cache(lambda: estimator(name, hybridize=name not in EAGER_ONLY).train(data, validation))
    return {
        "forecast": lambda: forecasts(trained(), data),
        "evaluate": lambda: backtest_metrics(data, trained(), Evaluator(num_workers=0), 4)[0]["MASE"],
        "block": lambda: save(trained(), folder / "block"),
        "graph": lambda: save(trained().as_symbol_block_predictor(dataset=data), folder / "graph"),
    }


def load(name, folder):
    data = CASES[name][1]

    def losses():
        history = []
        resuming = Resuming(Predictor.deserialize(folder / "block"), history.append)
        seed()
        estimator(name, hybridize=name not in EAGER_ONLY, callbacks=[resuming]).train(data)
        return history

    return {
        "block": lambda: forecasts(Predictor.deserialize(folder / "block"), data),
        "graph": lambda: forecasts(Predictor.deserialize(folder / "graph"), data),
        "losses": losses,
    }


def attempt(work):
    seed()
    try:
        return work()
    except Exception:
        return traceback.format_exc()


def main(command, folder, output, *names):
    logging.disable(logging.WARNING)
    steps = {"train": train, "load": load}[command]
    results = {
        f"{name}/{step}": attempt(work)
        for name in names or CASES
        for step, work in steps(name, Path(folder, name)).items()
    }
    Path(output).write_text(json.dumps(results, default=lambda array: array.tolist()))


main(*sys.argv[1:])
