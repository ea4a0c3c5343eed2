"""A shard of failures as rows: error flags with their evidence, and a source by each layer."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from simgap.attribution.explain import explain
from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import JUDGED, LABELLED, RULED, Cause
from simgap.core.references import References
from simgap.episode import Episode
from simgap.judge.questions import Ruling
from simgap.store.rows import Stored

Layer = tuple[str, str, str, list[int]]


def failures(graded: pl.DataFrame) -> pl.Series:
    """The ids of the replayed episodes that failed, or that lack a verdict and left the database wrong."""
    return graded.filter(~pl.col("reward_trusted"), ~pl.coalesce("success", "state_match"))["episode_id"]


def attributed(references: References, shard: list[Stored]) -> dict[str, list[Any]]:
    rulings, store = references.rulings, references.store
    findings: list[dict[str, Any]] = []
    evidence: list[tuple[Any, ...]] = []
    differences: list[tuple[Any, ...]] = []
    attributions: list[tuple[Any, ...]] = []
    for stored in shard:
        episode, grader = rulings.with_assertions_ruled(stored), rulings.grader(stored.episode)
        assert grader is not None
        episode_id, found = episode.episode_id, explain(grader, episode)
        # Without an official verdict there is no failure to flag, but a wrong state is still worth showing.
        if found.verdict.success is False:
            asked = rulings.source(episode, stored.conversation)
            labels = store.execute("SELECT * FROM labels WHERE episode_id = ? ORDER BY labeller", [episode_id])
            layers = list(_layers(episode, found.finding, asked.ruling if asked else None, labels.fetchall()))
            attributions += [(episode_id, *layer) for layer in layers]
            standing = next((layer for layer in reversed(layers) if layer[1] != "undetermined"), layers[0])
            names = ("source_origin", "error_source", "source_reason", "source_positions")
            row = {
                "episode_id": episode_id,
                "source_rule": found.finding.rule,
                **dict(zip(names, standing, strict=True)),
            }
            flags = {error.error_type for error in found.evidence}
            findings.append(row | {name: name in flags for name in ERROR_TYPES})
        evidence += [(episode_id, at, *error) for at, error in enumerate(found.evidence)]
        differences += [(episode_id, at, *key, *sides) for at, (key, sides) in enumerate(found.differences)]
    return {
        "attributed": findings,
        "error_evidence": evidence,
        "state_differences": differences,
        "attributions": attributions,
    }


def with_flags(graded: pl.DataFrame, findings: pl.DataFrame) -> pl.DataFrame:
    """Every graded episode, with the findings on those that failed. One that passed on replay has no error."""
    return graded.join(findings, on="episode_id", how="left").with_columns(
        pl.when("success", ~pl.col("reward_trusted")).then(False).otherwise(name).alias(name) for name in ERROR_TYPES
    )


def _layers(episode: Episode, finding: Cause, ruling: Ruling | None, labels: list[Any]) -> Iterator[Layer]:
    yield RULED, finding.source, finding.reason, list(finding.positions)
    if ruling:
        yield JUDGED, ruling.verdict or "undetermined", ruling.reason, ruling.positions(episode)
    if labels:
        (source, votes), *others = Counter(label["source"] for label in labels).most_common()
        if others and others[0][1] == votes:
            yield LABELLED, "undetermined", "The labels are tied.", []
            return
        agreed = [label for label in labels if label["source"] == source]
        turns = tuple(turn for label in agreed for turn in json.loads(label["turns"]))
        notes = " ".join(label["note"] for label in agreed).strip()
        yield LABELLED, source, notes or "Labelled so, without a note.", Ruling(source, "", turns).positions(episode)
