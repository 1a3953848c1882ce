"""Writes the results into docs/benchmarks.md, between its markers, and draws the chart."""

import html
import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path

from bench.common import Row

RESULTS = Path(__file__).resolve().parent / "results"
DOCS = RESULTS.parents[1] / "docs"
# Each peer's label and its colour in the chart.
PEERS = {
    "pumice": ("Pumice", "#d9480f"),
    "pumice-python": ("from Python", "#ffa94d"),
    "cuda-graphs": ("CUDA Graphs", "#868e96"),
    "compile": ("with torch.compile", "#343a40"),
    "pumice-plain": ("Pumice, no flags", "#1c7ed6"),
    "cuda-graphs-fp32": ("CUDA Graphs, fp32", "#ced4da"),
    "llama.cpp": ("llama.cpp Vulkan", ""),
    "executorch": ("ExecuTorch Vulkan", ""),
}
COMPARISONS = {
    "pumice": ("With the best flags", "PyTorch's best", ("cuda-graphs", "compile")),
    "pumice-python": ("The same from Python", "PyTorch's best", ("cuda-graphs", "compile")),
    "pumice-plain": ("With no flags", "CUDA Graphs in fp32", ("cuda-graphs-fp32",)),
}
CELLS: dict[str, Callable[[Row], str]] = {
    "latency": lambda row: f"{row['ms']:.3f} ({row['error']:.0e})",
    "language": lambda row: f"{row['prompt']:,.0f} / {row['generation']:,.0f}",
    "lowering": lambda row: f"{row['cpu_seconds']:.2f} s, {row['peak_mb']:,.0f} MB",
}


def read_rows(path: Path) -> list[Row]:
    return json.loads(path.read_text())["rows"] if path.exists() else []


def distinct(rows: list[Row], key: str) -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows if key in row))


def cell(suite: str, row: Row) -> str:
    if "failure" not in row:
        return CELLS[suite](row)
    return f"fails after {row['cpu_seconds']:.0f} s" if "cpu_seconds" in row else "fails"


def table(suite: str, rows: list[Row]) -> str:
    peers = distinct(rows, "peer")
    lines = [["Model", *(PEERS[peer][0] for peer in peers)], ["---", *["--:"] * len(peers)]]
    for model in distinct(rows, "model"):
        own = {row["peer"]: row for row in rows if row["model"] == model}
        cells = {peer: cell(suite, row) for peer, row in own.items()}
        weights = [f" ({row['weights_mb']:.0f} MB)" for row in own.values() if "weights_mb" in row]
        lines.append([f"`{model}`{''.join(weights[:1])}", *(cells.get(peer, "") for peer in peers)])
    facts = [fact for key in ("device", "processor", "version") for fact in distinct(rows, key)]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{text}\nMeasured on {', '.join(distinct(rows, 'date'))} with: {'; '.join(facts)}.\n"


def ratios(rows: list[Row]) -> str:
    """Pumice's times over those of the fastest rival at the same precision."""
    times = {(row["model"], row["peer"]): row["ms"] for row in rows if "ms" in row}
    text = "| Pumice's time | over | Geometric mean | Best | Worst |\n"
    text += "| --- | --- | --: | --- | --- |\n"
    for peer, (own, rival, rivals) in COMPARISONS.items():
        found = sorted(
            (times[model, peer] / min(others), model)
            for model in distinct(rows, "model")
            if (model, peer) in times
            and (others := [times[model, other] for other in rivals if (model, other) in times])
        )
        if found:
            mean = statistics.geometric_mean(ratio for ratio, _ in found)
            ends = " | ".join(f"{ratio:.2f}, `{model}`" for ratio, model in (found[0], found[-1]))
            text += f"| {own} | {rival} | {mean:.2f} | {ends} |\n"
    return text


def chart(rows: list[Row]) -> str:
    """One group of bars for each model, scaled to its slowest runner."""
    left, span, bar = 130, 520, 13
    shapes = []

    def label(x: float, y: float, text: str, anchor: str = "start") -> None:
        shapes.append(
            f'<text x="{x:.0f}" y="{y + 10}" text-anchor="{anchor}">{html.escape(text)}</text>'
        )

    def box(x: float, y: float, width: float, peer: str) -> None:
        colour = PEERS[peer][1]
        shapes.append(f'<rect x="{x}" y="{y}" width="{width:.1f}" height="11" fill="{colour}"/>')

    label(10, 8, f"Milliseconds a call on {distinct(rows, 'device')[0]}. Shorter is faster.")
    x = 10
    for peer in distinct(rows, "peer"):
        box(x, 30, 11, peer)
        label(x + 15, 30, PEERS[peer][0])
        x += 35 + 6 * len(PEERS[peer][0])
    y = 58
    for model in distinct(rows, "model"):
        own = [row for row in rows if row["model"] == model]
        label(left - 8, y, model, anchor="end")
        for row in own:
            width = span * row["ms"] / max(other["ms"] for other in own)
            box(left, y, width, row["peer"])
            label(left + width + 4, y, f"{row['ms']:.2f}")
            y += bar
        y += bar
    size = f'width="720" height="{y}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def filled_page() -> str:
    def fill(marker: re.Match[str]) -> str:
        suite = marker[1]
        rows = read_rows(RESULTS / f"{suite}.json")
        text = table(suite, rows) if rows else "Not measured.\n"
        if rows and suite == "latency":
            text += f"\n{ratios(rows)}\n![The same times as bars](latency.svg)\n"
        return f"<!-- {suite} -->\n{text}<!-- end -->"

    page = (DOCS / "benchmarks.md").read_text()
    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def write_docs() -> None:
    (DOCS / "benchmarks.md").write_text(filled_page())
    if timed := [row for row in read_rows(RESULTS / "latency.json") if "ms" in row]:
        (DOCS / "latency.svg").write_text(chart(timed))
