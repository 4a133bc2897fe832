"""Scores of predictions against labels, gathered batch by batch, as in MXNet's `mx.metric`."""

from mxlite._support.stored_names import publish as _publish
from mxlite.metric._base import EvalMetric, alias, check_label_shapes, register
from mxlite.metric._classes import F1, MCC, PCC, Accuracy, TopKAccuracy
from mxlite.metric._composite import CompositeEvalMetric, CustomMetric, create, np
from mxlite.metric._losses import Caffe, CrossEntropy, Loss, NegativeLogLikelihood, Perplexity, Torch
from mxlite.metric._regression import MAE, MSE, RMSE, PearsonCorrelation

__all__ = [
    "F1",
    "MAE",
    "MCC",
    "MSE",
    "PCC",
    "RMSE",
    "Accuracy",
    "Caffe",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Loss",
    "NegativeLogLikelihood",
    "PearsonCorrelation",
    "Perplexity",
    "TopKAccuracy",
    "Torch",
    "alias",
    "check_label_shapes",
    "create",
    "np",
    "register",
]

_publish(__name__, __all__)
