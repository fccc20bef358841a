"""Wheels that are installed on demand, each in a folder of its own, because one ONNX Runtime would replace another."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(os.environ.get("EQUIGRAPH_BUILD", Path(__file__).parent.parent / "build")).absolute() / "providers"


def installed(requirement: str, pattern: str) -> Path:
    """The file or folder of a wheel that matches the pattern."""
    folder = FOLDER / requirement
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--root-user-action=ignore"]
        subprocess.run([*pip, "--target", folder, requirement], check=True)
    return next(folder.glob(pattern))


def runtime_of(requirement: str) -> Path:
    return installed(requirement, "onnxruntime/capi/libonnxruntime.so*")
