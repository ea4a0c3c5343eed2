"""The terminal's one table: success with each user, and each simulator against people."""

from collections.abc import Iterator

from simgap._util.figures import Row, gap_interval, interval, percent, points
from simgap.report.findings.finding import Finding, Table
from simgap.report.findings.sentences import success_rate
from simgap.report.findings.standing_in import on_benchmark

MOST_ROWS = 24
_VERDICTS = {"can_stand_in": "yes", "cannot_stand_in": "no", "undecided": "not proven", None: ""}


def table_of(users: list[Row], calibration: list[Row]) -> Iterator[Finding]:
    """From rows of `marts.success` and `marts.calibration`. A column that would be empty or the same is left out."""
    if not any(row["episodes"] or row["unjudged"] or row["errors"] for row in users):
        return
    against = {(row["benchmark"], row["agent"], row["simulator"]): on_benchmark(row) for row in calibration}
    lines = [_line(row, against.get((row["benchmark"], row["agent"], row["simulator"]))) for row in users[:MOST_ROWS]]
    varied = {name for name in lines[0] if len({line[name] for line in lines}) > 1}
    header = [
        name
        for name in lines[0]
        if (name in varied if name in ("benchmark", "agent", "batch") else any(line[name] for line in lines))
    ]
    caveats = [
        f"{row['agent']} with {caveat}" if "agent" in varied else caveat
        for row in users[:MOST_ROWS]
        for caveat in success_rate(row).caveats
    ]
    if len({row["tasks"] for row in users if row["tasks"]}) > 1:
        gaps = " Each gap is to people, on the tasks that they did too." if "gap" in header else ""
        caveats.insert(0, f"The rates cover different tasks, so they are not comparable.{gaps}")
    if len(users) > MOST_ROWS:
        caveats.append(f"{len(users) - MOST_ROWS:,} more rows are in the report.")
    table = Table(header, [[line[name] for name in header] for line in lines])
    yield Finding(
        "success",
        "Success with each user.",
        caveats,
        table=table,
        is_synthetic=any(row["is_synthetic"] for row in users),
    )


def _line(row: Row, against: Row | None) -> dict[str, str]:
    size = f"{row['episodes']:,}" if row["episodes"] or not row["ungraded"] else f"0 of {row['ungraded']:,}"
    return {
        "benchmark": row["benchmark"],
        "agent": row["agent"],
        "user": row["simulator"] or "people",
        "batch": row["batch"],
        "scored": size,
        "errors": f"{row['errors']:,}" if row["errors"] else "",
        "success": percent(row["success_rate"]),
        "95% interval": interval(row),
        "gap": points(against["signed_gap"]) if against else "",
        "its interval": gap_interval(against, "gap_") if against else "",
        "stands in": _VERDICTS[against["verdict"]] if against else "",
    }
