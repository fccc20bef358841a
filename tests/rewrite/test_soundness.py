"""Models on which a rule that is true over the reals can go wrong, and models with work to spare."""

import json

import judge
import numpy as np
import onnx
import pytest
import reported_models
from conftest import ROOT
from onnx import TensorProto, numpy_helper

CASES = {case.build.__name__: case for case in reported_models.case.cases}
# The most nodes that may be left.
REDUNDANT = {
    "channels_last_around_activations": 12,
    "constants_behind_other_operators": 12,
    "relu_then_clip": 1,
    "frozen_batch_norm_as_arithmetic": 1,
    "assignment_to_everything": 2,
    "unbind_through_a_sequence": 3,
    "half_precision_conv_batch_norm": 2,
    "half_precision_position_table": 1,
    "clean_ups_after_vendor_operators": 4,
}


def optimized(equigraph, model, *options):
    """The written model, which agrees with the original, and needed no check to make it so."""
    written = model.with_name("out.onnx")
    equigraph("optimize", model, written, "--target", "static", "--no-report", "--json", "report.json", *options)
    assert judge.fault(model, written) == ""
    rejected = json.loads(model.with_name("report.json").read_text())["rejected"]
    assert "mismatch" not in [each["reason"] for each in rejected]
    return onnx.load(written)


@pytest.mark.parametrize("options", [[], ["--portable"]], ids=["tuned", "portable"])
@pytest.mark.parametrize(
    "name",
    [
        "features_far_from_zero",
        "norm_of_silence",
        "whole_numbers_floored_after_two_scales",
        "token_mixing_on_no_detections",
        "computed_zero_in_a_reshape",
    ],
)
def test_a_model_keeps_its_answers_on_inputs_that_the_optimizer_never_saw(equigraph, tmp_path, name, options):
    CASES[name].write(tmp_path)
    optimized(equigraph, tmp_path / f"{name}.onnx", *options)


@pytest.mark.parametrize("name", REDUNDANT)
def test_needless_nodes_go(equigraph, tmp_path, name):
    CASES[name].write(tmp_path)
    assert len(optimized(equigraph, tmp_path / f"{name}.onnx", "--portable").graph.node) <= REDUNDANT[name]


@pytest.mark.parametrize("last", [TensorProto.FLOAT16, TensorProto.FLOAT])
def test_cast_pairs_go_unless_that_shows_in_a_float32_output(equigraph, tmp_path, last):
    """The CPU provider rounds to float16 at a model's own casts, and not between its float16 nodes."""
    CASES["half_precision_with_cast_pairs"].write(tmp_path)
    file = tmp_path / "half_precision_with_cast_pairs.onnx"
    model = onnx.load(file)
    model.graph.node[-1].attribute[0].i = model.graph.output[0].type.tensor_type.elem_type = last
    onnx.save(model, file)
    nodes = len(optimized(equigraph, file, "--portable").graph.node)
    assert nodes == 5 or last == TensorProto.FLOAT


def test_the_example_shrinks_in_float16_as_it_does_in_float32(equigraph, tmp_path):
    model = onnx.load(ROOT / "examples" / "small_cnn.onnx")
    for weight in model.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    onnx.save(model, tmp_path / "half.onnx")
    assert len(optimized(equigraph, tmp_path / "half.onnx").graph.node) == 13


def test_a_file_of_the_newest_format_and_opset_is_optimized(equigraph, tmp_path):
    model = onnx.load(ROOT / "examples" / "small_cnn.onnx")
    model.ir_version, model.opset_import[0].version = 14, 28
    (tmp_path / "new.onnx").write_bytes(model.SerializeToString())
    equigraph("optimize", "new.onnx", "out.onnx", "--target", "static", "--portable", "--no-report")
    written = onnx.load(tmp_path / "out.onnx")
    assert (len(written.graph.node), written.ir_version, written.opset_import[0].version) == (13, 14, 28)
    equigraph("compare", "new.onnx", "out.onnx")
