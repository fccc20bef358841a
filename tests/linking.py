"""Asks the system's loader where the worker would find the libraries of ONNX Runtime's CUDA provider."""

import re
import subprocess
from pathlib import Path


def providers_libraries(worker, package):
    """NVIDIA's, without the driver, which this machine may lack. One that is missing is the path `not found`."""
    provider = package / "capi/libonnxruntime_providers_cuda.so"
    variables = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": str(provider)}
    listing = subprocess.check_output([worker], env=variables, text=True)
    found = dict(re.findall(r"(lib(?:cu|nv)\S+) => (not found|\S+)", listing))
    assert any(name.startswith("libcudart") for name in found), listing
    return [Path(path) for name, path in found.items() if name != "libcuda.so.1"]
