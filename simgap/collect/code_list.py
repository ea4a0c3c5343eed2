"""Who has which codes and how far they got, for deciding whom to pay."""

from collections import Counter
from typing import NamedTuple

from simgap.collect.codes import SHARED_CODE, Codes, is_shared_code, plain_code
from simgap.episode.participants import person_key
from simgap.errors import InputError
from simgap.store.collected import all_visits, consent_times, erred_tasks
from simgap.store.connection import Store
from simgap.store.people import is_forgotten
from simgap.study.secrets import load_secrets
from simgap.study.workspace import Workspace

HEADER = ("participant code", "completion code", "state", "tasks", "errors", "began (UTC)", "id")
_STATES = {"questions": "under way", "tasks": "under way", "done": "completed", "turned_away": "turned away"}


class Listed(NamedTuple):
    # None if the code is nobody's.
    row: tuple[str, ...] | None
    # Why this is not someone who has completed.
    problem: str | None


class CodeList:
    def __init__(self, workspace: Workspace, db: Store) -> None:
        self._db, self._settings, self._secrets = db, workspace.study.collect, load_secrets(workspace.secrets_file)
        visits = all_visits(db, self._settings.abandon_after_minutes if self._settings else 0)
        if visits and self._secrets is None:
            raise InputError(f"{workspace.secrets_file} is missing, and the codes rest on it. Restore it.")
        self._visits, self._codes = {seen.visit.participant_id: seen for seen in visits}, Codes(db, self._secrets)
        self.is_synthetic = any(visit.synthetic for visit, _ in visits)
        self._began, self._errors = consent_times(db), Counter(person for person, _ in erred_tasks(db))

    def everyone(self) -> list[Listed]:
        return [self._listed(person, person) for person in self._began]

    def check(self, given: str) -> Listed:
        """`given` is either of a person's own codes, their Prolific id, or their id in the warehouse."""
        ids = [person_key(given), *([self._secrets.pseudonym(given)] if self._secrets else [])]
        if person := self._codes.owner_of(given) or next((id_ for id_ in ids if id_ in self._visits), None):
            return self._listed(person, given)
        if is_shared_code(self._settings, given):
            return Listed(None, f"{given} {SHARED_CODE}")
        if any(is_forgotten(self._db, id_) for id_ in ids):
            return Listed(None, f"{given} was given to `simgap forget`, or is of someone who was. Nothing is stored.")
        return Listed(None, f"{given} is nobody's code or id in this study. Check it against `simgap codes`.")

    def _listed(self, person: str, given: str) -> Listed:
        (visit, has_left), (participant_code, own_code) = self._visits[person], self._codes.of(person)
        # Only those who complete are shown their own code, so quoting it proves that they did.
        has_completed = visit.stage == "done" or visit.cut_short or plain_code(given) == plain_code(own_code)
        state = "left" if has_left else _STATES[visit.stage]
        state = "completed, cut short" if has_completed and visit.stage != "done" else state
        code = ((self._settings and self._settings.completion_code) or own_code) if has_completed else "–"
        tasks = f"{visit.place} of {len(visit.tasks)}" if visit.tasks else "–"
        began = self._began[person][:16].replace("T", " ")
        row = participant_code, code, state, tasks, str(self._errors.get(person, 0)), began, person
        return Listed(row, None if has_completed else f"{given} has not completed the study: {state}.")
