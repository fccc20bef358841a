"""Judge --max-error beside ONNX Runtime's stock recipes, with ONNX Runtime alone, and print a table.

Each model has ten varied real inputs. Every tool gets the first seven. The other three show whether its error holds.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import judge
import numpy as np
from benchmark import GENERATORS, generated, measured, peer_command, python_of
from peers import RECIPES

SETS = {
    "studied": """minilm whisper_encoder whisper_decoder smollm2 ocr_recognizer ocr_detector magika piper detr
        resnet18_float""",
    "unseen": "distilgpt2 wav2vec2 ocr6_recognizer page_orientation glyph_detector",
}
GIVEN, ALL = 7, 10


def varied(model: Path) -> list[Path]:
    files = [model.with_suffix(f".varied{index}.npz") for index in range(ALL)]
    if not files[-1].exists():
        python = python_of(".env-deployed", GENERATORS / "deployed-environment.yml")
        subprocess.run([python, GENERATORS / "varied.py", model.parent, model.stem], check=True)
    return files


def relative_error(want: list[np.ndarray], got: list[np.ndarray]) -> float:
    """Of the worst output, as --max-error defines it."""
    if [each.shape for each in want] != [each.shape for each in got]:
        return np.inf
    pairs = [(a, b) for a, b in zip(want, got, strict=True) if not np.array_equal(a, b)]
    return max((float(np.linalg.norm(a - b) / np.linalg.norm(a)) for a, b in pairs), default=0)


class Reference:
    def __init__(self, original: Path) -> None:
        self.original = original
        self.feeds = [dict(np.load(file)) for file in varied(original)]
        session = judge.open_session(original, optimize=True, threads=0)
        self.outputs = [session.run(None, feed) for feed in self.feeds]

    def errors(self, model: Path, limit: float = np.inf) -> list[float]:
        """On each input, until one is over the limit."""
        session, errors = judge.open_session(model, optimize=True, threads=0), [0.0]
        for feed, want in zip(self.feeds, self.outputs, strict=True):
            if max(errors) <= limit:
                errors.append(relative_error(want, session.run(None, feed)))
        return errors[1:]

    def speedup(self, model: Path) -> float:
        return statistics.median(judge.speedups(self.original, model, pairs=3, feed=self.feeds[0]))


def stock_results(reference: Reference, limit: float) -> dict[str, tuple[float, float]]:
    """The error and the speed-up of each recipe that is within the limit on the given inputs."""
    results = {}
    for recipe in RECIPES:
        quantized = reference.original.with_suffix(f".{recipe}.onnx")
        if not quantized.exists() and not measured(peer_command(recipe, reference.original, quantized)):
            continue
        error = max(reference.errors(quantized, limit)[:GIVEN])
        if error <= limit:
            results[recipe] = error, reference.speedup(quantized)
    return results


def lowered_file(original: Path, budget: float) -> Path:
    return original.with_suffix(f".within{budget}.onnx")


def own_cells(reference: Reference, budget: float, args: argparse.Namespace) -> tuple[float, list[str]]:
    original = reference.original
    lowered = lowered_file(original, budget)
    inputs = [word for file in varied(original)[:GIVEN] for word in ("--inputs", str(file))]
    with tempfile.TemporaryDirectory() as empty:
        flags = f"--target cpu --threads 1 --time-budget {args.time_budget} --max-error {budget} --cache {empty}/cache"
        report = ["--json", str(lowered.with_suffix(".json"))]
        usage = measured(
            [args.program, "optimize", original, "-o", lowered, *flags.split(), *report, *inputs, *args.flags.split()]
        )
    if not usage:
        return 1, ["failed", "", "", ""]
    errors, speedup = reference.errors(lowered), reference.speedup(lowered)
    return speedup, [f"{speedup:.2f}", f"{max(errors[:GIVEN]):.1%}", f"{max(errors[GIVEN:]):.1%}", f"{usage[0]:.0f}"]


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", default=["studied"], help=f"names, or the sets {', '.join(SETS)}")
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.05, 0.01])
    parser.add_argument("--time-budget", type=float, default=120)
    parser.add_argument("--flags", default="", help="further flags for Equigraph, in one word")
    for name in ("--program", "--folder"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments(__doc__)
    rows: dict[float, list[tuple[float, float, str]]] = {budget: [] for budget in args.budgets}
    for name in [name for given in args.models for name in SETS.get(given, given).split()]:
        reference = Reference(generated(name, args))
        stock = stock_results(reference, max(args.budgets))
        for budget in args.budgets:
            within = [(speedup, recipe) for recipe, (error, speedup) in stock.items() if error <= budget]
            best, recipe = max([(1.0, "none"), *within])
            speedup, cells = own_cells(reference, budget, args)
            rows[budget].append((speedup, best, f"| {' | '.join([name, *cells])} | {best:.2f}, {recipe} |"))
            print(budget, rows[budget][-1][2], file=sys.stderr, flush=True)
    for budget, lines in rows.items():
        print(f"\n| Within {budget:.0%} | Speed-up | Error, given | Error, further | Seconds | Best stock recipe |")
        print("| --- | --: | --: | --: | --: | --- |", *(line[2] for line in lines), sep="\n")
        own, stock_mean = (statistics.geometric_mean(side) for side in list(zip(*lines, strict=True))[:2])
        print(f"| Geometric mean | {own:.2f} |  |  |  | {stock_mean:.2f} |")


if __name__ == "__main__":
    main()
