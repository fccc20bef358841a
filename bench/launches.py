#!/usr/bin/env python3
"""Count what ONNX Runtime's CUDA provider does in one run of each model, on a machine with no GPU.

The provider is the real one, and CUDA's libraries are inert. So the placement of nodes, the fusions and the launches
are real, and there are no values and no times. A call into cuDNN or cuBLAS counts as one launch. A model whose sizes
depend on what the GPU computes cannot be counted.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from inert_cuda import HEADERS, RUNTIME, inert_runtime
from wheels import installed


def count(model: Path, feed: dict[str, Any], runtime: str = RUNTIME) -> dict[str, Any]:
    """The launches, transfers and operators of a run. No other ONNX Runtime may have been imported in this process."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    libraries = ctypes.CDLL(str(inert_runtime(runtime)))
    sys.path.insert(0, str(installed(runtime, "onnxruntime").parent))
    import onnxruntime as ort

    with tempfile.TemporaryDirectory() as scratch:
        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.optimized_model_filepath = f"{scratch}/as_run.onnx"
        session = ort.InferenceSession(model, options, providers=["CUDAExecutionProvider"], enable_fallback=False)
        nodes = onnx.load(options.optimized_model_filepath, load_external_data=False).graph.node
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)  # This copies it to where the model reads it.
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    session.run_with_iobinding(binding)
    counters = {name: ctypes.c_long.in_dll(libraries, f"inert_{name}") for name in ("launches", "transfers")}
    for counter in counters.values():
        counter.value = 0
    session.run_with_iobinding(binding)
    operators = dict(Counter(node.op_type for node in nodes).most_common())
    return {**{name: counter.value for name, counter in counters.items()}, "operators": operators}


def count_apart(models: list[Path], feed: Path, runtime: str = RUNTIME) -> list[dict[str, Any]]:
    """The same for several models, in a process of its own."""
    command = [sys.executable, __file__, *map(str, models), "--feed", str(feed), "--runtime", runtime]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"the CUDA provider does not run {models}: {result.stderr.strip()[-300:]}")
    return [json.loads(line) for line in result.stdout.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--feed", type=Path, help="an .npz file of inputs; by default the first model's STEM.feed0.npz")
    parser.add_argument("--runtime", choices=HEADERS, default=RUNTIME)
    args = parser.parse_args()
    feed = dict(np.load(args.feed or args.models[0].with_suffix(".feed0.npz")))
    for model in args.models:
        print(json.dumps({"model": str(model), **count(model, feed, args.runtime)}), flush=True)


if __name__ == "__main__":
    main()
