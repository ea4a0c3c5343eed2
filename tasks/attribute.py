"""Attribute: for every failure, the error flags with their evidence, and a source by each layer."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from schemas import core
from schemas.explanations import Attributions, Labels
from simgap.attribution.explain import explain
from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import JUDGED, LABELLED, RULED, Finding
from simgap.episode import Episode
from simgap.judging.questions import Ruling
from tasks.draft import Draft
from tasks.progress import progress
from tasks.stage import stage
from tasks.store.rows import from_row

Layer = tuple[str, str, str, list[int]]


@stage
def attribute(draft: Draft, graded: pl.DataFrame) -> pl.DataFrame:
    failed = graded.filter(~pl.col("reward_trusted"), ~pl.coalesce("success", "state_match"))
    findings: list[dict[str, Any]] = []
    evidence: list[tuple[Any, ...]] = []
    differences: list[tuple[Any, ...]] = []
    attributions: list[tuple[Any, ...]] = []
    labels = draft.store.execute(
        "SELECT episode_id, labeller, source, note, turns FROM labels ORDER BY 1, 2"
    ).fetchall()
    labelled: dict[str, list[Any]] = {}
    for label in labels:
        labelled.setdefault(label["episode_id"], []).append(label)
    with progress("Attributing failures", len(failed)) as advance:
        for episode_id, unjudged in failed.select("episode_id", "unjudged").iter_rows():
            stored = from_row(
                draft.store.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
            )
            episode, grader = draft.bench.with_assertions_ruled(stored), draft.bench.grader(stored.episode)
            assert grader is not None
            found = explain(grader, episode)
            # Without an official verdict there is no failure to flag, but a wrong state is still worth showing.
            if not unjudged:
                asked = draft.bench.source(episode, stored.conversation)
                layers = list(
                    _layers(episode, found.finding, asked.ruling if asked else None, labelled.get(episode_id, []))
                )
                attributions += [(episode_id, *layer) for layer in layers]
                standing = next((layer for layer in reversed(layers) if layer[1] != "undetermined"), layers[0])
                flags = {error.error_type for error in found.evidence}
                names = ("source_origin", "error_source", "source_reason", "source_positions")
                row = {
                    "episode_id": episode_id,
                    "source_rule": found.finding.rule,
                    **dict(zip(names, standing, strict=True)),
                }
                findings.append(row | {name: name in flags for name in ERROR_TYPES})
            evidence += [(episode_id, at, *error) for at, error in enumerate(found.evidence)]
            differences += [
                (episode_id, at, *key, path, expected, actual)
                for at, (key, (path, expected, actual)) in enumerate(found.differences)
            ]
            advance(1)
    draft.append(core.ErrorEvidence, core.ErrorEvidence.from_tuples(evidence))
    draft.append(core.StateDifferences, core.StateDifferences.from_tuples(differences))
    draft.append(Attributions, Attributions.from_tuples(attributions))
    draft.append(Labels, Labels.from_tuples([label[:4] for label in labels]).join(graded, on="episode_id", how="semi"))

    flagged = graded.join(core.Attributed.from_rows(findings), on="episode_id", how="left", maintain_order="left")
    return flagged.with_columns(
        pl.when("success", ~pl.col("reward_trusted")).then(False).otherwise(name).alias(name) for name in ERROR_TYPES
    )


def _layers(episode: Episode, finding: Finding, ruling: Ruling | None, labels: list[Any]) -> Iterator[Layer]:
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
