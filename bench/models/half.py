"""Write float16 models with seeded weights: two of the classic ones, and a BERT. It needs no PyTorch."""

import classics
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from tiny import Graph, output_folder, typed

WORDS, HEAD = 4096, 64


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert, in place, a model that has no subgraphs and whose only tensors are its weights."""
    graph = model.graph
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name))
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    for attribute in (each for node in graph.node if node.op_type == "Cast" for each in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.FLOAT16
    return model


def bert(layers: int, heads: int, length: int) -> onnx.ModelProto:
    """BERT's encoder in float32, as PyTorch exports it for opset 17."""
    g, width = Graph(), heads * HEAD

    def dense(x: str, rows: int, columns: int) -> str:
        return g.op("Add", g.op("MatMul", x, g.random(rows, columns) / rows**0.5), g.random(columns) / 10)

    def norm(x: str) -> str:
        return g.op("LayerNormalization", x, g.random(width) / 10 + 1, g.random(width) / 10, epsilon=1e-5)

    def by_head(x: str, order: list[int]) -> str:
        return g.op("Transpose", g.op("Reshape", dense(x, width, width), [0, 0, heads, HEAD]), perm=order)

    words = g.declare(["batch", length], np.int64, "input_ids")
    mask = g.cast(g.op("Unsqueeze", g.declare(["batch", length], np.int64, "attention_mask"), [1, 2]), np.float32)
    bias = g.op("Mul", g.op("Sub", 1.0, mask), -1e4)
    x = norm(g.op("Add", g.op("Gather", g.weight(WORDS, width), words), g.weight(length, width)))
    for _ in range(layers):
        scores = g.op("Div", g.op("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1])), HEAD**0.5)
        mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, bias), axis=-1), by_head(x, [0, 2, 1, 3]))
        mixed = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
        x = norm(g.op("Add", x, dense(mixed, width, width)))
        wide = dense(x, width, 4 * width)
        gelu = g.op("Mul", g.op("Mul", wide, g.op("Add", g.op("Erf", g.op("Div", wide, 2**0.5)), 1.0)), 0.5)
        x = norm(g.op("Add", x, dense(gelu, 4 * width, width)))
    return g.model([typed(x, np.float32, ["batch", length, width])])


if __name__ == "__main__":
    folder = output_folder(__doc__)
    for name in ["resnet50", "squeezenet"]:
        onnx.save(in_float16(classics.classic(name)), folder / f"half_{name}.onnx")
    onnx.save(in_float16(bert(layers=4, heads=6, length=128)), folder / "half_bert.onnx")
    print(f"wrote 3 models to {folder}")
