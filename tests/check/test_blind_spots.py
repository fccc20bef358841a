"""A check that sees only NaNs or empty tensors does not pass. Bodies and functions are checked like the main graph."""

import json

import judge
import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from test_accuracy import STATIC, normal, save

# Each is blind on plain noise.
CLEARED = {
    "log": "a = Add(x, one)  l = Log(a)  y = MatMul(l, w)",
    "arcsine": "a = Asin(x)  y = MatMul(a, w)",
    "hidden": "l = Log(x)  p = MatMul(l, w)  c = Greater(p, one)  y = Cast<to=1>(c)",
    "detector": "p = MatMul(x, w)  f = Reshape(p, list)  c = Greater(f, high)  y = Compress(f, c)",
    "empty on the way": "p = MatMul(x, w)  f = Reshape(p, list)  c = Greater(f, high)  k = Compress(f, c)  "
    "y = ReduceSum(k)",
    "infinite on the way": "r = Relu(x)  l = Log(r)  p = MatMul(l, w)  a = ArgMax<axis=1>(p)  y = Cast<to=1>(a)",
}
# Each is blind on every input.
UNCLEARED = {
    "root": "e = Exp(x)  a = Add(e, one)  n = Neg(a)  r = Sqrt(n)  y = MatMul(r, w)",
    "hidden": "p = MatMul(x, w)  l = Log(p)  q = MatMul(l, w)  c = Greater(q, one)  y = Cast<to=1>(c)",
}
FINDS_NOTHING = """i = Identity(x)  p = MatMul(i, w)  t = Tanh(p)  f = Reshape(t, list)  c = Greater(f, high)
    y = Compress(f, c)"""


def model(path, body, seed=0):
    numbers = {"one": np.float32(1), "high": np.float32(6), "list": np.array([-1])}
    weights = {name: value for name, value in numbers.items() if name in body}
    return save(
        path, f"(float[4,64] x) => (float[] y) {{ {body} }}", w=normal(64, 64, seed=seed, scale=0.12), **weights
    )


@pytest.mark.parametrize("name", CLEARED)
def test_compare_finds_inputs_on_which_the_outputs_say_something(equigraph, tmp_path, name):
    for seed in 0, 1:
        model(tmp_path / f"{seed}.onnx", CLEARED[name], seed)
    assert equigraph("compare", "0.onnx", "1.onnx", code=1).stdout.startswith("They differ")
    equigraph("compare", "0.onnx", "0.onnx")


@pytest.mark.parametrize("name", CLEARED)
def test_optimize_finds_them_too(optimize, tmp_path, name):
    report = optimize(model(tmp_path / "m.onnx", CLEARED[name]), *STATIC, "--require-check")
    assert any("the check also ran on" in note for note in report["notes"])


@pytest.mark.parametrize("name", UNCLEARED)
def test_what_no_input_shows_is_not_checked(equigraph, optimize, tmp_path, name):
    model(tmp_path / "m.onnx", UNCLEARED[name])
    assert equigraph("compare", "m.onnx", "m.onnx", code=1).stdout.startswith("Not checked")
    report = optimize("m.onnx")
    assert [report["max_error"], report["workloads"][0]["max_error"]] == [None, None]
    assert (
        "is NaN or infinite on all the inputs"
        in equigraph("optimize", "m.onnx", *STATIC, "--require-check", code=1).stderr
    )


def test_a_detector_that_never_finds_anything_is_judged_by_its_scores(equigraph, optimize, tmp_path):
    for seed in 0, 1:
        model(tmp_path / f"{seed}.onnx", FINDS_NOTHING, seed)
    equigraph("compare", "0.onnx", "1.onnx", code=1)
    report = optimize("0.onnx", *STATIC, "--require-check")
    assert any("those before them were compared" in note for note in report["notes"])
    equigraph("compare", "0.onnx", "out.onnx")


def test_one_input_at_a_time_gets_other_values(equigraph, tmp_path):
    graph = """(float[4,64] high, float[4,64] low) => (float[] y) {
        d = Sub(high, low)  r = Sqrt(d)  y = MatMul(r, w) }"""
    save(tmp_path / "gap.onnx", graph, w=normal(64, 64))
    graph = """(float[4,64] x, float[4,1] sigma) => (float[] y) {
        l = Log(sigma)  s = ReduceSum(l)  a = Add(x, s)  y = MatMul(a, w) }"""
    save(tmp_path / "small.onnx", graph, w=normal(64, 64))
    for name in "gap.onnx", "small.onnx":
        equigraph("compare", name, name)


def test_what_follows_the_values_that_are_compared_must_be_alike(equigraph, tmp_path):
    for name, last in ("a", "Neg"), ("b", "Abs"):
        model(tmp_path / name, FINDS_NOTHING.replace("y =", "k =") + f"  y = {last}(k)")
    assert equigraph("compare", "a", "b", code=1).stdout.startswith("Not checked")


def test_a_quantizer_in_a_branch_that_no_workload_takes_keeps_its_bits(optimize, tmp_path):
    graph = """(float[1,4,32,32] x) => (float[] y) { m = ReduceMax<keepdims=0>(x)  rare = Greater(m, far)
        y = If(rare) <else_branch = b () => (float[] q) { q = Neg(x) }, then_branch = a () => (float[] r) {
            c = Conv(x, w)  n = BatchNormalization(c, s, b, b, s)  e = Tanh(n)  k = QuantizeLinear(e, step)
            r = DequantizeLinear(k, step) }> }"""
    weights = {"w": normal(4, 4, 1, 1), "s": np.abs(normal(4)) + 1, "b": normal(4), "step": np.float32(0.3)}
    optimize(save(tmp_path / "m.onnx", graph, far=np.float32(1e4), **weights))
    assert "BatchNormalization" in operators_anywhere(tmp_path / "out.onnx")


def scoped(path, scope, body, dtype, **weights):
    """A model that computes `r` from `v` in a scope."""
    other = f"q = Cast<to={onnx.TensorProto.DataType.Value(dtype.upper())}>(v)"
    nodes = {
        "graph": f"v = Identity(x)  {body}  y = Identity(r)",
        "If": f"v = Identity(x)  y = If(flag) <then_branch = a () => ({dtype}[] r) {{ {body} }}, "
        f"else_branch = b () => ({dtype}[] q) {{ {other} }}>",
        "Loop": "v = Identity(x)  two = Constant<value_int=2>()  y = Loop(two, flag) <body = a (int64 at, bool go) => "
        f"(bool on, {dtype}[] r) {{ on = Identity(go)  {body} }}>",
        "Scan": "zero = Constant<value_ints=[0]>()  rows = Unsqueeze(x, zero)  "
        f"y = Scan(rows) <num_scan_inputs = 1, body = a (float[1,4,32,32] v) => ({dtype}[] r) {{ {body} }}>",
        "function": "y = local.F(x)",
    }[scope]
    text = '<ir_version: 8, opset_import: ["": 17, "local": 1]> '
    text += f"g (float[1,4,32,32] x, bool flag) => ({dtype}[] y) {{ {nodes} }}"
    if scope == "function":
        text += f'<domain: "local", opset_import: ["": 17]> F (v) => (r) {{ {body} }}'
    proto = parser.parse_model(text)
    for name, value in weights.items():
        tensor = numpy_helper.from_array(np.asarray(value), name)
        if scope == "function":
            proto.functions[0].node.insert(0, onnx.helper.make_node("Constant", [], [name], value=tensor))
        else:
            proto.graph.initializer.append(tensor)
    onnx.save(proto, path)
    return path


def operators_anywhere(path):
    def walk(nodes):
        for node in nodes:
            yield node.op_type
            for attribute in node.attribute:
                yield from walk(attribute.g.node)

    proto = onnx.load(path)
    return {*walk(proto.graph.node), *(name for function in proto.functions for name in walk(function.node))}


SCOPES = pytest.mark.parametrize("scope", ["graph", "If", "Loop", "Scan", "function"])


@SCOPES
def test_what_a_quantizer_reads_keeps_every_bit_in_every_scope(optimize, tmp_path, scope):
    """So few values lie near a step that the outputs would hardly ever show the change."""
    body = """t = Transpose<perm=[0,1,3,2]>(v)  u = Transpose<perm=[0,1,3,2]>(t)  c = Conv(u, w)
        n = BatchNormalization(c, s, b, b, s)  e = Tanh(n)  k = QuantizeLinear(e, step)
        r = DequantizeLinear(k, step)"""
    weights = {"w": normal(4, 4, 1, 1), "s": np.abs(normal(4)) + 1, "b": normal(4), "step": np.float32(0.3)}
    original = scoped(tmp_path / "m.onnx", scope, body, "float", **weights)
    optimize(original, *STATIC, "--require-check")
    assert {"BatchNormalization", "Transpose"} & operators_anywhere(tmp_path / "out.onnx") == {"BatchNormalization"}
    optimize(original, *STATIC, "--atol", 0.4)
    assert "BatchNormalization" not in operators_anywhere(tmp_path / "out.onnx")


@SCOPES
def test_near_ties_are_judged_at_their_values_in_every_scope(optimize, tmp_path, scope):
    body = "c = Conv(v, w, b)  n = BatchNormalization(c, s, b, m, s)  flat = Flatten(n)  best, r = TopK(flat, k)"
    weights = {"w": normal(4, 4, 1, 1, scale=1e-5), "s": np.full(4, 0.7, np.float32), "k": np.array([500])}
    weights |= {"b": np.full(4, 3.3, np.float32), "m": np.full(4, 1.1, np.float32)}
    report = optimize(scoped(tmp_path / "m.onnx", scope, body, "int64", **weights))
    assert "BatchNormalization" not in operators_anywhere(tmp_path / "out.onnx")
    assert any("near ties in TopK" in note for note in report["notes"])
    assert report["warnings"] == []


@SCOPES
def test_random_operators_are_seeded_in_every_scope(optimize, tmp_path, scope):
    body = "i = Identity(v)  n = RandomNormalLike(i)  r = Add(n, w)"
    report = optimize(scoped(tmp_path / "m.onnx", scope, body, "float", w=normal(32)))
    assert (report["max_error"], report["warnings"]) == (0, [])


def test_a_result_must_load_where_the_original_only_loads(equigraph, tmp_path):
    """The runtime has no Erf for doubles, and the Reshape fails on every input."""
    (tmp_path / "own.rules").write_text("rule twice-erf [cleanup]:\n  Tanh(x) => Add(Tanh(x), Sub(Erf(x), Erf(x)))\n")
    graph = "(double[4] x, int64[1] n) => (double[?] y) { t = Tanh(x)  k = Add(n, five)  y = Reshape(t, k) }"
    save(tmp_path / "m.onnx", graph, five=np.array([5]))
    equigraph("optimize", "m.onnx", "-o", "out.onnx", *STATIC, "--rules", "own.rules")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["max_error"] is None
    assert "twice-erf" in [each["rule"] for each in report["rejected"]]
    judge.open_session(tmp_path / "out.onnx", optimize=True)


@pytest.mark.parametrize(("bound", "verdict"), [(6.0, "They differ"), (1e30, "Not checked")])
def test_an_empty_result_of_a_branch_on_data_proves_nothing(equigraph, tmp_path, bound, verdict):
    graph = """(float[4,64] x) => (float[] full, float[] y) {
        full = Relu(x)  top = ReduceMax<keepdims=0>(x)  found = Greater(top, bound)
        y = If(found) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                       else_branch = b () => (float[] q) { q = Identity(nothing) }> }"""
    for seed in 0, 1:
        weights = {"w": normal(64, 64, seed=seed), "bound": np.float32(bound), "nothing": normal(0, 64)}
        save(tmp_path / f"{seed}.onnx", graph, **weights)
    assert equigraph("compare", "0.onnx", "1.onnx", code=1).stdout.startswith(verdict)
