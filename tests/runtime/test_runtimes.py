"""The reported models on older releases of ONNX Runtime. test_accuracy.py runs them on the newest, the default."""

import json
import os
import subprocess
import sys

import more_reported_models
import pytest
import reported_models
import wheels
from conftest import ROOT

pytestmark = pytest.mark.slow

LAST_FOR_CUDA_12 = "1.26.0"
OLDEST = "1.19.0"  # The first whose wheel holds the library.
CASES = {case.build.__name__: case for corpus in (reported_models, more_reported_models) for case in corpus.case.cases}
# The runtime does not load the original.
TOO_NEW = {
    (OLDEST, "rotation_tables_chosen_by_length"),
    (OLDEST, "beam_search_over_a_decoder_body"),
    (LAST_FOR_CUDA_12, "beam_search_over_a_decoder_body"),
}


class Runtime:
    """A wheel, installed in a folder of its own when it is first needed."""

    def __init__(self, version):
        library = wheels.runtime_of(f"onnxruntime=={version}")
        self.folder = library.parents[2]
        self.flags = "--ort-library", library, "--threads", 1

    def fault(self, script, *arguments):
        """What a judging script finds when it runs on this runtime."""
        environment = {**os.environ, "PYTHONPATH": f"{self.folder}:{ROOT / 'bench'}"}
        command = [sys.executable, ROOT / script, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        return done.stderr or f"exit code {done.returncode}" if done.returncode else ""


@pytest.mark.parametrize("version", [LAST_FOR_CUDA_12, OLDEST])
@pytest.mark.parametrize("name", CASES)
def test_a_reported_model_is_timed_checked_and_right(equigraph, tmp_path, name, version):
    if (version, name) == (OLDEST, "overridden_adapter"):
        pytest.skip("this runtime leaves a product over an empty axis unset, so the original's outputs are arbitrary")
    runtime, model, written = Runtime(version), tmp_path / f"{name}.onnx", tmp_path / "out.onnx"
    CASES[name].write(tmp_path)
    flags = "--target", "cpu", "--time-budget", 1, "--json", "r.json", *runtime.flags
    equigraph("optimize", model, written, *flags)
    report = json.loads((tmp_path / "r.json").read_text())
    assert version in report["libraries"]
    assert "mismatch" not in [each["reason"] for each in report["rejected"]]
    if (version, name) in TOO_NEW:
        assert (report["max_error"], any("cannot load the original" in each for each in report["warnings"])) == (
            None,
            True,
        )
        return
    assert None not in (report["max_error"], report["speedup"]), report["warnings"]
    if name != "best_anchors_nearly_tie":  # The judge takes another order of near ties for a fault.
        assert runtime.fault("bench/judge.py", "same", model, written) == ""


@pytest.mark.parametrize("name", [name for name in CASES if (LAST_FOR_CUDA_12, name) not in TOO_NEW])
def test_a_result_takes_an_empty_axis_where_the_original_does(equigraph, tmp_path, name):
    """The static target makes tuned rewrites whatever this machine's timings are."""
    runtime, model, written = Runtime(LAST_FOR_CUDA_12), tmp_path / f"{name}.onnx", tmp_path / "out.onnx"
    CASES[name].write(tmp_path)
    equigraph("optimize", model, written, "--target", "static", "--no-report", *runtime.flags)
    assert runtime.fault("tests/small_axes.py", model, written) == ""
