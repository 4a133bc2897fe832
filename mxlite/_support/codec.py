"""Decoding and encoding images with Pillow, under the conventions of OpenCV, which MXNet used, but in RGB order."""

import io
from typing import Any

import numpy as np

from mxlite._support.extras import require
from mxlite.errors import InvalidTypeError, InvalidValueError

UNCHANGED, GREY, COLOR = -1, 0, 1

# Pillow knows more, and hands some of them, such as PostScript, to an interpreter.
_FORMATS = ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "JPEG2000"]


def decode(data: bytes | bytearray | memoryview, flag: int = COLOR, *, upright: bool = False) -> np.ndarray[Any, Any]:
    """Return the pixels of an image file, with shape (height, width) if grey, else (height, width, 3 or 4).

    `flag` is `COLOR`, `GREY`, or `UNCHANGED`, which keeps alpha and 16-bit grey. `upright` obeys an Exif orientation.
    """
    pillow = require("PIL.Image", "pillow", "Decoding an image")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        if flag == GREY:
            image.draft("L", None)  # A JPEG has a grey channel already.
        if upright:
            image = require("PIL.ImageOps", "pillow", "Decoding an image").exif_transpose(image)
        if image.mode.startswith("I"):  # Pillow would clip these to 8 bits, not scale them.
            deep = np.asarray(image).astype(np.uint16)
            if flag < 0:
                return deep
            image = pillow.fromarray((deep >> 8).astype(np.uint8))
        mode = "RGB" if flag > 0 else "L" if flag == GREY else _own_mode(image)
        if image.mode == "P":
            image = image.convert("RGBA")
        return np.array(image if image.mode == mode else image.convert(mode))
    except pillow.UnidentifiedImageError:
        raise InvalidValueError(f"not an image in a known format: it starts with {bytes(data[:16])!r}") from None
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise InvalidValueError(f"cannot decode the image: {error}") from None


def _own_mode(image: Any) -> str:
    if image.mode in ("1", "L"):
        return "L"
    return "RGBA" if "A" in image.getbands() or "transparency" in image.info else "RGB"


def encode(pixels: np.ndarray[Any, Any], suffix: str = ".jpg", quality: int = 95) -> bytes:
    """Return the file for grey, RGB or RGBA `pixels`. `quality` is 0 to 100 for JPEG, and 0 to 9 compresses a PNG."""
    pillow = require("PIL.Image", "pillow", "Encoding an image")
    name = pillow.registered_extensions().get(suffix.lower())
    if name not in _FORMATS:
        raise InvalidValueError(f"the image format is {suffix!r}, expected a suffix such as '.jpg' or '.png'")
    if pixels.ndim < 2 or pixels.shape[2:] not in [(), (1,), (3,), (4,)] or not pixels.size:
        raise InvalidValueError(f"the image has shape {pixels.shape}, expected height, width and 1, 3 or 4 channels")
    if pixels.dtype.kind not in "biuf":
        raise InvalidTypeError(f"the image has dtype {pixels.dtype}, expected real numbers")
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.dtype == np.uint16 and name in ("PNG", "TIFF"):
        if pixels.ndim == 3:
            raise InvalidValueError("a 16-bit image must be grey, as Pillow writes no other")
    elif pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float64)).round().clip(0, 255).astype(np.uint8)
    if name == "JPEG" and pixels.ndim == 3:
        pixels = pixels[..., :3]
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": min(max(quality, 0), 100)},
        "PNG": {"compress_level": min(max(quality, 0), 9)},
        "WEBP": {"lossless": True},
    }
    file = io.BytesIO()
    try:
        pillow.fromarray(pixels).save(file, name, **options.get(name, {}))
    except (OSError, ValueError) as error:
        raise InvalidValueError(f"cannot encode the image as {name}: {error}") from None
    return file.getvalue()
