"""Recording a pipeline's inputs, and optimizing with them."""

import equigraph
import numpy as np
import onnxruntime as ort
import pytest
from test_accuracy import normal
from test_folders import write_model

QUIET = {"target": "static", "progress": None}


def rows_in(folder):
    return [next(iter(np.load(folder / f"{i}.npz").values())).shape[0] for i in range(len(list(folder.iterdir())))]


def test_a_few_varied_inputs_are_kept_with_the_commonest_kind_first(tmp_path):
    write_model(tmp_path / "m.onnx")
    session, run = ort.InferenceSession(tmp_path / "m.onnx"), ort.InferenceSession.run
    buffer = normal(1, 32)
    with equigraph.record(tmp_path / "feeds", most=4):
        session.run(None, {"x": normal(9, 32)})
        for step in range(50):
            buffer[:] = step
            session.run(None, input_feed={"x": buffer})
        for _ in range(3):
            session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(normal(9, 32))})
        with pytest.raises(Exception, match="dimensions"):
            session.run(None, {"x": normal(2, 5)})
    assert ort.InferenceSession.run is run
    assert rows_in(tmp_path / "feeds/m") == [1, 9, 1, 1]
    assert len({np.load(file)["x"][0, 0] for file in (tmp_path / "feeds/m").iterdir()}) == 4
    with equigraph.record(tmp_path / "feeds"):
        session.run(None, {"x": normal(2, 32)})
    assert rows_in(tmp_path / "feeds/m") == [1, 9, 1, 1, 2]


def test_each_model_of_a_folder_gets_its_own_recordings(tmp_path):
    rows = {"one/onnx/model.onnx": 2, "two/onnx/model.onnx": 3, "other.onnx": 4}
    with equigraph.record(tmp_path / "feeds"):
        for name, count in rows.items():
            write_model(tmp_path / "in" / name)
            ort.InferenceSession(tmp_path / "in" / name).run(None, {"x": normal(count, 32)})
    write_model(tmp_path / "in/unused.onnx", "z")
    result = equigraph.optimize(tmp_path / "in", tmp_path / "out", inputs=tmp_path / "feeds", **QUIET)
    tuned = {each["name"]: each["report"]["workloads"] for each in result.report["models"]}
    assert {name: [each["shapes"]["x"][0] for each in tuned[name]] for name in rows} == {
        name: [count] for name, count in rows.items()
    }
    assert "4 of 4 models optimized" in str(result)
    assert (tmp_path / "out.html").exists()
    alone = equigraph.optimize(tmp_path / "in/two/onnx/model.onnx", inputs=tmp_path / "feeds", **QUIET)
    assert alone.report["workloads"][0]["shapes"] == {"x": [3, 32]}


def test_what_cannot_be_recorded_is_said(tmp_path):
    write_model(tmp_path / "m.onnx")
    session = ort.InferenceSession(tmp_path / "m.onnx")
    with pytest.warns(UserWarning, match="nothing was recorded"), equigraph.record(tmp_path / "feeds"):
        pass
    binding = session.io_binding()
    binding.bind_cpu_input("x", normal(1, 32))
    binding.bind_output("y")
    with pytest.warns(UserWarning, match="I/O binding"), equigraph.record(tmp_path / "feeds"):
        session.run_with_iobinding(binding)
