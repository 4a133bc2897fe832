"""Scoring on a cluster, and what else travels to its workers. All share one cluster, as starting it takes seconds."""

import os
import pickle
from unittest import mock

import dask.array as da
import numpy
import psutil
import pytest
import score_folder
from dask.system import CPU_COUNT
from numpy.testing import assert_allclose
from PIL import Image

import mxlite as mx
from mxlite import gluon, nd, np
from tests.processes import run_python

UNREADABLE = {"03-empty.png", "07-text.jpg", "11-cut.png", "15-link.png", "19-pipe.png"}


@pytest.fixture(scope="module")
def network():
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(16, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"), gluon.nn.Dense(5))
    net.initialize()
    net.hybridize()
    net(nd.ones((1, 3, 16, 16)))
    return net


@pytest.fixture(scope="module")
def arguments(network, tmp_path_factory):
    root = tmp_path_factory.mktemp("scoring")
    network.export(str(root / "net"))
    (folder := root / "images").mkdir()
    for index, pixels in enumerate(numpy.random.default_rng(0).integers(256, size=(38, 16, 20, 3), dtype="uint8")):
        Image.fromarray(pixels).save(folder / f"{index:02}.png")
    (folder / "03-empty.png").touch()
    (folder / "07-text.jpg").write_text("<html>")
    (folder / "11-cut.png").write_bytes((folder / "11.png").read_bytes()[:200])
    (folder / "15-link.png").symlink_to(root / "absent")
    os.mkfifo(folder / "19-pipe.png")
    return [
        str(root / "net"),
        str(folder),
        *["--size", "16", "--top", "5", "--batch-size", "2", "--std", "255", "255", "255"],
    ]


@pytest.fixture(scope="module")
def client():
    # Dask sets its workers' variables in this process too.
    with mock.patch.dict(os.environ), score_folder.connect(None, workers=2) as client:
        yield client


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_arrays_and_blocks_travel(client, network):
    x = nd.random.normal(shape=(2, 3, 16, 16)).to_layout("nChw8c")
    result = client.submit(network, client.scatter(x)).result()
    assert_allclose(result.asnumpy(), network(x).asnumpy(), atol=1e-5)

    values = numpy.arange(48.0).reshape(8, 6)
    chunks = da.from_array(np.array(values), chunks=(3, 4))
    result = (chunks.T[::-1] @ chunks.rechunk((4, 3))).sum(0).compute()
    assert type(result) is np.ndarray and result.tolist() == (values.T[::-1] @ values).sum(0).tolist()


def script_scores(client, *arguments):
    process = run_python(score_folder.__file__, *arguments, "--scheduler", client.scheduler.address)
    assert process.stderr.endswith("5 of 43 files could not be read\n"), process.stderr
    rows = sorted(row.split(",") for row in process.stdout.splitlines()[1:])
    return [float(score) for _, _, score in rows]


def local_scores(*arguments):
    options = score_folder.parse(arguments)
    scorer = pickle.loads(pickle.dumps(score_folder.Scorer(options)))
    images = [scorer.read(path) for path in sorted(options.folder.iterdir()) if path.name not in UNREADABLE]
    batches = [nd.stack(*images[start : start + 2]) for start in range(0, len(images), 2)]
    return scorer, numpy.concatenate([scorer.model(batch) for batch in batches]).ravel()


def test_an_onnx_file_scores_as_its_checkpoint_does(client, arguments):
    prefix, *rest = arguments
    path = f"{prefix}.onnx"  # Its batch of 3 overrides the option.
    mx.onnx.export_model(f"{prefix}-symbol.json", f"{prefix}-0000.params", [(3, 3, 16, 16)], onnx_file_path=path)
    assert_allclose(script_scores(client, path, *rest), local_scores(*arguments)[1], atol=1e-4)
    with pytest.raises(SystemExit):
        score_folder.parse([path, *rest, "--layout", "q8"])


def test_small_weights_travel_small(arguments):
    (dense, exact), (small, rounded) = local_scores(*arguments), local_scores(*arguments, "--layout", "q8")
    assert len(pickle.dumps(small)) < len(pickle.dumps(dense)) * 0.6
    assert 0 < numpy.linalg.norm(rounded - exact) < 0.02 * numpy.linalg.norm(exact)


def test_a_checkpoint_needs_its_weights_but_no_label(tmp_path):
    head = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), name="softmax")
    options = score_folder.parse([str(tmp_path / "net"), ".", "--size", "4", "--layout", "q4"])
    weights = {"fc_weight": nd.ones((2, 48))}
    mx.model.save_checkpoint(options.model, 0, head, weights, {})
    with pytest.raises(mx.MXNetError, match="no values for 'fc_bias'"):
        score_folder.Checkpoint(options)
    mx.model.save_checkpoint(options.model, 0, head, weights | {"fc_bias": nd.ones(2)}, {})
    assert_allclose(score_folder.Checkpoint(options)(nd.ones((8, 3, 4, 4))), 0.5)


def test_two_workers_agree_with_one_even_if_one_is_stopped(client, network, arguments):
    options = score_folder.parse(arguments)
    paths, scorer = sorted(options.folder.iterdir()), score_folder.Scorer(options)
    on_two = list(score_folder.score_all(client, scorer, paths))
    assert set(client.run(mx.get_num_threads).values()) == {max(1, CPU_COUNT // 2)}

    assert {score.path.name for score in on_two if score.fault} == UNREADABLE
    for path, best, _ in (score for score in on_two if not score.fault):
        pixels = numpy.asarray(Image.open(path))[None, :, 2:18].transpose(0, 3, 1, 2) / 255
        assert_allclose([score for _, score in sorted(best)], network(nd.array(pixels)).asnumpy()[0], atol=1e-5)

    scores = score_folder.score_all(client, scorer, paths)
    interrupted = [next(scores)]
    _, nanny = client.cluster.workers.popitem()
    assert client.processing()[nanny.worker_address] or client.has_what()[nanny.worker_address]  # It takes work along.
    psutil.Process(nanny.pid).kill()
    client.sync(nanny.close)  # It would start another.
    assert [*interrupted, *scores] == on_two

    assert len(client.nthreads()) == 1
    on_one = list(score_folder.score_all(client, pickle.loads(pickle.dumps(scorer)), paths))
    assert client.run(mx.get_num_threads).popitem()[1] == CPU_COUNT
    for alone, shared in zip(on_one, on_two, strict=True):  # With more threads, sums may round otherwise.
        assert (alone.path, alone.fault) == (shared.path, shared.fault)
        assert_allclose(alone.best, shared.best, atol=1e-6)


def test_the_script_reports_what_it_skips(client, arguments):
    process = run_python(score_folder.__file__, *arguments, "--scheduler", client.scheduler.address)
    assert process.returncode == 1 and process.stderr.endswith("5 of 43 files could not be read\n")
    assert all(f"skipped {name}: " in process.stderr for name in UNREADABLE)
    header, *rows = process.stdout.splitlines()
    assert header == "image,class,score" and len(rows) == 38 * 5 and rows[0].startswith("00.png,")
