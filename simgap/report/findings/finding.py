"""`Finding`: one thing that the marts show, as data."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from simgap._util.figures import Row

Kind = Literal[
    "unreliable", "warning", "note",  # marts.data_quality
    "score", "success", "spread", "no_comparison",
    "decision",
    "calibration", "corrected_success", "difficulty",
    "groups", "interaction", "failures", "faults", "behaviour", "next_turn", "tuning",
    "outcomes", "outcome_gap",
    "agents", "ranking", "trend", "other_agents",
    "change", "shift", "low_coverage", "model_changed",  # marts.history
]  # fmt: skip
# For a simulator's card: whether it is good news, and that in a few words.
Verdict = tuple[Literal["good", "bad", "open"], str]
FLAGS = ("shift", "low_coverage", "model_changed")
SCOPE = ("benchmark", "agent", "user_kind", "simulator", "batch", "attribute", "group_name")
_COPIED = (*SCOPE, "examples", "is_synthetic")


class Table(Struct):
    header: list[str]
    rows: list[list[str]]


class Quote(Struct):
    """A turn of a conversation. It may hold a person's words, so only the terminal shows it unasked."""

    who: str
    text: str
    episode_id: str


class Finding(Struct):
    kind: Kind
    claim: str
    caveats: list[str] = []
    # Names no simulator, so that findings which call for the same step share it.
    next_step: str | None = None
    # The figures of the mart row behind the claim, under their column names.
    numbers: dict[str, float] = {}
    # Ids for `simgap show`, the most telling first.
    examples: list[str] = []
    # Drawn in place of the claim in the terminal and in Markdown. The report has charts of the same marts.
    table: Table | None = None
    # What it is about. None stands for all of them, or for people in `simulator`.
    benchmark: str | None = None
    agent: str | None = None
    simulator: str | None = None
    batch: str | None = None
    attribute: str | None = None
    is_synthetic: bool = False
    # False for detail that only the report has room for.
    in_terminal: bool = True
    quotes: list[Quote] = []
    user_kind: str | None = None
    group_name: str | None = None
    # The episodes that it counts: a filter of the report's list, and how many it must find. See `behind`.
    filter: dict[str, list[str]] = {}
    episodes: int | None = None
    verdict: Verdict | None = None
    # Each attribute and group whose figures the claim gives, and the claim for readers who must not have them.
    of_groups: list[tuple[str, str]] = []
    without_figures: str = ""
    names_small_group: bool = False

    @property
    def text(self) -> str:
        return " ".join([self.claim, *self.caveats])


def from_row(kind: Kind, row: Row, claim: str, *caveats: str | None, **fields: Any) -> Finding:
    """A finding with the scope, numbers and examples of a mart's row. Empty caveats are dropped."""
    copied = {name: row[name] for name in _COPIED if row.get(name) is not None}
    numbers = {name: value for name, value in row.items() if type(value) in (int, float) and math.isfinite(value)}
    return Finding(kind, claim, list(filter(None, caveats)), numbers=numbers, **copied | fields)


def about_groups(rows: Iterable[Row], without_figures: str) -> dict[str, Any]:
    """A finding's fields for a claim that gives figures from these rows."""
    names = ("group_name", "reference_group")
    groups = [(row["attribute"], row[name]) for row in rows for name in names if row.get(name)]
    return {"of_groups": groups, "without_figures": without_figures}


def next_step(findings: Iterable[Finding]) -> str | None:
    """The first that any calls for."""
    for one in findings:
        if one.next_step:
            example = f" `simgap show {one.examples[0][:10]}` prints an example." if one.examples else ""
            return one.next_step + example
    return None
