"""A digest of simgap's own source, so that nobody has to remember to raise a number when results change."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def code_version() -> str:
    folders = (Path(__file__).parents[2] / package for package in ("simgap", "schemas", "tasks"))
    return digest_of_files(
        path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".toml")
    )


def digest_of_files(paths: Iterable[Path]) -> str:
    parts = [(path.parent.name, path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in paths]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
