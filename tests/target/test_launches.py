"""The counts of `--target static-cuda`, against those of the real CUDA provider over inert libraries."""

import json

import classics
import half
import judge
import numpy as np
import onnx
import pytest
from benchmark import SETS
from conftest import BUILD, ROOT
from inert_cuda import HEADERS
from launches import count_apart
from test_accuracy import normal, operators, save
from wheels import runtime_of

FLAGS = ("--target", "static-cuda", "--no-report", "--json", "r.json")
EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
BUILT = {
    "bert": lambda: half.bert(layers=2, heads=2, length=24),
    "long_bert": lambda: half.bert(layers=1, heads=2, length=256),
    "half_bert": lambda: half.in_float16(half.bert(layers=2, heads=2, length=24)),
    "squeezenet": lambda: classics.classic("squeezenet"),
    "half_shufflenet": lambda: half.in_float16(classics.classic("shufflenet")),
}


@pytest.fixture
def pooled(tmp_path):
    graph = "(float[1,4,8,8] x) => (float[1,4,7,7] y) { c = Conv(x, w)  y = MaxPool<kernel_shape=[2,2]>(c) }"
    return save(tmp_path / "m.onnx", graph, w=normal(4, 4, 1, 1))


def test_the_summary_and_the_report_give_counts_and_no_speed_up(equigraph, tmp_path):
    summary = equigraph("optimize", EXAMPLE, "out.onnx", *FLAGS).stdout
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["optimized"]["launches"] < report["original"]["launches"]
    assert (report["optimized"]["transfers"], report["can_be_captured"], report["speedup"]) == (0, True, None)
    assert "Launches, by estimate" in summary
    assert "can be captured as a CUDA graph" in summary
    equigraph("optimize", EXAMPLE, "again.onnx", *FLAGS)
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "out.onnx").read_bytes()


def test_an_opset_that_has_no_kernel_for_an_operator_is_refused(equigraph, optimize, pooled, tmp_path):
    error = equigraph("optimize", pooled, "out.onnx", *FLAGS, "--opset", 22, code=2).stderr
    assert "in opset 22 ONNX Runtime's CUDA provider has no kernel for MaxPool" in error
    assert not (tmp_path / "out.onnx").exists()
    assert optimize(pooled, *FLAGS, "--opset", 21)["optimized"]["transfers"] == 0


@pytest.mark.parametrize("target", ["static", "static-cuda"])
def test_a_scale_stays_in_the_normalization_that_the_runtime_fuses(optimize, tmp_path, target):
    graph = """(float[n,7,32] x) => (float[n,7,32] y) <float two = {2}, float small = {0.001}> {
        p = Pow(x, two)  v = ReduceMean<axes=[-1]>(p)  a = Add(v, small)  r = Sqrt(a)  q = Div(x, r)
        s = Mul(q, scale)  y = MatMul(s, w) }"""
    optimize(save(tmp_path / "m.onnx", graph, scale=normal(32), w=normal(32, 32)), "--target", target, *FLAGS[2:])
    assert "Mul" in operators(tmp_path / "out.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("runtime", HEADERS)
@pytest.mark.parametrize("flags", [(), ("--allow-contrib",)])
@pytest.mark.parametrize("name", [*BUILT, *SETS["counted"].split()])
def test_the_estimate_is_within_five_percent_and_no_count_grows(optimize, tmp_path, name, flags, runtime):
    model = tmp_path / "m.onnx" if name in BUILT else BUILD / "bench" / f"{name}.onnx"
    feed = model.with_suffix(".feed0.npz")
    if name in BUILT:
        onnx.save(BUILT[name](), model)
        np.savez(feed, **judge.draw_feed(judge.open_session(model, optimize=False), 0))
    elif not model.exists():
        pytest.skip(f"`bench/run --launches {name}` fetches it")
    report = optimize(model, *FLAGS, *flags, "--inputs", feed, "--ort-library", runtime_of(runtime))
    before, after = count_apart([model, tmp_path / "out.onnx"], feed, runtime)
    assert report["original"]["launches"] == pytest.approx(before["launches"], rel=0.05)
    assert report["optimized"]["launches"] == pytest.approx(after["launches"], rel=0.05)
    assert after["launches"] <= before["launches"]
    assert after["transfers"] <= before["transfers"]
