"""The whole job on ONNX Runtime's real CUDA provider, over inert CUDA libraries. They give no values and no times."""

import json
import os
import subprocess
import sys

import half
import judge
import numpy as np
import onnx
import pytest
from conftest import PROGRAM, ROOT
from inert_cuda import inert_runtime
from test_accuracy import normal, operators, save

EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
DOUBLE = PROGRAM.with_name("libequigraph_cuda_double.so")
FLAGS = ("--threads", 1, "--time-budget", 4, "--no-report", "--json", "r.json")
PROVIDER = "ONNX Runtime's CUDA provider"

pytestmark = pytest.mark.slow
needs_the_double = pytest.mark.skipif(not DOUBLE.exists(), reason="the double is built only with a CUDA Toolkit")


@pytest.fixture(autouse=True)
def on_inert_libraries(monkeypatch):
    monkeypatch.setenv("EQUIGRAPH_ORT_LIBRARY", str(inert_runtime()))
    monkeypatch.setenv("EQUIGRAPH_CUDA_PLUGIN", str(DOUBLE))


@pytest.fixture
def optimize(equigraph, tmp_path):
    """Optimize a model, have the judge pass the result, and return the report with the progress lines."""

    def call(model, *flags, **faults):
        lines = equigraph("optimize", model, "out.onnx", *FLAGS, *flags, **faults).stderr
        assert judge.fault(model, tmp_path / "out.onnx") == ""
        return json.loads((tmp_path / "r.json").read_text()) | {"lines": lines}

    return call


@pytest.fixture
def siblings(tmp_path):
    """One product and a Split can do the work of its two products."""
    graph = "(float[n,32] x) => (float[n,16] y) { a = MatMul(x, v)  b = MatMul(x, w)  y = Max(a, b) }"
    return save(tmp_path / "m.onnx", graph, v=normal(32, 16), w=normal(32, 16, seed=1))


@pytest.mark.parametrize("launches", [(), ("--cuda-graph",)])
@pytest.mark.parametrize(
    ("flags", "target", "device"),
    [
        (("--provider", "cuda"), "provider", "no values and no times"),
        pytest.param(("--target", "cuda"), "cuda", "made-up times", marks=needs_the_double),
    ],
)
def test_the_whole_job_runs_and_names_a_device_that_is_not_real(optimize, flags, target, device, launches):
    report = optimize(EXAMPLE, *flags, *launches)
    assert (report["target"], report["executor"]) == (target, PROVIDER)
    assert device in report["device"]
    assert report["search"]["moves_priced"] > 0
    assert report["speedup"] is not None
    assert report["original"]["nodes_on_cpu"] == 0


@needs_the_double
def test_a_float16_bert_is_priced_as_the_provider_lowers_it(optimize, tmp_path):
    onnx.save(half.in_float16(half.bert(layers=1, heads=2, length=8)), tmp_path / "bert.onnx")
    report = optimize(tmp_path / "bert.onnx", "--target", "cuda")
    assert report["search"]["moves_priced"] > 0
    assert "no CUDA kernel" not in report["lines"]


@needs_the_double
def test_a_model_that_only_the_provider_can_run_is_timed_there(optimize, tmp_path):
    graph = "(float[5,1,4] x) => (float[5,1,1,3] y) { h = LSTM<hidden_size=3>(x, w, r)  y = Tanh(h) }"
    report = optimize(save(tmp_path / "m.onnx", graph, w=normal(1, 12, 4), r=normal(1, 12, 3)), "--target", "cuda")
    assert report["lines"].count("LSTM has no CUDA kernel") == 1
    assert report["speedup"] is not None


def test_auto_takes_the_provider_where_the_plugin_is_missing(optimize, siblings):
    report = optimize(siblings, EQUIGRAPH_CUDA_PLUGIN="none.so")
    assert (report["target"], report["executor"]) == ("provider", PROVIDER)
    assert "Target: the CUDA provider" in report["lines"]
    assert "none.so" in report["lines"]


def test_a_build_with_no_code_for_the_gpu_is_refused_at_once(equigraph, optimize, siblings):
    faults = {"EQUIGRAPH_INERT_NO_CODE": "1", "EQUIGRAPH_CUDA_PLUGIN": "none.so"}
    error = equigraph("optimize", siblings, "out.onnx", "--provider", "cuda", code=3, **faults).stderr
    assert all(words in error for words in ["'cuda' does not load", "no machine code for the GPU", "--ort-library"])
    report = optimize(siblings, **faults)
    assert report["target"] == "cpu"
    assert all(words in report["lines"] for words in ["none.so", "no machine code for the GPU"])


def test_a_move_that_loses_the_device_is_dropped_and_the_job_goes_on(optimize, siblings, tmp_path):
    trace = tmp_path / "trace"
    report = optimize(siblings, "--provider", "cuda", EQUIGRAPH_INERT_ILLEGAL="*Split*", EQUIGRAPH_INERT_TRACE=trace)
    assert "lost" in trace.read_text()
    assert "runtime" in [each["reason"] for each in report["rejected"]]
    assert "Split" not in operators(tmp_path / "out.onnx")
    assert report["speedup"] is not None


@needs_the_double
def test_the_provider_finishes_the_job_if_our_executor_loses_the_gpu(optimize):
    report = optimize(EXAMPLE, "--target", "cuda", EQUIGRAPH_DOUBLE_LOST_AFTER="300")
    assert "on Equigraph's executor the GPU is lost" in report["lines"]
    assert report["speedup"] is not None


def test_a_missing_tensorrt_is_named_with_the_package_to_install(equigraph, siblings):
    error = equigraph("bench", siblings, "--provider", "tensorrt", code=3, LD_LIBRARY_PATH="").stderr
    assert "tensorrt-cu13-libs<11" in error


def test_the_targets_from_inside():
    command = [PROGRAM.with_name("equigraph-tests"), "--gtest_filter=InertCuda.*"]
    environment = os.environ | {"EQUIGRAPH_INERT_RUNTIME": str(inert_runtime()), "EQUIGRAPH_ORT_LIBRARY": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert "OK ] InertCuda" in result.stdout
    assert "SKIPPED" not in result.stdout


def test_launches_and_transfers_are_counted(tmp_path):
    model = save(tmp_path / "m.onnx", "(float[2,4] x) => (float[2,4] y) { a = Exp(x)  b = Hardmax(a)  y = Tanh(b) }")
    np.savez(tmp_path / "m.feed0.npz", x=normal(2, 4))
    result = subprocess.run([sys.executable, ROOT / "bench/launches.py", model], capture_output=True, check=True)
    counts = json.loads(result.stdout)
    assert (counts["launches"], counts["transfers"], counts["operators"]["MemcpyToHost"]) == (2, 2, 1)
