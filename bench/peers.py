"""Optimize a model with another tool, at its default settings: peers.py TOOL INPUT OUTPUT.

The tool `float16` only converts, and the `RECIPES` quantize.
The tools are in peers-environment.yml. Each is imported only when it is run,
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


def in_dynamic_bytes(original: Path, quantized: Path) -> None:
    from onnxruntime import quantization

    options = {"per_channel": True, "reduce_range": saturates(), "extra_options": {"EnableSubgraph": True}}
    quantization.quantize_dynamic(original, quantized, ["MatMul", "Gemm"], **options)


def in_static_bytes(original: Path, quantized: Path) -> None:
    """It is calibrated on the first seven of the model's varied inputs."""
    import numpy as np
    import onnx
    from onnxruntime import quantization

    model = onnx.load(original)
    if all(node.op_type != "Conv" for node in model.graph.node):
        sys.exit("the model has no convolutions")
    if next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")) < 13:
        model = onnx.version_converter.convert_version(model, 13)
    feeds = (dict(np.load(original.with_suffix(f".varied{index}.npz"))) for index in range(7))

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    options = {"per_channel": True, "reduce_range": saturates(), "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(model, quantized, Calibration(), **options)


def saturates() -> bool:
    """Without VNNI, the runtime's manual asks for weights of seven bits."""
    return "vnni" not in Path("/proc/cpuinfo").read_text()


RECIPES: dict[str, Callable[[Path, Path], None]] = {"dynamic": in_dynamic_bytes, "static": in_static_bytes}
PEERS: dict[str, Callable[[Path, Path], None]] = {
    "onnxslim": with_onnxslim,
    "onnxsim": with_onnxsim,
    "onnxscript": with_onnxscript,
    "transformers": with_transformers,
}

if __name__ == "__main__":
    {**PEERS, **RECIPES, "float16": in_float16}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
