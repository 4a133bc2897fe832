"""Sockeye's own commands train, resume and translate, and give MXNet's numbers."""

import random

import pytest

TRAIN = """
    -m sockeye.train --use-cpu -s train.source -t train.target -vs dev.source -vt dev.target --max-seq-len 10
    --bucket-width 4 --batch-type sentence --batch-size 16 --num-layers 1 --num-embed 16 --transformer-model-size 16
    --transformer-attention-heads 2 --transformer-feed-forward-num-hidden 32 --weight-tying-type none
    --transformer-dropout-attention 0 --transformer-dropout-act 0 --transformer-dropout-prepost 0
    --initial-learning-rate 0.05 --checkpoint-interval 2 --learning-rate-reduce-num-not-improved 1
    --decode-and-evaluate 4
""".split()  # noqa: SIM905
TRANSLATE = "-m sockeye.translate --use-cpu -i dev.source --output-type translation_with_score".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def folder(tmp_path_factory, on_mxlite, on_mxnet):
    """Train a model on each runtime from the same weights, stopping and resuming halfway."""
    folder, stream = tmp_path_factory.mktemp("sockeye"), random.Random(0)
    for name, count in ("train", 200), ("dev", 12):
        text = "".join(" ".join(stream.choices("abcdefgh", k=stream.randint(2, 9))) + "\n" for _ in range(count))
        (folder / f"{name}.source").write_text(text)
        (folder / f"{name}.target").write_text(text.upper())
    on_mxnet(*TRAIN, "-o", "start", "--max-updates", "2", cwd=folder)
    for run, model in (on_mxlite, "ours"), (on_mxnet, "theirs"):
        for updates in "6", "12":  # Few, as Adam at this rate soon magnifies rounding errors.
            run(*TRAIN, "--params", "start/params.best", "-o", model, "--max-updates", updates, cwd=folder)
    return folder


def metric(model, name):
    lines = (model / "metrics").read_text().splitlines()
    return [float(dict(field.split("=") for field in line.split("\t")[1:])[name]) for line in lines]


def test_training_follows_mxnet(folder):
    rates = metric(folder / "ours", "learning-rate")
    assert len(rates) == 6
    assert rates[-1] < rates[0]  # A plateau has sent the optimizer back to its best states.
    for name in "learning-rate", "perplexity-train", "perplexity-val":
        assert metric(folder / "ours", name) == pytest.approx(metric(folder / "theirs", name), rel=1e-3)


@pytest.mark.parametrize(("model", "options"), [("ours", "--batch-size 4"), ("theirs", "--restrict-lexicon lexicon")])
def test_either_model_translates_alike_on_both(folder, on_mxlite, on_mxnet, model, options):
    (folder / "table").write_text("".join(f"{word}\t{word.upper()}\t-0.1\n" for word in "abcdefgh"))
    on_mxlite("-m", "sockeye.lexicon", "create", "-i", "table", "-m", model, "-k", "1", "-o", "lexicon", cwd=folder)
    ours, theirs = (
        [line.split("\t") for line in run(*TRANSLATE, "-m", model, *options.split(), cwd=folder).splitlines()]
        for run in (on_mxlite, on_mxnet)
    )
    assert len(ours) == 12
    assert [words for _, words in ours] == [words for _, words in theirs]
    assert [float(score) for score, _ in ours] == pytest.approx([float(score) for score, _ in theirs], abs=1e-4)
