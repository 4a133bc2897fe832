"""argparse with examples in its help, and with suggestions for mistyped words."""

import argparse
import textwrap
from collections.abc import Callable, Collection
from typing import Any, NoReturn, TypeAlias

from mxlite.errors import suggestion

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def unknown(noun: str, word: str, known: Collection[str]) -> str:
    return f"unknown {noun} {word!r}, expected one of {', '.join(known)}.{suggestion(word, known)}"


class Parser(argparse.ArgumentParser):
    """`overflow` names a list of positional arguments that may go on after options."""

    def __init__(self, *, examples: str = "", overflow: str = "", **options: Any) -> None:
        super().__init__(
            epilog=f"examples:\n{textwrap.indent(examples.strip(), '  ')}" if examples else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )
        self.overflow = overflow

    def add_commands(self) -> Commands:
        self.set_defaults(run=self._ask_for_command)
        return self.add_subparsers(title="commands", metavar="COMMAND", dest="command")

    def _ask_for_command(self, _: argparse.Namespace) -> NoReturn:
        self.exit(2, self.format_help())

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee `{self.prog} --help`.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Refuse unknown words here, in the command that knows what was meant."""
        arguments, extras = super().parse_known_args(args, namespace)
        for word in extras:
            if word.startswith("-"):
                name = word.partition("=")[0]
                self.error(f"unknown option {name}.{suggestion(name, self._option_string_actions)}")
            if not self.overflow:
                self.error(f"unexpected argument {word!r}")
            setattr(arguments, self.overflow, [*getattr(arguments, self.overflow), word])
        return arguments, []

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            self.error(unknown(action.dest, value, list(action.choices)))


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int], examples: str = "", overflow: str = ""
) -> Parser:
    """Add a command whose help is the docstring of `run`."""
    summary, _, details = (run.__doc__ or "").partition("\n")
    description = f"{summary}\n{textwrap.dedent(details)}"
    parser = commands.add_parser(name, help=summary, description=description, examples=examples, overflow=overflow)
    parser.set_defaults(run=run)
    return parser
