"""`equigraph compare`."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import OLD_RUNTIME
from onnx import numpy_helper, parser

LAYERS = """
  product = MatMul(x, w)
  shifted = Add(product, b)
  leaky = LeakyRelu<alpha=0.1>(shifted)
  negated = Neg(leaky)
  y = Tanh(negated)
"""


@pytest.fixture
def save(tmp_path):
    def write(name, body=LAYERS, signature="(float[batch,4] x) => (float[batch,4] y)", bias=0.5):
        model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ {body} }}')
        weight = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
        model.graph.initializer.append(numpy_helper.from_array(np.full(4, bias, np.float32), "b"))
        onnx.save(model, tmp_path / name)
        return name

    return write


def test_equivalent_models_are_the_same(equigraph, save):
    fused = LAYERS.replace("product = MatMul(x, w)", "").replace("Add(product, b)", "Gemm(x, w, b)")
    out = equigraph("compare", save("a.onnx"), save("b.onnx", fused), "--per-node").stdout
    assert "The same, within tolerance, on 4 sets of inputs" in out
    assert "All 4 tensors that both have agree" in out


def test_tolerance_decides(equigraph, save):
    models = save("a.onnx"), save("b.onnx", bias=0.51)
    assert "They differ: output 'y': an error of" in equigraph("compare", *models, code=1).stdout
    equigraph("compare", *models, "--atol", 0.1)


def test_per_node_names_a_wrong_attribute(equigraph, save):
    wrong = save("b.onnx", LAYERS.replace("0.1", "0.2"))
    out = equigraph("compare", save("a.onnx"), wrong, "--per-node", code=1).stdout
    assert "The first tensor that differs is 'leaky': an error of" in out
    assert "LeakyRelu(alpha=0.2)" in out
    assert "In the first model: LeakyRelu(alpha=0.1)" in out
    assert "Its inputs still agreed:\n    'shifted': equal" in out


def test_per_node_names_a_wrong_weight(equigraph, save):
    out = equigraph("compare", save("a.onnx"), save("b.onnx", bias=1), "--per-node", code=1).stdout
    assert "differs is 'shifted'" in out
    assert "Its inputs did not agree:\n    'product': equal\n    'b': differs" in out


def test_per_node_pairs_renamed_tensors_by_structure(equigraph, save):
    body = "t0 = MatMul(i, w) t1 = Add(t0, b) t2 = LeakyRelu<alpha=0.3>(t1) t3 = Neg(t2) o = Tanh(t3)"
    renamed = save("b.onnx", body, "(float[batch,4] i) => (float[batch,4] o)")
    assert "differs is 't2'" in equigraph("compare", save("a.onnx"), renamed, "--per-node", code=1).stdout


def test_a_saved_node_runs_on_the_values_that_it_saw(equigraph, save, tmp_path):
    """A runtime computes the later elementwise nodes in place, over any tensor that was not copied."""
    x = np.random.default_rng(1).standard_normal((3, 4)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    models = save("a.onnx"), save("b.onnx", LAYERS.replace("0.1", "0.2"))
    equigraph("compare", *models, "--inputs", "x:x.npy", "--save-node", "node.onnx", code=1)
    node = onnx.load(tmp_path / "node.onnx")
    onnx.checker.check_model(node, full_check=True)
    assert [each.op_type for each in node.graph.node] == ["LeakyRelu"]
    shifted = x @ numpy_helper.to_array(onnx.load(tmp_path / "a.onnx").graph.initializer[0]) + 0.5
    (result,) = onnxruntime.InferenceSession(tmp_path / "node.onnx").run(None, {})
    np.testing.assert_allclose(result, np.where(shifted < 0, 0.2 * shifted, shifted), atol=1e-5)
    equigraph("compare", "node.onnx", "--target", "cpu")


def test_one_model_on_two_targets(equigraph, save):
    result = equigraph("compare", save("a.onnx"), "--target", "cpu", "--per-node")
    assert "Comparing 'a.onnx' on the reference with 'a.onnx' on cpu" in result.stderr
    assert "All 5 tensors" in result.stdout


def test_a_wrong_fusion_of_the_runtime_is_found(equigraph, save):
    """An older ONNX Runtime folds a Pad of zeros into a MaxPool, whose own padding is not zero."""
    body = """
      pads = Constant<value_ints=[0,0,1,1,0,0,1,1]>()
      size = Abs(x) below = Neg(size) padded = Pad(below, pads) pooled = MaxPool<kernel_shape=[2,2]>(padded)
      wave = Sin(pooled) y = Exp(wave)
    """
    model = save("a.onnx", body, "(float[1,1,4,4] x) => (float[1,1,5,5] y)")
    out = equigraph("compare", model, "--target", "cpu", "--per-node", "--ort-library", OLD_RUNTIME, code=1).stdout
    assert "differs is 'pooled'" in out
    assert "look for a fusion" in out


def test_outputs_pair_by_name(equigraph, save):
    body = "p = Sin(x) q = Cos(x)"
    first = save("a.onnx", body, "(float[4] x) => (float[4] p, float[4] q)")
    assert (
        "The same"
        in equigraph("compare", first, save("b.onnx", body, "(float[4] x) => (float[4] q, float[4] p)")).stdout
    )


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("(float[1,4] x) => (float[1,4] y)", "fails on x float32[3,4]"),
        ("(float[batch,4] x, float[1] extra) => (float[batch,4] y)", "the inputs [x] became [x, extra]"),
        ("(float[batch,4] x) => (float[batch,4] y, float[batch,4] leaky)", "1 outputs became 2"),
    ],
)
def test_another_interface_is_a_difference(equigraph, save, signature, cause):
    assert cause in equigraph("compare", save("a.onnx"), save("b.onnx", signature=signature), code=1).stdout


@pytest.mark.parametrize("name", ["UINT4", "INT4", "UINT2", "INT2"])
def test_narrow_integers_keep_their_type_through_the_runtime(equigraph, tmp_path, name):
    element = onnx.TensorProto.DataType.Value(name)
    signature = f"(float[7] x, {name.lower()}[7] n) => ({name.lower()}[7] y, float[7] z)"
    body = f"y = Cast<to={element}>(x)  z = Cast<to=1>(n)"
    onnx.save(
        parser.parse_model(f'<ir_version: 13, opset_import: ["" : 25]> g {signature} {{ {body} }}'), tmp_path / "a"
    )
    x = np.array([1, 0, 1, 1, 0, 0, 1], np.float32)
    narrow = x.astype(onnx.helper.tensor_dtype_to_np_dtype(element))
    folder = tmp_path / "data" / "test_data_set_0"
    folder.mkdir(parents=True)
    for file, array in {"input_0": x, "input_1": narrow, "output_0": narrow, "output_1": x}.items():
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"{file}.pb")
    assert "The same" in equigraph("compare", "a", "data").stdout


def test_a_test_data_folder(equigraph, save, tmp_path):
    model = save("a.onnx", "y = Neg(x)")
    x = np.ones((2, 4), np.float32)

    def add_set(number, y):
        folder = tmp_path / "data" / f"test_data_set_{number}"
        folder.mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(x), folder / "input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(y), folder / "output_0.pb")

    add_set(0, -x)
    assert "on 1 set of inputs" in equigraph("compare", model, "data").stdout
    add_set(1, x)
    assert (
        "an error of 2 on values up to 1, in 'data/test_data_set_1'"
        in equigraph("compare", model, "data", code=1).stdout
    )
    equigraph("compare", model, "data/test_data_set_0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "missing.onnx"),
        (["."], "it has no output_0.pb"),
        ([".", "--per-node"], "leave out --per-node"),
        (["--target", "static"], "runs nothing"),
        (["--save-node", "a.onnx"], "'a.onnx' would overwrite"),
        (["--save-node", "missing/node.onnx"], "cannot write"),
    ],
)
def test_bad_input_is_named(equigraph, save, arguments, message):
    assert message in equigraph("compare", save("a.onnx"), *arguments, code=2).stderr
