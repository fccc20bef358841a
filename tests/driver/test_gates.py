"""What a CI job and the person at the terminal are told: the gates, each workload's figures, and why nothing gained."""

import json

import numpy as np
import onnx
import pytest
from test_accuracy import normal, save

TIMED = ("--target", "cpu", "--threads", 1, "--time-budget", 1)
PRODUCT = "(float[n,256] x) => (float[n,256] y) { y = MatMul(x, w) }"


@pytest.fixture
def product(tmp_path):
    return save(tmp_path / "m.onnx", PRODUCT, w=normal(256, 256))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [((*TIMED, "--min-speedup", 50), "asks for 50"), (("--target", "static", "--min-speedup", 1), "no speed-up")],
)
def test_a_missed_speed_up_exits_1_and_writes_no_model(equigraph, tmp_path, product, flags, cause):
    (tmp_path / "out").write_text("earlier")
    assert cause in equigraph("optimize", product, "-o", "out", *flags, "--json", "r.json", code=1).stderr
    assert (tmp_path / "out").read_text() == "earlier"
    assert cause in json.loads((tmp_path / "r.json").read_text())["unmet"]
    assert cause in (tmp_path / "out.html").read_text()


def test_gates_that_are_met_change_nothing(equigraph, tmp_path, product):
    equigraph("optimize", product, "out", *TIMED, "--min-speedup", 0.01, "--require-check")
    assert (tmp_path / "out").exists()


def test_an_unchecked_result_exits_1_if_a_check_is_required(equigraph, tmp_path):
    save(tmp_path / "m.onnx", "(float[4] x) => (float[?] y) { y = Reshape(x, shape) }", shape=np.array([3, -1]))
    assert "not checked, because" in equigraph("optimize", "m.onnx", "out", "--require-check", code=1).stderr
    assert not (tmp_path / "out").exists()
    assert "--require-check" in (tmp_path / "out.html").read_text()


def test_each_workload_has_its_figures_in_every_report(equigraph, tmp_path, product):
    for rows in 1, 40:
        np.savez(tmp_path / f"rows{rows}.npz", x=normal(rows, 256))
    inputs = "--inputs", "rows1.npz", "--inputs", "rows40.npz"
    printed = equigraph("optimize", product, "out.onnx", *TIMED, *inputs, "--json", "r.json").stdout
    report = json.loads((tmp_path / "r.json").read_text())
    first, second = report["workloads"]
    assert (first["shapes"], second["shapes"]) == ({"x": [1, 256]}, {"x": [40, 256]})
    assert report["speedup"] == first["speedup"] != second["speedup"]
    assert report["max_error"] == max(first["max_error"], second["max_error"])
    assert all(second["name"] in text for text in (printed, (tmp_path / "out.html").read_text()))
    for each in first, second:
        assert each["original_ms"] / each["optimized_ms"] == pytest.approx(each["speedup"]["median"])


def test_the_report_says_what_each_rewrite_does_and_where_and_what_is_left(optimize, tmp_path):
    graph = (
        "(float[64,256] x) => (float[64,256] y) { a = MatMul(x, v)  b = MatMul(x, w)  d = Dropout(b)  y = Add(a, d) }"
    )
    model = onnx.load(save(tmp_path / "m.onnx", graph, v=normal(256, 256), w=normal(256, 256, seed=1)))
    model.graph.node[0].name, model.graph.node[1].name = "/block.0/base/MatMul", "/block.0/adapter/MatMul"
    onnx.save(model, tmp_path / "m.onnx")
    report = optimize("m.onnx", "--target", "static", "--json", "r.json")
    assert all(each["summary"].endswith(".") for each in report["rewrites"])
    layers = {each["rule"]: each["layers"] for each in report["rewrites"]}
    assert (layers["remove-dropout"], layers["factor-matmul"]) == (["d"], ["block.0/base", "block.0/adapter"])
    remaining = optimize("m.onnx", *TIMED, "--json", "r.json")["remaining"]
    assert (remaining[0]["operator"], remaining[0]["cause"]) in [
        ("MatMul", "arithmetic"),
        ("Gemm", "arithmetic"),
        ("Conv", "arithmetic"),
    ]
