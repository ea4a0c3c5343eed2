import json

import pytest

from simgap._util.files.text import checksum
from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes


@pytest.fixture
def read(tmp_path):
    """What the readers make of a file with this content."""

    def read(content, name="file.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return [found for _, found in read_episodes(SourceFile(path, checksum(path)), format_of(path))]

    return read
