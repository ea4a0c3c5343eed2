"""The user of a solo run, in which the agent works alone."""

from pathlib import Path

from simgap._util.jsontext import Record
from simgap.models.completion import Backend, Completion
from simgap.models.failures import CallFailed
from simgap.study.settings import ModelSettings


class Nobody(Backend):
    def __init__(self, settings: ModelSettings, folder: Path) -> None:
        pass

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, default_temperature: float | None
    ) -> Completion:
        raise CallFailed("refused", "a solo run has no user to ask")
