"""Whole families of models: valid ones keep their meaning, and invalid ones are refused."""

import json
import re

import classics
import invalid_models
import judge
import onnx
import pytest
import tricky_models
import tricky_operators
import tricky_scopes

TARGETS = ["static", pytest.param("cpu", marks=pytest.mark.slow)]
CASES = [case for corpus in (tricky_models, tricky_scopes, tricky_operators) for case in corpus.case.cases]
# How many nodes are left on the static target, at most.
SHRUNK = {
    "unsorted_nodes": 3,
    "awkward_names": 2,
    "model_metadata": 1,
    "external_weights": 2,
    "ir3_digit_classifier": 8,
    "asymmetric_dilated_grouped_conv": 1,
    "convs_share_weights": 2,
    "gemm_alpha_beta_transposes": 3,
    "identity_transpose_before_gemm": 1,
    "reshape_copies_dimension": 1,
    "chained_axis_operations": 1,
    "integer_division": 5,
    "constant_if_with_local_weights": 2,
    "loop_reads_outer_scope": 5,
    "local_function_attributes": 5,
    "constant_if_returns_outer_values": 3,
    "constant_if_on_a_rank": 2,
    "constant_if_names_clash_with_later_nodes": 8,
    "constant_if_with_omitted_inputs": 2,
    "branches_share_outer_weights": 6,
    "ir3_branch_with_constants": 3,
    "external_weights_in_bodies": 3,
    "range_of_vectors": 2,
    "loop_stops_early": 5,
    "work_after_a_loop": 6,
    "scan_along_other_axes": 5,
    "function_called_with_two_shapes": 4,
    "function_attributes_decide_shapes": 6,
    "functions_call_functions": 7,
    "function_with_control_flow": 5,
    "casts_of_constants": 2,
}


def count(nodes):
    bodies = [attribute.g for node in nodes for attribute in node.attribute]
    return sum(node.op_type != "Constant" for node in nodes) + sum(count(body.node) for body in bodies)


def nodes_in(path):
    model = onnx.load(path, load_external_data=False)
    return sum(count(scope.node) for scope in (model.graph, *model.functions))


def size_of(folder, stem):
    return sum(path.stat().st_size for path in folder.glob(f"{stem}.*") if path.suffix in (".onnx", ".data"))


def assert_keeps_meaning(equigraph, model, target):
    folder = model.parent
    equigraph("optimize", model, "out.onnx", "--target", target, "--time-budget", 5, "--no-report", "--json", "r.json")
    report = json.loads((folder / "r.json").read_text())
    assert judge.fault(model, folder / "out.onnx") == ""
    assert size_of(folder, "out") <= 1.5 * size_of(folder, model.stem) + 2**20
    assert "mismatch" not in [each["reason"] for each in report["rejected"]]
    return report


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.build.__name__)
def test_a_tricky_model_keeps_its_meaning(equigraph, tmp_path, case, target):
    case.write(tmp_path)
    name = case.build.__name__
    model, written = tmp_path / f"{name}.onnx", tmp_path / "out.onnx"
    report = assert_keeps_meaning(equigraph, model, target)
    # On a few elements, one Sum can beat several Adds.
    if not any("the cleaned model is slower" in warning for warning in report["warnings"]):
        assert "Sum" not in onnx.printer.to_text(onnx.load(written)).replace("(", " ").split()
    if target == "static" and name in SHRUNK:
        assert nodes_in(written) <= SHRUNK[name] < nodes_in(model)
        equigraph("optimize", written, written, "--target", target, "--time-budget", 5, "--no-report")
        assert judge.fault(model, written) == ""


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
