"""What an episode's rows depend on besides the episode. Workers import this, so it leaves out pandera and DuckDB."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from simgap.environment.pack import Pack
from simgap.environment.pack_checks import require_writes_to_db
from simgap.environment.packs import packs_in
from simgap.scoring.behaviour.words import WordLists, load_word_lists
from simgap.scoring.judge.criteria import Criteria, stored_criteria
from simgap.scoring.judge.rulings import RulingLookup
from simgap.store.connection import Store
from simgap.store.excerpts import empty_store
from simgap.study.settings import JudgeSettings
from simgap.study.workspace import Workspace


class References(NamedTuple):
    packs: Mapping[str, Pack]
    rulings: RulingLookup
    words: WordLists
    # For the labels.
    store: Store


def load_references(workspace: Workspace, store: Store) -> References:
    study, packs = workspace.study, packs_in(workspace)
    for pack in packs.values():
        if pack.has_code and not pack.is_live:
            require_writes_to_db(pack)
    words = load_word_lists(workspace.word_lists_file(study))
    if study.analysis.usi_patterns:
        # Imported only here, because it brings in the HTTP client.
        from simgap.scoring.behaviour.usi_patterns import load_usi_patterns

        words = words._replace(usi=load_usi_patterns(workspace.root / study.analysis.usi_patterns))
    return References(packs, RulingLookup(study.judge, packs, store, stored_criteria(workspace, packs)), words, store)


def for_workers(workspace: Workspace, references: References, packs: Mapping[str, Pack]) -> Callable[[], References]:
    """What a worker is sent: those packs, with their criteria."""
    criteria = {name: one for name, one in references.rulings.criteria.items() if name in packs}
    return partial(_workers_references, workspace.study.judge, packs, references.words, criteria)


def _workers_references(
    judge: JudgeSettings | None, packs: Mapping[str, Pack], words: WordLists, criteria: dict[str, Criteria]
) -> References:
    """The build's own, with an empty store that each shard fills. The real one has moved on since the snapshot."""
    store = empty_store()
    return References(packs, RulingLookup(judge, packs, store, criteria), words, store)
