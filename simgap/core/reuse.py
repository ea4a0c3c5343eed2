"""What a build can keep from the last: the rows of episodes whose inputs, and whose code, have not changed.

Their verdicts are kept in a file beside the warehouse. The large tables are kept by starting from a copy of the
published warehouse, if nobody has written to it.
"""

import hashlib
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simgap.core.references import References
from simgap.files.atomic import replacing
from simgap.jsontext import digest
from simgap.store.rows import LABELS
from simgap.study.settings import Study
from simgap.workspace import Workspace

_FINGERPRINTS = f"""
    SELECT episode_id, json_array(
        body_crc, stored_at, source_file, {", ".join(LABELS)},
        (SELECT json_array(count(*), max(stored_at)) FROM rulings r WHERE r.conversation = e.conversation),
        (SELECT json_array(count(*), max(stored_at)) FROM labels l WHERE l.episode_id = e.episode_id)
    ) FROM episodes e WHERE NOT retracted ORDER BY rowid
"""


class Inputs(NamedTuple):
    """All that a build's rows depend on."""

    # A digest of what every episode shares.
    shared: str
    # A fingerprint of each episode that counts, in the store's order.
    episodes: pl.DataFrame


def inputs_of(workspace: Workspace, study: Study, references: References, copies: Collection[str]) -> Inputs:
    packs = _contents(sorted(path for path in workspace.benchmarks.glob("*/*") if path.is_file()))
    judge = study.judge and [*study.judge.ruling_key(), repr(references.rulings.criteria)]
    usi = references.words.usi
    libraries = [version(name) for name in ("polars", "duckdb", "msgspec")]
    shared = digest([_code_version(), libraries, packs, references.words.version, usi and usi.version, judge])
    return Inputs(shared, _fingerprints(references.store, copies))


def reusable(workspace: Workspace, inputs: Inputs) -> tuple[pl.DataFrame | None, pl.Series]:
    """The last build's verdicts that still hold, or None to start afresh; and the episodes that are left to grade."""
    warehouse, afresh = workspace.warehouse, (None, inputs.episodes["episode_id"])
    if not warehouse.exists() or warehouse.with_name(f"{warehouse.name}.wal").exists():
        return afresh
    try:
        before = pl.read_parquet(_path(workspace, inputs), glob=False)
    except (OSError, pl.exceptions.PolarsError):
        return afresh
    kept = before.join(inputs.episodes, on=["episode_id", "fingerprint"], how="semi").drop("fingerprint")
    # Deleting most of a file is slower than starting again, and leaves it as large.
    if 2 * kept.height <= before.height:
        return afresh
    return kept, inputs.episodes.join(kept, on="episode_id", how="anti", maintain_order="left")["episode_id"]


def remember(workspace: Workspace, inputs: Inputs, verdicts: pl.DataFrame) -> None:
    """Call once the warehouse is published. Only time is lost if this cannot be written."""
    with suppress(OSError, pl.exceptions.PolarsError):
        workspace.delete_derived()
        with replacing(_path(workspace, inputs)) as new:
            verdicts.join(inputs.episodes, on="episode_id").write_parquet(new)


def _path(workspace: Workspace, inputs: Inputs) -> Path:
    """Its name says which warehouse and inputs it goes with."""
    file = workspace.warehouse.stat()
    name = f"derived-{digest([inputs.shared, file.st_size, file.st_mtime_ns])}.parquet"
    # Polars would take a relative path that starts with `~` for the home folder.
    return workspace.scratch.absolute() / name


def _fingerprints(store: sqlite3.Connection, copies: Collection[str]) -> pl.DataFrame:
    rows = [tuple(row) for row in store.execute(_FINGERPRINTS) if row[0] not in copies]
    return pl.DataFrame(rows, {"episode_id": pl.String, "fingerprint": pl.String}, orient="row")


@cache
def _code_version() -> str:
    """Of the source itself, so that nobody has to remember to raise a number."""
    folders = (Path(__file__).parents[2] / package for package in ("simgap", "schemas", "tasks"))
    return _contents(
        [path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".toml")]
    )


def _contents(paths: list[Path]) -> str:
    return digest([[path.parent.name, path.name, hashlib.sha256(path.read_bytes()).hexdigest()] for path in paths])
