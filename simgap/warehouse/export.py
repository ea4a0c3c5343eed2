"""Export: episodes from the store, and marts from the warehouse."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from simgap._util.duckdb_paths import absolute
from simgap._util.plain_text import FORMULA_START
from simgap.environment.packs import packs_in
from simgap.episode import Episode
from simgap.ingest.formats import chat_logs, tau_results
from simgap.store.connection import snapshot
from simgap.store.episodes import counted_episodes
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, own_marts_of, quoted
from simgap.warehouse.shareable import share


def export_chat_logs(workspace: Workspace, file: IO[bytes]) -> int:
    """They ingest again with the same verdicts."""
    written = 0
    for episode in _episodes(workspace):
        file.write(msgspec.json.encode(chat_logs.write(episode)) + b"\n")
        written += 1
    return written


def export_tau_bench(workspace: Workspace, folder: Path) -> int:
    """A file for each benchmark, agent, user and batch, of the episodes that the warehouse has graded."""
    with connect(workspace.warehouse) as db:
        verdicts = dict(db.execute("SELECT episode_id, success FROM core.episodes").fetchall())
    packs, paths, written = packs_in(workspace), dict[tuple[str | None, ...], Path](), 0
    folder.mkdir()
    for episode in _episodes(workspace):
        if episode.episode_id not in verdicts:
            continue
        key, pack = (episode.benchmark, episode.agent, episode.simulator, episode.batch), packs.get(episode.benchmark)
        if new := key not in paths:
            within = folder.joinpath(*(re.sub(r"[^\w.-]|^\.", "_", name)[:100] for name in (key[0], key[3])))
            within.mkdir(parents=True, exist_ok=True)
            paths[key] = within / tau_results.file_name(episode.agent, episode.simulator, len(paths))
        task = episode.task or (pack.tasks.get(episode.task_id) if pack else None)
        record = tau_results.write(episode, task, verdicts[episode.episode_id])
        with paths[key].open("ab") as file:
            file.write((b"[\n" if new else b",\n") + msgspec.json.encode(record))
        written += 1
    for path in paths.values():
        with path.open("ab") as file:
            file.write(b"\n]\n")
    return written


def export_marts(workspace: Workspace, folder: Path, suffix: str) -> int:
    """`suffix` is csv or parquet."""
    with connect(workspace.warehouse) as db:
        folder.mkdir()
        query = "SELECT table_name, list([column_name, data_type] ORDER BY column_index) FROM duckdb_columns()"
        marts = db.execute(f"{query} WHERE schema_name = 'marts' GROUP BY ALL").fetchall()
        own = own_marts_of(db)
        marts = [mart for mart in marts if mart[0] not in own]
        share(db)
        for name, columns in marts:
            cells = ", ".join(_cell(column, suffix == "csv" and kind == "VARCHAR") for column, kind in columns)
            target = quoted(absolute(folder / f"{name}.{suffix}"))
            db.execute(f"COPY (SELECT {cells} FROM marts.{name}) TO {target} (FORMAT {suffix})")
    return len(marts)


def _cell(column: str, guarded: bool) -> str:
    name, mark = f'"{column}"', quoted("'")
    return (
        f"if(regexp_matches({name}, {quoted(FORMULA_START)}), {mark} || {name}, {name}) AS {name}" if guarded else name
    )


def _episodes(workspace: Workspace) -> Iterator[Episode]:
    synthetic = {name for name, pack in packs_in(workspace).items() if pack.manifest.synthetic}
    with snapshot(workspace) as db:
        for episode, *_ in counted_episodes(db):
            # Ingested again, a fork would count in a rate.
            if not episode.forked_from:
                yield msgspec.structs.replace(episode, synthetic=True) if episode.benchmark in synthetic else episode
