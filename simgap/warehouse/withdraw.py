"""Taking things back: `retract` hides, and only `forget` erases.

Neither is a Prefect task, because Prefect would keep the participant's id among its records.
"""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

import duckdb

from simgap._util.figures import listed
from simgap._util.files.text import checksum
from simgap.collect.codes import SHARED_CODE, Codes, is_shared_code
from simgap.episode.participants import person_key
from simgap.errors import InputError, SimgapError
from simgap.ingest.paths import files_in
from simgap.store.aliases import Aliases
from simgap.store.connection import Store, open_store, transaction
from simgap.store.conversation_ids import Chat, chats_with_id
from simgap.store.counted import retract_batch, retract_files
from simgap.store.episodes import distinct
from simgap.store.erasing import finish_erasing
from simgap.store.files import save_set_aside, set_aside, stored_files
from simgap.store.forms import every_form
from simgap.store.intents import intents, record_intent
from simgap.store.people import Erased, erase_people, forgotten_hash, is_forgotten, persons_thread, stored_ids
from simgap.study.secrets import load_secrets
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect

IdKind = Literal["participant", "conversation"]


def forget(workspace: Workspace, participant_id: str) -> Erased:
    erased, _ = begin_forgetting(workspace, participant_id)
    finish_erasing(workspace)
    return erased


def begin_forgetting(workspace: Workspace, participant_id: str, kind: IdKind | None = None) -> tuple[Erased, bool]:
    """Record the intent, and delete the person's rows. From then on, any command will do the rest.

    Also returns whether there is more to do though no row may be left, as after an earlier try that was killed.
    """
    with open_store(workspace, create=True) as db:
        secrets = load_secrets(workspace.secrets_file)
        _refuse_shared_code(workspace, db, participant_id)
        codes = Codes(db, secrets)
        stored_as = codes.owner_of(participant_id) or Aliases(db, secrets).of(participant_id)
        others = codes.of(stored_as)
        if chat := _chat_meant(db, participant_id, stored_as, kind):
            stored_as, others = chat.episode_id, tuple(filter(None, [persons_thread(chat.participant_id, chat.thread)]))
        mark = forgotten_hash(stored_as)
        begun = mark in (path.stem for path in intents(workspace, "person"))
        begun |= is_forgotten(db, stored_as) and workspace.awaits_rebuild
        record_intent(workspace, "person", mark)
        with transaction(db):
            # Their codes too, by which a second try and `simgap codes` know that they were erased.
            erased = erase_people(workspace, db, {mark, *map(forgotten_hash, others)})
    # A store that was restored from a backup may lack someone who is still published.
    if not (erased.episodes or erased.had_row) and _is_published(workspace, stored_as):
        record_intent(workspace, "published")
        begun = True
    return erased, begun


def _chat_meant(db: Store, given: str, as_person: str, kind: IdKind | None) -> Chat | None:
    """Chats and customers are both often numbered from 1, and an erasure cannot be undone. So nothing is guessed."""
    chats = [] if kind == "participant" else chats_with_id(db, given)
    if kind is None and (person_key(as_person) in stored_ids(db) or is_forgotten(db, as_person)):
        if any(person_key(chat.participant_id or "") != person_key(as_person) for chat in chats):
            cause = f"{given} is a participant's id, and also that of someone else's conversation."
            raise InputError(f"{cause} Add --participant or --conversation. Nothing was erased.")
        return None
    if not chats and kind == "conversation":
        raise InputError(f"no stored conversation has the id {given}. Nothing was erased.")
    if chats and not {chat.episode_id for chat in chats} <= every_form(db, [chats[0].episode_id]):
        found = listed([f"{chat.episode_id} on {chat.benchmark}" for chat in chats])
        raise InputError(
            f"several conversations have the id {given}: {found}. Give one's episode id. Nothing was erased."
        )
    return chats[0] if chats else None


def _refuse_shared_code(workspace: Workspace, db: Store, given: str) -> None:
    collect = None
    # A mistake in the study must not keep anyone from being erased.
    with suppress(InputError):
        collect = workspace.study.collect
    if is_shared_code(collect, given) and person_key(given) not in stored_ids(db):
        raise InputError(f"{given} {SHARED_CODE} Nothing was erased.")


def _is_published(workspace: Workspace, participant_id: str) -> bool:
    query = """
        SELECT coalesce(participant_id, episode_id) FROM core.episodes WHERE user_kind = 'human'
        UNION SELECT participant_id FROM core.participants
    """
    with suppress(SimgapError, duckdb.Error), connect(workspace.warehouse, any_schema=True) as db:
        return person_key(participant_id) in (person_key(id_) for (id_,) in db.execute(query).fetchall())
    return False


def retract(workspace: Workspace, file: Path | None, batch: str | None, undo: bool) -> Counter[str]:
    with open_store(workspace) as db:
        batches = distinct(db, "batch")
        # A retracted file's bad records are no longer worth a warning.
        if (cleared := file and not undo and set_aside(db, file)) and file:
            save_set_aside(db, file, [])
        if file and ((checksums := _stored_files(db, file)) or cleared):
            return retract_files(db, checksums, not undo)
        if (name := batch or str(file)) in batches:
            return retract_batch(db, name, not undo)
    what = f"there is no batch {batch}" if batch else f"{file} is neither a file that was ingested nor a batch"
    raise InputError(f"{what}. The batches are: {', '.join(batches[-10:]) or 'none'}.")


def _stored_files(db: Store, given: Path) -> list[str]:
    """By content where the file is still there; else by where it was, or by its name alone."""
    stored = stored_files(db)
    present = map(checksum, files_in(given) if given.is_dir() else [given] if given.is_file() else [])
    if found := [one for one in present if one in stored]:
        return found
    if found := [one for one, path in stored.items() if path.is_relative_to(given.resolve())]:
        return found
    named = {one: path for one, path in stored.items() if path.name == str(given)}
    if len(paths := sorted(map(str, set(named.values())))) > 1:
        raise InputError(f"several ingested files are named {given}: {', '.join(paths[:5])}. Give one's path.")
    return list(named)
