"""Runs the built program, and imports the built package, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("EQUIGRAPH_BUILD", ROOT / "build")).absolute()
PROGRAM = BUILD / "bin" / "equigraph"
# The runtime whose headers the worker is built with. It is older than the default one.
OLD_RUNTIME = Path(sys.prefix) / "lib" / "libonnxruntime.so"
STATIC = ("--target", "static", "--no-report", "--json", "r.json")
sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def equigraph(tmp_path):
    """Call the program in a temporary folder with its own cache, and assert on its exit code."""

    def call(*arguments, code=0, **environment):
        result = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return call


@pytest.fixture
def optimize(equigraph, tmp_path):
    """Optimize a model into out.onnx, by default on the static target, and return the report."""

    def call(model, *flags):
        equigraph("optimize", model, "out.onnx", *(flags or STATIC))
        report = json.loads((tmp_path / "r.json").read_text())
        assert "mismatch" not in [each["reason"] for each in report["rejected"]]
        return report

    return call
