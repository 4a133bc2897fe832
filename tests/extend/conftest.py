"""Registries that each test may add to, and a library of C kernels."""

import importlib

import pytest

from mxlite._runtime import config
from mxlite._runtime.encoding import encodings
from mxlite.extend._operators import _NAMESPACES
from tests.extend.compiling import compile_library
from tests.runtime.conftest import fresh_dispatcher  # noqa: F401

REGISTRIES = [
    importlib.import_module("mxlite._runtime.operator")._by_name,
    encodings,
    config._bases,
    *(vars(namespace) for namespace, _ in _NAMESPACES),
]


@pytest.fixture(autouse=True)
def fresh_registries():
    known = list(map(set, REGISTRIES))
    yield
    for registry, names in zip(REGISTRIES, known, strict=True):
        for added in registry.keys() - names:
            del registry[added]


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("kernels"))
