"""The keywords of each function. Their meanings are in docs/usage.md, and their defaults in the C++ structs."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from numpy.typing import ArrayLike

StrPath = str | os.PathLike[str]
Feed = Mapping[str, ArrayLike]
Axes = Mapping[str, int | tuple[int, int]]
Shapes = Mapping[str, Sequence[int]]
Struct = TypeVar("Struct")


class RunOptions(TypedDict, total=False):
    target: Literal["auto", "cuda", "cpu", "static", "static-cuda"]
    ort_library: StrPath | None
    threads: int
    device: int
    no_tf32: bool
    cuda_graph: bool
    provider: str | None
    provider_options: Mapping[str, str | int | float] | None
    provider_library: StrPath | None
    axes: Axes | Sequence[Axes] | None
    input_shapes: Shapes | Sequence[Shapes] | None
    inputs: Feed | StrPath | Sequence[Feed | StrPath] | None
    rtol: float | None
    atol: float | None
    progress: Callable[[str], object] | None


class OptimizeOptions(RunOptions, total=False):
    time_budget: float
    portable: bool
    fast_math: bool
    freeze_weights: bool
    max_error: float | None
    assume_vnni: bool
    max_size_growth: float
    rules: StrPath | Sequence[StrPath] | None
    skip_rules: str | Sequence[str] | None
    plan: StrPath | None
    save_plan: StrPath | None
    cache: StrPath | None
    json: StrPath | None
    report: StrPath | None
    no_report: bool
    opset: int | None
    allow_contrib: bool
    require_check: bool
    min_speedup: float | None


class BenchOptions(RunOptions, total=False):
    time_budget: float
    per_kernel: bool
    json: StrPath | None


class CompareOptions(RunOptions, total=False):
    against: Literal["reference", "cpu", "cuda"] | None
    per_node: bool
    save_node: StrPath | None


class RenderOptions(TypedDict, total=False):
    max_nodes: int


class VerifyOptions(TypedDict, total=False):
    only: str
    effort: int


def as_list(value: Any) -> list[Any]:
    """A flag that can be repeated takes one value or several."""
    return [value] if isinstance(value, str | os.PathLike | Mapping) else list(value)


def fill(struct: Struct, keywords: Mapping[str, Any]) -> Struct:
    """Set a C++ struct's fields. None leaves a field's default."""
    for name, value in keywords.items():
        if name.startswith("_") or not hasattr(struct, name):
            raise TypeError(f"there is no option {name!r}; see this function's help()")
        if value is None:
            continue
        try:
            setattr(struct, name, as_list(value) if isinstance(getattr(struct, name), list) else value)
        except TypeError:
            raise TypeError(f"the option {name!r} cannot be {value!r}; see this function's help()") from None
    return struct
