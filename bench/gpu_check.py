"""Run the GPU tests, optimize and time models, and print a table for each piece and one of the goals.

pieces, in the order that they run by default; each goes on past a failure:
  classics       the six classic models and the GPU tests
  float16        two of those and a BERT, in float16
  sanitizer      the GPU tests under compute-sanitizer
  baseline       our executor against PyTorch on the zoo's originals, both as CUDA graphs with TF32
  taso           TASO's seven benchmark graphs
  zoo-1, zoo-2   the two halves of the zoo

Each model's row is printed, and saved in the folder of --out, as soon as it is known. A piece stops within 8 minutes.
Where time is short, give a --deadline, run the pieces that it left out later, and then give the folders to --collect.
The zoo needs PyTorch, torchvision, transformers, timm and onnxscript.
"""

import argparse
import importlib.util
import json
import math
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import gpu_pack
import gpu_tables
import numpy as np
import onnx
from gpu_tables import CPU, DOUBLE, GPU, Result, Row

ROOT = gpu_pack.ROOT
PROGRAMS = Path(os.environ.get("EQUIGRAPH_BUILD", ROOT / "build")) / "bin"
PIECES = ["classics", "float16", "sanitizer", "baseline", "taso", "zoo-1", "zoo-2"]
NEED_A_GPU = {"sanitizer", "baseline"}  # The test double cannot stand in for one there.
TEST_SUITES = {GPU: "Gpu", DOUBLE: "Double", CPU: "Host"}
PIECE_SECONDS, SANITIZER_SECONDS = 465, 180
HUNG_SECONDS = 150  # So long past any budget, a run on the device is stopped, and the next gets its turn.
KILL_SECONDS = 3  # For a command that ignores the request to stop.
OLDEST_RUNTIME = [1, 23]  # The GPU tests use opset 23.
MOST_PROCESSES = 16  # Each one that opens the GPU takes a 32nd of its memory.
NOT_SLOWER = 0.97
TOO_SOON = "the deadline came before anything was checked; give a later one, or build first with scripts/build all"
SIZE_TESTS = {"nasnetalarge"}  # In the zoo, but no benchmark.

Job = Callable[[], object]


def package_folders(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def environment() -> dict[str, str]:
    """Points the programs at this Python's ONNX Runtime, and at the CUDA libraries of its wheels or the toolkit."""
    runtimes = [file for folder in package_folders("onnxruntime") for file in folder.glob("capi/libonnxruntime.so*")]
    if not runtimes or [int(number) for number in re.findall(r"\d+", runtimes[0].name)] < OLDEST_RUNTIME:
        sys.exit(f"{sys.executable} needs the package onnxruntime or onnxruntime-gpu, in release 1.23 or later")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    wheels = [each for folder in package_folders("nvidia") for each in sorted(folder.glob("*/lib"))]
    lists = {
        "PATH": [os.environ.get("PATH"), toolkit / "bin"],
        "LD_LIBRARY_PATH": [*wheels, os.environ.get("LD_LIBRARY_PATH"), toolkit / "lib64"],
        "PYTHONPATH": [ROOT / "python", ROOT / "bench/models", os.environ.get("PYTHONPATH")],
    }
    return {
        "EQUIGRAPH_ORT_LIBRARY": str(runtimes[0]),
        **os.environ,
        **{name: ":".join(str(folder) for folder in folders if folder) for name, folders in lists.items()},
        "EQUIGRAPH_REQUIRE_GPU": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def in_parallel(jobs: Iterable[Job]) -> None:
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_PROCESSES)) as pool:
        list(pool.map(lambda job: job(), jobs))


def merge_kernel_times(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(target)) as database, database:
        database.execute("ATTACH ? AS other", [str(source)])
        database.execute(f"PRAGMA user_version = {database.execute('PRAGMA other.user_version').fetchone()[0]}")
        tables = database.execute("SELECT name, sql FROM other.sqlite_master WHERE type='table'").fetchall()
        for name, definition in tables:
            database.execute(definition.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1))
            database.execute(f"INSERT OR REPLACE INTO main.{name} SELECT * FROM other.{name}")


def gist(output: str) -> str:
    """A test's first failure, or else a command's last line."""
    return " ".join((output.partition(": Failure\n")[2] or output.strip().rpartition("\n")[2]).split())[:300]


def save_one_feed(model: Path) -> None:
    """The judge then runs that one and not four, on its one thread."""
    random = np.random.default_rng(0)
    shapes = {
        each.name: [d.dim_value for d in each.type.tensor_type.shape.dim] for each in onnx.load(model).graph.input
    }
    feed: Row = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.savez(model.with_suffix(".feed0.npz"), **feed)


class DeadlineError(Exception):
    """The time that the user gave the whole check is over, which is no fault of what was running."""


class Piece:
    """Runs one piece within its time and the check's deadline, and saves its result as that grows."""

    def __init__(self, result: Result, args: argparse.Namespace, scratch: Path, deadline: float) -> None:
        self.result, self.name, self.args, self.scratch = result, result.piece, args, scratch
        self.deadline, self.limit = deadline, time.monotonic() + PIECE_SECONDS
        self.environment = environment()
        self.suite = TEST_SUITES[result.place]
        self.shown: list[str] = []

    def publish(self, lines: Iterable[str]) -> None:
        """Save the result so far, and print those of its lines that are new."""
        gpu_tables.save(self.result, self.args.out)
        for line in lines:
            if line not in self.shown:
                self.shown.append(line)
                print(line, flush=True)

    def call(
        self, what: str, *command: object, seconds: float = math.inf, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """Log a command and its output, and record its failure as a fault."""
        now = time.monotonic()
        end = min(now + seconds, self.limit, self.deadline)
        words = ["timeout", f"--kill-after={KILL_SECONDS}", f"{max(end - now, 0.01):.2f}", *map(str, command)]
        if now >= self.deadline:
            raise DeadlineError(what)
        done = subprocess.run(
            words,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        with (self.args.out / "check.log").open("a") as log:
            log.write(f"$ {' '.join(words)}\n{done.stdout}\n")
        stopped = done.returncode == 124 or (done.returncode == -signal.SIGKILL and time.monotonic() >= end)
        if stopped and end == self.deadline:
            raise DeadlineError(what)
        if done.returncode != 0:
            cause = "out of time" if stopped else f"exit {done.returncode}, {gist(done.stdout)}"
            self.result.faults.append(f"{what}: {cause}")
        return done

    def test(self, what: str, name: str, *wrapper: str, **variables: str) -> bool:
        command = [*wrapper, PROGRAMS / "equigraph-tests", "--gtest_brief=1", f"--gtest_filter={name}"]
        done = self.call(what, *command, seconds=HUNG_SECONDS, **variables)
        if done.returncode != 0:
            return False
        if "PASSED  ] 1 " not in done.stdout:
            self.result.faults.append(f"{what}: it did not run")
            return False
        self.result.passed.append(what)
        return True

    def tests(self, what: str, *wrapper: str, matching: str = "") -> list[Job]:
        """Each test has its own process, so that one that loses the GPU hides no other's fault."""
        flags = ["--gtest_list_tests", f"--gtest_filter={self.suite}/*-*WholeModels*"]
        listing = self.call("list the tests", PROGRAMS / "equigraph-tests", *flags).stdout
        names = [
            suite + name
            for suite, lines in re.findall(r"^(\S+\.)\n((?:  .*\n)+)", listing, re.MULTILINE)
            for name in re.findall(r"^  (\S+)", lines, re.MULTILINE)
        ]
        return [partial(self.test, f"{what} {name}", name, *wrapper) for name in names if re.search(matching, name)]

    def chosen(self, files: Iterable[Path]) -> list[Path]:
        chosen = sorted(file for file in files if re.search(self.args.only, file.stem))
        if not chosen and not self.args.only:
            self.result.faults.append("there are no models")
        return chosen

    def generate(self, script: str) -> list[Path]:
        folder = self.scratch / self.name
        self.call("generate the models", sys.executable, ROOT / script, folder)
        return self.chosen(folder.glob("*.onnx"))

    def export_zoo(self, part: slice) -> list[Path]:
        listing = self.call("list the zoo", sys.executable, "-c", "import zoo; print('\\nmodels', *zoo.MODELS)").stdout
        names = "".join(re.findall(r"^models (.*)", listing, re.MULTILINE)).split()
        files = self.chosen([self.scratch / f"{name}.onnx" for name in names if name not in SIZE_TESTS][part])
        command = [sys.executable, ROOT / "bench/models/zoo.py", self.scratch]
        in_parallel(partial(self.call, f"export {f.stem}", *command, f.stem) for f in files if not f.exists())
        return [file for file in files if file.exists()]

    def equigraph(self, command: str, model: Path, *flags: object) -> Row | None:
        report, what = model.with_suffix(".json"), f"{command} {model.stem}"
        flags += ("--target", self.args.target, "--json", report)
        seconds = self.args.time_budget + HUNG_SECONDS
        if self.call(what, PROGRAMS / "equigraph", command, model, *flags, seconds=seconds).returncode != 0:
            return None
        self.result.reports[model.stem] = json.loads(report.read_text())
        return self.result.reports[model.stem]

    def each(self, job: Callable[[Path], None], models: list[Path]) -> None:
        """The smallest comes first, so that a short time gives the most rows."""
        for model in sorted(models, key=os.path.getsize):
            job(model)
            self.publish(gpu_tables.findings(self.result))

    def optimize(self, model: Path) -> None:
        flags = ["--no-report", "--time-budget", self.args.time_budget, *["--cuda-graph"] * self.args.cuda_graph]
        folder = self.scratch / "optimized" / model.stem
        folder.mkdir(parents=True, exist_ok=True)
        cache = folder / "cache.sqlite"  # Each model starts with none.
        report = self.equigraph("optimize", model, "-o", folder / model.name, "--cache", cache, *flags)
        if cache.exists() and self.result.place != DOUBLE:
            merge_kernel_times(cache, self.args.out / "kernel-times.sqlite")
        if not report:
            return
        self.result.notes += [f"{model.stem}: {warning}" for warning in report["warnings"]]
        if not report["speedup"]:
            self.result.faults.append(f"{model.stem} was not timed")
            return
        row = gpu_tables.row_of(report)
        if row["speed-up"] < NOT_SLOWER and row["high"] < 1:
            self.result.faults.append(f"{model.stem} became slower")
        self.result.table[model.stem] = ({} if self.result.place == DOUBLE else row) | {"same": None}
        gpu_tables.save(self.result, self.args.out)
        self.result.table[model.stem]["same"] = "yes" if self.same(model, folder / model.name) else "NO"

    def same(self, original: Path, optimized: Path) -> bool:
        """The optimizer ran the original on the GPU. Here the result runs there, and before an outside judge."""
        name = original.stem
        test = f"{self.suite}/*.WholeModels/*"
        judge = [sys.executable, ROOT / "bench/judge.py", "same", original, optimized]
        with ThreadPoolExecutor() as pool:
            verdict = pool.submit(self.call, f"judge {name}", *judge)
            agrees = self.test(f"run the optimized {name}", test, EQUIGRAPH_MODELS=str(optimized.parent))
            return verdict.result().returncode == 0 and agrees

    def pytorch_latencies(self, names: list[str]) -> dict[str, float]:
        """A model that fails ends the script, which is started again on those after it."""
        if not names:
            return {}
        command = [sys.executable, ROOT / "bench/torch_baseline.py", self.args.target, *names]
        found = re.findall(r"^latency (\S+) (\S+)$", self.call("time PyTorch", *command).stdout, re.MULTILINE)
        return {name: float(ms) for name, ms in found} | self.pytorch_latencies(names[len(found) + 1 :])

    def baseline(self, models: list[Path]) -> None:
        theirs = self.pytorch_latencies([model.stem for model in models])

        def time_ours(model: Path) -> None:
            if model.stem not in theirs:
                self.result.faults.append(f"PyTorch did not time {model.stem}")
            elif report := self.equigraph("bench", model, "--cuda-graph", "--time-budget", 1):
                ours, other = report["models"][0]["latency_ms"], theirs[model.stem]
                self.result.table[model.stem] = {"ours ms": ours, "PyTorch ms": other, "ratio": ours / other}

        self.each(time_ours, models)

    def sanitize(self) -> None:
        self.limit = time.monotonic() + SANITIZER_SECONDS
        tool = ["compute-sanitizer", "--error-exitcode=1", "--target-processes=application-only"]
        # Tuning and one test make calls that are meant to fail. Only the row kernels share memory between threads.
        memory = self.tests("memcheck", *tool, "--tool=memcheck", "--report-api-errors=no")
        races = self.tests(
            "racecheck", *tool, "--tool=racecheck", "--kernel-name=kns=each_row", matching="Softmax|Norm"
        )
        in_parallel(races + memory)

    def work(self) -> None:
        if self.result.place == DOUBLE and self.name in NEED_A_GPU:
            self.result.notes.append("skipped, because it needs a GPU")
        elif self.name == "classics":
            self.each(self.optimize, self.generate("bench/models/classics.py"))
            in_parallel(self.tests("test"))
        elif self.name == "float16":
            self.each(self.optimize, self.generate("bench/models/half.py"))
        elif self.name == "sanitizer":
            self.sanitize()
        elif self.name == "baseline":
            self.baseline(self.export_zoo(slice(None)))
        elif self.name == "taso":
            models = self.generate("examples/taso_graphs.py")
            in_parallel(partial(save_one_feed, model) for model in models)
            self.each(self.optimize, models)
        else:
            self.each(self.optimize, self.export_zoo(slice(int(self.name[-1]) - 1, None, 2)))

    def run(self) -> bool:
        """Say whether it ended before the deadline."""
        try:
            self.work()
        except DeadlineError as step:
            self.result.notes.append(f"unfinished: the deadline came at the step '{step}'")
            return False
        else:
            return True
        finally:
            self.publish(gpu_tables.describe(self.result))


def find_device(target: str, scratch: Path, deadline: float) -> tuple[str, str]:
    """Where the pieces will run, and that device's name. Exits as the program does if it cannot use the target."""
    text = '<ir_version: 8, opset_import: ["": 17]> probe (float[8] x) => (float[8] y) { y = Relu(x) }'
    model, report = scratch / "probe.onnx", scratch / "probe.json"
    onnx.save(onnx.parser.parse_model(text), model)
    command = [
        str(PROGRAMS / "equigraph"),
        "bench",
        str(model),
        f"--target={target}",
        "--time-budget=0",
        f"--json={report}",
    ]
    seconds = min(deadline - time.monotonic(), HUNG_SECONDS)
    try:
        status = subprocess.call(command, env=environment(), stdout=subprocess.DEVNULL, timeout=seconds)
    except subprocess.TimeoutExpired:
        sys.exit(
            TOO_SOON if seconds < HUNG_SECONDS else f"the {target} target did not start in {seconds} s; try nvidia-smi"
        )
    if status:
        print("The check needs a GPU. To try the rest of it, pass --target cpu.", file=sys.stderr)
        sys.exit(status)
    device = json.loads(report.read_text())["device"]
    return DOUBLE if "double" in device else target, device


def check(args: argparse.Namespace, scratch: Path) -> bool:
    """Run the pieces, and say whether none had a fault. The goals also count what earlier runs left in the folder."""
    deadline = time.monotonic() + args.deadline - args.spent - KILL_SECONDS - 1
    place, device = find_device(args.target, scratch, deadline)
    args.out.mkdir(parents=True, exist_ok=True)
    results, unfinished = [], list(args.pieces)
    for name in args.pieces:
        start = time.monotonic()
        print(f"\n{name}", flush=True)
        results.append(Result(name, place, device))
        if not Piece(results[-1], args, scratch, deadline).run():
            break
        unfinished.remove(name)
        print(f"{time.monotonic() - start:.0f} s", flush=True)
    if place == GPU:
        print(*gpu_tables.goals(gpu_tables.collect([args.out])), sep="\n")
    if unfinished and not any(result.table or result.passed or result.faults for result in results):
        sys.exit(TOO_SOON)
    if args.only and not unfinished and not any(result.table or result.faults for result in results):
        sys.exit(f"no model matches '{args.only}'")
    passed = not any(result.faults for result in results)
    verdict = "FAILED" if not passed else "found no fault so far" if unfinished else "passed"
    print(f"\nThe check {verdict} on {device}. The log is in {args.out}.")
    if unfinished:
        print(f"The deadline left these pieces to run: {' '.join(unfinished)}")
    return passed


def show_collected(folders: list[Path]) -> bool:
    """Print what earlier runs found on GPUs, and say whether none had a fault."""
    results = [result for result in gpu_tables.collect(folders) if result.place == GPU]
    if not results:
        sys.exit(f"no piece that ran on a GPU has left its results in {', '.join(map(str, folders))}")
    for result in sorted(results, key=lambda result: (result.device, PIECES.index(result.piece))):
        print(f"\n{result.piece}", *gpu_tables.describe(result), sep="\n")
    print(*gpu_tables.goals(results), sep="\n")
    return not any(result.faults for result in results)


def main() -> None:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pieces", nargs="*", metavar="PIECE", default=PIECES)
    parser.add_argument("--target", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--time-budget", type=float, default=15, metavar="SECONDS", help="for each model; default 15")
    parser.add_argument("--deadline", type=float, default=math.inf, metavar="SECONDS", help="end within this time")
    parser.add_argument("--spent", type=float, default=0, help=argparse.SUPPRESS)  # By scripts/gpu-check, on the build.
    parser.add_argument("--cuda-graph", action="store_true", help="tune for CUDA graphs, not for eager launches")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the models whose names match")
    parser.add_argument("--out", type=Path, default="gpu-check-results", help="for the log, results and kernel times")
    parser.add_argument(
        "--collect", type=Path, nargs="+", metavar="FOLDER", help="run nothing, and print these results"
    )
    parser.add_argument("--pack", type=Path, metavar="FILE", help="run nothing, and write the check as a .tar.gz")
    args = parser.parse_args()
    if unknown := set(args.pieces) - set(PIECES):
        parser.error(f"there is no piece '{unknown.pop()}'; choose from {', '.join(PIECES)}")
    if args.pack:
        gpu_pack.pack(PROGRAMS, args.pack)
        return
    if args.collect:
        sys.exit(not show_collected(args.collect))
    with tempfile.TemporaryDirectory() as scratch:
        passed = check(args, Path(scratch))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
