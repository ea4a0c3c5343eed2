"""Put the page together. Users' text enters only as JSON data or through the template's escaping."""

import base64
import hashlib
import json
import math
import subprocess
import sys
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import jinja2
from markupsafe import Markup

from simgap.errors import SimgapError
from simgap.figures import SYNTHETIC, Row
from simgap.findings.finding import Finding, next_steps
from simgap.findings.summary import summarise
from simgap.plain_text import safe
from simgap.report.examples import examples
from simgap.report.tables import choose_series, read_tables
from simgap.warehouse.connection import connect, records

# In bytes. With the chart library and the answers, the file stays under 15 MB.
FIGURES, EXAMPLES = 6_000_000, 5_000_000
MOST_SERIES, MOST_ROWS, MOST_ANSWERS, LONGEST_TEXT = 400, 20_000, 20, 3000
SCRIPTS = ("elements.js", "charts.js", "episodes.js", "sections.js", "main.js")
# The page opens with these, each answered by the findings of some kinds. The scripts draw the other kinds.
QUESTIONS = {
    "Can a simulator stand in for people?": ("calibration", "no_comparison"),
    "For whom not?": ("groups",),
    "What would people score?": ("corrected_success",),
    "How often does the agent succeed?": ("success",),
    "Why does it fail?": ("failures",),
    "Does the simulator matter?": ("spread",),
    "What changed last night?": ("change",),
}
_FOR_SCRIPTS = ("kind", "benchmark", "agent", "simulator", "batch", "attribute", "text", "caveats")
_BUILD = """SELECT built_at, (SELECT count(*) FROM core.episodes) AS episodes,
    EXISTS (FROM marts.success WHERE is_synthetic) AS synthetic FROM core.build"""


def render(warehouse: Path, charts: str, with_people: bool = False) -> str:
    """`charts` is the source of `chart_library`."""
    with connect(warehouse) as db:
        data, findings, whole = _figures(db, [finding for finding in summarise(warehouse) if not finding.table])
        room, data["examples"] = EXAMPLES, []
        for example in map(_shown, examples(db, with_people)):
            if (size := len(_script_data(example))) <= room:
                room -= size
                data["examples"].append(example)
        (build,) = records(db, _BUILD)
    own = "\n".join(_asset(name) for name in SCRIPTS)
    scripts = [charts, f'(() => {{\n"use strict";\n{own}\n}})();']
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    environment = jinja2.Environment(autoescape=True, finalize=_shown, trim_blocks=True)
    return environment.from_string(_asset("page.html")).render(
        opening=[(agent, _answers(findings, agent)) for agent in data["agents"][:MOST_ANSWERS]],
        unreliable=[finding for finding in findings if finding.kind == "unreliable"],
        next_steps=next_steps,
        build=build,
        whole=whole,
        banner=SYNTHETIC if build["synthetic"] else "",
        has_people=any(example["simulator"] is None for example in data["examples"]),
        allowed=Markup(" ".join(f"'sha256-{digest}'" for digest in hashes)),
        style=Markup(_asset("page.css")),
        data=Markup(_script_data(data | {"agents": _shown(data["agents"])})),
        scripts=map(Markup, scripts),
    )


@cache
def chart_library() -> str:
    """Vega, Vega-Lite and vega-embed. Bundling starts a JavaScript engine, whose memory a build should not keep."""
    code = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
    bundled = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=False)
    if bundled.returncode:
        raise SimgapError(f"vl-convert cannot bundle the charts: {bundled.stderr.decode(errors='replace')[-300:]}")
    return bundled.stdout.decode()


def _figures(db: duckdb.DuckDBPyConnection, findings: list[Finding]) -> tuple[Row, list[Finding], bool]:
    """Halve the study until it fits. Returns the scripts' data, the findings that are left, and whether that is all."""
    series, rows = MOST_SERIES, MOST_ROWS
    total = len(records(db, "SELECT agent FROM marts.success"))
    while True:
        chosen = choose_series(db, series)
        agents = list(dict.fromkeys(one[:2] for one in chosen))
        scopes = {*chosen, *((*agent, None) for agent in agents)}
        kept = [one for one in findings if not one.agent or (one.benchmark, one.agent, one.simulator) in scopes]
        for_scripts = [{name: getattr(finding, name) for name in _FOR_SCRIPTS} for finding in kept[:rows]]
        tables = read_tables(db, rows) | {"findings": for_scripts}
        cut = any(len(found) == rows for found in tables.values())
        data = {"agents": agents, "tables": {name: _columns(found) for name, found in tables.items()}}
        if len(_script_data(data)) <= FIGURES and (len(chosen) <= 2 or not cut):
            return data, kept, len(chosen) == total and not cut
        series, rows = max(2, len(chosen) // 2), rows if len(chosen) > 2 else rows // 2


def _answers(findings: list[Finding], agent: tuple[str, str]) -> dict[str, list[Finding]]:
    theirs = [finding for finding in findings if (finding.benchmark, finding.agent) == agent]
    return {question: [one for one in theirs if one.kind in kinds] for question, kinds in QUESTIONS.items()}


def _columns(rows: list[Row]) -> list[Any]:
    return [list(rows[0]), *(_shown(list(row.values())) for row in rows)] if rows else []


def _shown(value: Any) -> Any:
    if isinstance(value, Markup):
        return value
    if isinstance(value, str):
        return safe(value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}…")
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return value.isoformat(" ", "minutes") if isinstance(value, datetime) else value


def _script_data(value: Any) -> str:
    """ASCII, so that its length is its size, and without the one character that could end its element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return files("simgap.report").joinpath("assets", name).read_text(encoding="utf-8")
