"""The public functions: each turns its arguments into files and a C++ struct, and calls the library."""

import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import onnx

import equigraph._core as core
from equigraph import _options, _runtime
from equigraph._core import Comparison, NodeInfo, RuleVerdict
from equigraph._options import StrPath, Struct
from equigraph._results import Report, Result
from equigraph._scratch import Model, Scratch, scratch_folder


def optimize(model: Model, output: StrPath | None = None, **options: Unpack[_options.OptimizeOptions]) -> Result:
    """Return a model that computes what `model` does, as fast as the search can make it, and a report.

    `model` is a path or an `onnx.ModelProto`, and is left unchanged. With `output`, the result is also written there,
    with the HTML report beside it. A file of your own that one of them replaces is kept as a `.bak`, with a warning.

    `model` may also be a folder, and `output` then is one too. Each model in it is optimized, and the other files are
    copied. One that fails is copied as it is, and has a `failure` among the report's `models`.

    The options are the flags of `equigraph optimize`, with the same defaults: target, provider, provider_options,
    provider_library, threads, device, ort_library, no_tf32, cuda_graph, inputs, axes, input_shapes, rtol, atol,
    time_budget, portable, fast_math, freeze_weights, max_error, assume_vnni, max_size_growth, opset, allow_contrib,
    require_check, min_speedup, rules, skip_rules, plan, save_plan, cache, json, report and no_report.

    A workload is a dictionary: of arrays by input name for `inputs`, of sizes by axis name for `axes`, and of shapes by
    input name for `input_shapes`. Each of the three takes one, or a list. An axis takes a range as `(low, high)`.
    `provider_options` is a dictionary too. `progress` receives the lines that would go to stderr; None drops them.

    Raises `InputError`, `DeviceError` or `RequirementNotMet`, and then has written no model.
    """
    keywords: dict[str, Any] = dict(options)
    with scratch_folder() as scratch:
        source = scratch.model(model, "model")
        if (is_folder := os.path.isdir(source)) and output is None:
            raise core.InputError(f"'{source}' is a folder, and needs a folder for the result; pass output")
        file = scratch.folder / "optimized.onnx" if output is None else Path(output)
        if not keywords.pop("no_report", False):
            beside = f"{file.resolve()}.html" if is_folder else file.with_suffix(".html")
            keywords["report"] = keywords.get("report") or beside
        elif keywords.get("report"):
            raise core.InputError("the options report and no_report exclude each other")
        fields, text = core.optimize(source, file, *_prepare(core.OptimizeOptions(), keywords, scratch))
        page = Path(keywords["report"]).read_text("utf-8", "replace") if keywords.get("report") else None
        if output is None:
            text = re.sub(r"(?m)^Wrote .*\n", "", text)
        return Result(
            None if is_folder else onnx.load(file.resolve(), "protobuf"), _report(fields, text, page, scratch)
        )


def bench(first: Model, second: Model | None = None, **options: Unpack[_options.BenchOptions]) -> Report:
    """Time a model, or two against each other. The report's `speedup` is the first one's time over the second's.

    The options are the flags of `equigraph bench`: target, provider, provider_options, provider_library, threads,
    device, ort_library, no_tf32, cuda_graph, inputs, axes, input_shapes, rtol, atol, time_budget, per_kernel and json;
    and progress. See `optimize`.
    """
    with scratch_folder() as scratch:
        files = _files([first] if second is None else [first, second], scratch)
        fields, text = core.bench(files, *_prepare(core.BenchOptions(), options, scratch))
        return _report(fields, text, None, scratch)


def compare(first: Model, second: Model | None = None, **options: Unpack[_options.CompareOptions]) -> Comparison:
    """Say whether `first` computes the same as `second`. The result is true if it does.

    `second` is a model, an ONNX test-data folder with the expected outputs, or None for `first` itself on `target`.

    The options are the flags of `equigraph compare`: target, provider, provider_options, provider_library, threads,
    device, ort_library, no_tf32, cuda_graph, inputs, axes, input_shapes, rtol, atol, against, per_node and save_node;
    and progress. See `optimize`.
    """
    with scratch_folder() as scratch:
        one, other = scratch.model(first, "first"), "" if second is None else scratch.model(second, "second")
        return core.compare(one, other, *_prepare(core.CompareOptions(), options, scratch))


def render(
    models: Model | Sequence[Model],
    output: StrPath,
    *,
    highlight: Callable[[NodeInfo], Mapping[str, object] | None] | None = None,
    **options: Unpack[_options.RenderOptions],
) -> None:
    """Draw a model, or a pair with their differences marked, as .html, .svg, .dot, .txt or .mlir.

    `highlight` is called with each node, and returns Graphviz attributes like `{"fillcolor": "gold"}`, or None.
    The option max_nodes folds .svg, .dot and .txt to about that many nodes.
    """

    def attributes(node: NodeInfo) -> dict[str, str]:
        chosen = (highlight and highlight(node)) or {}
        if not isinstance(chosen, Mapping):
            raise TypeError(f"highlight returned {chosen!r}; return a dictionary like {{'fillcolor': 'gold'}}, or None")
        return {str(key): str(value) for key, value in chosen.items()}

    with scratch_folder() as scratch:
        files = _files(models if isinstance(models, list | tuple) else [models], scratch)
        for line in core.render(files, output, _options.fill(core.RenderOptions(), options), highlight and attributes):
            warnings.warn(line, stacklevel=2)


def verify_rules(
    files: StrPath | Sequence[StrPath] = (), **options: Unpack[_options.VerifyOptions]
) -> list[RuleVerdict]:
    """Prove, check or refute each rule in one or several files; by default, the rules that ship.

    A verdict is true if its rule holds. The options are the flags of `equigraph rules verify`: only and effort.
    """
    return core.verify_rules(_options.as_list(files), _options.fill(core.VerifyOptions(), options))


def _files(models: Sequence[Any], scratch: Scratch) -> list[StrPath]:
    if not 1 <= len(models) <= 2:
        raise core.InputError(f"pass one model or two, not {len(models)}")
    return [scratch.model(model, name) for model, name in zip(models, ["first", "second"], strict=False)]


def _prepare(struct: Struct, options: Mapping[str, Any], scratch: Scratch) -> tuple[Struct, object]:
    """The C++ options of a function that runs models, and its progress callback."""
    keywords = dict(options)
    progress = keywords.pop("progress", lambda line: print(line, file=sys.stderr, flush=True))
    if progress and not callable(progress):
        raise TypeError(f"the option 'progress' is a function or None, not {progress!r}")
    if (inputs := keywords.get("inputs")) is not None:
        workloads = [inputs] if hasattr(inputs, "shape") else _options.as_list(inputs)
        keywords["inputs"] = [_source(each, number, scratch) for number, each in enumerate(workloads, 1)]
    if isinstance(settings := keywords.get("provider_options"), Mapping):
        keywords["provider_options"] = {key: str(value) for key, value in settings.items()}
    keywords["ort_library"] = keywords.get("ort_library") or _runtime.users_library()
    return _options.fill(struct, keywords), (lambda line: progress(scratch.hide(line))) if progress else None


def _source(workload: object, number: int, scratch: Scratch) -> str:
    """One value of `--inputs`."""
    if isinstance(workload, Mapping):
        return scratch.feed(workload, f"inputs{number}")
    if not isinstance(workload, str | os.PathLike):
        raise TypeError("the option 'inputs' takes arrays by name, like {'image': array}, a path, or a list of those")
    return os.fspath(workload)


def _report(fields: str, text: str, page: str | None, scratch: Scratch) -> Report:
    return Report(json.loads(scratch.hide(fields)), scratch.hide(text).rstrip("\n"), page and scratch.hide(page))
