"""What an episode's rows depend on besides the episode. Workers import this, so it leaves out pandera and DuckDB."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import polars as pl

from simgap.behaviour.words import WordLists, load_word_lists
from simgap.environment.pack import Pack
from simgap.judge.rulings import RulingLookup
from simgap.store.connection import open_store
from simgap.store.rows import Row, Stored, from_row
from simgap.study.settings import Study
from simgap.warehouse.frames import Frames, Types, frame_of
from simgap.workspace import Workspace

_open_until_exit = ExitStack()


class References(NamedTuple):
    packs: Mapping[str, Pack]
    rulings: RulingLookup
    words: WordLists
    # For the labels.
    store: sqlite3.Connection


# Gives a shard's rows, by the name of their table.
Work = Callable[[References, list[Stored]], Mapping[str, list[Any] | pl.DataFrame]]


def load_references(
    workspace: Workspace, study: Study, packs: Mapping[str, Pack], store: sqlite3.Connection | None = None
) -> References:
    """A worker gives no `store`, and gets a connection of its own."""
    store, named = store or _open_until_exit.enter_context(open_store(workspace)), study.analysis.word_lists
    words = load_word_lists(workspace.root / named if named else None)
    return References(packs, RulingLookup(workspace, study, packs, store), words, store)


def frames_from(work: Work, types: Mapping[str, Types], references: References, shard: list[Row]) -> Frames:
    made = work(references, list(map(from_row, shard)))
    return {name: frame_of(rows, types[name]) for name, rows in made.items()}
