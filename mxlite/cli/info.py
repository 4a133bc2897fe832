"""`mxlite info`."""

import argparse

from mxlite._runtime import plugins
from mxlite._support.text import format_table
from mxlite.bench.machine import describe_machine
from mxlite.cli.parser import Commands, add_command

_LABELS = {
    "python": "Python",
    "numpy": "NumPy",
    "onednn": "oneDNN",
    "cpu": "CPU",
    "cpu_features": "CPU features",
    "cpus": "usable CPUs",
    "cpu_quota": "CPU quota",
    "loops_isa": "loops use",
}


def register(commands: Commands) -> None:
    add_command(commands, "info", run, "mxlite info\nMXLITE_BACKEND=loops OMP_NUM_THREADS=1 mxlite info")


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    return (" ".join(value) if isinstance(value, list) else str(value or "")) or "none"


def run(_: argparse.Namespace) -> int:
    """Show versions, CPU features, backends, threads and active settings."""
    facts = {**describe_machine(), "plug-ins": plugins.installed()}
    print(format_table([(_LABELS.get(name, name), _text(value)) for name, value in facts.items()]))
    return 0
