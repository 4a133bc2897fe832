"""Downloading and unpacking."""

import io
import os
import tarfile

import pytest

from mxlite._support import download as _download
from mxlite._support.download import check_sha1, download, fetch_files
from mxlite.errors import FileError
from tests.mirror import sha1


def test_a_file_is_fetched_once_unless_it_is_damaged_or_overwritten(mirror, tmp_path):
    mirror.files["/a.bin"], url = b"first", f"{mirror.url}/a.bin"
    assert download(url, tmp_path) == download(url, tmp_path, sha1_hash=sha1(b"first")) == str(tmp_path / "a.bin")
    assert len(mirror.requests) == 1
    mirror.files["/a.bin"] = b"second"
    assert check_sha1(download(url, tmp_path, sha1_hash=sha1(b"second")), sha1(b"second"))
    mirror.files["/a.bin"] = b"third"
    assert check_sha1(download(url, tmp_path, overwrite=True), sha1(b"third"))


def test_a_broken_transfer_is_tried_again(mirror, tmp_path):
    mirror.files["/a"], mirror.faults = b"content", ["cut", "cut"]
    assert check_sha1(download(f"{mirror.url}/a", tmp_path / "new" / "b"), sha1(b"content"))


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [("a", "cut", "6 of 7 bytes"), ("a", "stall", "timed out"), ("a", None, "checksum"), ("b", None, "404")],
)
def test_a_failure_leaves_the_old_file_alone(mirror, tmp_path, monkeypatch, name, fault, message):
    monkeypatch.setattr(_download, "TIMEOUT", 0.1 if fault == "stall" else 30)
    mirror.files["/a"], mirror.faults = b"content", [fault]
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(FileError, match=message):
        download(f"{mirror.url}/{name}", tmp_path, sha1_hash=sha1(b"other"), retries=1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_only_the_named_files_leave_an_archive(mirror, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in ("../outside", "../inner/wanted"):
            member = tarfile.TarInfo(name)
            member.size = 2
            archive.addfile(member, io.BytesIO(b"ok"))
    mirror.files["/sets/a.tar.gz"], folder = packed.getvalue(), str(tmp_path / "set")
    fetch_files(folder, {"wanted": sha1(b"ok")}, "sets", "a.tar.gz")
    assert (os.listdir(tmp_path), os.listdir(folder)) == (["set"], ["wanted"])
    with pytest.raises(FileError, match=r"lacks other\n.*MXNET_GLUON_REPO"):
        fetch_files(folder, {"other": sha1(b"ok")}, "sets", "a.tar.gz")
    mirror.files["/sets/a.tar.gz"] = b"<html>"
    with pytest.raises(FileError, match="cannot unpack"):
        fetch_files(folder, {"other": sha1(b"ok")}, "sets", "a.tar.gz")


def test_a_console_that_only_claims_to_be_a_terminal_gets_no_bar(mirror, tmp_path, monkeypatch):
    class Console(io.StringIO):
        def isatty(self):
            return True

    mirror.files["/a"] = b"content"
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", Console())
    assert check_sha1(download(f"{mirror.url}/a", tmp_path), sha1(b"content"))
