"""What a build can keep from the last: the rows of episodes whose inputs, and whose code, have not changed.

Their verdicts are kept in a file beside the warehouse. The large tables are kept by starting from a copy of the
published warehouse, if nobody has written to it.
"""

from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simgap._util.code_version import code_version, digest_of_files
from simgap._util.files.atomic import replacing
from simgap._util.jsontext import digest
from simgap.store.connection import Store
from simgap.store.episodes import fingerprints
from simgap.study.workspace import Workspace
from simgap.warehouse.core.references import References


class Inputs(NamedTuple):
    """All that a build's rows depend on."""

    # A digest of what every episode shares.
    shared: str
    # A fingerprint of each episode that counts, in the store's order.
    episodes: pl.DataFrame


def inputs_of(workspace: Workspace, references: References, copies: Collection[str]) -> Inputs:
    packs = digest_of_files(sorted(path for path in workspace.benchmarks.glob("*/*") if path.is_file()))
    imported = [pack.outside_digest() for pack in references.packs.values() if pack.has_code]
    judge = workspace.study.judge and [*workspace.study.judge.ruling_key(), repr(references.rulings.criteria)]
    usi = references.words.usi
    libraries = [version(name) for name in ("polars", "duckdb", "msgspec")]
    shared = digest([code_version(), libraries, packs, imported, references.words.version, usi and usi.version, judge])
    return Inputs(shared, _fingerprints(references.store, copies))


class Kept(NamedTuple):
    """What a build takes over from the last."""

    verdicts: pl.DataFrame
    # The ids of the last build's other episodes, which have changed or gone.
    outdated: pl.Series


def reusable(workspace: Workspace, inputs: Inputs, full: bool = False) -> tuple[Kept | None, pl.Series]:
    """What still holds of the last build, or None to start afresh; and the episodes that are left to grade."""
    warehouse, afresh = workspace.warehouse, (None, inputs.episodes["episode_id"])
    if full or not warehouse.exists() or warehouse.with_name(f"{warehouse.name}.wal").exists():
        return afresh
    try:
        before = pl.read_parquet(_path(workspace, inputs), glob=False)
    except (OSError, pl.exceptions.PolarsError):
        return afresh
    keys = ["episode_id", "fingerprint"]
    outdated = before.select(keys).join(inputs.episodes, on=keys, how="anti")["episode_id"]
    # Deleting most of a file is slower than starting again, and leaves it as large.
    if 2 * len(outdated) >= before.height:
        return afresh
    new = inputs.episodes.join(before.select(keys), on=keys, how="anti", maintain_order="left")["episode_id"]
    return Kept(before.drop("fingerprint").filter(~pl.col("episode_id").is_in(outdated.implode())), outdated), new


def remember(workspace: Workspace, inputs: Inputs, verdicts: pl.DataFrame) -> None:
    """Call once the warehouse is published. Only time is lost if this cannot be written."""
    with suppress(OSError, pl.exceptions.PolarsError):
        workspace.delete_derived()
        with replacing(_path(workspace, inputs)) as new:
            verdicts.join(inputs.episodes, on="episode_id").write_parquet(new, compression="lz4", statistics=False)


def _path(workspace: Workspace, inputs: Inputs) -> Path:
    """Its name says which warehouse and inputs it goes with."""
    file = workspace.warehouse.stat()
    name = f"derived-{digest([inputs.shared, file.st_size, file.st_mtime_ns])}.parquet"
    # Polars would take a relative path that starts with `~` for the home folder.
    return workspace.scratch.absolute() / name


def _fingerprints(store: Store, copies: Collection[str]) -> pl.DataFrame:
    ids, marks = pl.Series(fingerprints(store)).str.json_decode(pl.List(pl.String))
    episodes = pl.DataFrame({"episode_id": ids, "fingerprint": marks})
    return episodes.filter(~pl.col("episode_id").is_in(list(copies)))
