"""What an episode's rows depend on besides the episode. Workers import this, so it leaves out pandera and DuckDB."""

import sqlite3
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from simgap.behaviour.words import WordLists, load_word_lists
from simgap.environment.pack import Pack
from simgap.judge.criteria import Criteria
from simgap.judge.rulings import RulingLookup
from simgap.store.excerpts import Excerpt, empty_store, load_excerpt
from simgap.store.rows import Row, Stored, from_row
from simgap.study.settings import Study
from simgap.warehouse.frames import Frames, Types, frame_of
from simgap.workspace import Workspace


class References(NamedTuple):
    packs: Mapping[str, Pack]
    rulings: RulingLookup
    words: WordLists
    # For the labels.
    store: sqlite3.Connection


# Gives a shard's rows, by the name of their table.
Work = Callable[[References, list[Stored]], Mapping[str, list[Any] | pl.DataFrame]]


def load_references(
    workspace: Workspace, study: Study, packs: Mapping[str, Pack], store: sqlite3.Connection
) -> References:
    words = load_word_lists(workspace.word_lists_file(study))
    if study.analysis.usi_patterns:
        # Imported only here, because it brings in the HTTP client.
        from simgap.upstream.usi_patterns import load_usi_patterns

        words = words._replace(usi=load_usi_patterns(workspace.root / study.analysis.usi_patterns))
    return References(packs, RulingLookup(workspace, study, packs, store), words, store)


def for_workers(
    workspace: Workspace, study: Study, references: References, with_people: bool
) -> Callable[[], References]:
    """What a worker is sent. A pack of chats' goals, and its criteria, hold what people wanted."""
    packs = {name: pack for name, pack in references.packs.items() if with_people or not pack.manifest.chats_of}
    criteria = {name: one for name, one in references.rulings.criteria.items() if name in packs}
    return partial(_workers_references, workspace, study, packs, references.words, criteria)


def _workers_references(
    workspace: Workspace, study: Study, packs: Mapping[str, Pack], words: WordLists, criteria: dict[str, Criteria]
) -> References:
    """The build's own, with an empty store that each shard fills. The real one has moved on since the snapshot."""
    store = empty_store()
    rulings = RulingLookup(workspace, study, packs, store)
    # The judge may have added to the files since the build read them.
    rulings.criteria = criteria
    return References(packs, rulings, words, store)


def frames_from(work: Work, types: Mapping[str, Types], references: References, shard: list[Row]) -> Frames:
    made = work(references, [from_row(references.store, row) for row in shard])
    return {name: frame_of(rows, types[name]) for name, rows in made.items()}


def frames_in_worker(
    work: Work, types: Mapping[str, Types], references: References, shard: tuple[list[Row], Excerpt]
) -> Frames:
    load_excerpt(references.store, shard[1])
    return frames_from(work, types, references, shard[0])
