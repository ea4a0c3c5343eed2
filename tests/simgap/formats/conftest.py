import json

import pytest

from simgap.files.text import checksum
from simgap.formats.episodes import format_of, read_episodes
from simgap.origins import SourceFile


@pytest.fixture
def read(tmp_path):
    """What the readers make of a file with this content."""

    def read(content, name="file.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return [found for _, found in read_episodes(SourceFile(path, checksum(path)), format_of(path))]

    return read
