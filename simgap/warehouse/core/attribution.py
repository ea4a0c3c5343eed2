"""A failure as rows: error flags with their evidence, and a source by each layer."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from simgap.episode import Episode
from simgap.episode.frames import Row
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.scoring.attribution.source import JUDGED, LABELLED, RULED, Cause
from simgap.scoring.judge.questions import Ruling
from simgap.scoring.judge.rulings import RulingLookup
from simgap.scoring.replayed import Replayed
from simgap.store.labels import Label

Layer = tuple[str, str, str, list[int]]


def attributed(
    rulings: RulingLookup, replayed: Replayed, conversation: str, labels: list[Label], tables: dict[str, list[Any]]
) -> Row:
    """Adds the evidence to `tables`, and returns the episode's flags and source."""
    episode, verdict = replayed.episode, replayed.verdict
    # Without an official verdict there is no failure to flag, but a wrong state is still worth showing.
    if verdict.success or (verdict.success is None and verdict.state_match):
        return dict.fromkeys(ERROR_TYPES, False) if verdict.success else {}
    episode_id, (evidence, differences, finding) = episode.episode_id, replayed.explanation
    tables["error_evidence"] += [(episode_id, at, *error) for at, error in enumerate(evidence)]
    tables["state_differences"] += [(episode_id, at, *key, *sides) for at, (key, sides) in enumerate(differences)]
    if verdict.success is None:
        return {}
    asked = rulings.source(replayed, conversation)
    layers = list(_layers(episode, finding, asked.ruling if asked else None, labels))
    tables["attributions"] += [(episode_id, *layer) for layer in layers]
    standing = next((layer for layer in reversed(layers) if layer[1] != "undetermined"), layers[0])
    source = zip(("source_origin", "error_source", "source_reason", "source_positions"), standing, strict=True)
    flags = {error.error_type for error in evidence}
    return {"source_rule": finding.rule, **dict(source), **{name: name in flags for name in ERROR_TYPES}}


def _layers(episode: Episode, finding: Cause, ruling: Ruling | None, labels: list[Label]) -> Iterator[Layer]:
    yield RULED, finding.source, finding.reason, list(finding.positions)
    if ruling:
        yield JUDGED, ruling.verdict or "undetermined", ruling.reason, ruling.positions(episode)
    if labels:
        (source, votes), *others = Counter(label.source for label in labels).most_common()
        if others and others[0][1] == votes:
            yield LABELLED, "undetermined", "The labels are tied.", []
            return
        agreed = [label for label in labels if label.source == source]
        turns = tuple(turn for label in agreed for turn in label.turns)
        notes = " ".join(label.note for label in agreed).strip()
        yield LABELLED, source, notes or "Labelled so, without a note.", Ruling(source, "", turns).positions(episode)
