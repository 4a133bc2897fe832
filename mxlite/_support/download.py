"""Fetching weights and data sets. A file appears only once it is whole and has the expected checksum."""

import contextlib
import functools
import hashlib
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO

from mxlite._support.files import PathLike, atomic_write, open_to_read, writing
from mxlite._support.progress import progress_bar
from mxlite.errors import FailedCheckError, FileError

# The modules for HTTP and archives are imported on use: they are slow to load, and most runs need none.

TIMEOUT = 30.0  # Seconds of silence from a server.
_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com"
_PAUSE = 0.5  # Seconds between attempts.


class _TransferError(FileError):
    """A failure that another attempt may not meet."""


def repository_url(path: str) -> str:
    return f"{(os.environ.get('MXNET_GLUON_REPO') or _REPOSITORY).rstrip('/')}/{path}"


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(file.read, 1 << 18), b"")


def check_sha1(filename: PathLike, sha1_hash: str) -> bool:
    """Return whether a file has the SHA-1 checksum `sha1_hash`, in hexadecimal."""
    digest = hashlib.sha1(usedforsecurity=False)
    with open_to_read(filename) as file:
        for chunk in _chunks(file):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash.lower()


def is_intact(path: PathLike, sha1_hash: str | None) -> bool:
    return os.path.isfile(path) and (not sha1_hash or check_sha1(path, sha1_hash))


def _make_folder(folder: str) -> None:
    try:
        os.makedirs(folder or ".", exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make the folder {folder}: {error.strerror}") from None


def _save(chunks: Iterable[bytes], path: str, sha1_hash: str | None) -> None:
    digest = hashlib.sha1(usedforsecurity=False)
    with atomic_write(path) as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
        if sha1_hash and digest.hexdigest() != sha1_hash.lower():
            raise _TransferError(f"{os.path.basename(path)} has checksum {digest.hexdigest()}, expected {sha1_hash}")


def _receive(url: str, verify_ssl: bool) -> Iterator[bytes]:
    import http.client
    import ssl
    import urllib.error
    import urllib.request

    request = urllib.request.Request(url, headers={"User-Agent": "mxlite"})
    context = None if verify_ssl else ssl._create_unverified_context()
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT, context=context) as response, progress_bar() as draw:
            size, received = getattr(response, "length", None), 0
            for chunk in _chunks(response):
                received += len(chunk)
                draw(f"{received / 1e6:.1f} MB", received / size if size else 0)
                yield chunk
    except urllib.error.HTTPError as error:
        error.close()
        raise (_TransferError if error.code >= 500 else FileError)(str(error)) from None
    except (OSError, http.client.HTTPException) as error:
        raise _TransferError(str(getattr(error, "reason", error))) from None
    if size and received < size:
        raise _TransferError(f"the connection closed after {received} of {size} bytes")


def _transfer(url: str, keep: Callable[[Iterable[bytes]], None], retries: int = 5, verify_ssl: bool = True) -> None:
    """Give the chunks of `url` to `keep`, anew for each attempt."""
    if not url.lower().startswith(("http://", "https://", "file://")):
        raise FileError(f"cannot download {url}: expected an address that starts with http://, https:// or file://")
    print(f"Downloading {url}", file=sys.stderr)
    while True:
        try:
            return keep(_receive(url, verify_ssl))
        except FileError as error:
            if (retries := retries - 1) <= 0 or not isinstance(error, _TransferError):
                raise FileError(f"cannot download {url}: {error}") from None
            print(f"Trying again: {error}", file=sys.stderr)
            time.sleep(_PAUSE)


def download(
    url: str,
    path: PathLike | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Save `url` as the file `path`, or under its own name in the folder `path`, and return the file's path.

    A file that is there already is kept, unless it lacks the checksum `sha1_hash` or `overwrite` is set.
    A broken transfer is tried `retries` times in all.
    """
    target = os.path.expanduser(path or "")
    if not os.path.basename(target) or os.path.isdir(target):
        target = os.path.join(target, url.rpartition("/")[2])
    if not os.path.basename(target):
        raise FailedCheckError(f"{url} does not end in a file's name; give one as `path`")
    if retries < 0:
        raise FailedCheckError(f"retries is {retries}, expected at least 0")
    if not verify_ssl:
        warnings.warn("verify_ssl is False, so the server's identity is not checked", stacklevel=2)
    if not overwrite and is_intact(target, sha1_hash):
        return target
    _make_folder(os.path.dirname(target))
    _transfer(url, lambda chunks: _save(chunks, target, sha1_hash), retries, verify_ssl)
    return target


def _members(archive: str, packed: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile
    import zipfile

    if archive.endswith(".zip"):
        with zipfile.ZipFile(packed) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as file:
                    yield name, file
    else:
        with tarfile.open(fileobj=packed) as tarred:
            for member in tarred:
                if member.isfile() and (content := tarred.extractfile(member)):
                    yield member.name, content


def _unpack(archive: str, packed: IO[bytes], folder: str, checksums: Mapping[str, str]) -> None:
    """Copy the files that `checksums` names from a zip or tar file. Its own paths and links are never followed."""
    import tarfile
    import zipfile
    import zlib

    missing = dict(checksums)
    try:
        for path, file in _members(archive, packed):
            if (name := path.rpartition("/")[2]) in missing:
                _save(_chunks(file), os.path.join(folder, name), missing.pop(name))
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(f"cannot unpack {os.path.basename(archive)}: {error}") from None
    if missing:
        raise FileError(f"cannot unpack {os.path.basename(archive)}: it lacks {', '.join(missing)}")


def _fetch_archive(url: str, folder: str, checksums: Mapping[str, str]) -> None:
    import tempfile

    def keep(chunks: Iterable[bytes]) -> None:
        # It has no name, so a killed process does not leave it behind.
        with writing(os.path.join(folder, os.path.basename(url))), tempfile.TemporaryFile(dir=folder) as packed:
            packed.writelines(chunks)
            packed.seek(0)
            _unpack(url, packed, folder, checksums)

    _make_folder(folder)
    _transfer(url, keep)


def fetch_files(folder: str, checksums: Mapping[str, str], remote: str, archive: str | None = None) -> list[str]:
    """Return the paths in `folder` of the files that `checksums` names, having replaced any absent or damaged one.

    They come from the repository's folder `remote`, singly or in an `archive`, which may lie in `folder` already.
    """
    wanted = {name: sha1 for name, sha1 in checksums.items() if not is_intact(os.path.join(folder, name), sha1)}
    if wanted and archive and os.path.isfile(local := os.path.join(folder, archive)):
        with contextlib.suppress(FileError), open_to_read(local) as packed:  # MXNet leaves broken downloads behind.
            _unpack(local, packed, folder, wanted)
            wanted = {}
    try:
        if wanted and archive:
            _fetch_archive(repository_url(f"{remote}/{archive}"), folder, wanted)
        else:
            for name, sha1 in wanted.items():
                download(repository_url(f"{remote}/{name}"), os.path.join(folder, name), sha1_hash=sha1)
    except OSError as error:
        raise FileError(f"{error}\nPut {', '.join(wanted)} in {folder}, or set MXNET_GLUON_REPO to a mirror.") from None
    return [os.path.join(folder, name) for name in checksums]
