"""What holds for every definition."""

import inspect

import pytest

from mxlite import nd
from mxlite._runtime import operators

every_operator = pytest.mark.parametrize("definition", operators(), ids=lambda definition: definition.name)


@every_operator
def test_has_a_docstring_and_a_signature(definition):
    function = getattr(nd, definition.name)
    assert function.__doc__.strip().endswith(".")
    expected = [*definition.input_names(), *definition.attributes(), "out", "name"]
    assert list(inspect.signature(function).parameters) == expected


@every_operator
def test_is_in_nd_under_each_name(definition):
    for name in (definition.name, *definition.aliases):
        assert getattr(nd, name) is getattr(nd, definition.name)
        assert (name in nd.__all__) != name.startswith("_")
