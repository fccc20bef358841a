"""A result is tuned over a range of sizes, within the budget and with little memory, and its weights can be frozen."""

import os
import subprocess
import time
from pathlib import Path

import judge
import numpy as np
import onnx
import pytest
from conftest import PROGRAM, STATIC
from onnx import helper
from test_accuracy import REPORTED, normal, operators, save

CPU = ("--target", "cpu", "--threads", 1, "--time-budget", 1, "--no-report", "--json", "r.json")
SCALED = "(float[n,8] x) => (float[n,8] y) { p = MatMul(x, w)  y = Mul(p, scale) }"


def scaled(path, listed=False):
    save(path, SCALED, w=normal(8, 8), scale=np.float32(2))
    model = onnx.load(path)
    if listed:
        model.graph.input.extend(helper.make_tensor_value_info(w.name, 1, w.dims) for w in model.graph.initializer)
    onnx.save(model, path)
    return path


def test_the_summary_gives_the_sizes_that_were_timed(equigraph, tmp_path):
    scaled(tmp_path / "m.onnx")
    assert "Tuned for      x [2..32,8]\n" in equigraph("optimize", "m.onnx", *CPU, "--axes", "n=2..32").stdout


def test_a_long_list_of_sizes_is_thinned(optimize, tmp_path):
    report = optimize(scaled(tmp_path / "m.onnx"), *CPU, *(f"--axes=n={size}" for size in range(1, 101)))
    rows = [each["shapes"]["x"][0] for each in report["workloads"] if each["speedup"]]
    assert len(rows) <= 6
    assert (min(rows), max(rows)) == (1, 100)
    assert any("of the 100 workloads" in warning for warning in report["warnings"])


def test_inputs_that_constrain_each_other_get_a_range_too(optimize, tmp_path):
    REPORTED["patches_with_a_grid_input"].write(tmp_path)
    report = optimize("patches_with_a_grid_input.onnx", *CPU, "--require-check")
    assert [each["shapes"]["pixel_values"][0] for each in report["workloads"] if each["speedup"]] == [256, 16]


@pytest.mark.parametrize("flags", [[], ["--opset", 19]], ids=str)
def test_frozen_weights_leave_the_inputs_and_are_folded(optimize, tmp_path, flags):
    report = optimize(scaled(tmp_path / "m.onnx", listed=True), *STATIC, "--freeze-weights", "--require-check", *flags)
    assert [port.name for port in onnx.load(tmp_path / "out.onnx").graph.input] == ["x"]
    assert operators(tmp_path / "out.onnx") == {"MatMul": 1}
    assert report["notes"] == []
    want, got = (
        judge.open_session(tmp_path / name, False).run(None, {"x": normal(3, 8)}) for name in ("m.onnx", "out.onnx")
    )
    assert not judge.difference(want, got)


def test_weights_stay_inputs_by_default_and_a_note_says_what_freezing_gains(optimize, tmp_path):
    for flags, words in (STATIC, "was not measured"), (CPU, "that alone"):
        report = optimize(scaled(tmp_path / "m.onnx", listed=True), *flags)
        assert len(onnx.load(tmp_path / "out.onnx").graph.input) == 3
        assert any("--freeze-weights" in note and words in note for note in report["notes"])


def resident_bytes(pid):
    """Of a process and its children."""
    try:
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))


@pytest.mark.slow
def test_a_large_model_needs_under_four_times_its_size_and_500_mib(tmp_path):
    layers = "  ".join(f"v{i + 1} = Conv<pads=[1,1,1,1]>(v{i}, w{i})" for i in range(30))
    weights = {f"w{i}": normal(512, 512, 3, 3, seed=i, scale=0.015) for i in range(30)}
    model = save(tmp_path / "m.onnx", f"(float[1,512,7,7] v0) => (float[] v30) {{ {layers} }}", **weights)
    command, peak = [PROGRAM, "optimize", model, *map(str, CPU), "--cache", "cache"], 0
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, resident_bytes(child.pid))
            time.sleep(0.05)
    assert child.returncode == 0
    assert model.stat().st_size < peak < 4 * model.stat().st_size + (500 << 20)
