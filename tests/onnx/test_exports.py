"""What exporters put into a model beside its arithmetic: metadata, vendors' bodies, names of axes, int32 shapes."""

import json

import judge
import more_reported_models
import numpy as np
import onnx
import pytest
from onnx import helper
from reported_models import WIDTH, attend, block, by_head, dense, extent, fed, listed, noise, spelled_norm
from tiny import Graph, typed

CASES = {case.build.__name__: case for case in more_reported_models.case.cases}


@pytest.fixture
def optimize(equigraph, tmp_path):
    """The written model, which was checked, and which the judge accepts."""

    def call(model, *flags, feeds=None):
        onnx.save(model, tmp_path / "m.onnx")
        equigraph("optimize", "m.onnx", "out.onnx", "--target", "static", "--no-report", "--json", "r.json", *flags)
        report = json.loads((tmp_path / "r.json").read_text())
        assert (report["max_error"] is None, report["warnings"]) == (False, [])
        assert judge.fault(tmp_path / "m.onnx", tmp_path / "out.onnx", feeds, opt_in="--opset" in flags) == ""
        return onnx.load(tmp_path / "out.onnx")

    return call


def load_case(name, folder):
    CASES[name].write(folder)
    return onnx.load(folder / f"{name}.onnx"), [dict(np.load(folder / f"{name}.feed{n}.npz")) for n in range(2)]


def props(message):
    return {entry.key: entry.value for entry in message.metadata_props}


@pytest.mark.parametrize("flags", [[], ["--portable"], ["--portable", "--opset", 22]], ids=str)
def test_a_rewritten_node_keeps_the_metadata_of_the_one_that_it_replaces(optimize, tmp_path, flags):
    model, feeds = load_case("nodes_carry_their_module_names", tmp_path)
    helper.set_metadata_props(model.graph.output[0], {"kind": "user output"})
    graph = optimize(model, *flags, feeds=feeds).graph
    modules = [props(node)["namespace"] for node in graph.node]
    assert len(modules) < len(model.graph.node)
    assert set(modules) <= {props(node)["namespace"] for node in model.graph.node}
    assert modules[0] == "net/layers.0/Conv"
    activations = [props(node)["namespace"] for node in graph.node if node.op_type in ("Relu", "Tanh")]
    assert activations == ["net/layers.0/Relu", "net/layers.2/Tanh"]
    assert [props(port)["kind"] for port in (*graph.input, *graph.output)] == ["user input", "user output"]


def test_each_layer_of_a_rewritten_chain_keeps_its_own_metadata(optimize):
    g = Graph(0)
    x = g.op("Transpose", block(g, noise(g, "x", [1, 4, 8, 8], (1, 4, 8, 8), (1, 4, 8, 8)), 4, 8), perm=[0, 2, 3, 1])
    for before, after in [(8, 16), (16, 24), (24, 8)]:
        x = g.op("Relu", dense(g, x, before, after))
    model = g.model([typed(g.op("Transpose", x, perm=[0, 3, 1, 2]), np.float32, [1, 8, 8, 8])], 18, 10)
    for index, node in enumerate(model.graph.node):
        helper.set_metadata_props(node, {"index": str(index)})
    written = optimize(model).graph.node
    assert [node.op_type for node in written] == ["Conv", "Relu"] * 4
    kept = [node for node in model.graph.node if node.op_type in ("Conv", "MatMul", "Relu")]
    assert [props(node) for node in written] == [props(node) for node in kept]


@pytest.mark.parametrize("reads_a_hidden_input", [False, True])
def test_a_vendors_body_is_written_once_and_keeps_the_names_of_its_ports(optimize, tmp_path, reads_a_hidden_input):
    model, feeds = load_case("beam_search_over_a_decoder_body", tmp_path)
    before = helper.get_node_attr_value(model.graph.node[0], "decoder")
    if reads_a_hidden_input:  # Once the copy is cleaned away, what the body reads has the name of one of its inputs.
        before.node[-1].output[0] = "plain"
        before.node.extend(
            [
                helper.make_node("Cast", ["prompt"], ["numbers"], to=onnx.TensorProto.FLOAT),
                helper.make_node("ReduceMax", ["numbers"], ["largest"], keepdims=0),
                helper.make_node("Div", ["plain", "largest"], ["logits"]),
            ]
        )
        model.graph.node.insert(0, helper.make_node("Identity", ["input_ids"], ["prompt"]))
    (search,) = (node for node in optimize(model, feeds=feeds).graph.node if node.op_type == "BeamSearch")
    after = helper.get_node_attr_value(search, "decoder")
    assert (after.input, after.output) == (before.input, before.output)
    assert len(after.node) < len(before.node)


def test_shapes_fold_after_the_runtimes_integer_operators(optimize, tmp_path):
    model, feeds = load_case("integer_operators_before_a_flatten", tmp_path)
    assert len(optimize(model, feeds=feeds).graph.node) <= 11


@pytest.mark.parametrize("operator", ["QLinearConcat", "QGemm", "QLinearGlobalAveragePool"])
def test_the_shape_of_an_integer_operators_result_is_known(optimize, operator):
    g = Graph(0)
    step, ms = (g.const(np.float32(0.05)), g.const(np.uint8(128))), {"domain": "com.microsoft"}
    x = g.op("QuantizeLinear", g.input(*([3, 5] if operator == "QGemm" else [2, 3, 4, 5])), *step)
    if operator == "QLinearConcat":
        y = g.op(operator, *step, x, *step, x, *step, axis=-2, **ms)
    elif operator == "QGemm":
        y = g.op(operator, x, *step, g.rng.integers(0, 255, (7, 5), np.uint8), *step, None, *step, transB=1, **ms)
    else:
        y = g.op(operator, x, *step, *step, channels_last=1, **ms)
    model = g.model([typed(g.op("Shape", y), np.int64, [None])])
    assert "Shape" not in {node.op_type for node in optimize(model, feeds=g.feeds).graph.node}


def cross_attention(g):
    x, context = (g.declare(["batch", "sequence", WIDTH], name=name) for name in ("x", "context"))
    return lambda g: spelled_norm(g, attend(g, x, by_head(g, context), by_head(g, context), None), WIDTH)


@pytest.mark.parametrize("is_in_a_branch", [False, True])
def test_axes_of_one_name_may_differ_in_size(optimize, tmp_path, is_in_a_branch):
    g = Graph(0)
    layer, more = cross_attention(g), {}
    if is_in_a_branch:
        yes, no, more = g.subgraph(), g.subgraph(), {"flag": np.array(True)}
        branches = {"then_branch": yes.returning(layer(yes)), "else_branch": no.returning(no.op("Relu", "x"))}
        y = g.op("If", g.declare([], np.bool_, "flag"), **branches)
    else:
        y = layer(g)
    model = g.model([typed(y, np.float32, ["batch", "sequence", WIDTH])])
    feeds = [{"x": g.random(2, a, WIDTH), "context": g.random(2, b, WIDTH), **more} for a, b in [(3, 9), (9, 3)]]
    written = optimize(model, feeds=feeds[:1]).graph
    assert (written.input, written.output) == (model.graph.input, model.graph.output)
    for optimizer in (False, True):  # The original itself is refused on the second feed.
        session = judge.open_session(tmp_path / "out.onnx", optimizer)
        assert [session.run(None, feed)[0].shape for feed in feeds] == [feed["x"].shape for feed in feeds]


def test_axes_of_one_name_that_meet_keep_it_for_the_runtimes_fusions(optimize):
    g = Graph(0)
    x, y = (g.declare(["batch", "sequence", WIDTH], name=name) for name in "xy")
    z = spelled_norm(g, g.op("Add", dense(g, x, WIDTH, WIDTH), dense(g, y, WIDTH, WIDTH)), WIDTH)
    assert not optimize(g.model([typed(z, np.float32, ["batch", "sequence", WIDTH])])).graph.value_info


def test_positions_may_still_be_broadcast_once_the_runtime_sees_their_names(optimize):
    """The original hides the names of the tokens' axes behind a Reshape that changes nothing."""
    g = Graph(0)
    tokens, places = (g.declare(["batch", "sequence"], np.int64, name) for name in ("input_ids", "position_ids"))
    target = g.op("Concat", np.array([-1]), g.op("Shape", tokens, start=1), axis=0)
    words, positions = (g.op("Gather", g.random(128, WIDTH), x) for x in (g.op("Reshape", tokens, target), places))
    y = g.op("Exp", g.op("Sin", g.op("Cos", g.op("Add", words, positions))))
    feeds = [{"input_ids": np.ones((3, 5), np.int64), "position_ids": np.ones((n, 5), np.int64)} for n in (3, 1)]
    written = optimize(g.model([typed(y, np.float32, ["batch", "sequence", WIDTH])]), feeds=feeds).graph
    assert [each.name for each in written.value_info]
    assert "Concat" not in {node.op_type for node in written.node}


def shaped_by_arithmetic(dtype, target):
    g = Graph(0)
    x = noise(g, "x", ["batch", 6, 8], (2, 6, 8), (3, 6, 8))
    shape = g.cast(g.op("Shape", g.op("Relu", x)), dtype)
    entries = target(g, *(g.op("Gather", shape, axis) for axis in range(3)), dtype)
    sizes = g.op("Concat", *(g.op("Unsqueeze", entry, [0]) for entry in entries), axis=0)
    y = g.op("Tanh", g.op("Reshape", x, g.cast(sizes, np.int64)))
    return g.model([typed(y, np.float32, [None] * len(entries))]), g.feeds


TARGETS = {
    "product": lambda g, a, b, c, _: [g.op("Mul", a, b), c],
    "sum": lambda g, a, b, c, number: [g.op("Sub", g.op("Add", a, c), number(8)), g.op("Mul", b, c)],
    "quotient": lambda g, a, b, c, number: [g.op("Div", g.op("Mul", a, b), number(2)), g.op("Add", c, c)],
    "choice": lambda g, a, b, c, number: [g.op("Where", g.op("Equal", a, number(-1)), b, a), c, b],
}


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("target", TARGETS)
def test_shape_arithmetic_folds_in_either_width(optimize, target, dtype):
    model, feeds = shaped_by_arithmetic(dtype, TARGETS[target])
    assert {node.op_type for node in optimize(model, feeds=feeds).graph.node} == {"Reshape", "Tanh"}


def test_int32_arithmetic_that_wraps_around_is_left_alone(optimize):
    g = Graph(0)
    batch = g.cast(extent(g, noise(g, "x", ["batch", 4], (1, 4), (5, 4)), 0), np.int32)
    y = g.op("Div", g.op("Mul", batch, np.int32(1 << 30)), np.int32(1 << 30))
    y = g.op("Equal", y, batch)
    assert "Mul" in {node.op_type for node in optimize(g.model([typed(y, np.bool_, [])]), feeds=g.feeds).graph.node}


def tokens_of_an_image(g):
    x = noise(g, "x", ["batch", "tokens", 8], (1, 12, 8), (2, 16, 8))
    sides = fed(g, "sides", [2], [2, 6], [4, 4])
    halves = (g.op("Div", g.op("Gather", sides, axis), 2) for axis in range(2))
    return g.op("Reshape", x, listed(g, extent(g, x, 0), next(halves), 2, next(halves), 2, 8), allowzero=1), 6


def pieces_of_a_sequence(g):
    x, sizes = noise(g, "x", ["batch", "frames", 8], (1, 7, 8), (2, 9, 8)), fed(g, "sizes", [3], [1, 2, 4], [3, 3, 3])
    parts = g.multi("Split", 3, x, sizes, axis=1)
    return g.op("Sum", *(g.op("Gather", part, 0, axis=1) for part in parts)), 2


def packed_rows(g):
    x, offsets = noise(g, "x", ["rows", 8], (6, 8), (10, 8)), fed(g, "offsets", ["bounds"], [0, 6], [0, 4, 10])
    count = g.op("Sub", g.op("Gather", offsets, -1), g.op("Gather", offsets, 0))
    return g.op("Reshape", x, listed(g, g.op("Div", count, 2), 2, 8), allowzero=1), 3


@pytest.mark.parametrize("build", [tokens_of_an_image, pieces_of_a_sequence, packed_rows])
def test_inputs_that_constrain_each_other_are_found(optimize, build):
    y, rank = build(g := Graph(0))
    y = g.op("Tanh", g.op("Identity", y))
    written = optimize(g.model([typed(y, np.float32, [None] * rank)]), "--require-check", feeds=g.feeds)
    assert "Identity" not in {node.op_type for node in written.graph.node}
