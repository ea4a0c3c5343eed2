"""The flags of an ingest that say how to read its files, as they were typed."""

from dataclasses import dataclass

from simgap.formats.layout import Layout, layout_of
from simgap.ingestion.redaction import Redactor, redactor_of
from simgap.workspace import Workspace


@dataclass(frozen=True)
class Options:
    # Each is NAME=PATH, and each role NAME=ROLE.
    fields: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    # None leaves it to the study.
    redact: bool | None = None
    patterns: tuple[str, ...] = ()

    def layout(self) -> Layout:
        return layout_of(self.fields, self.roles)

    def redactor(self, workspace: Workspace) -> Redactor | None:
        return redactor_of(workspace.study().redaction, self.redact, self.patterns)
