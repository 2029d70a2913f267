"""The README's chart, from the tables of docs/performance.md. Its colours suit a light page and a dark one."""

import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import NamedTuple

from common import GRAPHS, RATIO, ROOT, Table
from twins.cases import CASES

WIDTH, LEFT, TOP, ROW, BAR, LONGEST = 640, 120, 28, 21, 15, 460
GREY = "#7a828c"
TITLE = "A training step: times as fast as the best of PyTorch, torch.compile and JAX"
CAVEAT = "The peers pad ragged batches, where Moonfuse does not."

Ratios = dict[str, float]


class Group(NamedTuple):
    heading: str  # in docs/performance.md
    label: str
    colour: str
    names: tuple[str, ...]


GROUPS = (
    Group("## A training step", "The shipped graphs", "#3b82c4", GRAPHS),
    Group("## The zoo", "The zoo: models of other kinds", "#c9802b", tuple(CASES)),
)


def table_under(heading: str, page: str) -> list[list[str]]:
    """The cells of the section's first table that has ratios, header first."""
    section = page.partition(f"\n{heading}\n")[2].partition("\n## ")[0]
    lines = itertools.dropwhile(lambda line: not (line.startswith("|") and RATIO in line), section.splitlines())
    rows = itertools.takewhile(lambda line: line.startswith("|"), lines)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def read_ratios(group: Group, page: str) -> Ratios:
    """Every model of the group must have one, so that the chart cannot leave out the slow ones."""
    table, ratios = table_under(group.heading, page), {}
    if not table or RATIO not in table[0]:
        sys.exit(f'no table under "{group.heading}" has a column "{RATIO}"')
    for cells in table[2:]:
        name = re.search(r"`(\w+)`", cells[0])
        ratio = re.fullmatch(r"(\d+(?:\.\d+)?)×?", dict(zip(table[0], cells, strict=False)).get(RATIO, ""))
        if name and ratio and not re.search("bf16|bfloat16", cells[0]):
            ratios[name[1]] = float(ratio[1])
    if missing := [f"`{name}`" for name in group.names if name not in ratios]:
        sys.exit(f'the table under "{group.heading}" has no ratio for {", ".join(missing)}')
    return ratios


def draw_group(group: Group, ratios: Ratios, top: int, scale: float) -> Iterable[str]:
    yield f'<text x="0" y="{top + 18}" font-weight="bold">{group.label}</text>'
    first = top + ROW + 6
    for number, (name, ratio) in enumerate(ratios.items()):
        y = first + ROW * number
        digits = 1 if ratio >= 1 else 2  # A loss must not round up to a tie.
        yield f'<text x="{LEFT - 10}" y="{y + 12}" text-anchor="end">{name}</text>'
        yield f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="{BAR}" fill="{group.colour}"/>'
        yield f'<text x="{LEFT + max(1, ratio) * scale + 8:.0f}" y="{y + 12}">{ratio:.{digits}f}×</text>'
    yield f'<path d="M{LEFT + scale:.0f} {first - 3}v{ROW * len(ratios)}" stroke="{GREY}" stroke-dasharray="3"/>'


def draw(groups: dict[Group, Ratios]) -> str:
    scale = LONGEST / max(1, *(ratio for ratios in groups.values() for ratio in ratios.values()))
    parts, y = [f'<text x="0" y="16">{TITLE}</text>'], TOP
    for group, ratios in groups.items():
        parts += draw_group(group, ratios, y, scale)
        y += ROW * (len(ratios) + 1) + 10
    parts += [
        f'<text x="{LEFT + scale:.0f}" y="{y + 8}" text-anchor="middle">fastest peer</text>',
        f'<text x="0" y="{y + 34}">{CAVEAT}</text>',
    ]
    style = f'font-family="sans-serif" font-size="14" fill="{GREY}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 42}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def chart(_: Namespace) -> Table:
    """Redraws docs/speed.svg from the ratios in docs/performance.md, whose ranges are these."""
    page = (ROOT / "docs/performance.md").read_text()
    groups = {group: read_ratios(group, page) for group in GROUPS}
    (ROOT / "docs/speed.svg").write_text(draw(groups))
    yield ["Group", "Models", "Lowest", "Highest"]
    for group, ratios in groups.items():
        yield [group.label, str(len(ratios)), min(ratios.values()), max(ratios.values())]
