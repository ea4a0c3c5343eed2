"""A build under way: one snapshot of the store, and a draft of the next warehouse."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from simgap.scoring.behaviour.difficulty import load_difficulty
from simgap.store.charges import charges
from simgap.store.connection import Store, now, snapshot
from simgap.store.counted import left_out
from simgap.store.erasing import resume_erasing
from simgap.store.tunings import stored_tunings
from simgap.study.task_selection import load_selection
from simgap.study.workspace import Workspace
from simgap.warehouse.core.references import load_references
from simgap.warehouse.core.reuse import inputs_of, reusable
from simgap.warehouse.draft import DraftOf, draft_file
from simgap.warehouse.marts.registry import MARTS
from simgap.warehouse.own_sql import read_queries


class Build:
    """Every step reads through `store`, and so sees the same episodes while a run goes on adding."""

    def __init__(self, workspace: Workspace, store: Store, draft_of: DraftOf, full: bool) -> None:
        self.workspace, self.store, self.left_out = workspace, store, left_out(store)
        self.references = load_references(workspace, store)
        self.own_marts = read_queries(workspace.marts, MARTS)
        self.inputs = inputs_of(workspace, self.references, self.left_out.copies)
        # What still holds of the last build, and the ids of the episodes that are left to score.
        self.kept, self.new = reusable(workspace, self.inputs, full)
        self.draft: Path = draft_of(self.kept is not None)

    @property
    def new_since(self) -> str | None:
        """When the oldest of the new episodes was stored. A fingerprint begins with that."""
        new = self.inputs.episodes.filter(pl.col("episode_id").is_in(self.new.implode()))
        oldest: str | None = new.select(pl.col("fingerprint").str.head(len(now())).min()).item()
        return oldest

    @property
    def mart_settings(self) -> dict[str, Any]:
        """What marts rest on besides the `core` tables."""
        workspace, difficulty = self.workspace, self.workspace.study.analysis.usi_difficulty
        return {
            "study": workspace.study,
            "plan": load_selection(workspace.plan_file),
            "charges": list(charges(self.store)),
            "tunings": stored_tunings(self.store),
            "is_swept": workspace.swept.exists(),
            "left_out": self.left_out,
            "word_lists": self.references.words.version,
            "habit_words": self.references.words.lists,
            "usi_difficulty": load_difficulty(workspace.root / difficulty) if difficulty else None,
        }


@contextmanager
def begin_build(workspace: Workspace, full: bool) -> Iterator[Build]:
    """Builds take turns. With `full`, no verdict is reused."""
    with workspace.lock("build"):
        # An erasure may have begun while this build waited, and a copy of the last warehouse would keep its words.
        resume_erasing(workspace, has_build_lock=True)
        with snapshot(workspace) as store, draft_file(workspace.draft, last=workspace.warehouse) as draft_of:
            yield Build(workspace, store, draft_of, full)
