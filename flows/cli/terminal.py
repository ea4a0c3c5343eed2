"""Printing. Users' and models' text stays text: no markup is read, and no escape reaches the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from simgap._util.plain_text import safe
from simgap.report.findings.finding import Finding, Table
from simgap.report.findings.markdown import outline

_NUMBER = re.compile(r"[-+$]?[\d.,]+(e-?\d+)?%?( to [-+]?[\d.]+)?|–|")
_STYLES = {"banner": "bold yellow", "heading": "bold", "decision": "bold", "warning": "yellow", "plain": "", "next": ""}

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str = "", style: str = "") -> None:
    # Wrapped for a person; left whole for a log, where lines get searched.
    out.print(Text(safe(text), style), soft_wrap=not out.is_terminal)


def complain(text: str) -> None:
    print(f"error: {safe(text)}", file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns as wide as their content. No value is ever cut to fit."""
    lines = [[safe(cell).replace("\n", "\\n").replace("\t", " ") for cell in line] for line in (header, *rows)]
    columns = list(zip(*lines, strict=True))
    widths = [min(80, max(map(cell_len, column))) for column in columns]
    numeric = [all(_NUMBER.fullmatch(cell) for cell in column[1:]) for column in columns]

    def laid_out(line: Sequence[str]) -> str:
        cells = ((cell, " " * (width - cell_len(cell))) for cell, width in zip(line, widths, strict=True))
        return "  ".join(
            pad + cell if right else cell + pad for (cell, pad), right in zip(cells, numeric, strict=True)
        ).rstrip()

    out.print(Text(laid_out(lines[0]), "bold"))
    print(*map(laid_out, [["─" * width for width in widths], *lines[1:]]), sep="\n")


def print_summary(findings: list[Finding], warehouse: Path) -> None:
    for style, part in outline(findings, with_quotes=True):
        if isinstance(part, Table) or style in ("banner", "heading", "next"):
            say()
        table(part.header, part.rows) if isinstance(part, Table) else say(part, _STYLES[style])
    say(f"Published {warehouse}. `simgap report` has the rest.")
