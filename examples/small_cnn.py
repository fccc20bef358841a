"""Write small_cnn.onnx: a network as it is trained, with parallel branches and batch norms. The weights are seeded."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

CHANNELS, BLOCKS, SIZE, CLASSES = 16, 4, 96, 10


def small_cnn() -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(op_type: str, name: str, *operands: str | ArrayLike, **attributes: int | list[int]) -> str:
        inputs = [each if isinstance(each, str) else f"{name}.{slot}" for slot, each in enumerate(operands)]
        for operand, input_name in zip(operands, inputs, strict=True):
            if not isinstance(operand, str):
                weights.append(numpy_helper.from_array(np.asarray(operand, np.float32), input_name))
        nodes.append(helper.make_node(op_type, inputs, [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return name

    def norm(name: str, x: str) -> str:
        scale, variance = rng.uniform(0.5, 1, (2, CHANNELS))
        shift, mean = rng.normal(0, 0.1, (2, CHANNELS))
        return node("BatchNormalization", f"{name}/norm", x, scale, shift, mean, variance)

    def conv(name: str, x: str, inputs: int, kernel: int, stride: int = 1) -> str:
        weight = rng.normal(0, 0.5 / (kernel * inputs**0.5), (CHANNELS, inputs, kernel, kernel))
        return norm(name, node("Conv", f"{name}/conv", x, weight, pads=[kernel // 2] * 4, strides=[stride] * 2))

    x = node("Relu", "stem/relu", conv("stem", "image", 3, 3, stride=2))
    for block in (f"block{number}" for number in range(BLOCKS)):
        branches = [conv(f"{block}/{name}", x, CHANNELS, size) for name, size in [("a", 3), ("b", 3), ("point", 1)]]
        x = node("Relu", f"{block}/relu", node("Sum", f"{block}/sum", *branches, norm(f"{block}/skip", x)))
    x = node("Flatten", "head/flatten", node("GlobalAveragePool", "head/pool", x))
    node("Gemm", "scores", x, rng.normal(0, 0.3, (CHANNELS, CLASSES)), rng.normal(0, 0.1, CLASSES))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIZE, SIZE])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, CLASSES])
    graph = helper.make_graph(nodes, "small_cnn", [image], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(small_cnn(), Path(__file__).with_suffix(".onnx"))
