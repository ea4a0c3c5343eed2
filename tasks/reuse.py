"""What a build can keep from the last: the rows of episodes whose inputs, and whose code, have not changed.

The large tables are kept by starting from a copy of the published warehouse, if nobody has written to it.
"""

import hashlib
import sqlite3
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import polars as pl

from simgap.jsontext import digest
from simgap.store.rows import LABELS
from simgap.study.settings import Study
from simgap.workspace import Workspace
from tasks.shards.context import Context

_FINGERPRINTS = f"""
    SELECT episode_id, json_array(
        body_crc, stored_at, source_file, {", ".join(LABELS)},
        (SELECT json_array(count(*), max(stored_at)) FROM rulings r WHERE r.conversation = e.conversation),
        (SELECT json_array(count(*), max(stored_at)) FROM labels l WHERE l.episode_id = e.episode_id)
    ) FROM episodes e WHERE NOT retracted ORDER BY rowid
"""


class Reuse:
    def __init__(self, workspace: Workspace, study: Study, context: Context, copies: Collection[str]) -> None:
        self._workspace, self._inputs = workspace, _inputs(workspace, study, context)
        self._now = _fingerprints(context.store, copies)
        self._derived: pl.DataFrame | None = None
        self.kept = self._still_valid()
        fresh = (
            self._now
            if self.kept is None
            else self._now.join(self.kept, on="episode_id", how="anti", maintain_order="left")
        )
        self.to_derive: list[str] = fresh["episode_id"].to_list()

    def joined_with(self, fresh: pl.DataFrame) -> pl.DataFrame:
        self._derived = fresh if self.kept is None else pl.concat([self.kept, fresh])
        return self._derived

    def remember(self) -> None:
        """Call once the warehouse is published. Its name says which warehouse and inputs it goes with."""
        assert self._derived is not None
        self._workspace.delete_derived()
        self._derived.join(self._now, on="episode_id").write_parquet(partial := self._path().with_suffix(".part"))
        partial.replace(self._path())

    def _still_valid(self) -> pl.DataFrame | None:
        warehouse = self._workspace.warehouse
        if not warehouse.exists() or warehouse.with_name(f"{warehouse.name}.wal").exists():
            return None
        try:
            before = pl.read_parquet(self._path(), glob=False)
        except (OSError, pl.exceptions.PolarsError):
            return None
        kept = before.join(self._now, on=["episode_id", "fingerprint"], how="semi").drop("fingerprint")
        # Deleting most of a file is slower than starting again, and leaves it as large.
        return kept if 2 * kept.height > before.height else None

    def _path(self) -> Path:
        file = self._workspace.warehouse.stat()
        return self._workspace.scratch / f"derived-{digest([self._inputs, file.st_size, file.st_mtime_ns])}.parquet"


def _fingerprints(store: sqlite3.Connection, copies: Collection[str]) -> pl.DataFrame:
    rows = [tuple(row) for row in store.execute(_FINGERPRINTS) if row[0] not in copies]
    return pl.DataFrame(rows, {"episode_id": pl.String, "fingerprint": pl.String}, orient="row")


def _inputs(workspace: Workspace, study: Study, context: Context) -> str:
    packs = _contents(sorted(path for path in workspace.benchmarks.glob("*/*") if path.is_file()))
    judge = study.judge and [study.judge.model, study.judge.sampling()]
    libraries = [version(name) for name in ("polars", "duckdb", "msgspec")]
    return digest([_code_version(), libraries, packs, context.words.version, judge, repr(context.bench.criteria)])


@cache
def _code_version() -> str:
    """Of the source itself, so that nobody has to remember to raise a number."""
    folders = (Path(str(files(package))) for package in ("simgap", "schemas", "tasks"))
    return _contents(
        [path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".toml")]
    )


def _contents(paths: list[Path]) -> str:
    return digest([[path.parent.name, path.name, hashlib.sha256(path.read_bytes()).hexdigest()] for path in paths])
