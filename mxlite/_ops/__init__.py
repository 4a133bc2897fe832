"""The operator definitions, a folder for each family. Importing this package tells the registry where each is."""

from mxlite._ops.index import NAMES
from mxlite._runtime.operator import announce, load_on_demand

for _file, _names in NAMES.items():
    announce(f"{__name__}.{_file}", [each.split("=") for each in _names.split()])
load_on_demand("np.", f"{__name__}.pointwise.numpy_only")
