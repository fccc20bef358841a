"""A model changes its opset when the user asks, or when the runtime loads it in no other way."""

import judge
import numpy as np
import onnx
import pytest
import tricky_models
import tricky_scopes
from conftest import OLD_RUNTIME
from onnx import parser

QUICK = ("--target", "static", "--portable", "--no-report")
CASES = tricky_models.case.cases + tricky_scopes.case.cases
OLD_CASES = [case for case in CASES if case.opset < 17 or case.external_data or "function" in case.build.__name__]
MISCONVERTED_BY_ONNX = {
    "upsample": (9, "s = Constant<value=float[3]{1,1.5,2}>()  y = Upsample(x, s)"),
    "resize": (10, 's = Constant<value=float[3]{1,2,3}>()  y = Resize<mode="linear">(x, s)'),
    "hardmax": (12, "y = Hardmax(x)"),
    "in_a_body": (
        11,
        """t = ReduceSum<keepdims=0>(x)  c = Cast<to=9>(t)
        y = If(c) <then_branch = a () => (float[?,?,?] p) { p = Softmax(x) },
                   else_branch = b () => (float[?,?,?] q) { q = ReduceSum<axes=[1]>(x) }>""",
    ),
}


def save(path, opset, nodes, inputs="float[2,3,4] x"):
    text = f'<ir_version: 6, opset_import: ["": {opset}]> g ({inputs}) => (float[?,?,?] y) {{ {nodes} }}'
    onnx.save(parser.parse_model(text), path)
    return path


def opset_of(path):
    return onnx.load(path, load_external_data=False).opset_import[0].version


def assert_converts(equigraph, model):
    result = equigraph("optimize", model, "out.onnx", *QUICK, "--opset", 21)
    written = model.parent / "out.onnx"
    assert (opset_of(written), "warning" in result.stderr) == (21, False)
    onnx.checker.check_model(written)
    before, after = (judge.open_session(path, optimize=False) for path in (model, written))
    for feed in judge.feeds_for(model, before):
        assert judge.difference(before.run(None, feed), after.run(None, feed)) == ""


@pytest.mark.parametrize("case", OLD_CASES, ids=lambda case: case.build.__name__)
def test_a_newer_opset_keeps_the_answers(equigraph, tmp_path, case):
    case.write(tmp_path)
    assert_converts(equigraph, tmp_path / f"{case.build.__name__}.onnx")


@pytest.mark.parametrize("name", MISCONVERTED_BY_ONNX)
def test_an_operator_whose_meaning_changed_keeps_its_old_one(equigraph, tmp_path, name):
    assert_converts(equigraph, save(tmp_path / "m.onnx", *MISCONVERTED_BY_ONNX[name]))


@pytest.mark.parametrize(
    ("own", "nodes", "asked", "cause"),
    [
        (13, "y = Relu(x)", 11, "cannot go back"),
        (13, "y = Relu(x)", 99, "no opset 99"),
        (13, "y = Relu(x)", 27, "cannot load opset 27"),
        (1, "y = Pad<paddings=[0,0,0,0,0,1]>(x)", 13, "Pad node cannot be converted"),
    ],
)
def test_an_opset_that_cannot_be_had_is_refused(equigraph, tmp_path, own, nodes, asked, cause):
    model = save(tmp_path / "m.onnx", own, nodes)
    flags = ("--opset", asked, "--ort-library", OLD_RUNTIME)
    assert cause in equigraph("optimize", model, "out.onnx", *QUICK, *flags, code=2).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_an_old_opset_is_upgraded_only_if_the_runtime_cannot_load_it(equigraph, tmp_path):
    equigraph("optimize", save(tmp_path / "m.onnx", 6, "y = Relu(x)"), "out.onnx", *QUICK)
    assert opset_of(tmp_path / "out.onnx") == 6
    model = save(tmp_path / "m.onnx", 6, "y = Add<broadcast=1, axis=0>(x, b)", "float[2,3,4] x, float[2] b")
    assert "converted to opset 7" in equigraph("optimize", model, "out.onnx", *QUICK).stderr
    feed = {"x": np.zeros((2, 3, 4), np.float32), "b": np.array([1, 2], np.float32)}
    assert judge.open_session(tmp_path / "out.onnx", False).run(None, feed)[0][:, 0, 0].tolist() == [1, 2]
