"""The whole job with `--target cuda`, on the plugin's test double, and with the failures that it injects."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import classics
import half
import judge
import onnx
import pytest
from conftest import PROGRAM, ROOT

DOUBLE = PROGRAM.with_name("libequigraph_cuda_double.so")
FLAGS = ("--target", "cuda", "--time-budget", "3", "--no-report", "--json", "report.json", "--cache", "times")

pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double is built only where there is a CUDA Toolkit")


@pytest.fixture(autouse=True)
def on_the_double(monkeypatch):
    monkeypatch.setenv("EQUIGRAPH_CUDA_PLUGIN", str(DOUBLE))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # On a real GPU, the provider would run the whole models.


@pytest.fixture
def optimize(equigraph, tmp_path):
    """Optimize a model, have the judge pass the result, and return the report."""

    def call(model, *flags, **faults):
        onnx.save(model, tmp_path / "in.onnx")
        equigraph("optimize", "in.onnx", "out.onnx", *(flags or FLAGS), **faults)
        assert judge.fault(tmp_path / "in.onnx", tmp_path / "out.onnx") == ""
        return json.loads((tmp_path / "report.json").read_text())

    return call


def two_convolutions():
    """Their results are joined, so one convolution with 24 filters can do the work of both."""
    g = half.Graph()
    x = g.input(1, 16, 8, 8)
    y = g.op("Concat", g.conv(x, 8, 16, 1, 1), g.conv(x, 16, 16, 1, 1), axis=1)
    return g.model([half.typed(y, "float32", [1, 24, 8, 8])])


def filters(file):
    graph = onnx.load(file).graph
    weights = {weight.name: weight.dims[0] for weight in graph.initializer}
    return sorted(weights[node.input[1]] for node in graph.node if node.op_type == "Conv")


def test_the_whole_job_runs_and_its_times_are_called_the_doubles(optimize, tmp_path):
    report = optimize(two_convolutions())
    assert filters(tmp_path / "out.onnx") == [24]
    assert report["speedup"]["low"] > 1
    assert "double" in report["device"]
    with closing(sqlite3.connect(tmp_path / "times")) as cache:
        [(target,)] = cache.execute("SELECT DISTINCT target FROM kernel_times")
    assert "double" in target


def test_a_float16_bert_is_timed_and_checked(optimize):
    report = optimize(half.in_float16(half.bert(layers=1, heads=2, length=8)))
    assert report["speedup"]["median"] >= 0.97
    assert report["max_error"] is not None


@pytest.mark.parametrize(("flags", "reason"), [((), "precision"), (("--no-tf32",), "slower")])
def test_winograd_is_judged_in_the_precision_that_is_deployed(optimize, tmp_path, flags, reason):
    """Without TF32 it passes the check, and gets as far as the timing, where its many launches lose on the double."""
    g = half.Graph()
    y = g.op("Conv", g.input(1, 16, 16, 16), g.weight(16, 16, 3, 3), pads=[1] * 4, out="y")
    plan = {"format_version": 1, "steps": [{"rule": "winograd-4x4-3x3", "at": "y", "variant": ""}]}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    report = optimize(
        g.model([half.typed(y, "float32", [1, 16, 16, 16])]), *FLAGS, *flags, "--fast-math", "--plan", "plan.json"
    )
    assert [each["rule"] for each in report["rewrites"]].count("winograd-4x4-3x3") == 0
    assert [each["reason"] for each in report["rejected"]] == [reason]


def test_a_rewrite_to_a_refused_shape_is_not_made(optimize, tmp_path):
    report = optimize(two_convolutions(), EQUIGRAPH_DOUBLE_REFUSE="convolution * filter=24x*")
    assert 24 not in filters(tmp_path / "out.onnx")
    assert report["speedup"] is not None


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"EQUIGRAPH_DOUBLE_REFUSE": "convolution *"}, "NOT_SUPPORTED"), ({"EQUIGRAPH_DOUBLE_MEMORY": "8000"}, "memory")],
)
def test_an_original_that_the_device_cannot_run_gets_no_time_and_a_reason(optimize, fault, cause):
    report = optimize(two_convolutions(), **fault)
    assert report["speedup"] is None
    assert any(cause in warning for warning in report["warnings"])


@pytest.mark.parametrize("launches", [0, 300, 3000])
def test_a_lost_device_is_exit_3_and_leaves_the_earlier_output(equigraph, tmp_path, launches):
    onnx.save(two_convolutions(), tmp_path / "in.onnx")
    (tmp_path / "out.onnx").write_text("earlier")
    result = equigraph(
        "optimize", "in.onnx", "-o", "out.onnx", *FLAGS, code=3, EQUIGRAPH_DOUBLE_LOST_AFTER=str(launches)
    )
    assert "the GPU is lost" in result.stderr
    assert (tmp_path / "out.onnx").read_text() == "earlier"


def test_a_plugin_that_is_missing_is_named(equigraph):
    example = ROOT / "examples/small_cnn.onnx"
    assert "none.so" in equigraph("bench", example, "--target", "cuda", code=3, EQUIGRAPH_CUDA_PLUGIN="none.so").stderr


@pytest.mark.slow
def test_the_shuffled_resnet_is_optimized(optimize):
    report = optimize(classics.classic("resnet50"), *FLAGS[:3], "20", *FLAGS[4:])
    assert report["speedup"]["median"] >= 0.97
    assert "BatchNormalization" not in report["optimized"]["operators"]


@pytest.mark.slow
def test_the_gpu_check_runs_on_it_and_yields_no_figures(tmp_path):
    def check(*arguments):
        command = [sys.executable, ROOT / "bench/gpu_check.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    result = check("float16", "baseline", "--only=bert", "--time-budget=3", "--out=results")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"(?m)^half_bert +yes$", result.stdout)
    assert "goals" not in result.stdout
    assert "kernel-times.sqlite" not in os.listdir(tmp_path / "results")
    assert "no piece that ran on a GPU" in check("--collect", "results").stderr
