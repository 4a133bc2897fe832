"""A short, seeded run of an optimizer."""

import numpy as np

import mxlite as mx

OPTIMIZERS = {
    "sgd": ("sgd", {}),
    "momentum": ("sgd", {"momentum": 0.9}),
    "nag": ("nag", {"momentum": 0.9, "wd": 0}),  # With decay, MXNet's result depends on whether it runs in place.
    "signum": ("signum", {"wd_lh": 0.1}),
    "signsgd": ("signum", {"momentum": 0}),
    "rmsprop": ("rmsprop", {"clip_weights": 0.9}),
    "centered": ("rmsprop", {"centered": True}),
    "lamb": ("lamb", {"upper_bound": 1.0}),
    "dcasgd": ("dcasgd", {"lamda": 2}),
    "dcasgd_momentum": ("dcasgd", {"momentum": 0.9}),
    "lars": ("lars", {"momentum": 0.9, "eta": 0.5, "eps": 0.01, "momentum_correction": False}),
    "lars_corrected": ("lars", {"momentum": 0.9, "eta": 0.5}),
    "lbsgd": ("lbsgd", {"momentum": 0.9, "batch_scale": 2, "warmup_strategy": "sqrt", "updates_per_epoch": 1}),
    "lbsgd_lars": ("lbsgd", {"warmup_strategy": "lars"}),
    "adamw": ("adamw", {}),
    **{name: (name, {}) for name in ["adam", "adamax", "nadam", "adagrad", "adadelta", "ftrl", "ftml", "sgld", "test"]},
}


def make_updater(label, **overrides):
    name, own = OPTIMIZERS[label]
    scheduler = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.1)
    shared = {"learning_rate": 0.1, "lr_scheduler": scheduler, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.4}
    optimizer = mx.optimizer.create(name, param_idx2name={0: "fc_weight", 1: "fc_bias"}, **shared | own | overrides)
    optimizer.set_lr_mult({"fc_bias": 2})
    return mx.optimizer.get_updater(optimizer)


def make_weights(dtype="float32"):
    return [mx.nd.array([1.0, -0.5], dtype=dtype), mx.nd.array([0.25], dtype=dtype)]


def train(updater, weights, steps):
    """Return the weights' values after the given steps."""
    for step in steps:
        for index, weight in enumerate(weights):
            grad = np.sin(1 + step + 2 * index + 4 * np.arange(weight.size))
            updater(index, mx.nd.array(grad, dtype=weight.dtype), weight)
    return np.concatenate([weight.asnumpy() for weight in weights])
