"""Telling what a file is, when it is not what a reader of arrays expected."""

_KINDS = {
    b"<": "an HTML or XML page, as a failed download leaves",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to fetch the file itself",
    b"{": "JSON text; a symbol is read by `sym.load`",
    b"PK": "a zip archive, such as NumPy's .npz or a PyTorch checkpoint",
    b"\x93NUMPY": "a NumPy .npy file, which `numpy.load` reads",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}


def other_kind(start: bytes) -> str | None:
    if start[2:8] == bytes(6):  # A length, whose low byte may be any character.
        return None
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((kind for prefix, kind in _KINDS.items() if text.startswith(prefix)), None)
