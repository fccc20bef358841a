"""A result takes the outliers and the empty tensors that its original takes.

Plans force the rewrites, so that no timing decides what is tested.
"""

import json

import judge
import numpy as np
import pytest
from test_accuracy import STATIC, normal, operators, save

CONV = "c = Conv<pads=[1,1,1,1]>({}, w)"


def plan(path, rule, at, variant=""):
    path.write_text(json.dumps({"format_version": 1, "steps": [{"rule": rule, "at": at, "variant": variant}]}))
    return "--plan", path


def winograd(tmp_path, body, declared="float[1,32,16,16]"):
    weights = {"w": normal(32, 32, 3, 3, scale=0.05)}
    model = save(tmp_path / "m.onnx", f"({declared} x) => (float[] y) {{ {body} }}", **weights)
    return model, *STATIC, *plan(tmp_path / "plan.json", "winograd-4x4-3x3", "c")


def rules_of(report):
    return [each["rule"] for each in report["rewrites"]]


def test_a_rewrite_that_spreads_outliers_needs_fast_math(optimize, tmp_path):
    arguments = winograd(tmp_path, CONV.format("x") + "  y = Sigmoid(c)")
    assert optimize(*arguments)["rejected"] == [{"rule": "winograd-4x4-3x3", "reason": "outliers", "sites": 1}]
    assert operators(tmp_path / "out.onnx") == {"Conv": 1, "Sigmoid": 1}
    assert "winograd-4x4-3x3" in rules_of(optimize(*arguments, "--fast-math"))


@pytest.mark.parametrize(
    ("declared", "body"),
    [
        ("float[1,32,16,16]", CONV.format("x") + "  t = Tanh(c)  y = GlobalAveragePool(t)"),
        ("float[n,32,16,16]", CONV.format("x") + "  t = Tanh(c)  y = GlobalAveragePool(t)"),
        ("uint8[1,32,16,16]", "f = Cast<to=1>(x)  " + CONV.format("f") + "  y = Relu(c)"),
        (
            "float[1,32,16,16]",
            "g = Greater(x, x)  n = IsNaN(x)  s = Tanh(x)  z = Cast<to=1>(g)  f = Where(n, z, s)  "
            + CONV.format("f")
            + "  y = Relu(c)",
        ),
    ],
    ids=["spread anyway", "spread within its image", "no floats", "bounded"],
)
def test_it_is_kept_where_the_model_does_not_show_that(optimize, tmp_path, declared, body):
    report = optimize(*winograd(tmp_path, body, declared))
    assert "winograd-4x4-3x3" in rules_of(report)


@pytest.mark.parametrize(
    ("declared", "reading"),
    [
        ("float[1,128,16,16]", "a, f, b, d = Split<axis=1>(x)"),
        ("float[1,32,32,48]", "l, m, r = Split<axis=3>(x)  t, f = Split<axis=2>(l)"),
        ("int16[1,32,16,16]", "f = Cast<to=1>(x)"),
    ],
    ids=["some channels", "a crop", "integers"],
)
def test_outliers_reach_a_layer_that_reads_its_input_otherwise(optimize, tmp_path, declared, reading):
    report = optimize(*winograd(tmp_path, f"{reading}  {CONV.format('f')}  y = Sigmoid(c)", declared))
    assert [each["reason"] for each in report["rejected"]] == ["outliers"]


@pytest.mark.parametrize("with_inputs", [False, True])
def test_a_kernel_that_refuses_an_empty_sequence_is_not_brought_in(optimize, tmp_path, with_inputs):
    graph = "(float[batch,sequence,64] x) => (float[?,?,64] y) { p = MatMul(x, w)  r = Relu(p)  y = MatMul(r, w) }"
    model = save(tmp_path / "m.onnx", graph, w=normal(64, 64, scale=0.1))
    np.savez(tmp_path / "real.npz", x=normal(2, 9, 64))
    flags = plan(tmp_path / "plan.json", "products-as-convs", "p")
    report = optimize(model, *STATIC, *flags, *(["--inputs", "real.npz"] if with_inputs else []))
    assert report["rejected"] == [{"rule": "products-as-convs", "reason": "runtime", "sites": 1}]
    feeds = [{"x": normal(*shape, 64)} for shape in [(1, 0), (0, 3), (1, 1)]]
    assert judge.fault(model, tmp_path / "out.onnx", feeds) == ""


@pytest.mark.parametrize("opset", [11, 17])
def test_its_other_variant_takes_empty_rows(optimize, tmp_path, opset):
    graph = "(float[batch,sequence,64] x) => (float[?,?,64] y) { p = MatMul(x, w)  r = Relu(p)  y = MatMul(r, w) }"
    model = save(tmp_path / "m.onnx", graph, opset, w=normal(64, 64, scale=0.1))
    optimize(model, *STATIC, *plan(tmp_path / "plan.json", "products-as-convs", "p", "never empty"))
    assert operators(tmp_path / "out.onnx")["Conv"] == 2
    feeds = [{"x": normal(*shape, 64)} for shape in [(1, 0), (0, 3), (0, 0), (1, 1), (2, 5)]]
    assert judge.fault(model, tmp_path / "out.onnx", feeds) == ""


def test_it_is_where_the_original_refuses_that_too(optimize, tmp_path):
    graph = """(float[1,sequence,64] x) => (float[1,64] y) {
        p = MatMul(x, w)  r = Relu(p)  q = MatMul(r, w)  t = Tanh(q)  m = ReduceMax<axes=[1]>(t)  s = Sub(t, m)
        y = Gather<axis=1>(s, first) }"""
    model = save(tmp_path / "m.onnx", graph, w=normal(64, 64, scale=0.1), first=np.array(0))
    assert "products-as-convs" in rules_of(
        optimize(model, *STATIC, *plan(tmp_path / "plan.json", "products-as-convs", "p"))
    )


def test_sizes_that_onnx_forbids_do_not_count(optimize, tmp_path):
    """The runtime joins an empty cache to anything, even where their batches differ."""
    graph = """(float[batch,past,8] cache, float[batch,1,8] x) => (float[] y) {
        j = Concat<axis=1>(cache, x)  s = Shape<end=1>(x)  t = Concat<axis=0>(s, rest)
        i = Identity(j)  y = Reshape(i, t) }"""
    np.savez(tmp_path / "real.npz", cache=normal(2, 0, 8), x=normal(2, 1, 8))
    report = optimize(save(tmp_path / "m.onnx", graph, rest=np.array([-1, 4])), *STATIC, "--inputs", "real.npz")
    assert (report["warnings"], report["rejected"]) == ([], [])
