"""The flags of an ingest that say how to read its files, as they were typed."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from simgap._util.files.text import encoded_in
from simgap.ingest.formats.layout import Layout, layout_of
from simgap.ingest.paths import find_files
from simgap.ingest.redaction import Redactor, redactor_of
from simgap.study.workspace import Workspace


@dataclass(frozen=True)
class Options:
    # Each is NAME=PATH, and each role NAME=ROLE.
    fields: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    # None leaves it to the study.
    redact: bool | None = None
    patterns: tuple[str, ...] = ()
    encoding: str | None = None
    tags: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()

    def layout(self) -> Layout:
        facts = {"tag": self.tags, "attribute": self.attributes, "outcome": self.outcomes}
        return layout_of(self.fields, self.roles, [(kind, one) for kind, given in facts.items() for one in given])

    def decoding(self, paths: Iterable[Path], participants: Path | None) -> AbstractContextManager[None]:
        files = [one.path for one in find_files(paths)]
        return encoded_in(self.encoding, [*files, *filter(None, [participants])])

    def redactor(self, workspace: Workspace) -> Redactor | None:
        return redactor_of(workspace.study.redaction, self.redact, self.patterns)
