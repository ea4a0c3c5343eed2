"""The published sets of real people, against figures that are worked out here from their files."""

import gzip
import json
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from simgap.episode.origins import Names
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from simgap.study.settings import Study
from simgap.warehouse.connection import connect
from simgap.warehouse.marts import outcomes
from simgap.warehouse.marts.registry import computed
from tests.support import query, quick_build, shared

ATTRIBUTES = ("age", "gender", "ethnicity", "education")


def read(workspace, name, **options):
    path = shared("people", f"{name}.jsonl.gz")
    ingest_files(workspace, [path], Names(name, "person", human=True), None, Options(**options))
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())), quick_build(workspace, gate=True)


def paths(*names):
    return tuple(f"{name}=meta.{name}" for name in names)


def test_casino_gives_its_gap_with_the_corrected_test_and_shuffled_attributes_give_none(workspace):
    _, findings = read(workspace, "casino", attributes=paths(*ATTRIBUTES), outcomes=paths("satisfaction", "points"))
    (claim,) = (one.claim for one in findings if "asian american" in one.claim)
    assert "3.88" in claim and "4.32 for white american" in claim and "after correction, 0.004 before" in claim
    assert not any("in no group" in one.claim for one in findings)
    assert query(workspace, "FROM marts.outcomes WHERE outcome = 'satisfaction' AND ci_high > 5") == []
    with connect(workspace.warehouse) as db:
        tables = {name: db.table(f"core.{name}").pl() for name in ("episodes", "tasks", "tags", "episode_attributes")}
        tables |= {"outcome_values": db.table("core.outcomes").pl(), "study": Study()}
        tables["participant_attributes"] = db.table("core.participant_attributes").pl()
    made, logged = computed(["measured", "memberships"], tables), tables["episode_attributes"]
    ids, rng, alarms = logged["episode_id"].unique().sort(), np.random.default_rng(0), 0
    for _ in range(100):
        shuffled = logged.with_columns(pl.col("episode_id").replace(ids, ids.gather(rng.permutation(len(ids)))))
        rows = outcomes.rows.function(made["measured"], tables["tags"], shuffled, made["memberships"])
        alarms += any((row.get("p_value") or 1) < 0.05 for row in rows)
    assert alarms <= 6


def test_star_by_topic_and_day_is_what_its_file_gives_and_counts_its_customers(workspace):
    flags = {"fields": ("participant_id=customer", "time=started_at"), "outcomes": paths("completed", "helpful")}
    chats, _ = read(workspace, "star", tags=paths("topic"), **flags)
    expected = defaultdict(list)
    for chat in chats:
        for name in ("completed", "helpful"):
            for key in (("all", "all"), ("day", chat["started_at"][:10]), ("topic", chat["meta"]["topic"])):
                expected[name, *key] += [chat["meta"][name]] if chat["meta"].get(name) is not None else []
    rows = {(r["outcome"], r["dimension"], r["group_name"]): r for r in query(workspace, "FROM marts.outcomes")}
    assert {key: (row["episodes"], row["mean"]) for key, row in rows.items()} == {
        key: (len(values), pytest.approx(np.mean(values))) for key, values in expected.items()
    }
    helpful = rows["helpful", "all", "all"]
    unclustered = 2 * 1.96 * np.sqrt(helpful["mean"] * (1 - helpful["mean"]) / helpful["episodes"])
    assert (helpful["participants"], helpful["missing"]) == (98, 117)
    assert helpful["ci_high"] - helpful["ci_low"] > 1.4 * unclustered
    first = "SELECT started_at::VARCHAR AS at FROM core.episodes WHERE conversation_id = 'star-1'"
    assert query(workspace, first) == [{"at": "2020-05-13 13:14:57"}]
