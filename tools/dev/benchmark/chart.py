"""Draws results as one SVG chart: a group of bars for each table, scaled to Kiln's."""

import html
from typing import Any

from benchmark.report import number

WIDTH, COLUMNS, MARGIN, HEADER = 880, 2, 16, 58
NAME_WIDTH, VALUE_WIDTH, TITLE_HEIGHT, BAR_HEIGHT, GAP = 104, 52, 22, 17, 16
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
        text(left + width, top + 12, table["unit"], anchor="end"),
    ]
    for row, entry in enumerate(entries):
        y, is_kiln = top + TITLE_HEIGHT + row * BAR_HEIGHT, entry["role"] == "kiln"
        length = (width - NAME_WIDTH - VALUE_WIDTH) * entry["figure"] / entries[0]["figure"]
        shape = f'x="{left + NAME_WIDTH:.0f}" y="{y:.0f}" width="{length:.0f}" height="13" rx="2"'
        parts += [
            text(left, y + 11, entry["name"], "own" * is_kiln),
            f'<rect {shape} class="{"kiln" if is_kiln else "peer"}"/>',
            text(left + NAME_WIDTH + length + 6, y + 11, number(entry["figure"]), "own" * is_kiln),
        ]
    return parts


def draw(documents: list[Any]) -> str:
    """Takes the JSON that `tools/bench` wrote on one machine. Only throughputs that have a
    baseline are drawn."""
    machine = documents[0]["machine"]
    tables = [table for document in documents for table in document["results"]]
    tables = [t for t in tables if t["unit"].endswith("/s") and len(charted_entries(t)) > 1]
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
