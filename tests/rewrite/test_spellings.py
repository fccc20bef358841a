"""Models in unusual spellings come out in the forms that the rules and the runtime know, with the same answers."""

import json

import judge
import more_reported_models
import numpy as np
import onnx
import pytest
from onnx import parser

HEADER = 'opset_import: ["": 17, "local": 1]>'


def operators(nodes):
    bodies = [attribute.g.node for node in nodes for attribute in node.attribute]
    return {node.op_type for node in nodes}.union(*map(operators, bodies))


def optimized(equigraph, model, target):
    equigraph("optimize", model, "out.onnx", "--target", target, "--threads", 1, "--time-budget", 5)
    return onnx.load(model.parent / "out.onnx")


def write_case(name, folder):
    next(case for case in more_reported_models.case.cases if case.build.__name__ == name).write(folder)
    return folder / f"{name}.onnx"


@pytest.mark.parametrize(
    ("name", "target", "gone", "made"),
    [
        ("attention_written_as_einsums", "static", "Einsum", "MatMul"),
        ("recurrent_cell_in_a_loop", "cpu", "Loop", "GRU"),
    ],
)
def test_a_spelling_is_replaced(equigraph, tmp_path, name, target, gone, made):
    model = write_case(name, tmp_path)
    assert operators(optimized(equigraph, model, target).graph.node) & {gone, made} == {made}
    assert judge.fault(model, tmp_path / "out.onnx") == ""


def test_a_recurrent_layer_takes_empty_and_broadcast_inputs_as_its_loop_did(equigraph, tmp_path):
    text = f"""<ir_version: 8, {HEADER} g (float[t,n,1] x, float[n,2] first) => (float[n,2] last)
      <float[1,4] w = {{0.5, -1, 1, 0}}, float[2,4] r = {{2, 0.25, 0, 1, -1, 0.5, 1, 2}}, float[1,2] u = {{1.5, -1}},
       float[2,2] v = {{1, -0.5, 0.25, 2}}, float one = {{1}}> {{
      length = Shape<end=1>(x)
      last = Loop(length, , first) <body = cell (int64 i, bool on, float[?,2] h) => (bool more, float[?,2] new) {{
        more = Identity(on)  row = Gather(x, i)  a = MatMul(row, w)  b = MatMul(h, r)  s = Add(a, b)
        sz, sr = Split<axis=1>(s)  z = Sigmoid(sz)  reset = Sigmoid(sr)  part = Mul(reset, h)
        c = MatMul(row, u)  d = MatMul(part, v)  e = Add(c, d)  fresh = Tanh(e)
        rest = Sub(one, z)  kept = Mul(z, h)  taken = Mul(rest, fresh)  new = Add(kept, taken) }}> }}"""
    onnx.save(parser.parse_model(text), tmp_path / "m.onnx")
    assert "GRU" in operators(optimized(equigraph, tmp_path / "m.onnx", "cpu").graph.node)
    for steps, rows in [(0, 2), (3, 0), (3, 2), (3, 1)]:
        feed = {"x": np.full((steps, rows, 1), 0.5, np.float32), "first": np.full((rows and 2, 2), 0.25, np.float32)}
        want, got = (judge.open_session(tmp_path / name, True).run(None, feed)[0] for name in ("m.onnx", "out.onnx"))
        np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)


def test_a_step_at_a_product_that_has_left_its_loop_is_needless(equigraph, tmp_path):
    text = f"""<ir_version: 8, {HEADER} g (float[3,1,2] x, float[1,2] first) => (float[1,2] last)
      <float[2,2] w = {{0.5, -1, 1, 2}}> {{
      last = Scan(first, x) <num_scan_inputs = 1, body = cell (float[1,2] h, float[1,2] row) => (float[1,2] new) {{
        a = MatMul(row, w)  s = Add(a, h)  new = Sin(s) }}> }}"""
    onnx.save(parser.parse_model(text), tmp_path / "m.onnx")
    step = {"rule": "transpose-products", "anchor": "a", "scope": [{"at": "last", "attribute": "body"}]}
    (tmp_path / "plan.json").write_text(json.dumps({"format_version": 2, "steps": [step]}))
    assert "made 1 needless" in equigraph("optimize", "m.onnx", "--target", "static", "--plan", "plan.json").stdout


@pytest.mark.parametrize(("inner", "is_inlined"), [("MatMul", True), ("Add", False)])
def test_functions_are_inlined_where_they_hold_a_layer(equigraph, tmp_path, inner, is_inlined):
    text = f"""<ir_version: 8, {HEADER} g (float[2,2] x) => (float[2,2] y)
      <float[2,2] w = {{1, 2, 3, 4}}, float half = {{0.5}}> {{ a = local.F(x, w)  y = Mul(a, half) }}
      <domain: "local", {HEADER} F (x, w) => (y) {{ y = {inner}(x, w) }}"""
    onnx.save(parser.parse_model(text), tmp_path / "m.onnx")
    written = optimized(equigraph, tmp_path / "m.onnx", "static")
    assert operators(written.graph.node) == ({"MatMul"} if is_inlined else {"F", "Mul"})
    assert len(written.functions) == (0 if is_inlined else 1)


def test_softplus_through_exp_keeps_the_digits_of_small_and_large_results(equigraph, tmp_path):
    text = f"<ir_version: 8, {HEADER} g (float[65536] x) => (float[65536] y) {{ y = Softplus(x) }}"
    onnx.save(parser.parse_model(text), tmp_path / "m.onnx")
    equigraph("optimize", "m.onnx", "out.onnx", "--threads", 1, "--time-budget", 10, "--no-report")
    if "Softplus" in operators(onnx.load(tmp_path / "out.onnx").graph.node):
        pytest.skip("this runtime's own Softplus is the quicker one")
    x = np.linspace(-80, 200, 65536, dtype=np.float32)
    got = judge.open_session(tmp_path / "out.onnx", True).run(None, {"x": x})[0]
    np.testing.assert_allclose(got, np.logaddexp(0, x.astype(np.float64)), rtol=2e-6)
