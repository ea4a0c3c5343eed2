"""The study's own outcomes. Each is worked out once for a conversation, and stored beside the judge's rulings."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec.json import encode

from simgap._util.jsontext import Record, digest
from simgap._util.progress import progress
from simgap.episode import Episode
from simgap.episode.chat import as_chat
from simgap.models.loading import load_measure, place_of
from simgap.scoring.judge.blind import without_stop_tokens
from simgap.scoring.judge.prompts import VERSION
from simgap.store.connection import Store, open_store, transaction
from simgap.store.rows import load_episode
from simgap.store.rulings import episodes_without_ruling, ruled_values, save_ruling
from simgap.study.settings import OutcomeSettings, Study
from simgap.study.workspace import Workspace

_AT_ONCE = 500


def key_start(outcome: OutcomeSettings, study: Study) -> str:
    """With a conversation's key after it, the key of its value. Renaming an outcome keeps its values."""
    judge = [VERSION, *study.judge.ruling_key()] if outcome.question and study.judge else None
    return digest(["outcome", outcome.question, judge, outcome.callable, outcome.code]) + ":"


def stored_outcomes(db: Store, study: Study) -> Iterator[tuple[str, str, float, str]]:
    """Rows of `core.outcomes`."""
    for name, outcome in study.outcomes.items():
        if source := outcome.source:
            yield from ((id_, name, value, source) for id_, value in ruled_values(db, key_start(outcome, study)))


def measure(workspace: Workspace) -> dict[str, Counter[str]]:
    """Run each function on the conversations that lack its value. Returns, by outcome, how it failed and how often."""
    study = workspace.study
    functions = {name: outcome for name, outcome in study.outcomes.items() if outcome.callable}
    if not functions:
        return {}
    with open_store(workspace, create=True) as db, progress("Working out outcomes"):
        return {name: _measure(db, one, key_start(one, study), workspace.root) for name, one in functions.items()}


def _measure(db: Store, outcome: OutcomeSettings, start: str, folder: Path) -> Counter[str]:
    function, failures = load_measure(str(outcome.callable), folder, outcome.code), Counter[str]()
    left = iter(episodes_without_ruling(db, start))
    while some := list(islice(left, _AT_ONCE)):
        values = {}
        for stored in filter(None, (load_episode(db, episode_id) for episode_id in some)):
            try:
                value = function(_as_seen(stored.episode))
            except (Exception, SystemExit) as error:
                # Not its message, which may quote the customer.
                failures[f"raised {type(error).__name__}{place_of(error)}"] += 1
                continue
            if value is None or (isinstance(value, int | float | np.number | np.bool) and not np.isinf(float(value))):
                values[stored.conversation] = None if value is None or value != value else float(value)
            else:
                failures[f"returned a {type(value).__name__} that is no finite number, true, false or None"] += 1
        with transaction(db):
            for conversation, value in values.items():
                save_ruling(
                    db, start + conversation, "measure", conversation, False, encode({"value": value}).decode(), ""
                )
    return failures


def _as_seen(episode: Episode) -> list[Record]:
    """Without the system prompt and stop tokens, which would make a simulator's chat longer than a person's."""
    messages = []
    for message in episode.messages:
        content = without_stop_tokens(message.content) if message.is_users_words else message.content
        if message.role != "system" and (content or not message.is_users_words):
            messages.append(as_chat(message) | {"content": content})
    return messages
