"""Equigraph makes an ONNX model faster without changing its answers.

    result = equigraph.optimize("model.onnx", threads=1)
    onnx.save(result.model, "fast.onnx")

`equigraph.builder` builds models operator by operator.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Comparison",
    "DeviceError",
    "Divergence",
    "Error",
    "InputError",
    "NodeInfo",
    "Report",
    "RequirementNotMet",
    "Result",
    "RuleVerdict",
    "TensorInfo",
    "__version__",
    "bench",
    "compare",
    "optimize",
    "record",
    "render",
    "verify_rules",
]

if TYPE_CHECKING:
    from equigraph import builder as builder
    from equigraph._api import bench, compare, optimize, render, verify_rules
    from equigraph._core import (
        Comparison,
        DeviceError,
        Divergence,
        Error,
        InputError,
        NodeInfo,
        RequirementNotMet,
        RuleVerdict,
        TensorInfo,
    )
    from equigraph._recorder import record
    from equigraph._results import Report, Result

    __version__: str
else:
    # Loading waits for the first use: the command needs neither onnx nor the extension, and the builder only onnx.
    def __getattr__(name: str) -> object:
        if name == "builder":
            return importlib.import_module("equigraph.builder")
        if name not in __all__:
            raise AttributeError(f"module 'equigraph' has no attribute {name!r}")
        modules = [importlib.import_module(f"equigraph.{each}") for each in ("_api", "_recorder", "_core")]
        for public in __all__:
            value = globals()[public] = next(getattr(each, public) for each in modules if hasattr(each, public))
            if callable(value):
                value.__module__ = __name__  # For tracebacks, help() and pickles.
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "builder"]
