"""How the GPU check spends a short time, with stand-ins for the programs that it calls. The clock is the tests' own."""

import argparse
import json
import subprocess
from pathlib import Path

import gpu_check
import gpu_tables
import pytest

SIDE = {"latency_ms": 1.0, "kernels": [{"ms": 1.0}]}
REPORT = {
    **dict.fromkeys(["device", "libraries", "settings", "executor"], "a stand-in"),
    **{"original": SIDE, "optimized": SIDE, "warnings": [], "seconds": 1.0},
    "speedup": {"median": 1.0, "low": 1.0, "high": 1.0},
}


class Machine:
    """Each command takes a second, but for those that `seconds` names by their first two arguments."""

    def __init__(self, folder):
        self.folder, self.now, self.seconds, self.saved_before = folder, 0.0, {}, {}

    def run(self, words, **_):
        limit, command = float(words[2]), words[3:]
        step = " ".join(Path(word).stem for word in command[1:3])
        self.saved_before[step] = self.saved()
        needed = self.seconds.get(step, 1)
        self.now += min(needed, limit)
        if needed > limit:
            return subprocess.CompletedProcess(words, 124, "")
        if command[1].endswith(".py") and len(command) == 3:
            Path(command[2]).mkdir()
            for name, size in {"large": 3, "medium": 2, "small": 1}.items():
                Path(command[2], f"{name}.onnx").write_bytes(bytes(size))
        if "--json" in command:
            Path(command[command.index("--json") + 1]).write_text(json.dumps(REPORT))
        return subprocess.CompletedProcess(words, 0, "[  PASSED  ] 1 test.")

    def saved(self):
        results = gpu_tables.collect([self.folder / "out"])
        return {name: row["same"] for result in results for name, row in result.table.items()}

    def check(self, deadline, spent=0):
        options = {"target": "cuda", "time_budget": 15, "cuda_graph": False, "only": "", "out": self.folder / "out"}
        args = argparse.Namespace(pieces=["classics", "float16"], deadline=deadline, spent=spent, **options)
        return gpu_check.check(args, self.folder)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(gpu_check, "find_device", lambda *_: (gpu_tables.GPU, "a stand-in"))
    monkeypatch.setattr(gpu_check.subprocess, "run", machine.run)
    monkeypatch.setattr(gpu_check.time, "monotonic", lambda: machine.now)
    return machine


def test_each_model_is_saved_before_the_next_and_the_deadline_is_no_fault(machine, capsys):
    machine.seconds = {"optimize small": 30, "optimize medium": 30, "optimize large": 30}
    assert machine.check(deadline=100, spent=10)
    assert machine.now <= 90
    assert machine.saved_before["optimize medium"] == {"small": "yes"}
    assert machine.saved() == {"small": "yes", "medium": "yes"}
    printed = capsys.readouterr().out
    assert printed.count("\nsmall ") == 1
    assert "the deadline came at the step 'optimize large'" in printed
    assert "The check passed" not in printed
    assert "left these pieces to run: classics float16" in printed


def test_figures_are_kept_when_the_deadline_comes_before_their_check(machine):
    machine.seconds = {"judge same": 100}
    machine.check(deadline=60)
    assert machine.saved() == {"small": None}


def test_a_model_that_hangs_is_a_fault_and_holds_up_no_table(machine, capsys):
    machine.seconds = {"optimize small": 1e6}
    assert not machine.check(deadline=300)
    assert machine.saved()["medium"] == "yes"
    assert "FAILED optimize small: out of time" in capsys.readouterr().out


def test_a_deadline_that_leaves_no_result_does_not_pass(machine):
    with pytest.raises(SystemExit, match="before anything was checked"):
        machine.check(deadline=60, spent=70)
