"""Whose a code is. Codes follow from a person's pseudonym and the study's key, so none is stored."""

import re

from simgap._util.plain_text import tidy
from simgap.errors import InputError
from simgap.store.collected import consent_times
from simgap.store.connection import Store
from simgap.study.secrets import Secrets
from simgap.study.settings import CollectSettings

SHARED_CODE = "is a code that many people are shown, so it names nobody. Ask for their participant code or Prolific id."


def plain_code(code: str) -> str:
    """As people copy one: in any case, with or without its dash, and with letters for the digits 0 and 1."""
    return re.sub(r"[\s\u2010-\u2015-]", "", tidy(code).upper()).translate(str.maketrans("OIL", "011"))


def is_shared_code(settings: CollectSettings | None, given: str) -> bool:
    shared = (settings.completion_code, settings.declined_code, settings.screened_out_code) if settings else ()
    return any(plain_code(code) == plain_code(given) for code in shared if code)


class Codes:
    def __init__(self, db: Store, secrets: Secrets | None) -> None:
        self._codes = {
            person: (secrets.participant_code(person), secrets.completion_code(person))
            for person in consent_times(db)
            if secrets
        }
        self._owners: dict[str, list[str]] = {}
        for person, codes in self._codes.items():
            for code in codes:
                self._owners.setdefault(plain_code(code), []).append(person)

    def of(self, person: str) -> tuple[str, ...]:
        """Their participant code and their own completion code. Neither, if they did not come through the app."""
        return self._codes.get(person, ())

    def owner_of(self, code: str) -> str | None:
        owners = self._owners.get(plain_code(code), [])
        if len(owners) > 1:
            raise InputError(f"{len(owners)} people have the code {code}. Ask for their other code.")
        return owners[0] if owners else None
