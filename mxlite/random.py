"""`mx.random`: the seed and the samplers of `nd.random`, under MXNet's other name for them."""

from mxlite.nd.random import exponential, gamma, multinomial, normal, poisson, randint, randn, seed, shuffle, uniform

__all__ = ["exponential", "gamma", "multinomial", "normal", "poisson", "randint", "randn", "seed", "shuffle", "uniform"]
