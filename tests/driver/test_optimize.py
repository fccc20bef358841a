"""The optimize and bench commands, judged by ONNX Runtime alone."""

import json
import shutil
from collections import Counter

import judge
import numpy as np
import onnx
import pytest
from conftest import ROOT
from onnx import parser

EXAMPLE = ROOT / "examples" / "small_cnn.onnx"
QUICK = ("--target", "static", "--portable", "--no-report")


def operators(path):
    return Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_file())


def save_text(path, graph, opset=17):
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "custom": 1]> g ' + graph), path)


@pytest.fixture
def model(tmp_path):
    return shutil.copy(EXAMPLE, tmp_path / "model.onnx")


def test_the_whole_job_on_the_cpu(equigraph, model, tmp_path):
    result = equigraph("optimize", model, "--target", "cpu", "--threads", 1, "--time-budget", 3, "--json", "r.json")
    assert files_in(tmp_path) == ["model.onnx", "model.optimized.html", "model.optimized.onnx", "r.json"]
    assert judge.fault(model, tmp_path / "model.optimized.onnx") == ""
    assert not {"Sum", "BatchNormalization"} & operators(tmp_path / "model.optimized.onnx").keys()
    for word in ["BatchNormalization", "File size", "Latency", "fold-batch-norm", "95% interval", "ONNX Runtime"]:
        assert word in result.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["format_version"], report["target"]) == (1, "cpu")
    assert [workload["speedup"] for workload in report["workloads"]] == [report["speedup"]]
    assert ("sum-to-add", 4, None) in [(each["rule"], each["sites"], each["saved_ms"]) for each in report["rewrites"]]
    assert (tmp_path / "cache/equigraph/kernels.sqlite").exists()


def test_static_is_deterministic_and_claims_no_speed(equigraph, model, tmp_path):
    for name in "ab":
        result = equigraph("optimize", model, "-o", name, "--target", "static", "--no-report", "--json", "r.json")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert operators(tmp_path / "a")["Conv"] == 5
    assert json.loads((tmp_path / "r.json").read_text())["speedup"] is None
    assert "not measured" in result.stdout


def test_a_plan_replays_to_the_same_file(equigraph, model, tmp_path):
    equigraph("optimize", model, "a", *QUICK, "--save-plan", "plan.json")
    plan = tmp_path / "plan.json"
    plan.write_bytes(b"\xef\xbb\xbf" + plan.read_bytes().replace(b"\n", b"\r\n"))
    equigraph("optimize", model, "b", *QUICK, "--plan", plan)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_moves_that_fail_the_final_check_are_taken_out(equigraph, model, tmp_path):
    proto = onnx.load(model)
    last = proto.graph.node[-1]
    negations = [onnx.helper.make_node("Neg", [x], [y]) for x, y in [("plain", "negated"), ("negated", last.output[0])]]
    last.output[0] = "plain"
    proto.graph.node.extend(negations)
    onnx.save(proto, model := tmp_path / "m.onnx")
    exact = ("--rtol", 0, "--atol", 0, "--skip-rules", "sum-to-add")
    result = equigraph("optimize", model, "out", *QUICK, *exact, "--json", "r.json")
    assert "failed its check" in result.stderr
    assert json.loads((tmp_path / "r.json").read_text())["max_error"] == 0
    # Two negations cancel without a change of any bit, so that clean-up stays.
    assert operators(tmp_path / "out") - operators(model) == {}
    assert operators(model) - operators(tmp_path / "out") == {"Neg": 2}


def test_skipped_rules_are_not_used(equigraph, model, tmp_path):
    equigraph("optimize", model, "out", *QUICK, "--skip-rules", "sum-parallel-*")
    assert operators(tmp_path / "out")["Conv"] == 13


def test_a_users_rules_are_verified_before_use(equigraph, tmp_path):
    save_text(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { a = Abs(x)  y = Relu(a) }")
    (tmp_path / "bad.rules").write_text("rule mine:\n  Relu(Abs(x)) => Relu(x)\n")
    assert "refuted" in equigraph("optimize", "m.onnx", "out", *QUICK, "--rules", "bad.rules", code=2).stderr
    (tmp_path / "good.rules").write_text("rule mine:\n  Relu(Abs(x)) => Abs(x)\n")
    equigraph("optimize", "m.onnx", "out", "--target", "static", "--rules", "good.rules")
    assert operators(tmp_path / "out") == {"Abs": 1}


def test_a_users_rule_writes_a_contrib_operator_only_if_allowed(equigraph, tmp_path):
    save_text(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { a = Gelu(x)  y = Neg(a) }", opset=20)
    (tmp_path / "my.rules").write_text("version 2\nrule mine [finish]:\n  Gelu(x) => com.microsoft.Gelu(x)\n")
    command = ["optimize", "m.onnx", "out", "--target", "static", "--rules", "my.rules"]
    assert "--allow-contrib" in equigraph(*command, code=2).stderr
    equigraph(*command, "--allow-contrib")
    assert [node.domain for node in onnx.load(tmp_path / "out").graph.node] == ["com.microsoft", ""]


def test_an_operator_that_the_runtime_lacks_is_carried_and_the_user_told(equigraph, tmp_path):
    save_text(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { a = Identity(x)  y = custom.Odd<k=3>(a) }")
    result = equigraph("optimize", "m.onnx", "out", "--target", "cpu", "--no-report")
    assert operators(tmp_path / "out") == {"Odd": 1}
    assert "not checked" in result.stderr
    assert "not measured" in result.stdout


def test_an_output_that_the_runtime_leaves_unset_is_no_failure(equigraph, tmp_path):
    """ONNX Runtime writes nothing for a sequence of length 0, so each load sees other leftovers."""
    save_text(tmp_path / "m.onnx", "(float[4,4] x, int64[4] n) => (float[4,4] y) { y = ReverseSequence(x, n) }")
    np.save(tmp_path / "n.npy", np.array([0, 1, 0, 2]))
    for _ in range(20):
        equigraph("optimize", "m.onnx", "out", *QUICK, "--inputs", "n:n.npy")
    assert operators(tmp_path / "out") == {"ReverseSequence": 1}


@pytest.mark.parametrize("shape", ["x:5,4", "x:5x4", "x:[5, 4]"])
def test_sample_shapes_leave_the_model_dynamic(equigraph, tmp_path, shape):
    save_text(tmp_path / "m.onnx", "(float[n,4] x) => (float[n,4] y) { a = Identity(x)  y = Relu(a) }")
    assert "dynamic" not in equigraph("optimize", "--input-shapes", shape, "m.onnx", "out", *QUICK).stderr
    assert judge.fault(tmp_path / "m.onnx", tmp_path / "out") == ""


def test_real_inputs_are_read_and_must_fit(equigraph, tmp_path):
    save_text(tmp_path / "m.onnx", "(float[2,3] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    np.save(tmp_path / "s.npy", np.array([3, 2]))
    np.save(tmp_path / "x.npy", np.ones((3, 2), np.float32).T)
    result = equigraph("optimize", "m.onnx", "out", *QUICK, "--inputs", "s:s.npy", "--inputs", "x:x.npy")
    assert "within tolerance" in result.stdout
    assert "is int64[2]" in equigraph("optimize", "m.onnx", "out", *QUICK, "--inputs", "x:s.npy", code=2).stderr


def test_the_report_shows_the_original_when_the_output_replaces_it(equigraph, model, tmp_path):
    equigraph("optimize", model, model, "--target", "static", "--portable")
    assert "block0/skip/norm.1" in (tmp_path / "model.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "nowhere/out.onnx"], "No such file"),
        (["--json", "model.onnx"], "overwrite"),
        (["--input-shapes", "image:1,3"], "contradicts"),
        (["--input-shapes", "image:1,,3"], "not an input shape"),
        (["--ort-library", "model.onnx"], "ONNX Runtime"),
        (["--plan", "model.onnx"], "not a plan"),
        (["--time-budget", "-1"], "negative"),
        (["--max-size-growth", "0.5"], "at least 1"),
        (["--target", "tpu"], "tpu"),
        (["--fast"], "--fast"),
        (["--rtol", "-1"], "negative"),
        (["-o", "."], "folder"),
        (["--report", "nowhere/r.html"], "No such file"),
        (["--input-shapes", "ghost:1"], "not an input"),
        (["--inputs", "image:model.onnx"], "not a NumPy array"),
        (["--inputs", "."], "not an ONNX test-data folder"),
        (["--rules", "none.rules"], "No such file"),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(equigraph, model, tmp_path, arguments, cause):
    assert cause in equigraph("optimize", model, *arguments, code=2).stderr
    assert files_in(tmp_path) == ["model.onnx"]


def test_cuda_without_a_gpu_exits_3(equigraph, model, tmp_path):
    assert "error:" in equigraph("optimize", model, "--target", "cuda", code=3, CUDA_VISIBLE_DEVICES="").stderr
    assert files_in(tmp_path) == ["model.onnx"]


def test_names_that_the_runtimes_profile_does_not_escape_are_timed(equigraph, tmp_path):
    save_text(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Exp(x) }")
    named = onnx.load(tmp_path / "m.onnx")
    named.graph.output[0].name = named.graph.node[0].output[0] = 'y"\\\x1b'
    onnx.save(named, tmp_path / "m.onnx")
    assert "Exp" in equigraph("bench", "m.onnx", "--target", "cpu", "--time-budget", 0.1, "--per-kernel").stdout


def test_the_largest_error_is_that_of_any_output(equigraph, tmp_path):
    for name, large, small in [("a", 1000.0, 1.0), ("b", 1000.0078125, 1.00005)]:
        nodes = f"p = Constant<value_float={large}>()  q = Constant<value_float={small}>()"
        save_text(tmp_path / name, f"(float[1] x) => (float p, float q) {{ {nodes} }}")
    assert "0.0078" in equigraph("compare", "a", "b").stdout


def test_bench_times_two_models_and_their_kernels(equigraph, model, tmp_path):
    result = equigraph("bench", model, model, "--target", "cpu", "--time-budget", 0.1, "--per-kernel", "--json", "b")
    assert "95% interval" in result.stdout
    report = json.loads((tmp_path / "b").read_text())
    assert [each["latency_ms"] > 0 for each in report["models"]] == [True, True]
    assert "stem/relu" in {kernel["node"] for kernel in report["models"][0]["kernels"]}


def test_a_body_whose_inputs_declare_no_shape_is_searched(equigraph, tmp_path):
    body = "step (state, row) => (next) { product = Mul(state, row)  next = Sin(product) }"
    scan = f"y = Scan<num_scan_inputs = 1, body = {body}>(first, rows)"
    save_text(tmp_path / "m.onnx", f"(float[4] first, float[3,4] rows) => (float[4] y) {{ {scan} }}")
    equigraph("optimize", "m.onnx", "out.onnx", "--target", "static", "--no-report")
    equigraph("compare", "m.onnx", "out.onnx")
