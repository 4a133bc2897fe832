"""Reading image files into arrays."""

import numpy as np

from mxlite import nd
from mxlite._ops.arithmetic import Array
from mxlite._runtime import calls
from mxlite._runtime.dialect import handed_out
from mxlite._support import codec
from mxlite._support.files import PathLike, open_to_read
from mxlite.errors import FileError, InvalidTypeError, InvalidValueError
from mxlite.nd import NDArray


def _decode(content: bytes, flag: int, to_rgb: bool) -> NDArray:
    upright = content.startswith(b"\xff\xd8") and content[6:11] != b"JFIF\0"
    pixels = np.atleast_3d(codec.decode(content, codec.COLOR if flag else codec.GREY, upright=upright))
    return nd.array(pixels if to_rgb else pixels[..., ::-1], dtype=np.uint8)


def _check_flag(flag: int) -> None:
    if flag not in (0, 1):
        raise InvalidValueError(f"flag is {flag!r}, expected 0 for grey or 1 for colour")


def imdecode(
    buf: bytes | bytearray | memoryview | Array | NDArray,
    flag: int = 1,
    to_rgb: bool = True,
    out: NDArray | None = None,
) -> NDArray:
    """Decode the bytes of an image file to uint8 of shape (height, width, 3), or (height, width, 1) if `flag` is 0.

    The channels are RGB, or BGR without `to_rgb`. As in MXNet, alpha is dropped, and an Exif orientation is obeyed
    only in a JPEG without a JFIF header, as cameras write them.
    """
    _check_flag(flag)
    if isinstance(buf, NDArray):
        buf = buf.asnumpy()
    if not isinstance(buf, bytes | bytearray | memoryview | np.ndarray):
        raise InvalidTypeError(f"buf is a {type(buf).__name__}, expected the bytes of a file; imread takes its name")
    image = _decode(buf.tobytes() if isinstance(buf, np.ndarray) else bytes(buf), flag, to_rgb)
    return handed_out(image) if out is None else calls._copy(image, out=out)


def imread(filename: PathLike, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """Read an image file, and decode it as `imdecode` does."""
    _check_flag(flag)
    with open_to_read(filename) as file:
        try:
            image = _decode(file.read(), flag, to_rgb)
        except InvalidValueError as error:
            raise FileError(f"{filename}: {error}") from None
    return handed_out(image) if out is None else calls._copy(image, out=out)
