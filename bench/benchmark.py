"""Optimize models with Equigraph and its peers, judge each result with ONNX Runtime alone, and print a table."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import judge
import numpy as np

ZOO = """bert bert_cls bert_dynamic bert_lora convnext_tiny densenet121 efficientnet_b0 googlenet gpt2 inception_v3
llama mobilenet_v2 mobileone_s0 nasrnn nasrnn_unshared repvgg_a0 resnet18 resnet50 resnext50 shufflenet_v2 squeezenet1_1
swin_t vgg16_features vit_tiny"""
PEERS = {
    "onnxslim": "import onnxslim, sys; onnxslim.slim(*sys.argv[1:])",
    "onnxscript": "import onnx, onnxscript.optimizer, sys\n"
    "onnx.save(onnxscript.optimizer.optimize(onnx.load(sys.argv[1])), sys.argv[2])",
}
# A child's peak memory starts at its parent's, so tools are started from a small process, not from this one.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
GENERATORS = Path(__file__).parent / "models"
HEADER = "| Model | Tool | Speed-up | Range | Printed | Seconds | Peak MiB | Size | Error |\n|---|---|" + "--:|" * 7


@dataclass
class Usage:
    seconds: float
    peak_mib: float  # Of the largest process: the tool, or one that it started.


def measured(command: list[str | Path]) -> Usage | None:
    start = time.perf_counter()
    result = subprocess.run([sys.executable, "-c", LAUNCHER, *command], capture_output=True, text=True, check=False)
    return Usage(time.perf_counter() - start, int(result.stdout) / 1024) if result.returncode == 0 else None


def relative_error(original: Path, optimized: Path) -> float:
    before, after = (judge.open_session(path, optimize=False) for path in (original, optimized))
    feed = judge.feeds_for(original, before)[0]
    pairs = zip(before.run(None, feed), after.run(None, feed), strict=True)
    return max(float(np.abs(want - got).max() / np.abs(want).max()) for want, got in pairs)


def generated(name: str, args: argparse.Namespace) -> Path:
    path: Path = args.folder / f"{name}.onnx"
    if not path.exists():
        classic = [sys.executable, GENERATORS / "classics.py", args.folder]
        zoo = [args.exporter, GENERATORS / "zoo.py", args.folder, name]
        subprocess.run(classic if name.startswith("classic_") else zoo, check=True, capture_output=True)
    return path


def trial(original: Path, tool: str, args: argparse.Namespace) -> tuple[float, str]:
    """The judged speed-up, which is 1 where a tool fails, and the row's cells."""
    optimized, report = (original.with_suffix(f".{tool}.{suffix}") for suffix in ("onnx", "json"))
    with tempfile.TemporaryDirectory() as empty:
        flags = f"--target cpu --threads {args.threads} --time-budget {args.time_budget}".split()
        own = [args.program, "optimize", original, optimized, *flags, "--json", report, "--cache", f"{empty}/cache"]
        usage = measured([args.exporter, "-c", PEERS[tool], original, optimized] if tool in PEERS else own)
    if problem := judge.fault(original, optimized) if usage else "the tool failed":
        return 1, problem.replace("|", " ") + " |" * 6
    assert usage
    ratios = judge.speedups(original, optimized, args.threads)
    cells = [
        f"{statistics.median(ratios):.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        "" if tool in PEERS else f"{json.loads(report.read_text())['speedup']['median']:.2f}",
        f"{usage.seconds:.0f}",
        f"{usage.peak_mib:.0f}",
        f"{optimized.stat().st_size / original.stat().st_size:.2f}",
        f"{relative_error(original, optimized):.0e}",
    ]
    return statistics.median(ratios), " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=ZOO.split(), help="from zoo.py, or classic_NAME; default: the 24")
    parser.add_argument("--tools", type=lambda text: text.split(","), default=["equigraph", *PEERS])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--time-budget", type=float, default=60)
    for name in ("--program", "--exporter", "--folder"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    speedups: dict[str, list[float]] = {tool: [] for tool in args.tools}
    print(HEADER, flush=True)
    for name in args.models:
        for tool in args.tools:
            speedup, cells = trial(generated(name, args), tool, args)
            speedups[tool].append(speedup)
            print(f"| {name} | {tool} | {cells} |", flush=True)
    for tool, values in speedups.items():
        print(f"| geometric mean | {tool} | {statistics.geometric_mean(values):.3f} |" + " |" * 6)


if __name__ == "__main__":
    main()
