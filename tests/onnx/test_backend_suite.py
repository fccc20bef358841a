"""Every case of ONNX's backend suite that ONNX Runtime runs repeatably keeps its meaning, on the case's own inputs."""

from pathlib import Path

import judge
import onnx
import pytest
from onnx import numpy_helper

SUITE = Path(onnx.__file__).parent / "backend/test/data"
CASES = sorted(path.parent for path in SUITE.glob("*/*/model.onnx"))


def tensor_feed(case, session):
    files = [case / "test_data_set_0" / f"input_{number}.pb" for number in range(len(session.get_inputs()))]
    arrays = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    return {value.name: array for value, array in zip(session.get_inputs(), arrays, strict=True)}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_backend_case_keeps_its_meaning(equigraph, tmp_path, case):
    model = case / "model.onnx"
    result = equigraph("optimize", model, "out.onnx", "--target", "static", "--time-budget", 5, "--no-report")
    assert "failed its check" not in result.stderr
    try:
        feeds = [tensor_feed(case, judge.open_session(model, optimize=False))]
        obstacle = judge.fault(model, model, feeds)
    except Exception as error:  # The runtime's errors share no base class.
        obstacle = str(error)
    if obstacle:
        pytest.skip("ONNX Runtime does not run the original repeatably on tensors")
    assert judge.fault(model, tmp_path / "out.onnx", feeds) == ""
