"""Attribute: for every failure, the error flags with their evidence, and a source."""

from typing import Any

import polars as pl

from schemas import core
from simgap.attribution.explain import explain
from simgap.attribution.flags import ERROR_TYPES
from tasks.draft import Draft
from tasks.progress import progress
from tasks.stage import stage
from tasks.store.rows import from_row


@stage
def attribute(draft: Draft, graded: pl.DataFrame) -> pl.DataFrame:
    failed = graded.filter(~pl.col("reward_trusted"), ~pl.coalesce("success", "state_match")).select(
        "episode_id", "unjudged"
    )
    findings: list[dict[str, Any]] = []
    evidence: list[tuple[Any, ...]] = []
    differences: list[tuple[Any, ...]] = []
    with progress("Attributing failures", len(failed)) as advance:
        for episode_id, unjudged in failed.iter_rows():
            row = draft.store.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
            episode = from_row(row).episode
            grader = draft.grader(episode)
            assert grader is not None
            found = explain(grader, episode)
            # Without an official verdict there is no failure to flag, but a wrong state is still worth showing.
            if not unjudged:
                flags = {error.error_type for error in found.evidence}
                source = dict(
                    zip(
                        ("error_source", "source_rule", "source_reason", "source_positions"), found.finding, strict=True
                    )
                )
                findings.append({name: name in flags for name in ERROR_TYPES} | source | {"episode_id": episode_id})
            evidence += [(episode_id, at, *error) for at, error in enumerate(found.evidence)]
            differences += [
                (episode_id, at, *key, path, expected, actual)
                for at, (key, (path, expected, actual)) in enumerate(found.differences)
            ]
            advance(1)
    draft.append(core.ErrorEvidence, core.ErrorEvidence.from_tuples(evidence))
    draft.append(core.StateDifferences, core.StateDifferences.from_tuples(differences))

    flagged = graded.join(core.Attributed.from_rows(findings), on="episode_id", how="left", maintain_order="left")
    return flagged.with_columns(
        pl.when("success", ~pl.col("reward_trusted")).then(False).otherwise(name).alias(name) for name in ERROR_TYPES
    )
