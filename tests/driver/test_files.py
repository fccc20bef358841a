"""The user's files and terminal: replaced models, modes, symbolic links, hang-ups and mistyped arguments."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import judge
import numpy as np
import onnx
import pytest
from conftest import PROGRAM
from large import write_large
from test_faults import EXAMPLE, QUICK, contents, start


@pytest.fixture
def two_models(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "a.onnx")
    write_large(tmp_path / "b.onnx", layers=1, width=64)


def test_a_replaced_model_is_kept_with_its_data_and_named(equigraph, tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "a.onnx")
    onnx.save(onnx.load(EXAMPLE), tmp_path / "b.onnx", save_as_external_data=True, location="b.onnx.data")
    before = contents(tmp_path)
    assert "b.onnx.bak" in equigraph("optimize", "a.onnx", "-o", "b.onnx", *QUICK).stderr
    after = contents(tmp_path)
    assert (after["b.onnx.bak"], after["b.onnx.data"]) == (before["b.onnx"], before["b.onnx.data"])


def test_a_result_is_replaced_without_a_copy_unless_it_was_edited(equigraph, tmp_path, two_models):
    for model in ["a.onnx", "b.onnx", "a.onnx", "out.onnx"]:
        assert "kept" not in equigraph("optimize", model, "-o", "out.onnx", *QUICK).stderr
    assert not list(tmp_path.glob("*.bak"))
    for kept in ["out.onnx.bak", "out.onnx.1.bak"]:
        (tmp_path / "out.onnx").write_text(f"edited for {kept}")
        assert kept in equigraph("optimize", "a.onnx", "-o", "out.onnx", *QUICK).stderr
    assert all(file.read_text() == f"edited for {file.name}" for file in tmp_path.glob("*.bak"))


def with_external_data(path, seed):
    """The example with other weights, which lie in a file that is named as exporters name it."""
    model = onnx.load(EXAMPLE)
    for weight in model.graph.initializer:
        array = onnx.numpy_helper.to_array(weight)
        if array.ndim == 4:
            weight.CopyFrom(onnx.numpy_helper.from_array(array * np.float32(1 + seed / 10), weight.name))
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return path


def test_the_users_data_is_never_deleted(equigraph, tmp_path):
    """A copy of the model may lie elsewhere, so that nothing in the folder shows the data to be needed."""
    data = with_external_data(tmp_path / "m.onnx", 0).with_suffix(".onnx.data").read_bytes()
    equigraph("optimize", "m.onnx", "-o", "m.onnx", *QUICK)
    assert (tmp_path / "m.onnx.data").read_bytes() == data


def test_the_name_of_a_data_file_never_stands_for_other_weights(equigraph, tmp_path):
    seen = {}
    for seed in [0, 1, 2, 0]:
        equigraph("optimize", with_external_data(tmp_path / f"v{len(seen)}.onnx", seed), "-o", "out.onnx", *QUICK)
        (data,) = tmp_path.glob("out.onnx.*")  # The earlier data has gone, and there is no copy.
        assert seen.setdefault(data.name, data.read_bytes()) == data.read_bytes()
    assert len(seen) == 3


def test_data_stays_while_a_copy_of_the_earlier_result_needs_it(equigraph, tmp_path):
    for seed in range(3):
        equigraph("optimize", with_external_data(tmp_path / f"v{seed}.onnx", seed), "-o", "out.onnx", *QUICK)
        if seed == 0:
            shutil.copy(tmp_path / "out.onnx", tmp_path / "kept")
    assert len(list(tmp_path.glob("out.onnx.*.data"))) == 2
    equigraph("compare", "v0.onnx", "kept")


def test_edited_data_is_neither_used_nor_replaced(equigraph, tmp_path):
    equigraph("optimize", with_external_data(tmp_path / "m.onnx", 0), "out.onnx", *QUICK)
    (data,) = tmp_path.glob("out.onnx.*.data")
    data.write_bytes(edited := bytes(data.stat().st_size))
    equigraph("optimize", "m.onnx", "out.onnx", *QUICK)
    assert (data.read_bytes(), judge.fault(tmp_path / "m.onnx", tmp_path / "out.onnx")) == (edited, "")


@pytest.mark.parametrize("made_from", [None, "b.onnx", "c.onnx"])
def test_a_second_model_is_not_taken_for_the_output(equigraph, tmp_path, two_models, made_from):
    shutil.copy(EXAMPLE, tmp_path / "c.onnx")
    if made_from:
        equigraph("optimize", made_from, "-o", "b.onnx", *QUICK)
    before = contents(tmp_path)
    assert "'-o b.onnx' replaces" in equigraph("optimize", "a.onnx", "b.onnx", *QUICK, code=2).stderr
    assert contents(tmp_path) == before


def test_a_positional_output_may_be_empty_or_a_result_of_the_input_or_the_input(equigraph, tmp_path, two_models):
    (tmp_path / "out.onnx").touch()
    for model in ["a.onnx", tmp_path / "a.onnx", "./out.onnx"]:
        equigraph("optimize", model, "out.onnx", *QUICK)
    assert not list(tmp_path.glob("*.bak"))


@pytest.mark.parametrize("adopted", ["in place", "renamed"])
def test_a_result_that_is_the_only_copy_of_a_model_is_kept(equigraph, tmp_path, two_models, adopted):
    result = "b.onnx" if adopted == "in place" else "fast.onnx"
    equigraph("optimize", "b.onnx", "-o", result, *QUICK)
    (tmp_path / result).rename(tmp_path / "b.onnx")
    precious = (tmp_path / "b.onnx").read_bytes()
    equigraph("optimize", "a.onnx", "-o", "b.onnx", *QUICK)
    assert (tmp_path / "b.onnx.bak").read_bytes() == precious
    onnx.load(tmp_path / "b.onnx.bak", "protobuf")  # With its data.


WRITERS = {
    "out.html": ("optimize", "a.onnx", "out.onnx", *QUICK[:3]),
    "report.json": ("optimize", "a.onnx", *QUICK, "--json", "report.json"),
    "plan.json": ("optimize", "a.onnx", *QUICK, "--save-plan", "plan.json"),
    "times.json": ("bench", "a.onnx", "--target", "cpu", "--time-budget", 0.1, "--json", "times.json"),
    "a.txt": ("render", "a.onnx", "-o", "a.txt"),
    "node.onnx": ("compare", "a.onnx", "b.onnx", "--save-node", "node.onnx"),
    "my.rules": ("rules", "generate", "--max-ops", 2, "-o", "my.rules"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_command_keeps_the_users_file_and_replaces_its_own(equigraph, tmp_path, name):
    for seed, model in enumerate(["a.onnx", "b.onnx"]):
        with_external_data(tmp_path / model, seed)
    (tmp_path / name).write_text("mine")
    runs = [equigraph(*WRITERS[name], code=int(WRITERS[name][0] == "compare")) for _ in range(2)]
    assert [f"kept as '{name}.bak'" in run.stderr for run in runs] == [True, False]
    assert {file.name: file.read_text() for file in tmp_path.glob("*.bak")} == {f"{name}.bak": "mine"}
    assert (tmp_path / name).read_bytes() != b"mine"


def test_a_report_does_not_replace_a_result_of_another_kind(equigraph, tmp_path, two_models):
    equigraph("optimize", "a.onnx", "fast.onnx", *QUICK)
    precious = (tmp_path / "fast.onnx").read_bytes()
    equigraph("optimize", "a.onnx", *QUICK, "--json", "fast.onnx")
    assert (tmp_path / "fast.onnx.bak").read_bytes() == precious


def test_results_are_known_on_a_file_system_without_extended_attributes(equigraph, tmp_path):
    shim = tmp_path / "no_attributes.so"
    compiler = [Path(sys.prefix) / "bin/gcc", "-shared", "-xc", "-", "-o", shim]
    subprocess.run(compiler, input="int setxattr() { return -1; }", text=True, check=True)
    for seed in range(2):
        (tmp_path / "m.onnx.data").unlink(missing_ok=True)
        model = with_external_data(tmp_path / "m.onnx", seed)
        equigraph("optimize", model, "out.onnx", *QUICK[:3], LD_PRELOAD=str(shim))
    assert os.listxattr(tmp_path / "out.onnx") == []
    (data,) = tmp_path.glob("out.onnx.*")
    written = {name for each in ("out.onnx", "out.html", data.name) for name in (each, f".{each}.equigraph")}
    assert {name for name in contents(tmp_path) if "out" in name} == written


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_replaced_files_keep_their_mode(equigraph, tmp_path, two_models, mode):
    for name in ["out", "report"]:
        (tmp_path / name).write_text("earlier")
        (tmp_path / name).chmod(mode)
    equigraph("optimize", "b.onnx", "-o", "out", "--json", "report", *QUICK)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in ["out", "report", "out.bak", "report.bak"]} == {mode}
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("out.*.data")] == [mode | 0o600]


@pytest.mark.parametrize("model", ["a.onnx", "b.onnx"])
def test_a_symbolic_link_is_written_through(equigraph, tmp_path, two_models, model):
    for name in ["links", "store"]:
        (tmp_path / name).mkdir()
    link = tmp_path / "links/latest.onnx"
    link.symlink_to("../store/v1.onnx")
    for _ in range(2):  # At first the link leads nowhere.
        equigraph("optimize", model, link, *QUICK)
        assert link.is_symlink()
        assert judge.fault(tmp_path / model, link.resolve()) == ""
        equigraph("compare", model, link)
    assert len(os.listdir(link.parent)) == len(os.listdir(tmp_path / "store")) == (2 if model == "b.onnx" else 1)


def test_a_link_does_not_hide_that_two_outputs_are_one_file(equigraph, tmp_path):
    (tmp_path / "report").symlink_to("out")
    (tmp_path / "loop").symlink_to("loop")
    assert "overwrite" in equigraph("optimize", EXAMPLE, "out", "--json", "report", *QUICK, code=2).stderr
    assert "loop" in equigraph("optimize", EXAMPLE, "loop", *QUICK, code=2).stderr


def test_a_model_in_the_hugging_face_cache_is_read_and_other_links_out_are_not(equigraph, tmp_path):
    snapshot = tmp_path / "snapshots/main"
    for folder in [snapshot, tmp_path / "blobs", tmp_path / "elsewhere"]:
        folder.mkdir(parents=True)
    write_large(snapshot / "m.onnx", layers=1, width=64)
    for name, blob in [("m.onnx", "1a"), ("m.data", "2b")]:
        (snapshot / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    assert "within tolerance" in equigraph("optimize", snapshot / "m.onnx", "out.onnx", *QUICK).stdout
    (tmp_path / "blobs/2b").rename(tmp_path / "elsewhere/2b")
    (tmp_path / "blobs/2b").symlink_to("../elsewhere/2b")
    assert "outside" in equigraph("optimize", snapshot / "m.onnx", "out.onnx", *QUICK, code=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        *(("optimize", EXAMPLE, "out", flag) for flag in ["--rtol", "--time-budget", "--min-speedup", "--opset"]),
        ("bench", EXAMPLE, "--threads"),
        ("compare", EXAMPLE, "--atol"),
        ("render", EXAMPLE, "-o", "out.txt", "--max-nodes"),
        ("rules", "verify", "--effort"),
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_decimal_comma_is_refused(equigraph, arguments):
    assert "decimal point" in equigraph(*arguments, "0,001", code=2).stderr


def test_an_empty_second_path_is_not_the_first_model_again(equigraph):
    assert "empty" in equigraph("compare", EXAMPLE, "", code=2).stderr


def test_an_ort_file_is_called_that(equigraph, tmp_path):
    options = judge.ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "m.ort"), 3
    judge.ort.InferenceSession(EXAMPLE, options)
    assert ".ort format" in equigraph("optimize", "m.ort", *QUICK, code=2).stderr


SLOW = (EXAMPLE, "out", "--target", "cpu", "--cache", "cache/times", "--no-report")


def test_a_hang_up_leaves_no_file(tmp_path):
    with start(tmp_path, *SLOW, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGHUP)
        assert process.wait() == 130
    assert set(os.listdir(tmp_path)) <= {"cache"}


def test_a_closed_pipe_leaves_no_file(tmp_path):
    with start(tmp_path, *SLOW) as process:
        process.stderr.close()
        assert process.wait() == -signal.SIGPIPE
    assert set(os.listdir(tmp_path)) <= {"cache"}


def test_under_nohup_a_hang_up_is_ignored(tmp_path):
    with start(
        tmp_path, EXAMPLE, "out", *QUICK, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    ) as run:
        run.stderr.readline()
        run.send_signal(signal.SIGHUP)
        assert run.wait() == 0


@pytest.mark.parametrize("arguments", [["--version"], ["compare", EXAMPLE, EXAMPLE], ["optimize", "--help"]])
def test_a_full_stdout_is_an_error(arguments):
    with open("/dev/full", "w") as full:
        result = subprocess.run([PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, "stdout" in result.stderr) == (2, True)
