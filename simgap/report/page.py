"""Put the page together. Users' text enters only as JSON data or through the template's escaping."""

import base64
import hashlib
import subprocess
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path
from threading import Condition
from typing import Any

import duckdb
import jinja2
from cachetools import cached
from markupsafe import Markup

from simgap._util.figures import SYNTHETIC, Row
from simgap.errors import SimgapError
from simgap.report import answer
from simgap.report.examples import examples
from simgap.report.findings.finding import Finding
from simgap.report.findings.sharing import shareable
from simgap.report.findings.summary import Summary, summarise
from simgap.report.script_data import as_columns, script_data, shown
from simgap.report.tables import choose_series, read_tables
from simgap.report.turns import paired_turns
from simgap.warehouse.connection import NO_SPILL, connect, records
from simgap.warehouse.shareable import share

# In bytes: the whole file, which must stay under 15 MB, and the figures' share. Episodes fill the rest.
MOST_BYTES, FIGURES = 14_900_000, 6_000_000
MOST_SERIES, MOST_ROWS = 400, 20_000
SCRIPTS = (
    "elements", "numbers", "address", "picker", "text", "held", "served", "data", "choice",
    "episodes/index", "episodes/filters", "episodes/list", "episodes/download", "episodes/episode",
    "episodes/transcript", "episodes/comparison", "episodes/labelling", "episodes/reader",
    "charts", "figure", "findings",
    "pages/overview", "pages/scores", "pages/people", "pages/groups", "pages/outcomes", "pages/next_turn",
    "pages/errors", "pages/style", "pages/agents", "pages/history", "pages/sweep", "main",
)  # fmt: skip
_BUILD = """SELECT built_at, simgap_version, (SELECT count(*) FROM core.episodes) AS episodes,
    EXISTS (FROM marts.success WHERE is_synthetic) AS synthetic FROM core.build"""


def render(warehouse: Path, charts: str, with_people: bool = False, summary: Summary | None = None) -> str:
    """`charts` is the source of `chart_library`. `summary` is the warehouse's findings, where the caller has them."""
    if summary is None:
        summary = summarise(warehouse)
    with connect(warehouse, NO_SPILL) as db:
        data, findings = figures(db, summary, with_people)
        page = partial(_page, charts, findings)
        room = MOST_BYTES - len(page(data | {"episodes": [], "tasks": [], "index": [], "has_people": True}).encode())
        data |= examples(db, answer.cited(findings), with_people, room)
    data["findings"] = answer.citing_only(data["findings"], set(data["index"]["ids"]))
    return page(data | {"has_people": data["has_people"] or bool(data["turns"])})


def empty_page(charts: str) -> str:
    """For `simgap view`, which serves the data."""
    return _page(charts, [], None)


@cached({}, condition=Condition())
def chart_library() -> str:
    """Vega, Vega-Lite and vega-embed. Bundling starts a JavaScript engine, whose memory a build should not keep."""
    code = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"
    bundled = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=False)
    if bundled.returncode:
        raise SimgapError(f"vl-convert cannot bundle the charts: {bundled.stderr.decode(errors='replace')[-300:]}")
    return bundled.stdout.decode()


def figures(
    db: duckdb.DuckDBPyConnection, summary: Summary, with_people: bool, is_served: bool = False
) -> tuple[Row, list[Finding]]:
    """The scripts' data but for the episodes, and the findings in it. For a file, the study is halved until it fits."""
    findings = list(filter(answer.is_drawn, shareable(summary, share(db))))
    series, rows = (10**9, 10**9) if is_served else (MOST_SERIES, MOST_ROWS)
    (build,) = records(db, _BUILD)
    total = len(records(db, "SELECT agent FROM marts.success"))
    while True:
        chosen = choose_series(db, series)
        agents = list(dict.fromkeys(one[:2] for one in chosen))
        scopes = {*chosen, *((*agent, None) for agent in agents)}
        kept = [
            one
            for one in findings
            # These stay with their agent, even if the report has no episodes of the simulator that they name.
            if not one.agent
            or (one.benchmark, one.agent, None if one.kind in ("decision", "tuning", "next_turn") else one.simulator)
            in scopes
        ]
        tables = read_tables(db, rows)
        cut = len(kept) > rows or any(len(found) == rows for found in tables.values())
        data = {"agents": shown(agents), "tables": {name: as_columns(found) for name, found in tables.items()}}
        data["findings"] = shown(answer.as_rows(kept[:rows]))
        if is_served or (len(script_data(data)) <= FIGURES and (len(chosen) <= 2 or not cut)):
            about = shown(build) | {"banner": SYNTHETIC * build["synthetic"], "whole": len(chosen) == total and not cut}
            return data | {"build": about, "turns": paired_turns(db) if with_people else []}, kept
        series, rows = max(2, len(chosen) // 2), rows if len(chosen) > 2 else rows // 2


def _page(charts: str, findings: list[Finding], data: Row | None) -> str:
    parts = "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    scripts = [charts, f'(async () => {{\n"use strict";\n{parts}\n}})();']
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    environment = jinja2.Environment(autoescape=True, finalize=_drawn, trim_blocks=True)
    return environment.from_string(_asset("page.html")).render(
        opening=[(agent, answer.answers(findings, tuple(agent))) for agent in (data["agents"][:1] if data else ())],
        unreliable=[finding for finding in findings if finding.kind == "unreliable"],
        next_steps=answer.next_steps,
        banner=data["build"]["banner"] if data else "",
        has_people=data and data["has_people"],
        allowed=Markup(" ".join(f"'sha256-{digest}'" for digest in hashes)),
        style=Markup(_asset("page.css") + _asset("episodes/episodes.css")),
        data=data and Markup(script_data(data)),
        scripts=map(Markup, scripts),
    )


def _asset(name: str) -> str:
    return files("simgap.report").joinpath("assets", *name.split("/")).read_text(encoding="utf-8")


def _drawn(value: Any) -> Any:
    return value if isinstance(value, Markup) else shown(value)
