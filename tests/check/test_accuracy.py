"""The check is neither blind nor crying wolf, and a failure takes out its culprit alone."""

from collections import Counter

import judge
import more_reported_models
import numpy as np
import onnx
import pytest
import reported_models
from conftest import STATIC
from onnx import numpy_helper, parser

REPORTED = {case.build.__name__: case for file in (reported_models, more_reported_models) for case in file.case.cases}


def save(path, graph, opset=17, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


@pytest.mark.parametrize("fills", [[-1e9], [-1e4], [1e9], [-1e9, -2e9], [np.finfo(np.float32).min, -1e4]])
def test_masked_logits_do_not_set_the_tolerance(equigraph, tmp_path, fills):
    mask = np.array([*fills, *[0] * (8 - len(fills))], np.float32)
    graph = "(float[2,8] x) => (float[2,8] y) { p = MatMul(x, w)  y = Add(p, mask) }"
    for name, seed in ("a", 0), ("b", 1):
        save(tmp_path / name, graph, w=normal(8, 8, seed=seed, scale=0.1), mask=mask)
    equigraph("compare", "a", "b", code=1)
    equigraph("compare", "a", "a")


def test_large_values_with_no_gap_below_them_do_set_it(equigraph, tmp_path):
    for name, error in ("a", 0), ("b", 5):
        values = np.array([1e6, 1e5, 1e4, 1e3, 1 + error], np.float32)
        save(tmp_path / name, "(float[1] x) => (float[5] y) { y = Identity(values) }", values=values)
    equigraph("compare", "a", "b")


def test_tiny_outputs_are_compared_at_their_own_scale(equigraph, tmp_path):
    for name, seed, factor in ("a", 0, 1), ("b", 1, 1), ("c", 0, 1 + 1e-6):
        weight = normal(8, 8, seed=seed, scale=1e-8 * factor)
        save(tmp_path / name, "(float[2,8] x) => (float[2,8] y) { y = MatMul(x, w) }", w=weight)
    equigraph("compare", "a", "b", code=1)
    equigraph("compare", "a", "c")


def test_an_output_that_is_only_rounding_noise_may_change_by_as_much(equigraph, tmp_path):
    graph = "(float[256] x) => (float[256] y) {{ a = Mul(x, {0})  b = Div(a, {0})  d = Sub(b, x)  y = Mul(d, tenth) }}"
    numbers = {"three": np.float32(3), "seven": np.float32(7), "tenth": np.float32(0.1)}
    for name in "three", "seven":
        save(tmp_path / name, graph.format(name), **numbers)
    equigraph("compare", "three", "seven")


def test_a_saturated_output_is_judged_before_its_sigmoid(optimize, tmp_path):
    graph = """(float[1,8,32,32] x) => (float[1,8,32,32] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)  s = Mul(c, scale)  a = Add(s, shift)  y = Sigmoid(a) }"""
    weights = {"w": normal(8, 8, 3, 3, scale=0.1), "scale": normal(8, 1, 1, scale=0.3), "shift": np.float32([-14])}
    report = optimize(save(tmp_path / "m.onnx", graph, **weights))
    assert operators(tmp_path / "out.onnx") == {"Conv": 1, "Sigmoid": 1}
    assert any("before its sigmoid" in note for note in report["notes"])


def test_near_ties_are_judged_at_the_values_that_are_compared(optimize, tmp_path):
    """Thousands of scores lie within a few units in the last place of each other, so any rounding reorders them."""
    graph = """(float[1,4,32,32] x) => (float[1,500] best, int64[1,500] places) {
        c = Conv(x, w, b)  n = BatchNormalization(c, s, b, m, s)  flat = Flatten(n)  best, places = TopK(flat, k) }"""
    weights = {"w": normal(4, 4, 1, 1, scale=1e-5), "s": np.full(4, 0.7, np.float32), "k": np.array([500])}
    weights |= {"b": np.full(4, 3.3, np.float32), "m": np.full(4, 1.1, np.float32)}
    report = optimize(save(tmp_path / "m.onnx", graph, **weights))
    assert "BatchNormalization" not in operators(tmp_path / "out.onnx")
    assert any("near ties in TopK" in note for note in report["notes"])
    assert report["warnings"] == []


def test_a_failing_clean_up_is_taken_out_alone_and_a_plan_remembers_that(equigraph, optimize, tmp_path):
    """The sine of a large number turns the last bit of the convolution into an error of any size."""
    graph = """(float[1,4,8,8] x) => (float[1,4,8,8] y) {
        i = Identity(x)  c = Conv(i, w)  n = BatchNormalization(c, s, b, b, s)  r = Relu(n)  big = Mul(r, k)
        t = Transpose<perm=[0,1,3,2]>(big)  u = Transpose<perm=[0,1,3,2]>(t)  y = Sin(u) }"""
    weights = {"w": normal(4, 4, 1, 1), "s": np.abs(normal(4)) + 1, "b": normal(4), "k": np.float32(1e6)}
    model = save(tmp_path / "m.onnx", graph, **weights)
    report = optimize(model, *STATIC, "--save-plan", "plan.json")
    assert {"rule": "fold-batch-norm", "reason": "precision", "sites": 1} in report["rejected"]
    assert not {"Identity", "Transpose"} & operators(tmp_path / "out.onnx").keys()
    assert judge.fault(model, tmp_path / "out.onnx") == ""
    assert "failed" not in equigraph("optimize", model, "again.onnx", *STATIC, "--plan", "plan.json").stderr
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "out.onnx").read_bytes()


def test_what_a_quantizer_reads_keeps_every_bit_unless_a_tolerance_is_given(optimize, tmp_path):
    """So few values are quantized that drawn inputs would hardly ever show one taking another step."""
    graph = """(float[1,4,4,4] x) => (float[1,4,4,4] y) {
        i = Identity(x)  c = Conv(i, w)  n = BatchNormalization(c, s, b, b, s)  t = Tanh(n)  e = Exp(t)
        q = QuantizeLinear(e, step)  y = DequantizeLinear(q, step) }"""
    weights = {"w": normal(4, 4, 1, 1), "s": np.abs(normal(4)) + 1, "b": normal(4), "step": np.float32(0.03)}
    model = save(tmp_path / "m.onnx", graph, **weights)
    optimize(model)
    assert {"BatchNormalization", "Identity"} & operators(tmp_path / "out.onnx").keys() == {"BatchNormalization"}
    optimize(model, *STATIC, "--atol", 0.04)
    assert "BatchNormalization" not in operators(tmp_path / "out.onnx")


def test_the_runtimes_integer_kernels_are_not_called_its_fault(optimize, tmp_path):
    REPORTED["quantized_residual_block"].write(tmp_path)
    report = optimize(tmp_path / "quantized_residual_block.onnx")
    assert (report["warnings"], report["max_error"]) == ([], 0)


def test_random_operators_draw_the_same_noise_in_the_check_and_stay_random(optimize, tmp_path):
    graph = "(float[4,8] x) => (float[4,8] y) { i = Identity(x)  n = RandomNormalLike(i)  y = Add(i, n) }"
    report = optimize(save(tmp_path / "m.onnx", graph))
    assert (report["max_error"], report["warnings"]) == (0, [])
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert [(node.op_type, len(node.attribute)) for node in nodes] == [("RandomNormalLike", 0), ("Add", 0)]


@pytest.mark.parametrize("target", ["static", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_model_is_checked_and_keeps_its_meaning(optimize, tmp_path, name, target):
    REPORTED[name].write(tmp_path)
    report = optimize(tmp_path / f"{name}.onnx", "--target", target, "--time-budget", 5, *STATIC[2:])
    assert report["max_error"] is not None
    assert (report["speedup"] is None) == (target == "static")
    if name != "best_anchors_nearly_tie":  # The judge takes another order of near ties for a fault.
        assert judge.fault(tmp_path / f"{name}.onnx", tmp_path / "out.onnx") == ""
