"""What is passed on must not give back a small group by subtraction."""

import csv
import json
import re

import duckdb
import polars as pl
import pytest

from simgap.episode.participants import MIN_GROUP
from simgap.simulation.simulate import simulate_batch
from simgap.warehouse.export import export_marts
from simgap.warehouse.public_copy import write_public_copy
from tests.provider import error, perfect
from tests.support import ingest, log, query, quick_build, write_logs, write_study

TASKS_EACH = 3


def study_of(workspace, sizes):
    """`sizes` has the people of each dialect. Those of "" did not answer."""
    dialects = [name for name, size in sizes.items() for _ in range(size)]
    logs = [
        log((n + task) % 6, (n * 7 + task) % 5 < 3, participant_id=f"p{n}")
        for n in range(len(dialects))
        for task in range(TASKS_EACH)
    ]
    logs += [log(task, task % 2, simulator="sim") for task in range(6)]
    with (table := workspace.root / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("participant_id", "dialect"), *((f"p{n}", one) for n, one in enumerate(dialects))])
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", logs), participants=table, agent="bot")
    quick_build(workspace, report=True)


def passed_on(workspace, folder):
    """The rows of each mart, in each way that they leave the workspace, and the report's text."""
    for suffix in ("csv", "parquet"):
        export_marts(workspace, folder / suffix, suffix)
    write_public_copy(workspace.warehouse, folder / "shared.duckdb")
    with duckdb.connect(folder / "shared.duckdb", read_only=True) as db:
        names = [
            name for (name,) in db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
        ]
        frames = [db.table(name).pl() for name in names]
    frames += [pl.read_parquet(path) for path in folder.glob("parquet/*")]
    frames += [pl.read_csv(path, infer_schema=False) for path in folder.glob("csv/*")]
    return frames, (workspace.report / "index.html").read_text()


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ({"alpha": 12, "bravo": 9, "charlie": 7}, {"alpha", "bravo", "charlie"}),
        ({"alpha": 12, "bravo": 9, "charlie": 7, "lonely": 1}, {"alpha", "bravo"}),
        ({"alpha": 12, "bravo": 9, "charlie": 7, "lonely": 2, "rarely": 2}, {"alpha", "bravo"}),
        ({"alpha": 12, "bravo": 9, "charlie": 7, "": 1}, {"alpha", "bravo"}),
        ({"alpha": 12, "bravo": 9, "lonely": 3, "rarely": 3}, {"alpha", "bravo"}),
    ],
)
def test_the_groups_that_are_shown_leave_nobody_over_or_a_whole_groups_worth(workspace, tmp_path, sizes, shown):
    study_of(workspace, sizes)
    frames, report = passed_on(workspace, tmp_path)
    left_over = sum(size for name, size in sizes.items() if name not in shown)
    assert left_over == 0 or left_over >= MIN_GROUP
    everything = json.dumps([frame.rows() for frame in frames], default=str)
    assert {name for name in sizes if name and name in everything} == shown
    assert not re.search("lonely|rarely", report)
    for name in sizes.keys() - shown - {""}:
        # No row of figures, though a finding may say in words that such a group fares worse.
        assert f'"{name}"' not in report.replace(f'"group_name":"{name}"', "")
    own = query(workspace, "SELECT DISTINCT group_name FROM marts.disparities WHERE success_rate NOT NULL")
    assert {row["group_name"] for row in own} == {name for name, size in sizes.items() if size >= MIN_GROUP}


def test_a_providers_own_words_stay_in_the_workspace(workspace, provider, tmp_path):
    write_study(workspace, provider, "tasks = [0]\ntrials = 2\nconcurrency = 1")
    refusal = error(400, message="Team team-quokka, key id 4417: this request is not allowed.")
    provider.agent = lambda request: refusal if len(provider.to_agent()) > 2 else perfect(request)
    simulate_batch(workspace, "main")
    quick_build(workspace, report=True)
    assert "team-quokka" in repr(query(workspace, "SELECT detail FROM core.episodes"))
    frames, report = passed_on(workspace, tmp_path)
    assert "quokka" not in report + repr([frame.rows() for frame in frames])


def test_a_region_minus_its_large_countries_does_not_give_back_a_small_one(workspace, tmp_path):
    sizes = {"Tanzania,Africa": 1, "Kenya,Africa": 11, "Ghana,Africa": 9, "UK,Europe": 6, "US,America": 14}
    places = [place for place, size in sizes.items() for _ in range(size)]
    logs = [
        log((n + task) % 6, (n + task) % 3, participant_id=f"p{n}") for n in range(len(places)) for task in range(2)
    ]
    (table := workspace.root / "people.csv").write_text(
        "participant_id,country,region\n" + "".join(f"p{n},{place}\n" for n, place in enumerate(places))
    )
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", logs), participants=table, agent="bot")
    quick_build(workspace)
    export_marts(workspace, tmp_path / "csv", "csv")
    shown = set(pl.read_csv(tmp_path / "csv" / "disparities.csv")["group_name"])
    # The total less the other regions is Africa too.
    has_africa = "Africa" in shown or (shown & {"UK", "Europe"} and shown & {"US", "America"})
    assert not (has_africa and shown >= {"Kenya", "Ghana"}) and len(shown) >= 3
