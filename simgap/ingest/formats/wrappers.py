"""A list of episodes inside an object, as in `{"metrics": …, "results": […]}`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

from simgap._util.files.json_records import json_lists
from simgap._util.jsontext import Json, Record
from simgap.errors import bad_file
from simgap.ingest.formats.recorded import Format

# Items of a list to look at before taking it for something else.
PROBES = 100


def wrapped(inner: Format) -> Format:
    """The same records, under any one key of the file's object."""
    return inner._replace(records=partial(_records, inner.recognises), self_contained=False)


def is_wrapped(file_format: Format) -> bool:
    return isinstance(file_format.records, partial) and file_format.records.func is _records


def _records(recognises: Callable[[Record], bool], path: Path) -> Iterator[tuple[str, Json]]:
    first = None
    for key, members in groupby(json_lists(path), key=lambda member: member[0]):
        items = (item for _, item in members)
        opening = list(islice(items, PROBES))
        if not any(isinstance(item, dict) and recognises(item) for item in opening):
            continue
        if first is not None:
            # They are as likely to be two agents' as one's.
            raise bad_file(path, None, f"has episodes under both {first[:60]!r} and {key[:60]!r}. Save each as a file.")
        first = key
        yield from ((f"record {number}", item) for number, item in enumerate(chain(opening, items), 1))
