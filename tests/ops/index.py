"""Writes mxlite/_ops/index.py, which says where each operator is defined: `python -m tests.ops.index`."""

import importlib
import pkgutil
import textwrap
from pathlib import Path

from mxlite import _ops
from mxlite._runtime.operator import loaded_operators

PATH = Path(_ops.__file__).with_name("index.py")
HEADER = '''"""The operators of each file, as `name=alias=alias`. `python -m tests.ops.index` writes this."""

NAMES = {
'''


def text():
    entries = []
    for module in pkgutil.walk_packages(_ops.__path__, f"{_ops.__name__}."):
        importlib.import_module(module.name)
        own = [each for each in loaded_operators() if each.__module__ == module.name]
        names = " ".join("=".join([each.name, *each.aliases]) for each in own)
        file = module.name.removeprefix(f"{_ops.__name__}.")
        key = f'    "{file}": '
        if len(key + names) > 117:
            lines = textwrap.fill(names, 120, initial_indent=" " * 8, subsequent_indent=" " * 8, break_long_words=False)
            entries.append(f'{key}"""\n{lines}\n    """,\n')
        elif names:
            entries.append(f'{key}"{names}",\n')
    return HEADER + "".join(entries) + "}\n"


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8")
