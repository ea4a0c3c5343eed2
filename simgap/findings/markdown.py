"""Findings as Markdown, for Prefect's UI."""

import re

from simgap.figures import SYNTHETIC
from simgap.findings.summary import Grid, Summary


def as_markdown(summary: Summary) -> str:
    blocks = [f"**{SYNTHETIC}**"] if summary.is_synthetic else []
    for section in summary.sections:
        blocks.append(f"## {escaped(section.title)}")
        blocks += [_table(part) if isinstance(part, Grid) else escaped(part) for part in section.parts]
    blocks += [f"Warning: {escaped(warning)}" for warning in summary.warnings]
    return "\n\n".join([*blocks, *map(escaped, summary.notes)])


def escaped(text: str) -> str:
    """Names come from users' files, and must not become markup in Prefect's UI."""
    return re.sub(r"([\\`*_\[\]<>|#&!~])", r"\\\1", " ".join(text.split()))


def _table(grid: Grid) -> str:
    lines = [grid.header, ["---"] * len(grid.header), *grid.rows]
    return "\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines)
