"""The graph builder, and TASO's graphs built with it."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import taso_graphs
from equigraph.builder import Graph

X = np.linspace(0.3, 4.9, 24, dtype=np.float32).reshape(1, 2, 3, 4)
Y = X[..., ::-1] - 0.4
ONES = np.ones((2, 1, 1, 1))

CASES = {
    "arithmetic": (lambda g, x, y: g.div(g.mul(g.add(x, y), g.sub(x, y)), x), (X + Y) * (X - Y) / X),
    "functions": (lambda g, x, y: g.tanh(g.sqrt(g.exp(g.log(x)))), np.tanh(np.sqrt(X))),
    "rounding": (
        lambda g, x, y: g.max(g.round(x), g.min(g.ceil(y), x)),
        np.maximum(X.round(), np.minimum(np.ceil(Y), X)),
    ),
    "comparisons": (lambda g, x, y: g.equal(g.less(x, y), g.logical_not(g.greater(x, y))), X != Y),
    "leaky": (lambda g, x, y: g.leakyrelu(g.dropout(y), 0.5), np.where(Y < 0, Y / 2, Y)),
    "prelu": (lambda g, x, y: g.prelu(y, x), np.where(Y < 0, X * Y, Y)),
    "cast": (lambda g, x, y: g.cast(x, np.int32), X.astype(np.int32)),
    "sizes": (lambda g, x, y: g.mul(g.shape(x), g.size(x)), np.array(X.shape) * 24),
    "sum": (lambda g, x, y: g.reduce_sum(x, (1, 3), keepdims=False), X.sum((1, 3))),
    "mean": (lambda g, x, y: g.reduce_mean(x, (2,)), X.mean(2, keepdims=True)),
    "extremes": (
        lambda g, x, y: g.reduce_prod(g.reduce_min(g.reduce_max(x, (3,)), (2,)), (1,), False),
        X.max(3, keepdims=True).min(2, keepdims=True).prod(1),
    ),
    "positions": (
        lambda g, x, y: g.add(g.reduce_argmax(x, (3,), False), g.reduce_argmin(y, (3,), False)),
        X.argmax(3) + Y.argmin(3),
    ),
    "layout": (
        lambda g, x, y: g.unsqueeze(g.reshape(g.transpose(g.squeeze(x, (0,)), (2, 0, 1)), (4, -1)), (1,)),
        X[0].transpose(2, 0, 1).reshape(4, 1, 6),
    ),
    "parts": (lambda g, x, y: g.concat(3, g.split(g.split(x, 1, 2)[1], 3, [1, 3])[::-1]), np.roll(X[:, 1:], -1, 3)),
    "slice": (lambda g, x, y: g.slice(x, [1], [4], [3], [2]), X[..., 1::2]),
    "matmul": (lambda g, x, y: g.matmul(x, g.new_weight((4, 4), -np.eye(4)), "SIGMOID"), 1 / (1 + np.exp(X))),
    "depthwise": (
        lambda g, x, y: g.conv2d(y, g.new_weight(ONES.shape, ONES), (2, 2), "SAME", "RELU"),
        Y[..., ::2, ::2].clip(0),
    ),
    "pool": (lambda g, x, y: g.maxpool2d(x, (2, 2), (1, 1), "VALID"), X[..., 1:, 1:]),
    "batchnorm": (
        lambda g, x, y: g.batchnorm(x, *(g.new_weight((2,), [n, n]) for n in (3, 1, 2, 4)), 0),
        1.5 * (X - 2) + 1,
    ),
}


def run(model, *inputs):
    onnx.checker.check_model(model, full_check=True)
    session = ort.InferenceSession(model.SerializeToString())
    return session.run(None, {f"input{index}": array for index, array in enumerate(inputs)})[0]


@pytest.mark.parametrize("name", CASES)
def test_computes_what_numpy_does(name):
    build, want = CASES[name]
    graph = Graph()
    result = build(graph, graph.new_input(X.shape), graph.new_input(Y.shape))
    assert (result.shape, result.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(run(graph.to_onnx(result), X, Y), want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.matmul(x, g.new_weight((5, 5))), r"MatMul of float32\[1, 2, 3, 4\], float32\[5, 5\]"),
        (lambda g, x: g.conv2d(x, g.new_weight((4, 3, 1, 1))), "does not fit 2 channels"),
        (lambda g, x: g.maxpool2d(x, (2, 2), padding="FULL"), "SAME or VALID"),
        (lambda g, x: g.matmul(x, g.new_weight((4, 4)), "GELU"), "no activation 'GELU'"),
        (lambda g, x: g.reshape(x, (5, 5)), "does not have the elements"),
        (lambda g, x: g.op("Rleu", x), "Rleu"),
        (lambda g, x: g.to_onnx(), "at least one output"),
    ],
)
def test_a_mistake_is_named_at_the_call(build, cause):
    graph = Graph()
    with pytest.raises(ValueError, match=cause):
        build(graph, graph.new_input(X.shape))


@pytest.mark.parametrize(
    ("name", "operators", "million_weights", "output"),
    [
        ("readme", {"Conv": 3, "Add": 1}, 0.3, [1, 128, 56, 56]),
        ("bert", {"MatMul": 48, "Reshape": 32, "Transpose": 32, "Relu": 1}, 33.6, [1024, 1024]),
        ("nasrnn", {"MatMul": 80, "Add": 55, "Mul": 20, "Tanh": 40, "Sigmoid": 25, "Relu": 10}, 21.0, [1, 512]),
        ("resnet50", {"Conv": 52, "Add": 16}, 23.4, [1, 2048, 7, 7]),
        ("resnext50", {"Conv": 53, "MaxPool": 1, "Add": 16}, 22.9, [1, 2048, 7, 7]),
        ("nasnet_a", {"Conv": 217, "AveragePool": 51, "MaxPool": 7, "Add": 90, "Concat": 18}, 39.8, [1, 5120, 7, 7]),
        ("inceptionv3", {"Conv": 94, "AveragePool": 10, "MaxPool": 4, "Concat": 11}, 21.8, [32, 2048, 8, 8]),
    ],
)
def test_tasos_graphs_have_their_published_sizes(name, operators, million_weights, output):
    graph = taso_graphs.build(getattr(taso_graphs, name)).graph
    assert operators.items() <= Counter(node.op_type for node in graph.node).items()
    assert round(sum(np.prod(weight.dims) for weight in graph.initializer) / 1e6, 1) == million_weights
    assert [dim.dim_value for dim in graph.output[0].type.tensor_type.shape.dim] == output


def test_bert_projects_the_attentions_result():
    model = taso_graphs.build(lambda network: taso_graphs.bert(network, layers=1))
    x = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
    *projections, last = (onnx.numpy_helper.to_array(w) for w in model.graph.initializer if len(w.dims) == 2)
    q, k, v = ((x[:64].clip(0) @ weight).reshape(64, 16, 64) for weight in projections)
    want = np.einsum("ihd,jhd,jhe->ihe", q, k, v, optimize=True).reshape(64, 1024) @ last
    np.testing.assert_allclose(run(model, x)[:64], want, atol=1e-4 * np.abs(want).max())


def test_the_first_operand_may_be_called_input_as_in_taso():
    def build(keyword):
        graph = Graph()
        x = graph.conv2d(**{keyword: graph.new_input(dims=(1, 2, 4, 4))}, weight=graph.new_weight(dims=(2, 2, 3, 3)))
        return graph.to_onnx(graph.exp(**{keyword: graph.avgpool2d(**{keyword: x}, kernels=(2, 2))}))

    assert build("input") == build("x")
