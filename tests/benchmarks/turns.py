"""Lets entrants take turns at one job, each in its own process. The first word of an entrant's name is its library."""

import contextlib
import json
import os
import subprocess
import sys

import numpy as np

from tests.benchmarks.race import ROOT, positive
from tests.benchmarks.runner import answer, peak_bytes, take_turn


def add_options(parser, rounds, turn):
    option = parser.add_argument
    option("--threads", type=positive, default=2, help="for every entrant")
    option("--rounds", type=positive, default=rounds, help="turns for each entrant")
    option("--turn", type=positive, default=turn, help="milliseconds in a turn")
    option("--peers-python", default=sys.executable, help="the interpreter that has PyTorch")
    option("--profile", action="store_true", help="in place of a race, print mxlite's profile of a warm run")


def serve_turns(job):
    """In an entrant's process, after its first answer: time `job` for the seconds on each line of standard input."""
    for seconds in sys.stdin:
        answer(times=take_turn(job, (), float(seconds)), peak_bytes=peak_bytes())


def race_in_turns(command, entrants, check, options):
    """Return each entrant's first answer, with its times and peak memory.

    Its process runs Python with `command` and its name. Before any turn, `check` gets each name, the first entrant's
    answer and this one's.
    """

    def receive(entrant):
        return json.loads(processes[entrant].stdout.readline() or sys.exit(f"{entrant} has stopped"))

    processes, figures = {}, {}
    environment = {**os.environ, "OMP_NUM_THREADS": str(options.threads)}
    with contextlib.ExitStack() as stack:
        for entrant in entrants:
            python, pipe = options.peers_python if entrant.startswith("torch") else sys.executable, subprocess.PIPE
            arguments = [python, *command, entrant]
            process = subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=environment)
            processes[entrant] = stack.enter_context(process)
            figures[entrant] = receive(entrant) | {"times": []}
            check(entrant, figures[entrants[0]], figures[entrant])
        for first in range(options.rounds):
            for entrant in np.roll(entrants, -first):
                print(options.turn / 1e3, file=processes[entrant].stdin, flush=True)
                turn = receive(entrant)
                figures[entrant] |= turn | {"times": figures[entrant]["times"] + turn["times"]}
    return figures
