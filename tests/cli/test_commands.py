"""Help, mistakes, `info` and `ops`."""

from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite._runtime import operators
from mxlite.cli import build_parser


def test_version(cli):
    assert cli("--version") == (0, f"mxlite {mx.__version__}\n", "")


@pytest.mark.parametrize("command", ["", "info", "ops", "bench", "bench dispatch", "bench op", "bench compare"])
def test_help_has_examples_that_parse(cli, command):
    status, out, _ = cli(f"{command} --help")
    examples = out.partition("examples:\n")[2].splitlines()
    assert status == 0
    assert examples
    for example in examples:
        build_parser().parse_args(example.partition("mxlite ")[2].partition(">")[0].split())


@pytest.mark.parametrize(("line", "listed"), [("", "info"), ("bench", "compare")])
def test_a_missing_command_lists_the_commands(cli, line, listed):
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert listed in err


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("inof", "info"),
        ("bench dispach", "dispatch"),
        ("--verison", "--version"),
        ("ops convolution", "Convolution"),
        ("bench op sofmax 4x4", "softmax"),
        ("bench op softmax 4x4 axsi=1", "axis"),
        ("bench op Activation 4x4 act_type=rleu", "relu"),
        ("bench op exp 4x4 --backend loop", "loops"),
        ("bench op exp 1x4x4 --layout nwhc", "nhwc"),
        ("bench op exp 4x4 --dtype flaot32", "float32"),
        ("bench op exp 4x4 --jsno=a.json", "--json"),
        ("bench dispatch --only tiny,swep", "sweep"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(cli, line, meant):
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert f"Did you mean {meant!r}?" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info now", "unexpected argument 'now'"),
        ("ops exp --markdown", "not allowed with"),
        ("bench op exp", "exp: give the shape of data"),
        ("bench op exp 4 4", "too many shapes; its inputs are: data"),
        ("bench op exp 4x", "'4x' is neither a shape"),
        ("bench op exp 4x4 --layout nhwc", "needs batch, channel"),
        ("bench op exp 99999999999x99999999999", "99999999999"),
        ("bench op sum 4x4 axis=0 axis=1", "axis is given twice"),
        ("bench op sum 4x4 axis=2", "sum: axis is 2"),
        ("bench op dot 2x3 4x5", "dot: "),
        ("bench op Convolution 1x3x8x8 kernel=3,3", "num_filter is required"),
        ("bench dispatch --seconds nan", "'nan' is not a number from 0"),
        ("bench dispatch --max-size 0", "'0' is not a number from 1"),
    ],
)
def test_other_mistakes_name_their_cause(cli, line, message):
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert message in err


def test_info_shows_active_settings(cli, monkeypatch):
    monkeypatch.setenv("MXNET_EXAMPLE", "7")
    with mx.backend("loops"):
        status, out, _ = cli("info")
    facts = {name: value.strip() for name, _, value in (line.partition("  ") for line in out.splitlines())}
    assert status == 0
    assert facts["NumPy"] == np.__version__
    assert facts["threads"] == str(mx.get_num_threads())
    assert facts["backends"].split() == list(mx.available_backends())
    assert "backend=loops" in facts["settings"]
    assert "MXNET_EXAMPLE=7" in facts["environment"]


def test_ops_lists_every_operator_with_its_reference_last(cli):
    lines = [line.split() for line in cli("ops").out.splitlines()[1:]]
    assert {line[0] for line in lines} == {definition.name for definition in operators()}
    assert {line[-1] for line in lines} == {"numpy:reference"}


def test_ops_describes_an_operator_by_its_alias(cli):
    with mx.backend("auto"):
        out = cli("ops cast").out
    assert out.startswith("Cast(data, dtype, *, out=None, name=None)\n")
    assert "Aliases: cast" in out
    assert "(required)" in out
    assert out.index("  loops ") < out.index("  numpy ")


@pytest.mark.skipif("onednn" not in mx.available_backends(), reason="the table lists oneDNN's kernels")
def test_the_docs_table_is_current(cli):
    stored = (Path(__file__).parents[2] / "docs" / "operators.md").read_text("utf-8")
    assert cli("ops --markdown").out == stored, "run: python -m mxlite ops --markdown > docs/operators.md"
