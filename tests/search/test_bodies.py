"""The bodies of If, Loop and Scan are searched, with the weights that they read from outside."""

import json

import judge
import onnx
import pytest
from test_accuracy import STATIC, normal, save

SUM = "a = MatMul({0}, w1)  b = MatMul({0}, w2)  {1} = Add(a, b)"
OTHER = "else_branch = other () => (float[2,8] q) { q = Neg(x) }"
BRANCH = f"If(c) <then_branch = taken () => (float[2,8] p) {{ {SUM.format('x', 'p')} }}, {OTHER}>"
BODIES = {
    "If": f"y = {BRANCH}",
    "If in If": f"y = If(c) <then_branch = outer () => (float[2,8] r) {{ r = {BRANCH} }}, {OTHER}>",
    "Loop": "n = Constant<value_int=3>()  y = Loop(n, c, x) <body = step (int64 i, bool go, float[2,8] s) => "
    f"(bool on, float[2,8] p) {{ on = Identity(go)  {SUM.format('s', 'p')} }}>",
    # Products of the row itself would be taken out of the body.
    "Scan": "y = Scan(x) <num_scan_inputs = 1, body = row (float[8] s) => "
    f"(float[8] p) {{ t = Tanh(s)  {SUM.format('t', 'p')} }}>",
}


def model_with(body, path, seed=0):
    weights = {"w1": normal(8, 8, seed=seed, scale=0.3), "w2": normal(8, 8, seed=seed + 1, scale=0.3)}
    return save(path, f"(float[2,8] x, bool c) => (float[2,8] y) {{ {body} }}", **weights)


def products(graph):
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return sum(node.op_type == "MatMul" for node in graph.node) + sum(map(products, inner))


@pytest.mark.parametrize("name", BODIES)
def test_a_body_is_searched_and_its_plan_replays_on_other_weights(equigraph, tmp_path, name):
    first, second = (model_with(BODIES[name], tmp_path / f"{seed}.onnx", seed) for seed in (0, 2))
    equigraph("optimize", first, "a.onnx", *STATIC, "--save-plan", "plan.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert [report[side]["operators"]["MatMul"] for side in ("original", "optimized")] == [2, 1]
    [step] = json.loads((tmp_path / "plan.json").read_text())["steps"]
    assert len(step["scope"]) == len(name.split(" in "))
    equigraph("optimize", second, "b.onnx", *STATIC, "--plan", "plan.json")
    for original, result in (first, "a.onnx"), (second, "b.onnx"):
        assert products(onnx.load(tmp_path / result).graph) == 1
        assert judge.fault(original, tmp_path / result) == ""


def test_a_plan_for_another_body_is_refused(equigraph, tmp_path):
    equigraph("optimize", model_with(BODIES["If"], tmp_path / "if.onnx"), *STATIC, "--save-plan", "plan.json")
    loop = model_with(BODIES["Loop"], tmp_path / "loop.onnx")
    assert "does not fit" in equigraph("optimize", loop, *STATIC, "--plan", "plan.json", code=2).stderr
