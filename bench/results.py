"""The benchmark's results, as Markdown tables and as a chart."""

import statistics
from dataclasses import dataclass, field


@dataclass
class Result:
    """What one tool made of one model. With a fault, the user keeps the original, so the speed-up counts as 1."""

    ratios: list[float] = field(default_factory=lambda: [1.0])
    seconds: float = 0
    peak_mib: float = 0
    size: float = 1
    error: float = 0
    printed: float | None = None
    fault: str = ""
    second_feed: list[float] | None = None
    saved: dict[str, float] = field(default_factory=dict)  # By rule, as a share of the original's time.

    @property
    def speedup(self) -> float:
        return statistics.median(self.ratios)

    def cells(self) -> dict[str, str]:
        if self.fault:
            return {"Speed-up": self.fault.replace("|", " ")}
        printed = {"Printed": f"{self.printed:.2f}"} if self.printed else {}
        second = {"Second feed": f"{statistics.median(self.second_feed):.2f}"} if self.second_feed else {}
        return {
            "Speed-up": f"{self.speedup:.2f} ({min(self.ratios):.2f}–{max(self.ratios):.2f})",  # noqa: RUF001
            **second,
            **printed,
            "Seconds": f"{self.seconds:.0f}",
            "MiB": f"{self.peak_mib:.0f}",
            "Size": f"{self.size:.2f}",
            "Error": f"{self.error:.0e}",
        }


Results = dict[str, dict[str, Result]]  # By tool, then by model.


def mean(by_model: dict[str, Result]) -> float:
    return statistics.geometric_mean(result.speedup for result in by_model.values())


def table(results: Results, only: tuple[str, ...] = ()) -> str:
    """The tools side by side, with all columns or only those named."""
    columns = [
        (tool, column)
        for tool, by_model in results.items()
        for column in max((result.cells() for result in by_model.values()), key=len)
        if not only or column in only
    ]
    rows = [["Model", *(tool if column == "Speed-up" else column for tool, column in columns)]]
    rows.append(["---", *["--:"] * len(columns)])
    for model in next(iter(results.values())):
        rows.append([model, *(results[tool][model].cells().get(column, "") for tool, column in columns)])
    rows.append(
        ["Geometric mean", *(f"{mean(results[t]):.3f}" if column == "Speed-up" else "" for t, column in columns)]
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def savings_table(by_model: dict[str, Result], least: float = 0.003) -> str:
    """The rules that saved at least this share of the time, on average over all the models."""
    shares: dict[str, dict[str, float]] = {}
    for model, result in by_model.items():
        for rule, share in result.saved.items():
            shares.setdefault(rule, {})[model] = share
    rows = ["| Rule | Saved | Models | Most on |", "| --- | --: | --: | --- |"]
    for rule, saved in sorted(shares.items(), key=lambda item: -sum(item[1].values())):
        average, best = sum(saved.values()) / len(by_model), max(saved, key=saved.__getitem__)
        if average >= least:
            rows.append(f"| `{rule}` | {average:.1%} | {len(saved)} | {best}, {saved[best]:.0%} |")
    return "\n".join(rows)


def tables(results: Results) -> str:
    """Equigraph's figures and what its rules saved, then the speed-ups of its peers."""
    peers = {tool: by_model for tool, by_model in results.items() if tool != "equigraph"}
    own = results.get("equigraph")
    parts = [table({"equigraph": own}), savings_table(own)] if own else []
    return "\n\n".join([*parts, table(peers, only=("Speed-up", "Seconds"))] if peers else parts)


def chart(results: Results) -> str:
    """A bar a model for the first tool, and a dot for each of the others. A bar that runs off the axis is cut."""
    (own, bars), *peers = results.items()
    colours, step, left, low, high, scale = ["#d97706", "#6b7280", "#059669", "#be185d"], 19, 135, 0.9, 2.0, 460
    models = sorted(bars, key=lambda model: -bars[model].speedup)
    top, bottom = 44, 44 + step * len(models)

    def x(speedup: float) -> float:
        return round(left + (min(max(speedup, low), high) - low) * scale, 1)

    def text(at: float, y: int, words: str, anchor: str = "start", colour: str = "#1f2937") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for tenth in range(round(10 * low), round(10 * high) + 1):
        at = x(tenth / 10)
        parts.append(f'<path d="M{at} {top - 6}V{bottom}" stroke="{"#1f2937" if tenth == 10 else "#e5e7eb"}"/>')
        parts.append(text(at, bottom + 16, f"{tenth / 10:.1f}x", "middle"))
    for row, model in enumerate(models):
        y, speedup = top + step * row, bars[model].speedup
        start, end = sorted([x(1), x(speedup)])
        parts.append(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="13" fill="#2563eb"/>')
        parts += [text(left - 10, y + 11, model, "end"), text(end + 14, y + 11, f"{speedup:.2f}x")]
        if speedup > high:
            parts.append(f'<path d="M{end - 22} {y + 14}l6 -15" stroke="#fff" stroke-width="4"/>')
        for (_, dots), colour in zip(peers, colours, strict=False):
            parts.append(f'<circle cx="{x(dots[model].speedup)}" cy="{y + 6.5}" r="3" fill="{colour}" stroke="#fff"/>')
    parts.append(text(left, 22, f"■ {own} {mean(bars):.2f}x", colour="#2563eb"))
    for place, ((tool, dots), colour) in enumerate(zip(peers, colours, strict=False), 1):
        parts.append(text(left + 130 * place, 22, f"● {tool} {mean(dots):.2f}x", colour=colour))
    size = f'width="{x(high) + 70:.0f}" height="{bottom + 28}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
