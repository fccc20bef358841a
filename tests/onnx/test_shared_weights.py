"""A weight that several nodes read is stored once in the result too."""

import json

import judge
from test_accuracy import STATIC, normal, save


def optimized(equigraph, model, *flags):
    equigraph("optimize", model, "out.onnx", *STATIC, *flags)
    assert judge.fault(model, model.with_name("out.onnx")) == ""
    report = json.loads(model.with_name("r.json").read_text())
    return report["optimized"]["operators"], report["optimized"]["bytes"] / report["original"]["bytes"]


def test_an_embedding_that_is_also_the_output_layer_is_not_copied(equigraph, tmp_path):
    text = "(int64[n] ids) => (float[n,2048] y) { e = Gather(w, ids)  h = Tanh(e)  t = Transpose(w)  y = MatMul(h, t) }"
    model = save(tmp_path / "tied.onnx", text, w=normal(2048, 128))
    operators, growth = optimized(equigraph, model, "--max-size-growth", "3")
    assert operators["Transpose"] == 1
    assert growth < 1.01


def test_layers_that_share_a_weight_are_all_rewritten_and_still_share_it(equigraph, tmp_path):
    layers = "  ".join(f"p{i} = MatMul(x{i}, w)  q{i} = Mul(p{i}, s)  x{i + 1} = Tanh(q{i})" for i in range(6))
    text = f"(float[4,512] x0) => (float[4,512] x6) {{ {layers} }}"
    model = save(tmp_path / "shared.onnx", text, w=normal(512, 512, scale=0.04), s=normal(512, seed=1))
    operators, growth = optimized(equigraph, model, "--portable")
    assert operators == {"MatMul": 6, "Tanh": 6}
    assert growth < 1.01
