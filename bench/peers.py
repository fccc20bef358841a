"""Optimize a model with another tool, at its default settings: peers.py TOOL INPUT OUTPUT.

The tool `float16` only converts. The tools are in peers-environment.yml. Each is imported only when it is run,
so that its memory is its own.
"""

import sys
from collections.abc import Callable
from pathlib import Path

# ONNX Runtime's optimizer for transformers must be told the architecture.
ARCHITECTURES = {"minilm": "bert", "smollm2": "gpt2", "whisper": "bart"}
ARCHITECTURES |= {"albert": "bert", "bert": "bert", "distilbert": "bert", "roberta": "bert", "gpt2": "gpt2"}
ARCHITECTURES |= {"deit": "vit", "swin": "swin", "t5": "t5", "vit": "vit"}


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


def in_float16(original: Path, converted: Path) -> None:
    """As the runtime's own script converts a model for a GPU, inputs and outputs included."""
    import onnx
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(original))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=False)
    model.save_model_to_file(str(converted))


PEERS: dict[str, Callable[[Path, Path], None]] = {
    "onnxslim": with_onnxslim,
    "onnxsim": with_onnxsim,
    "onnxscript": with_onnxscript,
    "transformers": with_transformers,
}

if __name__ == "__main__":
    {**PEERS, "float16": in_float16}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
