"""What `auto` prefers, and that no backend has a say in it."""

import re

import pytest

import mxlite as mx
from mxlite import _core, extend, nd
from tests.processes import ROOT
from tests.runtime.watching import needs_onednn

DEPTHWISE = {"kernel": (3, 3), "num_filter": 8, "num_group": 8, "no_bias": True}
CALLS = {
    "is short": ("Pooling", [(700, 8, 14, 14)], {"kernel": (3, 3), "pool_type": "avg"}),
    "one filter": ("Deconvolution", [(1, 8, 9, 9), (8, 1, 3, 3)], DEPTHWISE),
    "only 2 terms": ("dot", [(400, 2), (2, 400)], {}),
    "24 rows": ("batch_dot", [(2, 24, 400), (2, 400, 400)], {}),
    "8 columns": ("dot", [(400, 400), (400, 8)], {"transpose_a": True}),
}


def explained(backend, name, shapes, attributes):
    with mx.backend(backend):
        return mx.explain(name, *map(nd.ones, shapes), **attributes)


@needs_onednn
@pytest.mark.parametrize("reason", CALLS)
def test_a_slower_row_is_passed_over_only_by_auto_and_with_a_reason(reason):
    found = explained("auto", *CALLS[reason])
    assert re.search(f"oneDNN is faster, as .*{reason}", found.reason)
    names = [(row.backend, row.name) for row in found.candidates]
    assert len(names) == len(set(names))
    forced = explained("loops", *CALLS[reason])
    assert forced.backend == "loops" and "oneDNN" not in forced.reason


@needs_onednn
def test_a_thin_deconvolution_goes_only_to_a_onednn_that_frees_its_code():
    found = explained("auto", "Deconvolution", [(1, 32, 64, 64), (32, 3, 2, 2)], {"kernel": (2, 2), "num_filter": 3})
    keeps_code = _core.onednn.version.startswith(("3.0.", "3.1.", "3.2.", "3.3."))
    assert found.backend == ("loops" if keeps_code else "onednn")


@needs_onednn
def test_a_row_that_was_passed_over_serves_if_the_others_decline():
    overhanging = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full", "pool_type": "avg"}
    found = explained("auto", "Pooling", [(700, 8, 14, 14)], overhanging)
    assert found.backend == "loops" and "oneDNN is faster" in found.reason and "overhang" in found.reason


def test_a_builder_is_a_users_whatever_its_module_is_called():
    def broken(op, call):
        raise KeyError("lost")

    broken.__module__ = "mxlite.mine"
    extend.kernel("exp", backend="loops", priority=100)(broken)
    try:
        with pytest.raises(extend.ExtensionError, match="broken raised KeyError"):
            nd.exp(nd.ones(2))
    finally:
        extend.remove_kernel(broken)


@pytest.mark.parametrize(("folder", "other"), [("native", "onednn"), ("onednn", '"loops"')])
def test_no_builder_names_another_backend(folder, other):
    files = list((ROOT / "mxlite/_backends" / folder).rglob("*.py"))
    assert files and not [file.name for file in files if other in file.read_text().lower()]
