"""Whole families of models: valid ones keep their meaning, and invalid ones are refused."""

import json
import re

import classics
import invalid_models
import judge
import onnx
import pytest
import tricky_models

TARGETS = ["static", pytest.param("cpu", marks=pytest.mark.slow)]


def size_of(folder, stem):
    return sum(path.stat().st_size for path in folder.glob(f"{stem}.*") if path.suffix in (".onnx", ".data"))


def assert_keeps_meaning(equigraph, model, target):
    folder = model.parent
    equigraph("optimize", model, "out.onnx", "--target", target, "--time-budget", 5, "--no-report", "--json", "r.json")
    assert judge.fault(model, folder / "out.onnx") == ""
    assert size_of(folder, "out") <= 1.5 * size_of(folder, model.stem) + 2**20
    assert "mismatch" not in [each["reason"] for each in json.loads((folder / "r.json").read_text())["rejected"]]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", tricky_models.case.cases, ids=lambda case: case.build.__name__)
def test_a_tricky_model_keeps_its_meaning(equigraph, tmp_path, case, target):
    case.write(tmp_path)
    assert_keeps_meaning(equigraph, tmp_path / f"{case.build.__name__}.onnx", target)


@pytest.mark.parametrize(
    "name", [name if name == "resnet50" else pytest.param(name, marks=pytest.mark.slow) for name in classics.GAINS]
)
def test_a_classic_keeps_its_meaning_and_loses_its_sums(equigraph, tmp_path, name):
    onnx.save(classics.classic(name), tmp_path / "classic.onnx")
    assert_keeps_meaning(equigraph, tmp_path / "classic.onnx", "static")
    written = onnx.load(tmp_path / "out.onnx")
    assert written.ir_version == 3
    gone = {"Sum"} if name == "densenet121" else {"Sum", "BatchNormalization"}  # DenseNet normalizes before a Relu.
    assert not gone & {node.op_type for node in written.graph.node}


@pytest.mark.parametrize(("build", "pattern"), invalid_models.CASES, ids=lambda each: getattr(each, "__name__", ""))
def test_an_invalid_file_is_refused_with_its_cause(equigraph, tmp_path, build, pattern):
    (tmp_path / "m.onnx").write_bytes(build())
    assert re.search(pattern, equigraph("optimize", "m.onnx", code=2).stderr, re.IGNORECASE)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
