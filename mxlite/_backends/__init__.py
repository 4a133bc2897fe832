"""Kernel builders. Importing this package tells the dispatch table where they are, and how each setting walks them.

Each file of builders is listed with the files under `_ops` whose operators it serves, and loads when the first of those
is planned. Among rows of equal rank, that of the earlier file leads.
"""

from mxlite import _core
from mxlite._backends import short_rows  # noqa: F401
from mxlite._backends.reference import formulas  # noqa: F401 (it serves every operator)
from mxlite._runtime import table

_NATIVE = {
    "half": "layers.convolution layers.fully_connected linalg.products",
    "random": "random.sampling",
    "recurrent": "layers.recurrent layers.recurrent_scan",
    "updates": "updates",
    "movement.gather": "movement.gather",
    "products.layers": "region layers.convolution layers.fully_connected layers.integer",
    "small": "region layers.fully_connected linalg.products movement.convert movement.gather",
    "pointwise.regions": "region",
    "pointwise.elementwise": "layers.integer layers.loss pointwise.activation pointwise.elementwise pointwise.slopes",
    "sparse.conversions": "movement.convert movement.identity",
    "sparse.elementwise": "pointwise.elementwise",
    "sparse.products": "linalg.products movement.gather",
    "sparse.reductions": "reductions.reduction sparse.storage",
    "sparse.updates": "updates",
    "layers.compositions": "linalg.products pointwise.slopes",
    "layers.local_response": "layers.normalization",
    "layers.normalization": "layers.normalization layers.softmax",
    "layers.normalization_training": "layers.loss layers.normalization_training layers.softmax movement.identity",
    "layers.pooling": "layers.pooling",
    "layers.resampling": "vision.resizing",
    "layers.statistics": "layers.normalization layers.normalization_training reductions.summary",
    "movement.copies": "layers.loss movement.convert movement.creation movement.identity movement.join "
    "movement.rearrange movement.reshape",
    "movement.counting": "movement.creation movement.numbering",
    "movement.enlarging": "movement.resize",
    "movement.pixel_blocks": "movement.resize",
    "movement.sequences": "movement.sequence",
    "products.matrices": "region linalg.products",
    "products.attention": "region",
    "products.triangular": "linalg.matrices",
    "reductions.ordered": "reductions.sorting reductions.summary",
    "reductions.reduction": "reductions.reduction",
}
_ONEDNN = {
    "activations": "layers.softmax pointwise.activation pointwise.elementwise",
    "arithmetic": "pointwise.elementwise",
    "copies": "movement.convert movement.join movement.reshape",
    "normalization": "layers.normalization layers.normalization_training layers.softmax",
    "products": "layers.fully_connected linalg.products",
    "recurrent": "layers.recurrent layers.recurrent_scan",
    "windows": "layers.convolution layers.pooling",
    "regions": "region",
}
_OTHERS = {
    "reference.inner_loop": "linalg.products pointwise.elementwise",
    "auto": "layers.convolution layers.pooling linalg.products",
}


def _list(package: str, files: dict[str, str]) -> None:
    for file, served in files.items():
        homes = ["mxlite._runtime.region" if home == "region" else f"mxlite._ops.{home}" for home in served.split()]
        table.announce(f"{package}.{file}", homes)


_list(f"{__name__}.native", _NATIVE)
_list(f"{__name__}.onednn", _ONEDNN if _core.onednn.available else {})
_list(__name__, _OTHERS)

table.policies.update(
    auto=table.Policy([["loops", "onednn"], ["numpy"]], {}),  # auto.py adds its objections.
    onednn=table.Policy([["onednn"], ["loops"], ["numpy"]], {}),
    loops=table.Policy([["loops"], ["numpy"]], {}),
    numpy=table.Policy([["numpy"]], {}),
)
