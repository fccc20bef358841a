"""Run the GPU tests, then optimize and time models, and print one table for each piece.

pieces, most important first; each stops within 8 minutes and goes on past a failure:
  classics       the GPU tests and the six classic models (the default)
  taso           TASO's seven benchmark graphs
  zoo-1, zoo-2   the two halves of the zoo; these need PyTorch, torchvision, transformers and timm
  sanitizer      the GPU tests under compute-sanitizer
  baseline       our executor against PyTorch on the zoo's originals, both as CUDA graphs with TF32
"""

import argparse
import importlib.util
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import gpu_pack
import onnx

ROOT = gpu_pack.ROOT
PROGRAMS = Path(os.environ.get("EQUIGRAPH_BUILD", ROOT / "build")) / "bin"
PIECES = ["classics", "taso", "zoo-1", "zoo-2", "sanitizer", "baseline"]
PIECE_SECONDS = 465
NOT_SLOWER = 0.97

Row = dict[str, Any]


def package_folders(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def environment() -> dict[str, str]:
    """Points the programs at this Python's ONNX Runtime, and at the CUDA libraries of its wheels or the toolkit."""
    runtimes = [file for folder in package_folders("onnxruntime") for file in folder.glob("capi/libonnxruntime.so*")]
    if not runtimes:
        sys.exit(f"{sys.executable} has no onnxruntime package with a libonnxruntime.so; install 1.19 or later")
    libraries = [str(each) for folder in package_folders("nvidia") for each in sorted(folder.glob("*/lib"))]
    libraries += [os.environ.get("LD_LIBRARY_PATH", ""), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/lib64"]
    return {
        "EQUIGRAPH_ORT_LIBRARY": str(runtimes[0]),
        **os.environ,
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "PYTHONPATH": ":".join(filter(None, [f"{ROOT}/python:{ROOT}/bench/models", os.environ.get("PYTHONPATH")])),
        "EQUIGRAPH_REQUIRE_GPU": "1",
    }


def in_parallel(function: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(function, items))


def merge_kernel_times(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(target)) as database, database:
        database.execute("ATTACH ? AS other", [str(source)])
        database.execute(f"PRAGMA user_version = {database.execute('PRAGMA other.user_version').fetchone()[0]}")
        for name, definition in database.execute(
            "SELECT name, sql FROM other.sqlite_master WHERE type='table'"
        ).fetchall():
            database.execute(definition.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1))
            database.execute(f"INSERT OR REPLACE INTO main.{name} SELECT * FROM other.{name}")


def row_of(report: Row) -> Row:
    before, after = (sum(kernel["ms"] for kernel in report[side]["kernels"]) for side in ("original", "optimized"))
    return {
        "before ms": report["original"]["latency_ms"],
        "after ms": report["optimized"]["latency_ms"],
        "speed-up": report["speedup"]["median"],
        "low": report["speedup"]["low"],
        "high": report["speedup"]["high"],
        "predicted": before / after if after else None,
        "seconds": report["seconds"],
    }


class Piece:
    """One piece's clock, log, table and faults."""

    def __init__(self, name: str, args: argparse.Namespace, scratch: Path) -> None:
        self.name, self.args, self.scratch = name, args, scratch
        self.deadline = time.monotonic() + PIECE_SECONDS
        self.environment = environment()
        self.log = args.out / f"{name}.log"
        self.log.write_text("")
        self.rows: dict[str, Row] = {}
        self.reports: dict[str, Row] = {}
        self.faults: list[str] = []
        self.notes: list[str] = []

    def call(self, what: str, *command: object) -> str | None:
        """Return a command's output, or record its failure as a fault."""
        print(f"{self.name}: {what}", file=sys.stderr, flush=True)
        seconds = max(self.deadline - time.monotonic(), 0.01)
        words = ["timeout", "--kill-after=3", f"{seconds:.2f}", *map(str, command)]
        done = subprocess.run(
            words, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False
        )
        with self.log.open("a") as log:
            log.write(f"$ {' '.join(words)}\n{done.stdout}\n")
        if done.returncode == 0:
            return done.stdout
        last_line = done.stdout.strip().rpartition("\n")[2][:300]
        self.faults.append(
            f"{what}: " + ("out of time" if done.returncode == 124 else f"exit {done.returncode}, {last_line}")
        )
        return None

    def test(self, what: str, *wrapper: str, pattern: str = "*") -> None:
        suites = f"Gpu/{pattern}:OnGpu.{pattern}" if self.args.target == "cuda" else f"Host/{pattern}"
        program = PROGRAMS / "equigraph-tests"
        output = self.call(what, *wrapper, program, "--gtest_brief=1", f"--gtest_filter={suites}-*WholeModels*")
        passed = re.search(r"PASSED +\] ([1-9]\d*)", output or "")
        if passed:
            self.notes.append(f"{what}: {passed[1]} passed")
        elif output is not None:
            self.faults.append(f"{what}: none ran")

    def chosen(self, files: Iterable[Path]) -> list[Path]:
        return sorted(file for file in files if re.search(self.args.only, file.stem))

    def generate(self, script: str) -> list[Path]:
        folder = self.scratch / self.name
        self.call("generate the models", sys.executable, ROOT / script, folder)
        return self.chosen(folder.glob("*.onnx"))

    def export_zoo(self, part: slice) -> list[Path]:
        names = self.call("list the zoo", sys.executable, "-c", "import zoo; print('\\n', *zoo.MODELS)") or "\n"
        files = self.chosen(self.scratch / f"{name}.onnx" for name in names.splitlines()[-1].split()[part])
        script = ROOT / "bench/models/zoo.py"
        in_parallel(
            lambda file: self.call(f"export {file.stem}", sys.executable, script, self.scratch, file.stem),
            [file for file in files if not file.exists()],
        )
        return [file for file in files if file.exists()]

    def equigraph(self, command: str, model: Path, *flags: object) -> Row | None:
        report, what = model.with_suffix(".json"), f"{command} {model.stem}"
        flags += ("--target", self.args.target, "--json", report)
        if self.call(what, PROGRAMS / "equigraph", command, model, *flags) is None:
            return None
        self.reports[model.stem] = json.loads(report.read_text())
        return self.reports[model.stem]

    def optimize(self, models: list[Path]) -> None:
        results = self.scratch / f"{self.name}-optimized"
        results.mkdir(exist_ok=True)
        flags = ["--no-report", "--time-budget", self.args.time_budget, *["--cuda-graph"] * self.args.cuda_graph]
        for model in models:
            cache = results / f"{model.stem}.sqlite"  # Each model starts with none.
            report = self.equigraph("optimize", model, "-o", results / model.name, "--cache", cache, *flags)
            if cache.exists():
                merge_kernel_times(cache, self.args.out / "kernel-times.sqlite")
            if report and not report["speedup"]:
                self.faults.append(f"{model.stem} was not timed: {'; '.join(report['warnings'])}")
            elif report:
                self.rows[model.stem] = row_of(report)
        in_parallel(lambda model: self.judge(model, results / model.name), [m for m in models if m.stem in self.rows])
        for name, row in self.rows.items():
            if row["speed-up"] < NOT_SLOWER and row["high"] < 1:
                self.faults.append(f"{name} became slower")
        if self.rows:
            self.notes.append(
                f"geometric mean: {statistics.geometric_mean(r['speed-up'] for r in self.rows.values()):.3f}x"
            )
        if errors := [abs(row["predicted"] / row["speed-up"] - 1) for row in self.rows.values() if row["predicted"]]:
            self.notes.append(f"median error of the predicted speed-up: {statistics.median(errors):.1%}")

    def judge(self, original: Path, optimized: Path) -> None:
        verdict = self.call(
            f"judge {original.stem}", sys.executable, ROOT / "bench/judge.py", "same", original, optimized
        )
        self.rows[original.stem]["same"] = "yes" if verdict else "NO"

    def baseline(self, models: list[Path]) -> None:
        script, names = ROOT / "bench/torch_baseline.py", [model.stem for model in models]
        output = self.call("time PyTorch", sys.executable, script, self.args.target, *names)
        theirs = {name: float(ms) for name, ms in re.findall(r"^latency (\S+) (\S+)$", output or "", re.MULTILINE)}
        for model in models:
            if model.stem not in theirs:
                self.faults.append(f"PyTorch did not time {model.stem}")
            elif report := self.equigraph("bench", model, "--cuda-graph", "--time-budget", 1):
                ours = report["models"][0]["latency_ms"]
                self.rows[model.stem] = {
                    "ours ms": ours,
                    "PyTorch ms": theirs[model.stem],
                    "ratio": ours / theirs[model.stem],
                }

    def run(self) -> None:
        if self.name == "classics":
            self.test("GPU tests" if self.args.target == "cuda" else "host tests")
            self.optimize(self.generate("bench/models/classics.py"))
        elif self.name == "taso":
            self.optimize(self.generate("examples/taso_graphs.py"))
        elif self.name == "sanitizer":
            # Tuning and one test make calls that are meant to fail.
            tool = ["compute-sanitizer", "--error-exitcode=1", "--target-processes=application-only"]
            self.test("memcheck", *tool, "--tool=memcheck", "--report-api-errors=no")
            self.test("racecheck", *tool, "--tool=racecheck", "--kernel-name", "kns=each_row", pattern="*Softmax*")
        elif self.name == "baseline":
            self.baseline(self.export_zoo(slice(None)))
        else:
            self.optimize(self.export_zoo(slice(int(self.name[-1]) - 1, None, 2)))
        if not (self.rows or self.faults or self.name == "sanitizer"):
            self.faults.append(f"no model matches '{self.args.only}'")

    def report(self) -> None:
        results = {"table": self.rows, "faults": self.faults, "reports": self.reports}
        (self.args.out / f"{self.name}.json").write_text(json.dumps(results, indent=1))
        print(f"\n{self.name}")
        for report in list(self.reports.values())[:1]:
            print("; ".join(report[key] for key in ("device", "libraries", "settings", "executor")))
        columns = list(next(iter(self.rows.values()), []))
        for name, cells in [("model", columns), *((name, row.values()) for name, row in self.rows.items())] * bool(
            columns
        ):
            texts = [f"{cell:.3f}" if isinstance(cell, float) else cell or "-" for cell in cells]
            print(f"{name:<22}" + "".join(f"{text:>11}" for text in texts))
        print(*self.notes, *(f"FAILED {fault}" for fault in self.faults), sep="\n", flush=True)


def require_gpu(scratch: Path) -> None:
    """Exit as the program does, with its reason, if it cannot use a GPU."""
    text = '<ir_version: 8, opset_import: ["": 17]> probe (float[8] x) => (float[8] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), scratch / "probe.onnx")
    command = [str(PROGRAMS / "equigraph"), "bench", str(scratch / "probe.onnx"), "--target=cuda", "--time-budget=0"]
    if status := subprocess.run(command, env=environment(), stdout=subprocess.DEVNULL, check=False).returncode:
        print("The check needs a GPU. To try the rest of it, pass --target cpu.", file=sys.stderr)
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pieces", nargs="*", metavar="PIECE", default=PIECES[:1])
    parser.add_argument("--target", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--time-budget", type=float, default=15, metavar="SECONDS", help="for each model; default 15")
    parser.add_argument("--cuda-graph", action="store_true", help="tune for CUDA graphs, not for eager launches")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the models whose names match")
    parser.add_argument("--out", type=Path, default="gpu-check-results", help="for logs, reports and kernel times")
    parser.add_argument("--pack", type=Path, metavar="FILE", help="run nothing, and write the check as a .tar.gz")
    args = parser.parse_args()
    if unknown := set(args.pieces) - set(PIECES):
        parser.error(f"there is no piece '{unknown.pop()}'; choose from {', '.join(PIECES)}")
    if args.pack:
        gpu_pack.pack(PROGRAMS, args.pack)
        return
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        if args.target == "cuda":
            require_gpu(Path(scratch))
        args.out.mkdir(parents=True, exist_ok=True)
        for name in args.pieces:
            piece = Piece(name, args, Path(scratch))
            piece.run()
            piece.report()
            failed |= bool(piece.faults)
    print(f"\n{'The check FAILED' if failed else 'The check passed'} on {args.target}. The logs are in {args.out}.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
