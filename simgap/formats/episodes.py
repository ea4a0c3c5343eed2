"""Read a file of episodes in whichever format its content shows."""

from collections.abc import Iterator
from pathlib import Path

from simgap.errors import bad_file
from simgap.formats import chat_logs, tau_results
from simgap.formats.json_records import json_records
from simgap.formats.recorded import Format, Recorded, SourceFile
from simgap.jsontext import Json

FORMATS = (tau_results.FORMAT, chat_logs.FORMAT)


def format_of(path: Path) -> Format:
    for place, record in json_records(path):
        return _recognise(path, place, record)
    raise bad_file(path, None, "holds no episodes")


def read_episodes(source: SourceFile, file_format: Format) -> Iterator[tuple[str, Recorded]]:
    """Each episode with its place in the file."""
    for place, record in json_records(source.path):
        try:
            recorded = file_format.read(record, source)
        except ValueError as error:
            raise bad_file(source.path, place, str(error)) from None
        except RecursionError:
            raise bad_file(source.path, place, "nested too deeply") from None
        yield place, recorded


def _recognise(path: Path, place: str, record: Json) -> Format:
    for candidate in FORMATS:
        if isinstance(record, dict) and candidate.recognises(record):
            return candidate
    expected = "τ-bench results (`task_id` and `traj`) or chat logs (`task_id` and `messages`)"
    raise bad_file(path, place, f"not a format that simgap reads. Expected {expected}.")
