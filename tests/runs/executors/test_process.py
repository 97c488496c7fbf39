"""A worker process that crashes or hangs fails only the cell that is to blame."""

from pathlib import Path

TROUBLE = """
import ctypes, time
from dataclasses import dataclass
import oodbench

@dataclass
class Trouble(oodbench.Detector):
    kind: str = oodbench.scoring("none")
    needs = {"images"}

    def score(self, batch):
        if self.kind == "crash":
            ctypes.string_at(0)
        time.sleep(600 * (self.kind == "hang"))
        return batch.images.mean((1, 2, 3))

@oodbench.hookimpl
def oodbench_detectors():
    return {"trouble": Trouble}
"""


def test_a_crash_or_a_hang_fails_alone(run, toy):
    Path("trouble.py").write_text(TROUBLE)
    hang = {"use": "trouble", "name": "hang", "params": {"kind": "hang"}, "seeds": [1]}
    result = run({"use": "trouble", "sweep": {"kind": ["crash", "none"]}}, hang, plugins=["trouble.py"], time_limit=3)
    assert result.failed == {
        "trouble[kind=crash]": "its process crashed (SIGSEGV)",
        "hang": "it passed the time limit of 3 s",
    }
    assert list(result.table().index) == ["trouble[kind=none]"]
