"""All that derived rows depend on, besides their episode."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import polars as pl

from simgap.behaviour.words import load_word_lists
from simgap.environment.pack import Pack
from simgap.episode import Episode
from simgap.judge.rulings import RulingLookup
from simgap.store.connection import open_store
from simgap.store.rows import Row, Stored, from_row
from simgap.study.settings import Study
from simgap.warehouse.table import Table
from simgap.workspace import Workspace

# Parts of tables, which the draft validates.
Frames = dict[type[Table], pl.DataFrame]
Work = Callable[["Context", list[Stored]], Frames]

_held = ExitStack()


class Context:
    def __init__(
        self, workspace: Workspace, study: Study, packs: Mapping[str, Pack], store: sqlite3.Connection
    ) -> None:
        self.packs, self.store, self.bench = packs, store, RulingLookup(workspace, study, packs, store)
        named = study.analysis.word_lists
        self.words = load_word_lists(workspace.root / named if named else None)

    def is_synthetic(self, episode: Episode) -> bool:
        return episode.synthetic or (
            episode.benchmark in self.packs and self.packs[episode.benchmark].manifest.synthetic
        )


def own_context(workspace: Workspace, study: Study, packs: Mapping[str, Pack]) -> Context:
    """A worker's, with a connection to the store that lasts as long as it does."""
    return Context(workspace, study, packs, _held.enter_context(open_store(workspace)))


def derived(work: Work, context: Context, rows: list[Row]) -> Frames:
    return work(context, list(map(from_row, rows)))
