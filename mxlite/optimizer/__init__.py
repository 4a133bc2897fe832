"""Rules that move weights against their gradients, as in MXNet's `mx.optimizer`."""

from mxlite._support.stored_names import publish as _publish
from mxlite.optimizer import contrib
from mxlite.optimizer._adaptive import FTML, LAMB, AdaDelta, AdaGrad, Adam, Adamax, AdamW, Ftrl, Nadam, RMSProp
from mxlite.optimizer._base import Optimizer, create, register
from mxlite.optimizer._descent import NAG, SGD, SGLD, Signum, Test, ccSGD
from mxlite.optimizer._large_batch import DCASGD, LARS, LBSGD
from mxlite.optimizer._updater import Updater, get_updater

__all__ = [
    "DCASGD",
    "FTML",
    "LAMB",
    "LARS",
    "LBSGD",
    "NAG",
    "SGD",
    "SGLD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "Nadam",
    "Optimizer",
    "RMSProp",
    "Signum",
    "Test",
    "Updater",
    "ccSGD",
    "contrib",
    "create",
    "get_updater",
    "register",
]

_publish(__name__, ["AdamW", "DCASGD", "LARS", "LBSGD"])
