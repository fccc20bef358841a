"""The user's files and terminal: replaced models, modes, symbolic links, hang-ups and mistyped arguments."""

import os
import shutil
import signal
import subprocess

import judge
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
    assert "b.onnx.bak" in equigraph("optimize", "a.onnx", "b.onnx", *QUICK).stderr
    after = contents(tmp_path)
    assert (after["b.onnx.bak"], after["b.onnx.data"]) == (before["b.onnx"], before["b.onnx.data"])


def test_a_result_is_replaced_without_a_copy_unless_it_was_edited(equigraph, tmp_path, two_models):
    for model in ["a.onnx", "b.onnx", "out.onnx", "a.onnx"]:
        assert "kept" not in equigraph("optimize", model, "out.onnx", *QUICK).stderr
    assert not list(tmp_path.glob("*.bak"))
    for kept in ["out.onnx.bak", "out.onnx.1.bak"]:
        (tmp_path / "out.onnx").write_text(f"edited for {kept}")
        assert kept in equigraph("optimize", "a.onnx", "out.onnx", *QUICK).stderr
    assert all(file.read_text() == f"edited for {file.name}" for file in tmp_path.glob("*.bak"))


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_replaced_files_keep_their_mode(equigraph, tmp_path, two_models, mode):
    for name in ["out", "report"]:
        (tmp_path / name).write_text("earlier")
        (tmp_path / name).chmod(mode)
    equigraph("optimize", "b.onnx", "out", "--json", "report", *QUICK)
    modes = {name: (tmp_path / name).stat().st_mode & 0o777 for name in ["out", "report", "out.bak", "out.data"]}
    assert modes == {"out": mode, "report": mode, "out.bak": mode, "out.data": mode | 0o600}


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
