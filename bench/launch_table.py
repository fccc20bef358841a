"""Counts of launches on ONNX Runtime's CUDA provider, as a Markdown table. They are counts, and not times."""

import statistics
from dataclasses import dataclass


@dataclass
class Count:
    """What the real provider does in one run of a model. With a fault, the user keeps the original."""

    launches: int = 0
    transfers: int = 0
    estimate: int | None = None  # Of the launches, by `--target static-cuda`.
    fault: str = ""

    def cell(self) -> str:
        return self.fault or f"{self.launches}" + (f" + {self.transfers}" if self.transfers else "")


ORIGINAL = "Original"
Counts = dict[str, dict[str, Count]]  # By model, then by column. A tool that does not take a model has no entry.


def mean_ratio(counts: Counts, column: str) -> str:
    rows = [row for row in counts.values() if column in row and not row[ORIGINAL].fault]
    ratios = [1 if row[column].fault else row[column].launches / row[ORIGINAL].launches for row in rows]
    if not ratios:
        return ""
    return f"{statistics.geometric_mean(ratios):.2f}" + (f" (of {len(rows)})" if len(rows) < len(counts) else "")


def worst_estimate(row: dict[str, Count]) -> str:
    errors = [abs(each.estimate / each.launches - 1) for each in row.values() if each.estimate and each.launches]
    return f"{max(errors):.1%}" if errors else ""


def launch_table(counts: Counts, columns: list[str]) -> str:
    """A cell has the launches, and after a plus sign the transfers between host and device, if there are any."""
    rows = [["Model", *columns, "Estimate off by"], ["---", *["--:"] * (len(columns) + 1)]]
    for model, row in counts.items():
        rows.append([model, *(row[column].cell() if column in row else "" for column in columns), worst_estimate(row)])
    rows.append(["Geometric mean, over the original", *(mean_ratio(counts, column) for column in columns), ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
