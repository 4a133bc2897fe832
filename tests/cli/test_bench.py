"""`bench dispatch` and `bench op`: what they run, check, print and save."""

import errno
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite._runtime import find_operator
from mxlite.bench import dispatch_suite, report, results, shapes, workloads
from mxlite.bench.cases import Statement, statements
from mxlite.bench.chart import save_chart
from mxlite.bench.one_operator import input_specs, input_values
from mxlite.bench.results import PLAIN_NUMPY, Key, Result, Taken, Timing

FLOAT32 = np.dtype("float32")


def test_the_suite_times_every_section(cli):
    status, out, err = cli("bench dispatch --backend auto --seconds 0 --max-size 100 --json run.json --chart run.png")
    run = results.load(Path("run.json"))
    assert (status, err) == (0, "")
    assert {key.section for key in run.results} == {"control", results.NEW_SHAPES, *dispatch_suite.SECTIONS}
    for section in ("tiny", "large"):
        assert [list(row) for row in run.section(section).values()] == [[PLAIN_NUMPY, "auto"]] * 10
        assert run.section(section, cold=True)
    assert [row["auto"].taken.reorders for row in run.section("reorder").values()] == [0, 1, 1, 1, 1]
    assert {row["auto"].taken.backend for row in run.section("fallback").values()} == {"numpy"}
    assert list(report.sweeps(run)["dot"]) == [1, 3, 10, 30, 100]
    assert run.machine["numpy"] == np.__version__
    assert out.count("geometric mean") == 2
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    assert cli("bench compare run.json run.json").status == 0


def test_changing_shapes_are_timed_beside_the_peers(cli):
    status, out, _ = cli("bench dispatch --only shapes --backend auto --seconds 0 --json run.json --chart run.svg")
    assert status == 0
    rows = report.shape_costs(results.load(Path("run.json")))["auto"]
    columns = [*results.PEERS[: 2 if shapes.find_torch() else 1], "first call", "new shape", "repeated"]
    assert [list(row) for row in rows.values()] == [columns] * 8
    assert all(column in out and column in Path("run.svg").read_text("utf-8") for column in columns)


@pytest.mark.parametrize("workload", workloads.OPEN, ids=lambda workload: workload.name)
def test_each_timed_shape_is_as_new_as_its_label_says(workload):
    def planned():
        stats = mx.stats()
        return stats["plan_misses"] + stats["plan_refits"]

    counts = []
    for case in shapes.shape_cases(workload, ["auto"])[-3:]:
        timer = case.statement.timer(case.key.cold)
        timer.timer = planned
        counts.append(timer.repeat(2, 1)[1])
    first, new, repeated = counts
    assert first >= 1 and new >= shapes.TIMED and repeated == 0


def test_the_chain_of_changing_shapes_is_fused():
    _, ours = statements(workloads.OPEN[-1].at(min(shapes.LENGTHS)))
    with mx.backend("auto"), mx.profile() as profile:
        ours.evaluate()
    assert [len(event.fused) for event in profile.events] == [3]


def test_workloads_have_the_sizes_that_their_titles_claim():
    assert all(16 <= workload.size <= 64 for workload in workloads.TINY)
    for workload in workloads.LARGE:
        result = Statement(workload.numpy, {"np": np, **workload.inputs()}).evaluate()
        assert 0.19e6 < max(workload.size, result.size) < 2e6
    sizes = workloads.sweep_sizes(10**8)
    assert (sizes[0], sizes[-1]) == (1, 10**8)
    assert all(workload.size == size for size in sizes for workload in workloads.sweep(size))


def test_the_largest_sizes_are_timed_apart(cli, monkeypatch):
    monkeypatch.setattr(dispatch_suite, "LARGEST_SHARED_SIZE", 3)
    status, out, _ = cli("bench dispatch --only sweep --max-size 30 --seconds 0 --json run.json")
    assert status == 0
    assert "Sweep of softmax" in out
    rows = report.sweeps(results.load(Path("run.json")))["add"]
    assert list(rows) == [1, 3, 10, 30]
    assert list(rows[30]) == [PLAIN_NUMPY, *mx.available_backends()]


def test_a_wrong_result_is_not_timed(cli, monkeypatch):
    monkeypatch.setitem(dispatch_suite._FIXED, "tiny", [workloads.TINY[0]._replace(mxlite="z = x - y")])
    status, out, err = cli("bench dispatch --only tiny")
    assert (status, out) == (1, "")
    assert "wrong result: tiny: add, auto" in err


@pytest.mark.parametrize(("cold", "misses"), [(False, 0), (True, 1)])
def test_only_a_cold_timer_misses_the_route_cache(cold, misses):
    timer = Statement("z = x + x", {"x": mx.nd.ones(4)}).timer(cold)
    timer.timeit(1)
    before = mx.stats()["plan_misses"]
    timer.timeit(1)
    assert mx.stats()["plan_misses"] - before == misses


def test_guard_rails_are_not_timed(cli):
    with mx.on_fallback("raise"), mx.log_dispatch():
        status, _, err = cli("bench dispatch --only fallback --backend auto --seconds 0")
    assert (status, err) == (0, "")


def test_the_sweep_names_winners_and_losses():
    def row(plain, auto, onednn, loops):
        def result(backend, time):
            return Result(Taken(backend, "add"), Timing(time * 0.9, time * 0.95, time, time * 1.05, 5, 0))

        forced = {"onednn": result("onednn", onednn), "loops": result("loops", loops)}
        return {PLAIN_NUMPY: result("", plain), "auto": result("loops", auto), **forced}

    # At 1, auto is slower on the winner's own kernel. At 10, oneDNN's lead is within the noise.
    rows = {1: row(4, 3, 9, 1), 10: row(4, 5.1, 5, 5.1), 100: row(40, 15, 10, 15)}
    assert report.winners(rows) == {1: "loops", 100: "onednn"}
    assert report.auto_behind(rows) == (0.5, 100)
    assert report.ahead_of_numpy_from(rows, "loops") == 100


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (
            "Convolution 1x3x8x8 --layout nChw8c kernel=3,3 num_filter=4",
            "Convolution(float32[1,3,8,8] nChw8c, float32[4,3,3,3] dense, float32[4] dense, kernel=(3, 3), ",
        ),
        ("FullyConnected 2x3x4 num_hidden=5 no_bias=true", "float32[5,12] dense, num_hidden=5"),
        ("broadcast_add (2,3) 3 --dtype int8", "broadcast_add(int8[2,3] dense, int8[3] dense)"),
        ("elemwise_mul 1x2x3x4 --layout nhwc", "elemwise_mul(float32[1,2,3,4] nhwc, float32[1,2,3,4] nhwc)"),
        ("concat 2x3 2x4", "Concat(float32[2,3] dense, float32[2,4] dense)"),
        ("split 2x4 num_outputs=2", "SliceChannel("),
        ("BatchNorm 2x3x4x4", "BatchNorm("),
        ("Embedding 6 input_dim=9 output_dim=2 --dtype float16", "Embedding(int32[6] dense, float16[9,2] dense"),
        ("softmax 2x5 2 use_length=1", "softmax(float32[2,5] dense, int32[2] dense"),
        ("clip 4 a_min=-inf a_max=0", "a_min=-inf"),
        ("arccosh 8", "arccosh("),
        ("exp 0x3", "exp("),
        ("np.add 2x3", "np.add(float32[2,3] dense, float32[2,3] dense)"),
        ("np.matmul 2x3 3x4", "np.matmul("),
        ("np.sum 2x3 axis=0", "np.sum(float32[2,3] dense, axis=0)"),
        ("np.linalg.norm 5", "np.linalg.norm("),
        ("np.stack 2 2", "np.stack("),
        ("np.einsum 2x3 4x3 subscripts=ij,kj", "np.einsum("),
        ("npx.softmax 2x5", "softmax(float32[2,5] dense"),
        ("npx.layer_norm 2x5", "LayerNorm("),
        ("_sample_uniform 50", "_sample_uniform("),
        ("_zeros shape=2,3 --dtype int64", "_zeros(shape=(2, 3), dtype='int64')"),
    ],
)
def test_op_completes_the_call(cli, words, shown):
    status, out, err = cli(f"bench op {words} --seconds 0")
    assert (status, err) == (0, "")
    assert shown in out


def test_op_shows_the_kernel_that_each_backend_took(cli):
    out = cli("bench op exp 1x3x4x4 --layout nhwc --backend loops,numpy --seconds 0 --json run.json").out
    (row,) = results.load(Path("run.json")).section("op").values()
    with mx.backend("loops"):
        kernel = mx.explain("exp", mx.nd.ones((1, 3, 4, 4)).to_layout("nhwc")).kernel
    assert [result.taken[:3] for result in row.values()] == [("loops", kernel, 0), ("numpy", "inner_loop", 1)]
    assert f"loops {kernel}" in out


def test_variances_are_positive_and_indices_cover_their_range():
    def values(name, *shapes, **attributes):
        op = find_operator(name)(**attributes)
        return input_values(op, input_specs(op, shapes, FLOAT32, "dense"), (-1, 1))

    normalization = values("BatchNorm", (2, 50))
    assert normalization["data"].min() < 0 < normalization["moving_var"].min()
    assert set(values("take", (9, 3), (100,), axis=-1)["indices"]) == {0, 1, 2}
    assert set(values("Embedding", (100,), input_dim=4, output_dim=2)["data"]) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--json missing/run.json", "cannot write missing/run.json: there is no folder"),
        ("--json .", "it is a folder"),
        ("--chart missing/run.png", "there is no folder"),
        ("--chart run.txt", "must end in one of .png, .svg, .pdf"),
        ("--json run.png --chart ./run.png", "both name run.png"),
        (f"--json {'n' * 300}", "cannot write"),
    ],
)
def test_output_paths_are_checked_before_the_run(cli, monkeypatch, options, message):
    monkeypatch.setattr("mxlite.cli.bench.run_suite", None)
    status, _, err = cli(f"bench dispatch {options}")
    assert status == 2
    assert message in err
    assert os.listdir() == []


def test_a_chart_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    status, _, err = cli("bench dispatch --chart run.png")
    assert status == 2
    assert "pip install matplotlib" in err


def test_a_full_disk_keeps_the_old_file_and_the_report(cli, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("run.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    status, out, err = cli("bench op exp 4 --seconds 0 --json run.json")
    assert status == 2
    assert "exp(float32[4] dense)" in out
    assert "cannot write run.json: No space left" in err
    assert [file.read_text() for file in Path().iterdir()] == ["old"]


def test_saving_follows_a_link(cli):
    Path("latest.json").symlink_to("run.json")
    cli("bench op exp 4 --seconds 0 --json latest.json")
    assert Path("latest.json").is_symlink()
    assert results.load(Path("run.json")).section("op")


def test_text_in_a_chart_stays_text(tmp_path):
    run = results.load(Path(__file__).with_name("sample_v1.json"))
    name = r"$\nothing_{$"
    result = next(iter(run.results.values()))
    save_chart(run._replace(results={Key("op", name, 1, "auto"): result}), tmp_path / "run.svg")
    assert name in (tmp_path / "run.svg").read_text("utf-8")
