"""What the GPU check found: a table for each piece, and one that sets them against the project's goals."""

import json
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]


# Where a piece ran. Only a GPU's results count towards the goals.
GPU, DOUBLE, CPU = "cuda", "double", "cpu"


@dataclass
class Result:
    """One piece's findings. The table and the program's JSON reports are by model."""

    piece: str
    place: str
    device: str
    table: dict[str, Row] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    reports: dict[str, Row] = field(default_factory=dict)


def save(result: Result, folder: Path) -> None:
    """Each piece has its own file, so the folders of separate runs can be copied into one. A kill leaves it whole."""
    draft = folder / f"piece-{result.piece}-{result.place}.draft"
    draft.write_text(json.dumps(asdict(result)))
    draft.replace(draft.with_suffix(".json"))


def collect(folders: Iterable[Path]) -> list[Result]:
    """The results in these folders and those below them. Of two for one piece and device, the later one counts."""
    files = sorted((file for folder in folders for file in folder.rglob("piece-*.json")), key=os.path.getmtime)
    results = [Result(**json.loads(file.read_text())) for file in files]
    return list({(result.piece, result.device): result for result in results}.values())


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


def line(name: str, *cells: object, width: int = 22) -> str:
    texts = [f"{cell:.3f}" if isinstance(cell, float) else "-" if cell is None else str(cell) for cell in cells]
    return f"{name:<{width}}" + "".join(f"{text:>11}" for text in texts)


def findings(result: Result) -> Iterator[str]:
    """The lines that later models do not change."""
    if result.place == DOUBLE:
        yield "This ran on the test double, and not on a GPU. It shows no times, because the double makes them up."
    if result.table:
        first = next(iter(result.table))
        yield "; ".join(result.reports[first][key] for key in ("device", "libraries", "settings", "executor"))
        yield line("model", *result.table[first])
    yield from (line(name, *row.values()) for name, row in result.table.items())
    yield from result.notes
    yield from (f"FAILED {fault}" for fault in result.faults)


def describe(result: Result) -> Iterator[str]:
    yield from findings(result)
    if result.passed:
        yield f"{len(result.passed)} tests passed"


def goals(results: list[Result]) -> Iterator[str]:
    """A table for each GPU that has results."""
    for device in sorted({result.device for result in results if result.place == GPU}):
        yield f"\nThe goals on {device}"
        yield from goals_on_one_gpu({result.piece: result for result in results if result.device == device})


def goals_on_one_gpu(results: dict[str, Result]) -> Iterator[str]:
    """A goal has no figure until a piece that measures it has run."""

    def rows(*pieces: str) -> list[Row]:
        return [row for piece in pieces if piece in results for row in results[piece].table.values()]

    def column(name: str, table: list[Row]) -> list[float]:
        return [row[name] for row in table]

    zoo = rows("zoo-1", "zoo-2")
    optimized = rows("classics", "float16", "taso") + zoo
    errors = [abs(row["predicted"] / row["speed-up"] - 1) for row in optimized if row["predicted"]]
    goals: list[tuple[str, str, Callable[[list[float]], float], list[float]]] = [
        ("Faults, of which a wrong answer is one", "0", sum, [len(result.faults) for result in results.values()]),
        ("Largest ratio of our time to PyTorch's", "<= 1.15", max, column("ratio", rows("baseline"))),
        ("Geometric mean on TASO's graphs", ">= 1.25", statistics.geometric_mean, column("speed-up", rows("taso"))),
        ("Geometric mean on the zoo", ">= 1.15", statistics.geometric_mean, column("speed-up", zoo)),
        ("Lowest upper end of a speed-up", ">= 1", min, column("high", optimized)),
        ("Median error of the predicted speed-up", "< 0.05", statistics.median, errors),
        ("Most seconds for one model", "<= 30", max, column("seconds", optimized)),
    ]
    yield line("goal", "wanted", "measured", "out of", width=40)
    for name, wanted, summarize, values in goals:
        yield line(name, wanted, summarize(values) if values else None, len(values), width=40)
