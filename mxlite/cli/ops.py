"""`mxlite ops`, and the table of operators in the docs."""

import argparse
import inspect
import textwrap

from mxlite._runtime import Operator, Storage, config, find_operator, operators
from mxlite._runtime.attributes import describe, plain
from mxlite._runtime.operator import REQUIRED
from mxlite._runtime.table import rows
from mxlite._support.text import format_table
from mxlite.autograd._calls import has_gradient
from mxlite.cli.parser import Commands, add_command

_EXAMPLES = """
mxlite ops
mxlite ops Convolution
mxlite ops --markdown > docs/operators.md
"""

_MARKDOWN_HEAD = """\
# Operators

Generated from the registry by `mxlite ops --markdown > docs/operators.md`. `mxlite ops NAME` describes one operator.

An input marked `?` is optional; one marked `*` takes any number of arrays. Attributes with no default are required.
Every operator has a NumPy reference. The backends are those that also have a kernel, in the order that `auto` tries
them; a kernel may still decline a call, and `mx.explain` says why. A gradient "by parts" is that of the calls that
serve the operator.

| Operator (aliases) | Inputs | Attributes | Backends | Gradient |
|---|---|---|---|---|"""


def register(commands: Commands) -> None:
    choice = add_command(commands, "ops", run, _EXAMPLES).add_mutually_exclusive_group()
    choice.add_argument("name", nargs="?", metavar="NAME", help="an operator's name or alias")
    choice.add_argument("--markdown", action="store_true", help="print the docs' table of operators")


def run(arguments: argparse.Namespace) -> int:
    """Show the dispatch table, or one operator's signature and kernels.

    Kernels are in the order that the active backend setting tries them.
    """
    if arguments.name is not None:
        print(_details(find_operator(arguments.name)))
    else:
        print(markdown() if arguments.markdown else _dispatch_table())
    return 0


def _sorted_operators() -> list[type[Operator]]:
    return sorted(operators(), key=lambda definition: (definition.name.startswith("_"), definition.name.lower()))


def _dispatch_table() -> str:
    backend = config.settings().backend
    lines = [
        [definition.name, " > ".join(f"{row.backend}:{row.name}" for row in dict.fromkeys(rows(definition, backend)))]
        for definition in _sorted_operators()
    ]
    return format_table([["operator", f"kernels, in the order that backend {backend} tries them"], *lines])


def _attributes(definition: type[Operator]) -> list[str]:
    return [
        name if attribute.default is REQUIRED else f"{name}={plain(attribute.default)!r}"
        for name, attribute in definition.attributes().items()
    ]


def _details(definition: type[Operator]) -> str:
    backend = config.settings().backend
    signature = definition.signature()
    parameters = [
        parameter if parameter.default is parameter.empty else parameter.replace(default=plain(parameter.default))
        for parameter in signature.parameters.values()
    ]
    call = f"{definition.name}{signature.replace(parameters=parameters)}"
    attributes = [
        ["", shown, describe(attribute.annotation) + " (required)" * (attribute.default is REQUIRED)]
        for shown, attribute in zip(_attributes(definition), definition.attributes().values(), strict=True)
    ]
    kernels = [
        ["", row.backend, row.name, row.kind.value, ", ".join(str(s.name).lower() for s in Storage if s in row.storage)]
        for row in dict.fromkeys(rows(definition, backend))
    ]
    parts = [
        textwrap.fill(call, 100, subsequent_indent="    "),
        inspect.cleandoc(definition.__doc__ or ""),
        f"Aliases: {', '.join(definition.aliases)}" * bool(definition.aliases),
        f"Attributes:\n{format_table(attributes)}" * bool(attributes),
        f"Kernels, in the order that backend {backend} tries them, with the storage that each takes as it is:\n"
        + format_table(kernels),
    ]
    return "\n\n".join(filter(None, parts))


def markdown() -> str:
    def code(words: list[str] | tuple[str, ...]) -> str:
        return f"`{', '.join(words)}`" if words else ""

    def line(definition: type[Operator]) -> str:
        names = f"`{definition.name}`" + f" ({code(definition.aliases)})" * bool(definition.aliases)
        backends = dict.fromkeys(row.backend for row in rows(definition) if not row.is_reference)
        gradient = "yes" if has_gradient(definition) else "by parts" * (definition.expands is not Operator.expands)
        cells = [names, code(definition.inputs), code(_attributes(definition)), ", ".join(backends), gradient]
        return f"| {' | '.join(cells)} |"

    return "\n".join([_MARKDOWN_HEAD, *map(line, _sorted_operators())])
