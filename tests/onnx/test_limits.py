"""Models at and past the stated limits, and tensors that are stored in unusual places."""

import judge
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from tiny import Graph, typed

QUICK = ("--target", "static", "--portable", "--no-report")


def field(number, payload):
    """A length-delimited protobuf field. Protobuf itself does not nest messages past its own limit."""
    head, size = bytes([number << 3 | 2]), len(payload)
    while size > 127:
        head, size = head + bytes([size & 127 | 128]), size >> 7
    return head + bytes([size]) + payload


def nested_loops(depth):
    """The state grows at every level, so that each body is read twice."""
    g = Graph()
    scopes = [g, *(g.loop_body() for _ in range(depth))]
    states = [g.input(1), *(body.declare(["n"]) for body in scopes[1:])]
    y = scopes[-1].op("Identity", states[-1])
    for level in reversed(range(depth)):
        body = scopes[level + 1]
        y = body.op("Concat", y, [1.0], axis=0)
        y = scopes[level].op("Loop", 1, True, states[level], body=body.looping(y))
    return g.model([typed(y, np.float32, [None])])


def test_too_many_nodes_are_refused(equigraph, tmp_path):
    (tmp_path / "m.onnx").write_bytes(field(7, field(1, field(4, b"Relu")) * 1_000_001))
    assert "over 1000000 nodes" in equigraph("optimize", "m.onnx", code=2).stderr


@pytest.mark.parametrize("depth", [17, 5000])
def test_deeper_nesting_is_refused(equigraph, tmp_path, depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(field(7, graph))
    assert "over 16 deep" in equigraph("optimize", "m.onnx", code=2).stderr


def test_deep_nesting_is_cleaned(equigraph, tmp_path):
    onnx.save(nested_loops(12), tmp_path / "m.onnx")
    assert "simplify-subgraph" in equigraph("optimize", "m.onnx", "out", "--target", "static").stdout


def test_functions_that_call_each_other_for_ever_are_refused(equigraph, tmp_path):
    header = 'opset_import: ["": 17, "local": 1]>'
    functions = (f'<domain: "local", {header} {a} (x) => (y) {{ y = local.{b}(x) }}' for a, b in ["FG", "GF"])
    text = f"<ir_version: 8, {header} g (float[1] x) => (float[1] y) {{ y = local.F(x) }} {' '.join(functions)}"
    onnx.save(parser.parse_model(text), tmp_path / "m.onnx")
    assert "cycle of function calls" in equigraph("optimize", "m.onnx", *QUICK, code=2).stderr


@pytest.mark.parametrize(
    "graph",
    [
        "() => (float[?,?] y) <int64[1] i = {0}, float[0] d = {}, float[2] v = {2,5}> { y = OneHot(i, d, v) }",
        "(float[3,1] x, int64[2147483648] s) => (float[?,?] y) { y = Expand(x, s) }",
    ],
)
def test_operands_that_onnxs_inference_cannot_take_are_kept_from_it(equigraph, tmp_path, graph):
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), tmp_path / "m.onnx")
    equigraph("render", "m.onnx", "-o", "m.txt")
    assert graph.split("y = ")[1].split("(")[0] in (tmp_path / "m.txt").read_text()


def test_long_chains_of_nodes_and_of_constants_do_not_recurse(equigraph, tmp_path):
    g = Graph()
    x, w = g.input(2), g.weight(2)
    for _ in range(10_000):
        x, w = g.op("Identity", x), g.op("Neg", w)
    onnx.save(g.model([typed(g.op("Add", x, w), np.float32, [2])]), tmp_path / "m.onnx")
    assert "20001 nodes became 1" in equigraph("optimize", "m.onnx", *QUICK).stderr


def rolls(g):
    """As torch.roll is exported: the extent is cut in two and summed again each time."""
    x = g.declare([1, "n"])
    for _ in range(40):
        x = g.op("Concat", g.op("Slice", x, [-3], [2**62], [1]), g.op("Slice", x, [0], [-3], [1]), axis=1)
    return [typed(x, np.float32, [1, "n"])]


def siblings(g):
    x = g.input(2, 4)
    return [
        typed(g.op("Concat", *(g.op("MatMul", x, g.weight(4, 2)) for _ in range(3000)), axis=1), np.float32, [2, 6000])
    ]


def unrolled_steps(g):
    h, w = g.input(2, 4), g.weight(4, 4)
    for _ in range(2000):
        h = g.op("Tanh", g.op("MatMul", h, w))
    return [typed(h, np.float32, [2, 4])]


@pytest.mark.parametrize("build", [rolls, siblings, unrolled_steps])
def test_repeats_do_not_blow_up(equigraph, tmp_path, build):
    g = Graph()
    onnx.save(g.model(build(g)), tmp_path / "m.onnx")
    equigraph("optimize", "m.onnx", "out.onnx", "--target", "static", "--no-report", "--time-budget", 5)
    assert judge.fault(tmp_path / "m.onnx", tmp_path / "out.onnx") == ""


def test_equal_constant_expressions_with_shared_operands_are_compared_once(equigraph, tmp_path):
    g = Graph()
    x, sums = g.input(2), []
    for _ in range(2):
        w = g.const([0.5, 0.25])
        for _ in range(100):
            w = g.op("Max", w, w)
        sums.append(g.op("Pow", x, w))
    onnx.save(g.model([typed(g.op("Sub", *sums), np.float32, [2])]), tmp_path / "m.onnx")
    assert "203 nodes became 2" in equigraph("optimize", "m.onnx", *QUICK).stderr


@pytest.mark.parametrize("seed", [[1], [1.0]])
def test_a_constant_that_doubles_for_ever_is_not_computed(equigraph, tmp_path, seed):
    g = Graph()
    x, w = g.input(1), g.const(seed)
    for _ in range(250):
        w = g.op("Concat", w, w, axis=0)
    y = g.op("Unknown", x, w, domain="custom")  # So that the runtime does not try either.
    onnx.save(g.model([typed(y, np.float32, [1])]), tmp_path / "m.onnx")
    equigraph("optimize", "m.onnx", "out", *QUICK)
    assert (tmp_path / "out").stat().st_size < 1.5 * (tmp_path / "m.onnx").stat().st_size + 2**20


def test_external_data_is_carried_from_functions_attributes_and_sparse_weights(equigraph, tmp_path):
    g = Graph()
    tensors = [numpy_helper.from_array(g.random(400), f"t{number}") for number in range(4)]
    places = numpy_helper.from_array(np.arange(400))

    def model():
        nodes = [helper.make_node("Constant", [], ["k"], value=tensors[0]), helper.make_node("Mul", ["x", "k"], ["y"])]
        g.functions = [helper.make_function("local", "Scale", ["x"], ["y"], nodes, [helper.make_opsetid("", 17)])]
        g.nodes, g.inputs = [], []
        sparse = [helper.make_sparse_tensor(values, places, [400]) for values in tensors[2:]]
        terms = [g.op("Constant", value=tensors[1]), g.op("Constant", sparse_value=sparse[0]), "t3"]
        y = g.op("Sum", g.op("Scale", g.input(400, name="x"), domain="local"), *terms, out="y")
        built = g.model([typed(y, np.float32, [400])])
        built.graph.sparse_initializer.append(sparse[1])
        return built.SerializeToString()

    (tmp_path / "inline.onnx").write_bytes(model())
    (tmp_path / "source").mkdir()
    for number, tensor in enumerate([*tensors, places]):
        (tmp_path / f"source/{number}.bin").write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, f"{number}.bin")
        tensor.ClearField("raw_data")
    (tmp_path / "source/m.onnx").write_bytes(model())
    equigraph("optimize", "source/m.onnx", "out.onnx", *QUICK)
    assert judge.fault(tmp_path / "inline.onnx", tmp_path / "out.onnx") == ""
