"""A folder goes in and comes out."""

import json
import os
import signal
import subprocess

import judge
import numpy as np
import onnx
import pytest
from conftest import PROGRAM, STATIC
from test_accuracy import normal, operators, save

GRAPH = "(float[n,32] {0}) => (float[n,32] y) {{ a = MatMul({0}, v)  b = MatMul({0}, w)  y = Add(a, b) }}"


def write_model(file, name="x", **external):
    file.parent.mkdir(parents=True, exist_ok=True)
    save(file, GRAPH.format(name), v=normal(32, 32, seed=len(file.name)), w=normal(32, 32, seed=99))
    if external:
        onnx.save(onnx.load(file), file, save_as_external_data=True, **external)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_optimized(before, after):
    assert operators(after) == {"MatMul": 1}
    assert judge.fault(before, after) == ""


@pytest.fixture
def shipped(tmp_path):
    folder = tmp_path / "in"
    write_model(folder / "encoder.onnx")
    write_model(folder / "onnx" / "decoder.onnx", "tokens", location="decoder.onnx_data")
    (folder / "empty").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / ".gitattributes").write_text("*.onnx filter=lfs")
    return folder


def test_each_model_is_optimized_and_every_name_is_kept(equigraph, tmp_path, shipped):
    before = contents(shipped)
    printed = equigraph("optimize", "in/", "-o", "out.v2/", "--target", "static", "--json", "r.json").stdout
    after = contents(tmp_path / "out.v2")
    assert contents(shipped) == before
    assert after.keys() == before.keys()
    assert {name for name in before if before[name] != after[name]} == {
        "encoder.onnx",
        "onnx/decoder.onnx",
        "onnx/decoder.onnx_data",
    }
    report = json.loads((tmp_path / "r.json").read_text())
    for entry, name in zip(report["models"], ["encoder.onnx", "onnx/decoder.onnx"], strict=True):
        assert_optimized(shipped / name, tmp_path / "out.v2" / name)
        assert (entry["name"], entry["failure"], entry["report"]["optimized"]["file"]) == (name, None, f"out.v2/{name}")
        assert name in printed
        assert name in (tmp_path / "out.v2.html").read_text()
    assert report["other_files"] == 2
    assert sorted(os.listdir(tmp_path)) == ["in", "out.v2", "out.v2.html", "r.json"]


@pytest.mark.parametrize("one_fails", [False, True])
def test_data_that_is_shared_or_in_many_files_keeps_its_names(equigraph, tmp_path, one_fails):
    folder = tmp_path / "in"
    write_model(folder / "a.onnx", location="shared.bin")
    write_model(folder / "bb.onnx", location="shared.bin")
    write_model(folder / "many" / "c.onnx", all_tensors_to_one_file=False)
    if one_fails:
        broken = onnx.load(folder / "a.onnx", load_external_data=False)
        broken.graph.node[0].input[0] = "nothing"
        onnx.save(broken, folder / "broken.onnx")
    equigraph("optimize", "in", "-o", "out", *STATIC, code=int(one_fails))
    assert contents(tmp_path / "out").keys() == contents(folder).keys()
    for name in "a.onnx", "bb.onnx", "many/c.onnx":
        assert_optimized(folder / name, tmp_path / "out" / name)
    assert (tmp_path / "out" / "shared.bin").read_bytes().startswith((folder / "shared.bin").read_bytes()) == one_fails


def test_a_copied_backup_keeps_the_weights_that_it_names(equigraph, tmp_path, shipped):
    (shipped / "onnx/decoder.old").write_bytes((shipped / "onnx/decoder.onnx").read_bytes())
    equigraph("optimize", "in", "-o", "out", *STATIC)
    assert judge.fault(tmp_path / "out/onnx/decoder.old", tmp_path / "out/onnx/decoder.onnx") == ""


def test_a_snapshot_of_links_becomes_plain_files_and_its_cache_is_not_written(equigraph, tmp_path, shipped):
    cache = tmp_path / "models--a--b"
    (cache / "blobs").mkdir(parents=True)
    for number, (name, data) in enumerate(contents(shipped).items()):
        link = cache / "snapshots" / "abc" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if data:
            (cache / "blobs" / str(number)).write_bytes(data)
            link.symlink_to(os.path.relpath(cache / "blobs" / str(number), link.parent))
    before = contents(cache)
    snapshot = cache / "snapshots" / "abc"
    equigraph("optimize", snapshot, "-o", "out", "--target", "static")
    assert not any(path.is_symlink() for path in (tmp_path / "out").rglob("*"))
    assert_optimized(shipped / "onnx/decoder.onnx", tmp_path / "out/onnx/decoder.onnx")
    assert "links" in equigraph("optimize", snapshot, "-o", snapshot, code=2).stderr
    assert contents(cache) == before


def test_a_model_that_fails_is_copied_and_named(equigraph, tmp_path, shipped):
    (shipped / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    result = equigraph("optimize", "in", "-o", "out", *STATIC, code=1)
    assert "copied as it is" in next(line for line in result.stdout.splitlines() if line.startswith("pointer.onnx"))
    assert "git lfs pull" in json.loads((tmp_path / "r.json").read_text())["models"][2]["failure"]
    assert (tmp_path / "out/pointer.onnx").read_bytes() == (shipped / "pointer.onnx").read_bytes()
    assert_optimized(shipped / "encoder.onnx", tmp_path / "out/encoder.onnx")


def test_a_missed_gate_copies_the_models(equigraph, tmp_path, shipped):
    equigraph("optimize", "in", "-o", "out", *STATIC, "--min-speedup", 1, code=1)
    assert contents(tmp_path / "out") == contents(shipped)


@pytest.mark.parametrize("output", ["in", "out"])
def test_what_was_in_the_outputs_place_is_kept(equigraph, tmp_path, shipped, output):
    (tmp_path / output).mkdir(exist_ok=True)
    (tmp_path / output / "notes.txt").write_text("mine")
    (tmp_path / f"{output}.bak").write_text("taken")
    before = contents(tmp_path / output)
    assert f"{output}.1.bak" in equigraph("optimize", "in", "-o", output, *STATIC).stderr
    assert contents(tmp_path / f"{output}.1.bak") == before
    assert operators(tmp_path / output / "encoder.onnx") == {"MatMul": 1}


def test_an_interrupted_run_leaves_nothing(tmp_path, shipped):
    command = [PROGRAM, "optimize", "in", "-o", "out", "--target", "cpu", "--cache", "in.sqlite"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Model 1 of 2"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [name for name in os.listdir(tmp_path) if not name.startswith("in")] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in"], "-o FOLDER"),
        (["in/empty", "-o", "out"], "no .onnx file"),
        (["in", "-o", "in/onnx/fast"], "lies in"),
        (["in/onnx", "-o", "in"], "holds it"),
        (["in/onnx", "-o", "in/config.json"], "a file has that name"),
        (["in/onnx", "in"], "one folder at a time"),
        (["in", "-o", "out", "--save-plan", "p.json"], "one model"),
        (["in", "-o", "out", "--json", "in/encoder.onnx"], "would overwrite"),
        (["in", "-o", "out", "--json", "in/onnx/decoder.onnx_data"], "would overwrite"),
        (["in", "-o", "out", "--json", "out/config.json"], "would overwrite"),
        (["in", "-o", "out", "--axes", "m=3"], "the axis 'm' is for none"),
        (["in", "-o", "out", "--inputs", "missing.npz"], "missing.npz"),
    ],
)
def test_bad_arguments_exit_2_and_write_nothing(equigraph, tmp_path, shipped, arguments, cause):
    before = contents(tmp_path)
    assert cause in equigraph("optimize", *arguments, "--target", "static", code=2).stderr
    assert contents(tmp_path) == before


def test_inputs_and_sizes_go_to_the_models_that_they_fit(equigraph, tmp_path, shipped):
    np.savez(tmp_path / "first.npz", x=normal(3, 32))
    flags = "--inputs", "first.npz", "--input-shapes", "tokens:5,32", "--report", "out/page.html"
    equigraph("optimize", "in", "-o", "out", "--target", "static", "--json", "r.json", *flags)
    models = json.loads((tmp_path / "r.json").read_text())["models"]
    assert [each["report"]["workloads"][0]["shapes"] for each in models] == [{"x": [3, 32]}, {"tokens": [5, 32]}]
    assert (tmp_path / "out/page.html").exists()
