"""What the targets share."""

import contextlib
import math

import mxlite as mx

SMALL = 20_000  # Elements. A valid file may ask for any amount of work, so only small work is done.


def are_small(shapes):
    return all(math.prod(extent or 1 for extent in shape) <= SMALL for shape in shapes)


@contextlib.contextmanager
def naming(folder):
    try:
        yield
    except mx.MXNetError as error:
        assert str(folder) in str(error), f"the error does not name the file: {error}"
        raise
