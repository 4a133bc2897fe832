"""`bench compare`, and reading saved runs."""

import json
from pathlib import Path

import pytest

from mxlite.bench import results

SAMPLE = Path(__file__).with_name("sample_v1.json")  # Files that users have saved must stay readable.
TIMES = ("fastest", "lower_quartile", "median", "upper_quartile")
TEXT = SAMPLE.read_text("utf-8")


def scaled(entry, factor, fields=TIMES):
    entry.update({name: entry[name] * factor for name in fields})


def edited(edit):
    """Save a copy of the sample, in which `edit` has changed the document, a control and a warm result of ours."""
    document = json.loads(TEXT)
    edit(document, *document["results"][:2])
    Path("new.json").write_text(json.dumps(document))
    return "new.json"


def test_the_stored_sample_loads_and_saves_unchanged(tmp_path):
    run = results.load(SAMPLE)
    taken, timing = run.results[results.Key("op", "exp(float32[8,8] dense)", 64, "loops")]
    assert (taken.backend, timing.median) == ("loops", json.loads(TEXT)["results"][1]["median"])
    results.save(run, tmp_path / "again.json")
    assert results.load(tmp_path / "again.json") == run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_other_encodings_load(tmp_path, encoding):
    (tmp_path / "run.json").write_text(TEXT, encoding, newline="\r\n")
    assert results.load(tmp_path / "run.json") == results.load(SAMPLE)


@pytest.mark.parametrize(
    ("edit", "status", "summary"),
    [
        (lambda run, control, ours: run.update(addition=1), 0, "0 slower, 0 faster, 0 unclear, 2 unchanged"),
        (lambda run, control, ours: scaled(ours, 2), 1, "1 slower, 0 faster"),
        (lambda run, control, ours: scaled(ours, 0.5), 0, "0 slower, 1 faster"),
        (lambda run, control, ours: scaled(ours, 1.1), 0, "0 slower, 0 faster"),
        (lambda run, control, ours: scaled(ours, 9, TIMES[1:]), 0, "0 slower, 0 faster"),
        (lambda run, control, ours: [scaled(control, 2), scaled(ours, 2)], 0, "2 unchanged. Plain NumPy took 2.00"),
        (lambda run, control, ours: scaled(control, 0.5), 0, "0 slower, 0 faster"),
        (lambda run, control, ours: [scaled(ours, 9), ours.update(waited=0.5)], 0, "0 slower, 0 faster, 1 unclear"),
    ],
    ids=["new field", "slower", "faster", "slightly", "noisy", "slow machine", "fast machine", "busy machine"],
)
def test_verdicts(cli, edit, status, summary):
    outcome = cli("bench compare", SAMPLE, edited(edit))
    assert outcome.status == status
    assert summary in outcome.out


def test_noise_in_the_old_run_counts_too(cli):
    noisy = edited(lambda run, control, ours: scaled(ours, 0.1, TIMES[:3]))
    assert cli("bench compare", noisy, SAMPLE).status == 0


def test_a_steady_result_shares_the_noise_of_its_run(cli):
    def edit(run, control, ours):
        scaled(ours, 2)
        for other in (control, run["results"][2]):
            scaled(other, 2, ["upper_quartile"])

    assert cli("bench compare", SAMPLE, edited(edit)).status == 0


def test_the_threshold_can_be_raised(cli):
    slower = edited(lambda run, control, ours: scaled(ours, 2))
    assert cli("bench compare --threshold 150", SAMPLE, slower).status == 0


def test_unmatched_rows_and_machines_are_reported(cli):
    new = edited(lambda run, control, ours: [ours.update(name="other"), run["machine"].update(threads=64)])
    status, out, _ = cli("bench compare", SAMPLE, new)
    assert status == 0
    assert "Only in the old run:\n  op: exp(float32[8,8] dense), loops\n" in out
    assert "Only in the new run:\n  op: other, loops\n" in out
    assert "threads  2 -> 64" in out


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda run, control, ours: run.pop("format"), "`mxlite bench` did not write it"),
        (lambda run, control, ours: run.update(version=2), "version 2, but this mxlite reads version 1; upgrade"),
        (lambda run, control, ours: run.update(results=[3]), "result 1: 'section' is missing"),
        (lambda run, control, ours: run.update(results=[]), "no result in common"),
        (lambda run, control, ours: run["results"].append(ours), "result 4: it repeats"),
        (lambda run, control, ours: ours.update(median="1"), "result 2: 'median' is '1'"),
        (lambda run, control, ours: ours.update(median=float("nan")), "result 2: its times are"),
        (lambda run, control, ours: ours.update(rounds=0), "result 2: 'rounds' is 0"),
        (lambda run, control, ours: scaled(ours, 0), "result 2: its times are"),
    ],
)
def test_a_wrong_document_is_refused(cli, edit, cause):
    status, _, err = cli("bench compare", SAMPLE, edited(edit))
    assert status == 2
    assert "new.json" in err
    assert cause in err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not valid JSON"),
        (TEXT[:200].encode(), "not valid JSON"),
        (b"\x89PNG\r\n", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "did not write it"),
    ],
    ids=["missing", "empty", "truncated", "binary", "deep", "list"],
)
def test_an_unreadable_file_is_refused(cli, content, cause):
    if content is not None:
        Path("old.json").write_bytes(content)
    status, out, err = cli("bench compare old.json", SAMPLE)
    assert (status, out) == (2, "")
    assert "old.json" in err
    assert cause in err
