"""The cuda target and the GPU check from outside."""

import os
import subprocess
import sys

import classics
import gpu_tables
import judge
import numpy as np
import onnx
import pytest
import taso_graphs
from conftest import PROGRAM, ROOT

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "EQUIGRAPH_CUDA_PLUGIN": ""}
CHECK = ROOT / "bench/gpu_check.py"


def shell(*command, cwd, **environment):
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def model(tmp_path):
    text = '<ir_version: 8, opset_import: ["": 17]> tiny (float[8] x) => (float[8] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "tiny.onnx")
    return "tiny.onnx"


def test_without_a_gpu_cuda_exits_3_and_writes_nothing(equigraph, model, tmp_path):
    result = equigraph("optimize", model, "--target", "cuda", code=3, **NO_GPU)
    assert any(cause in result.stderr for cause in ("no NVIDIA driver", "no CUDA plugin", "CUDA does not start"))
    assert [file.name for file in tmp_path.iterdir() if file.is_file()] == [model]


def test_without_a_gpu_the_check_fails(tmp_path):
    result = shell(sys.executable, CHECK, cwd=tmp_path, **(os.environ | NO_GPU))
    assert result.returncode == 3
    assert "--target cpu" in result.stderr


def test_the_goals_are_built_from_the_folders_of_a_gpus_pieces(tmp_path):
    def leave(folder, piece, place, speedup, predicted, **fields):
        row = {"speed-up": speedup, "high": speedup + 0.1, "predicted": predicted, "seconds": 9.0}
        reports = {"model": dict.fromkeys(["device", "libraries", "settings", "executor"], place)}
        (tmp_path / folder).mkdir()
        gpu_tables.save(
            gpu_tables.Result(piece, place, place, {"model": row}, reports=reports, **fields), tmp_path / folder
        )

    leave("first", "zoo-1", "cuda", 1.0, 1.1)
    leave("second", "zoo-2", "cuda", 4.0, 2.0, faults=["one"])
    leave("third", "taso", "double", 7.0, 7.0)
    result = shell(sys.executable, CHECK, "--collect", "first", "second", "third", cwd=tmp_path, **os.environ)
    goals = result.stdout.partition("out of\n")[2].splitlines()
    assert [line.split()[-2] for line in goals] == ["1", "-", "-", "2.000", "1.100", "0.300", "9.000"]
    assert result.returncode == 1


@pytest.mark.slow
def test_tasos_bert_neither_vanishes_nor_overflows(tmp_path):
    onnx.save(taso_graphs.build(taso_graphs.bert), tmp_path / "bert.onnx")
    session = judge.open_session(tmp_path / "bert.onnx", optimize=False)
    for feed in judge.feeds_for(tmp_path / "bert.onnx", session):
        assert 1 < np.abs(session.run(None, feed)[0]).max() < np.inf


@pytest.mark.slow
def test_the_archive_runs_elsewhere(tmp_path):
    if not PROGRAM.with_name("libequigraph_cuda.so").exists():
        pytest.skip("the plugin is not built")
    subprocess.run([ROOT / "scripts/gpu-check", "--pack", "check.tar.gz"], cwd=tmp_path, check=True)
    subprocess.run(["tar", "-xzf", "check.tar.gz"], cwd=tmp_path, check=True)
    folder = tmp_path / "equigraph-gpu-check"
    for program in (folder / "bin").glob("equigraph*"):
        assert os.path.realpath(sys.prefix) not in shell("ldd", program, cwd=tmp_path, PATH=os.defpath).stdout
    assert not list(folder.rglob("*double*"))
    flags = ["classics", "--target=cpu", "--only=squeezenet", "--time-budget=2"]
    result = shell(folder / "gpu-check", *flags, cwd=tmp_path, PATH=os.defpath, PYTHON=sys.executable)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "classic_squeezenet" in result.stdout
    assert (tmp_path / "gpu-check-results/kernel-times.sqlite").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", classics.GAINS)
def test_the_plan_of_a_classic_model_agrees_with_the_runtime(name, tmp_path):
    onnx.save(classics.classic(name), tmp_path / "model.onnx")
    tests = PROGRAM.with_name("equigraph-tests")
    result = shell(tests, "--gtest_filter=*WholeModels*", cwd=tmp_path, **os.environ, EQUIGRAPH_MODELS=str(tmp_path))
    assert result.returncode == 0, result.stdout
    assert "OK ] Host/OnEachDevice.WholeModels" in result.stdout


@pytest.mark.slow
def test_the_search_finds_tasos_rewrites(tmp_path):
    for graph in taso_graphs.GRAPHS:
        onnx.save(taso_graphs.build(graph), tmp_path / f"taso_{graph.__name__}.onnx")
    tests, folder = PROGRAM.with_name("equigraph-tests"), str(tmp_path)
    result = shell(tests, "--gtest_filter=TasoGraphs.*", cwd=tmp_path, **os.environ, EQUIGRAPH_TASO_GRAPHS=folder)
    assert result.returncode == 0, result.stdout
    assert "OK ] TasoGraphs" in result.stdout
