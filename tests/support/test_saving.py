"""The one mechanism of saving: what it replaces, what it refuses, and what it leaves behind."""

import errno
import os
import signal
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mxlite._support.files import atomic_write, check_writable, saved_together
from mxlite.errors import FileError
from tests.hazards.test_files import contents

NOBODY = 65534


def save(path, content=b"new"):
    with atomic_write(path) as file:
        file.write(content)


@pytest.fixture(params=["unnamed drafts", "named drafts"])
def folder(request, tmp_path, monkeypatch):
    def open_without_unnamed_files(path, flags, *args, plain=os.open, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return plain(path, flags, *args, **options)

    if request.param == "named drafts":
        monkeypatch.setattr(os, "open", open_without_unnamed_files)
    (tmp_path / "a").write_bytes(b"old")
    return tmp_path


@pytest.fixture
def users_folder():
    """Root may write anything, so be someone else."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    finally:
        os.seteuid(user)


def test_links_lead_to_the_target_which_keeps_its_mode(folder):
    (folder / "a").chmod(0o640)
    (folder / "link").symlink_to("a")
    (folder / "dangling").symlink_to("b")
    save(folder / "link"), save(folder / "dangling")
    (folder / "plain").write_bytes(b"new")
    assert contents(folder) == dict.fromkeys(["a", "b", "link", "dangling", "plain"], b"new")
    assert (folder / "link").is_symlink()
    assert stat.S_IMODE((folder / "a").stat().st_mode) == 0o640
    assert (folder / "b").stat().st_mode == (folder / "plain").stat().st_mode


@pytest.mark.parametrize("write", [save, check_writable])
@pytest.mark.parametrize(("protected", "cause"), [("a", "it is read-only"), (".", "its folder is read-only")])
def test_what_is_read_only_stays(users_folder, write, protected, cause):
    save(users_folder / "a", b"old")
    (users_folder / protected).chmod(0o555)
    with pytest.raises(PermissionError, match=cause):
        write(users_folder / "a")
    users_folder.chmod(0o700)
    assert contents(users_folder) == {"a": b"old"}


@pytest.mark.parametrize("moment", ["fsync", "replace"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_save_leaves_nothing_for_good(folder, number, moment):
    if not (child := os.fork()):
        try:
            setattr(os, moment, lambda *_: signal.raise_signal(number))
            save(folder / "a")
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -number
    save(folder / "b")
    assert contents(folder) == {"a": b"old", "b": b"new"}


def test_live_writers_keep_their_drafts(folder):
    versions = [bytes([number]) * 5000 for number in range(40)]
    with atomic_write(folder / "slow") as file, ThreadPoolExecutor(4) as pool:
        file.write(b"slow")
        list(pool.map(save, [folder / "a"] * len(versions), versions))
    assert contents(folder) in [{"a": version, "slow": b"slow"} for version in versions]


def test_several_files_change_together_or_not_at_all(folder):
    def save_three(last):
        with saved_together():
            save(folder / "a"), save(folder / "b"), save(last)

    with pytest.raises(FileError, match="it is a folder"):
        save_three(folder)
    assert contents(folder) == {"a": b"old"}
    save_three(folder / "c")
    assert contents(folder) == dict.fromkeys("abc", b"new")


def test_a_pipe_gets_all_or_nothing(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with pytest.raises(TypeError), atomic_write(pipe) as file:
            file.writelines([b"half", None])
        save(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_standard_output_is_written_even_if_it_is_a_file(capfd):
    save("/dev/stdout")
    assert capfd.readouterr().out == "new"
