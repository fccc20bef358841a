"""Equigraph, a tensor-graph superoptimizer for ONNX."""
