"""A slice of each campaign, and proof that each kind of finding is seen."""

import mmap
import os
import signal

import pytest

from mxlite.errors import FileError
from tests.fuzz.readers import campaign
from tests.fuzz.readers.targets import READERS


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_damage_is_read_or_clearly_refused(reader, tmp_path):
    counts = campaign.fuzz(
        reader, range(50 if reader.__name__.endswith(("Symbols", "Graphs", "Labels")) else 150), tmp_path
    )
    assert counts["read"] and counts["refused"] and not counts["findings"]


class Faulty:
    def __init__(self, folder):
        pass

    def damage(self, rng):
        return {"input": b"%f" % rng.random()}

    def read(self, folder):
        self.fault()
        raise FileError("this is a clear refusal")


FAULTS = {
    "a crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "a hang": lambda: any(iter(int, 1)),
    "a large allocation": lambda: mmap.mmap(-1, campaign.LARGE_BYTES * 8, mmap.MAP_PRIVATE | mmap.MAP_POPULATE),
    "MemoryError": lambda: bytes(campaign.SPARE_BYTES * 2),
    "KeyError": lambda: {}[0],
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_finding_is_printed_and_saved(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Faulty, "fault", staticmethod(FAULTS[kind]), raising=False)
    monkeypatch.setattr(campaign, "CPU_SECONDS", 0.05 if kind == "a hang" else 5)
    monkeypatch.setattr(campaign, "LARGE_BYTES", 8 << 20)
    assert campaign.fuzz(Faulty, range(7, 9), tmp_path)["findings"] == 2
    assert f"seed 8: {kind}" in capsys.readouterr().out
    assert (tmp_path / "faulty-7" / "input").read_bytes() == b"0.323833"
