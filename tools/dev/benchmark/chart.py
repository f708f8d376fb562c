"""Draws results as one SVG chart: a group of bars for each table, scaled to the fastest."""

import html
from collections import Counter
from typing import Any

from benchmark.report import number

WIDTH, COLUMNS, MARGIN, HEADER = 960, 3, 14, 58
NAME_WIDTH, VALUE_WIDTH, SCORE_WIDTH = 96, 40, 54
TITLE_HEIGHT, BAR_HEIGHT, GAP = 38, 17, 16
PRECISIONS = ["fp32", "bf16", "int16", "int8"]
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #57606a }
.title, .own { font-weight: 600; fill: #1f2328 }
.page { fill: #fff } .kiln { fill: #d9590f } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #9198a1 } .title, .own { fill: #f0f6fc }
  .page { fill: #0d1117 } .peer { fill: #484f58 }
}
"""


def text(x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" class="{kind}" text-anchor="{anchor}"'
    return f"<text {place}>{html.escape(words)}</text>"


def charted_entries(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Kiln and the baselines that ran full rounds, the fastest first."""
    entries = [e for e in table["entries"] if e["rounds"] and e["figure"]]
    entries = [entry for entry in entries if entry["role"] != "as written"]
    return sorted(entries, key=lambda entry: -entry["figure"])


def draw_group(table: dict[str, Any], left: float, top: float, width: float) -> list[str]:
    entries = charted_entries(table)
    title = f"{table['workload']}, {table['precision']}"
    parts = [
        text(left, top + 12, title, "title"),
        text(left, top + 29, table["unit"]),
    ]
    if has_scores := table.get("metric") and table["precision"] != "fp32":
        heading = f"{table['metric']} (fp32: {table['reference_score']:.2f})"
        parts.append(text(left + width, top + 29, heading, anchor="end"))
    longest = width - NAME_WIDTH - VALUE_WIDTH - (SCORE_WIDTH if has_scores else 0)
    for row, entry in enumerate(entries):
        y, is_kiln = top + TITLE_HEIGHT + row * BAR_HEIGHT, entry["role"] == "kiln"
        length = longest * entry["figure"] / entries[0]["figure"]
        shape = f'x="{left + NAME_WIDTH:.0f}" y="{y:.0f}" width="{length:.0f}" height="13" rx="2"'
        parts += [
            text(left, y + 11, entry["name"], "own" * is_kiln),
            f'<rect {shape} class="{"kiln" if is_kiln else "peer"}"/>',
            text(left + NAME_WIDTH + length + 6, y + 11, number(entry["figure"]), "own" * is_kiln),
        ]
        if has_scores:
            parts.append(
                text(left + width, y + 11, f"{entry['score']:.2f}", "own" * is_kiln, "end")
            )
    return parts


def charted_tables(documents: list[Any]) -> list[dict[str, Any]]:
    """The throughputs that have a baseline. A workload's precisions stand side by side."""
    tables = [table for document in documents for table in document["results"]]
    tables = [t for t in tables if t["unit"].endswith("/s") and len(charted_entries(t)) > 1]
    workloads = [name for name, _ in Counter(t["workload"] for t in tables).most_common()]
    return sorted(
        tables, key=lambda t: (workloads.index(t["workload"]), PRECISIONS.index(t["precision"]))
    )


def draw(documents: list[Any]) -> str:
    """Takes the JSON that `tools/bench` wrote on one machine."""
    machine, tables = documents[0]["machine"], charted_tables(documents)
    width = (WIDTH - 2 * MARGIN * COLUMNS) / COLUMNS
    parts, top = [], HEADER
    for first in range(0, len(tables), COLUMNS):
        row = tables[first : first + COLUMNS]
        for column, table in enumerate(row):
            parts += draw_group(table, MARGIN + column * WIDTH / COLUMNS, top, width)
        top += TITLE_HEIGHT + BAR_HEIGHT * max(len(charted_entries(table)) for table in row) + GAP
    heading = "Kiln and the fastest baselines, each in its best configuration. Longer is faster."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top}" role="img">',
            f"<title>{heading}</title><style>{STYLE}</style>",
            f'<rect class="page" width="{WIDTH}" height="{top}"/>',
            text(MARGIN, 22, heading, "title"),
            text(MARGIN, 40, f"{machine['cores']} cores of {machine['processor']}"),
            *parts,
            "</svg>\n",
        ]
    )
