"""Where equigraph bench writes."""

import shutil

from conftest import ROOT


def test_json_never_replaces_a_model_and_is_refused_before_the_timing(equigraph, tmp_path):
    original = ROOT / "examples" / "small_cnn.onnx"
    shutil.copy(original, tmp_path / "model.onnx")
    for name in ("./model.onnx", "nowhere/out.json"):
        result = equigraph("bench", "model.onnx", "--json", name, code=2)
        assert name.removeprefix("./") in result.stderr
        assert result.stdout == ""
    assert (tmp_path / "model.onnx").read_bytes() == original.read_bytes()
