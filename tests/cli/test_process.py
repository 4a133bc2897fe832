"""The command as a process: imports, pipes, terminals and Ctrl-C."""

import os
import pty
import signal
import subprocess
import sys

COMMAND = [sys.executable, "-m", "mxlite"]


def test_packages_are_imported_only_on_use():
    program = (
        "import sys, mxlite; assert not {'mxlite.cli', 'mxlite.bench'} & set(sys.modules);"
        "import mxlite.cli; assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_closed_pipe_is_quiet_and_loses_no_file(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["bench", "op", "exp", "4", "--seconds", "0", "--json", tmp_path / "run.json"]
    finished = subprocess.run([*COMMAND, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (128 + signal.SIGPIPE, b"")
    assert (tmp_path / "run.json").exists()


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_old_file(tmp_path):
    path = tmp_path / "run.json"
    path.write_text("old")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "bench", "op", "exp", "4", "--seconds", "60", "--json", path],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits "ignore".
    ) as process:
        os.close(terminal)
        shown = read_until(screen, b"%  timing")
        process.send_signal(signal.SIGINT)
        shown += read_until(screen, b"mxlite: interrupted")
    os.close(screen)
    assert process.returncode == 128 + signal.SIGINT
    assert b"Traceback" not in shown
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def read_until(screen, text):
    shown = b""
    while text not in shown:
        part = os.read(screen, 4096)
        assert part, shown
        shown += part
    return shown
