"""Interrupts, kills, full disks, shared and damaged caches, and files of other releases: nothing is lost."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import judge
import onnx
import pytest
from conftest import PROGRAM, ROOT
from large import write_large

EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
RELEASED = ROOT / "tests" / "released" / "0.1"
QUICK = ("--target", "static", "--portable", "--no-report")
TIMED = ("--target", "cpu", "--threads", "1", "--time-budget", "1", "--no-report")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def start(folder, *arguments, **options):
    environment = {**os.environ, "TMPDIR": str(folder)}
    command = [PROGRAM, "optimize", *arguments]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes, **options)


def workers_of(process):
    return [
        int(child)
        for task in Path(f"/proc/{process.pid}/task").glob("*/children")
        for child in task.read_text().split()
    ]


def query(cache, statement):
    with closing(sqlite3.connect(cache)) as database:
        return database.execute(statement).fetchall()


@pytest.fixture
def large(tmp_path):
    """A model with external data, every weight of which is rewritten. It has a copy, to compare with."""
    (tmp_path / "kept").mkdir()
    for folder in (tmp_path, tmp_path / "kept"):
        write_large(folder / "m.onnx", layers=4, width=512)
    return tmp_path / "kept" / "m.onnx"


def test_external_data_is_rewritten_beside_the_input(equigraph, tmp_path, large):
    before = contents(tmp_path)
    equigraph("optimize", "m.onnx", "out.onnx", *QUICK)
    after = contents(tmp_path)
    assert "Mul" not in {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}
    (data,) = tmp_path.glob("out.onnx.*.data")
    assert (len(after.pop("out.onnx")) < 2000, len(after.pop(data.name))) == (True, len(before["m.data"]))
    assert after == before
    assert judge.fault(large, tmp_path / "out.onnx") == ""


def test_external_data_survives_writing_over_the_input_again_and_again(equigraph, tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(onnx.load(EXAMPLE), path, save_as_external_data=True, location="m.onnx.data")
    for _ in range(3):
        equigraph("optimize", path, path, *QUICK)
        (data,) = tmp_path.glob("m.onnx.*.data")
        assert contents(tmp_path).keys() == {"m.onnx", "m.onnx.data", data.name}
        assert judge.fault(EXAMPLE, path) == ""


def test_the_inputs_data_is_not_taken_for_an_output(equigraph, tmp_path, large):
    before = contents(tmp_path)
    assert "overwrite" in equigraph("optimize", "m.onnx", "-o", "m.data", *QUICK, code=2).stderr
    assert contents(tmp_path) == before


def test_a_kill_at_any_moment_leaves_a_whole_model(tmp_path, large):
    began = time.monotonic()
    with start(tmp_path, "m.onnx", "m.onnx", *QUICK) as process:
        process.communicate()
    duration = time.monotonic() - began
    for tenths in range(1, 12):
        with start(tmp_path, large, "-o", "m.onnx", *QUICK) as process:
            time.sleep(duration * tenths / 10)
            process.kill()
        assert judge.fault(large, tmp_path / "m.onnx") == ""


def test_an_interrupt_exits_130_and_leaves_the_earlier_output(tmp_path):
    (tmp_path / "out").write_text("earlier")
    with start(tmp_path, EXAMPLE, "-o", "out", "--target", "cpu", "--cache", "cache/times") as process:
        assert any("Cleaned" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert contents(tmp_path) == {"out": b"earlier"}


@pytest.mark.parametrize(("kills", "code"), [(1, 0), (2, 3)])
def test_a_killed_worker_is_started_again_once(tmp_path, kills, code):
    flags = "--target", "cpu", "--time-budget", "3", "--no-report", "--cache", "times", "--json", "report"
    with start(tmp_path, EXAMPLE, "out", *flags) as process:
        for _ in range(kills):
            assert any("Cleaned" in line for line in process.stderr)
            os.kill(*workers_of(process), signal.SIGKILL)
        assert ("ended from outside" in process.stderr.read(), process.wait()) == (True, code)
    assert (tmp_path / "out").exists() == (code == 0)
    if code == 0:
        report = json.loads((tmp_path / "report").read_text())
        assert None not in (report["speedup"], report["max_error"])
        assert "BatchNormalization" not in report["optimized"]["operators"]


@pytest.mark.parametrize("has_external_data", [False, True])
def test_a_full_disk_leaves_the_earlier_output(equigraph, tmp_path, large, has_external_data):
    model, room = ("m.onnx", 3_000_000) if has_external_data else (EXAMPLE, 30_000)
    equigraph("optimize", model, "out", *QUICK)
    before = contents(tmp_path)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}
    with start(tmp_path, model, "out", *QUICK, **limit) as process:
        assert ("cannot write" in process.stderr.read(), process.wait()) == (True, 2)
    assert contents(tmp_path) == before


@pytest.fixture
def priced(tmp_path):
    """A model and its flags, with which the search prices a few moves and ends by itself, however slow the machine."""
    graph = "g (float[64,32] x) => (float[32,64] y) { t = Transpose<perm=[1,0]>(x)  y = Relu(t) }"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), tmp_path / "m.onnx")
    return "m.onnx", "--target", "cpu", "--threads", "1", "--time-budget", "10", "--no-report"


def test_two_runs_share_a_new_cache(tmp_path, priced):
    processes = [start(tmp_path, *priced, "-o", name, "--cache", "times") for name in "ab"]
    for process in processes:
        assert ("cache" in process.communicate()[1], process.returncode) == (False, 0)
    assert query(tmp_path / "times", "PRAGMA integrity_check") == [("ok",)]
    assert query(tmp_path / "times", "SELECT * FROM kernel_times")


@pytest.mark.parametrize("damage", ["foreign", "truncated", "read-only", "no folder"])
def test_an_unusable_cache_is_reported_and_left_as_it_is(equigraph, tmp_path, priced, damage):
    whole = (RELEASED / "kernels.sqlite").read_bytes()
    # SQLite only reads a file whose header asks for a newer writer. Permissions would not stop root.
    read_only = whole[:18] + b"\3" + whole[19:]
    stored = {"truncated": whole[:5000], "read-only": read_only}.get(damage, b"not a database, but a file" * 9)
    (tmp_path / "times").write_bytes(stored)
    cache = "times/times" if damage == "no folder" else "times"
    result = equigraph("optimize", *priced, "--cache", cache)
    assert "without the cache" in result.stderr
    assert (tmp_path / "times").read_bytes() == stored


@pytest.mark.parametrize("flag", ["--cache", "--plan", "--save-plan", "--json"])
def test_a_file_of_a_newer_format_is_refused_and_left_untouched(equigraph, tmp_path, flag):
    version = 3 if "plan" in flag else 2
    if flag == "--cache":
        query(tmp_path / "newer", "PRAGMA user_version = 2")
    else:
        (tmp_path / "newer").write_text(json.dumps({"format_version": version, "steps": []}))
    before = contents(tmp_path)
    result = equigraph("optimize", EXAMPLE, "out", *TIMED, flag, "newer", code=2)
    assert f"'newer' has format version {version}" in result.stderr
    assert contents(tmp_path) == before


def test_a_released_cache_keeps_its_times(equigraph, tmp_path):
    cache = shutil.copy(RELEASED / "kernels.sqlite", tmp_path)
    times = set(query(cache, "SELECT target, signature FROM kernel_times"))
    assert "cache" not in equigraph("optimize", EXAMPLE, "out", *TIMED, "--cache", cache).stderr
    assert set(query(cache, "SELECT target, signature FROM kernel_times")) >= times


def test_a_released_plan_replays_and_its_report_keeps_every_key(equigraph, tmp_path):
    released = json.loads((RELEASED / "report.json").read_text())
    shutil.copy(RELEASED / "report.json", tmp_path)
    equigraph("optimize", EXAMPLE, "out", *TIMED, "--plan", RELEASED / "plan.json", "--json", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["optimized"]["operators"] == released["optimized"]["operators"]
    assert report.keys() >= released.keys()
    for part in ["speedup", "search", "original", "optimized"]:
        assert report[part].keys() >= released[part].keys()
