"""The examples and the code in docs/python.md, run as a reader would. test_install.py runs the PyTorch one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

EXAMPLES = ROOT / "examples"
MODEL = EXAMPLES / "small_cnn.onnx"


@pytest.fixture
def run(tmp_path):
    def call(*command, **environment):
        variables = {"PYTHONPATH": str(BUILD / "python"), "XDG_CACHE_HOME": str(tmp_path / "cache"), **environment}
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return call


def test_optimize_and_deploy(run, tmp_path):
    printed = run(sys.executable, EXAMPLES / "optimize_and_deploy.py")
    assert re.search(r"Speed-up +\d.*The image is of class \d", printed, re.S)
    assert (tmp_path / "small_cnn.optimized.html").exists()


def test_own_rule(run):
    printed = run(sys.executable, EXAMPLES / "own_rule.py")
    assert "swap-negated-difference is proved" in printed
    assert "relu-of-each-term is refuted" in printed
    assert re.search(r"swap-negated-difference +1\n", printed)


def test_highlight_nodes(run, tmp_path):
    run(sys.executable, EXAMPLES / "highlight_nodes.py")
    picture = (tmp_path / "small_cnn.svg").read_text()
    assert (picture.count('fill="gold"'), picture.count('fill="lightblue"')) == (9, 4)


def test_the_code_in_the_manual_runs(run, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    shutil.copy(MODEL, tmp_path / "model.onnx")
    assert "Speed-up" in run(sys.executable, "-c", "\n".join(blocks))
    assert (tmp_path / "changes.svg").exists()


def test_a_program_builds_against_a_moved_installation(run, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    shutil.copytree(EXAMPLES, tmp_path / "project")
    # A user's compiler is the system's, which is older than the one that built the library.
    compiler = shutil.which("g++", path=os.defpath) or Path(sys.prefix) / "bin/g++"
    run("cmake", "-G", "Ninja", "-S", "project", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", CXX=str(compiler))
    run("cmake", "--build", "out", "--target", "embed")

    assert "fold-batch-norm at 13 sites" in run("out/embed", MODEL, "fast.onnx")
    assert "The same" in run(prefix / "bin/equigraph", "compare", MODEL, "fast.onnx")
    run(prefix / "bin/equigraph", "render", MODEL, "-o", "model.svg")
