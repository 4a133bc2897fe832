"""A target for each reader: valid files, how they are damaged, and what a user would do with them.

`damage(rng)` returns files by name. `read(folder)` reads them and uses the result, and may raise an `MXNetError`.
"""

from tests.fuzz.readers import data_sets, models, own_formats

READERS = {
    name.lower(): target
    for module in (models, data_sets, own_formats)
    for name, target in vars(module).items()
    if isinstance(target, type) and hasattr(target, "damage")
}
