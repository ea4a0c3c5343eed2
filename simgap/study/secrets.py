"""A study's link token, and the key behind its sessions and pseudonyms. They are kept out of the store."""

import hashlib
import hmac
import os
import re
import secrets
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from simgap._util.files.text import read_json
from simgap.episode.participants import person_key
from simgap.errors import bad_file

PROLIFIC_ID = re.compile(r"[0-9a-f]{24}")
_Secret = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{16,}$")]


class Secrets(Struct, frozen=True):
    link_token: _Secret
    key: _Secret

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.link_token.encode())

    def pseudonym(self, outside_id: str) -> str:
        return f"p-{self._signed('person', person_key(outside_id))[:20]}"

    def new_session(self, prolific_id: str | None, submission: str | None) -> str:
        """A cookie's value: the person's pseudonym, a nonce, and a signature that proves entry by the link.

        The same Prolific id and submission id give the same session in any browser, so that a person can resume.
        """
        person = self.pseudonym(prolific_id) if prolific_id else f"a-{secrets.token_hex(10)}"
        nonce = (
            self._signed("resume", f"{person} {submission}") if prolific_id and submission else secrets.token_hex(32)
        )
        return f"{person}.{nonce}.{self._signed('session', f'{person}.{nonce}')}"

    def owner_of(self, session: str) -> str | None:
        claim, _, signature = session.rpartition(".")
        genuine = hmac.compare_digest(signature.encode(errors="replace"), self._signed("session", claim).encode())
        return claim.partition(".")[0] if genuine else None

    def completion_code(self, participant_id: str) -> str:
        return self._signed("code", participant_id)[:8].upper()

    def participant_code(self, participant_id: str) -> str:
        """What a person quotes to withdraw. It is shown from the start, so it is not the completion code."""
        digits = self._signed("participant", participant_id).upper()
        return f"{digits[:5]}-{digits[5:10]}"

    def _signed(self, purpose: str, text: str) -> str:
        # Not itsdangerous: the store holds hashes of these cookies, and another format would lock their owners out.
        return hmac.new(self.key.encode(), f"{purpose} {text}".encode(errors="replace"), hashlib.sha256).hexdigest()


def load_secrets(path: Path) -> Secrets | None:
    try:
        return msgspec.convert(read_json(path), Secrets) if path.exists() else None
    except msgspec.ValidationError:
        raise bad_file(path, None, "needs a link_token and a key, each of 16 letters or more. Restore it.") from None


def make_secrets(path: Path) -> Secrets:
    made = Secrets(secrets.token_urlsafe(16), secrets.token_urlsafe(32))
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.format(msgspec.json.encode(made)) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    return made
