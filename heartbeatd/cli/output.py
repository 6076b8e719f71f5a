"""Prints tables and JSON. Cells hold untrusted text, so none is read as markup."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import typer
from rich.cells import cell_len, set_cell_size

from heartbeatd.base.text import printable

_COLOURS = {
    **dict.fromkeys(("ok", "rule", "triage", "needed", "delivered", "told"), "green"),
    **dict.fromkeys(("paused", "starting", "fail_open", "waiting", "bypassed", "held"), "yellow"),
    **dict.fromkeys(("failing", "overdue", "silent"), "red"),
    **dict.fromkeys(("sleep", "audit", "ignore", "dismissed", "slept", "muted", "ignored"), "bright_black"),
}


def print_json(value: object) -> None:
    print(
        json.dumps(value, default=lambda other: other.isoformat() if isinstance(other, date) else vars(other))
    )


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], notes: Mapping[int, str] | None = None
) -> None:
    """Print a table, shrinking the widest columns until it fits.

    A heading that starts with ">" aligns its column right. `notes` are wrapped under the rows that they
    number. Rich's tables are not used, since they take seconds for 4,000 sources.
    """
    right = [heading.startswith(">") for heading in headings]
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    cells.insert(0, [heading.lstrip(">").upper() for heading in headings])
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > _width() and max(widths) > 8:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for number, row in enumerate(cells, -1):
        fitted = (_fitted(*column, heading=number < 0) for column in zip(row, widths, right, strict=True))
        lines.append("  ".join(fitted).rstrip())
        if notes and notes.get(number):
            lines.append(wrapped(notes[number], indent=2))
    print("\n".join(lines))


def wrapped(text: str, indent: int = 0) -> str:
    lines = []
    for line in printable(text).splitlines():
        # textwrap counts characters, and those of Chinese or Japanese take two columns.
        width = (_width() - indent) // (1 if cell_len(line) <= len(line) else 2)
        lines += textwrap.wrap(line, width, break_on_hyphens=False)
    return textwrap.indent("\n".join(lines), " " * indent)


def _fitted(cell: str, width: int, right: bool, *, heading: bool) -> str:
    size = cell_len(cell)
    text = set_cell_size(cell, width - 1) + "…" if size > width else cell
    if sys.stdout.isatty() and (heading or cell in _COLOURS):
        text = typer.style(text, bold=True) if heading else typer.style(text, fg=_COLOURS[cell])
    return " " * (width - size) + text if right else text + " " * (width - size)


def _width() -> int:
    return shutil.get_terminal_size().columns
