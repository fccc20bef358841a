"""Optimize a model with another tool, at its default settings: peers.py TOOL INPUT OUTPUT.

The tools are in peers-environment.yml. Each is imported only when it is run, so that its memory is its own.
"""

import sys
from collections.abc import Callable
from pathlib import Path

# ONNX Runtime's optimizer for transformers must be told the architecture.
ARCHITECTURES = {"minilm": "bert", "smollm2": "gpt2", "whisper": "bart"}


def with_onnxslim(original: Path, optimized: Path) -> None:
    import onnxslim

    onnxslim.slim(str(original), str(optimized))


def with_onnxsim(original: Path, optimized: Path) -> None:
    import onnx
    import onnxsim

    onnx.save(onnxsim.simplify(str(original))[0], optimized)


def with_onnxscript(original: Path, optimized: Path) -> None:
    import onnx
    import onnxscript.optimizer

    onnx.save(onnxscript.optimizer.optimize(onnx.load(original)), optimized)


def with_transformers(original: Path, optimized: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    architecture = ARCHITECTURES[original.stem.split("_")[0]]
    optimize_model(str(original), architecture, opt_level=0).save_model_to_file(str(optimized))


PEERS: dict[str, Callable[[Path, Path], None]] = {
    "onnxslim": with_onnxslim,
    "onnxsim": with_onnxsim,
    "onnxscript": with_onnxscript,
    "transformers": with_transformers,
}

if __name__ == "__main__":
    PEERS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
