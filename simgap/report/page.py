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
from simgap.findings import sentences as findings
from simgap.plain_text import safe
from simgap.report.answer import Answer, answers
from simgap.report.examples import examples
from simgap.report.tables import Tables, by_agent, choose_series, read_tables
from simgap.warehouse.connection import connect, records

# In bytes. With the chart library and the answers, the file stays under 15 MB.
FIGURES, EXAMPLES = 6_000_000, 5_000_000
MOST_SERIES, MOST_ROWS, MOST_ANSWERS, LONGEST_TEXT = 400, 20_000, 20, 3000
SCRIPTS = ("elements.js", "charts.js", "episodes.js", "sections.js", "main.js")
_ONLY_FOR_ANSWERS = ("pairs", "robustness", "personas", "corrected", "undermining")
_BUILD = """SELECT built_at, (SELECT count(*) FROM core.episodes) AS episodes,
    EXISTS (FROM marts.success WHERE is_synthetic) AS synthetic FROM core.build"""

Opening = list[tuple[tuple[str, str], list[Answer]]]


def render(warehouse: Path, charts: str, with_people: bool = False) -> str:
    """`charts` is the source of `chart_library`."""
    with connect(warehouse) as db:
        data, opening, whole = _figures(db)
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
        opening=opening,
        build=build,
        whole=whole,
        banner=SYNTHETIC if build["synthetic"] else "",
        has_people=any(example["simulator"] is None for example in data["examples"]),
        allowed=Markup(" ".join(f"'sha256-{digest}'" for digest in hashes)),
        style=Markup(_asset("page.css")),
        data=Markup(_script_data(data)),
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


def _figures(db: duckdb.DuckDBPyConnection) -> tuple[Row, Opening, bool]:
    """Halve the study until it fits. Also whether all of it did."""
    series, rows = MOST_SERIES, MOST_ROWS
    while True:
        chosen, total = choose_series(db, series)
        tables, cut = read_tables(db, rows)
        agents = by_agent(db, tables)
        drawn = {name: _columns(found) for name, found in _with_words(tables).items() if name not in _ONLY_FOR_ANSWERS}
        data = {"agents": _shown(list(agents)), "tables": drawn}
        if len(_script_data(data)) <= FIGURES and (chosen <= 2 or not cut):
            break
        series, rows = max(2, chosen // 2), rows if chosen > 2 else rows // 2
    first = list(agents.items())[:MOST_ANSWERS]
    opening = [(key, [one for one in answers(theirs) if one.sentences]) for key, theirs in first]
    return data, opening, chosen == total and not cut


def _with_words(tables: Tables) -> Tables:
    """Wording that makes a claim comes from `findings`, as the terminal's does."""
    words = {"trends": findings.trend, "rankings": findings.ranking, "quality": findings.doubt}
    return tables | {name: [row | {"words": say(row)} for row in tables[name]] for name, say in words.items()}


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
