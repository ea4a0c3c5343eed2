"""Scoring episodes a shard at a time, so that no transcript stays in memory: here, or on workers for many."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from functools import partial

import polars as pl

from simgap._util.progress import progress
from simgap._util.workers import Workers
from simgap.environment.packs import packs_to_send
from simgap.episode.frames import Frames, Types
from simgap.store.excerpts import episodes_of_people, excerpt_for, rows_of
from simgap.study.workspace import Workspace
from simgap.warehouse.core.references import References, for_workers
from simgap.warehouse.core.rows import frames_from, frames_in_worker

# In episodes. With fewer, starting the workers takes longer than they save.
SHARD, WORTH_WORKERS = 500, 8000


def scored_shards(
    workspace: Workspace, references: References, episode_ids: pl.Series, types: Mapping[str, Types]
) -> Generator[Frames, None, None]:
    """There is one even of no episodes, so that every table exists."""
    dask, setup = workspace.study.dask_for_builds, partial(for_workers, workspace, references)
    with progress("Scoring", len(episode_ids)) as advance:
        score = partial(_scored, references, types, advance)
        if dask and len(episode_ids) > SHARD:
            stays = episode_ids.is_in([] if dask.allow_human_text else episodes_of_people(references.store))
            sent = setup(packs_to_send(references.packs, dask.allow_human_text))
            if not stays.all() and (cluster := Workers.on_cluster(sent, dask.scheduler)):
                with closing(cluster):
                    yield from score(episode_ids.filter(~stays), cluster)
                episode_ids = episode_ids.filter(stays)
        with closing(Workers(setup(references.packs))) as workers:
            yield from score(episode_ids, workers if len(episode_ids) >= WORTH_WORKERS else None)


def _scored(
    references: References,
    types: Mapping[str, Types],
    advance: Callable[[int], None],
    episode_ids: pl.Series,
    workers: Workers[References] | None,
) -> Iterator[Frames]:
    chunks = [episode_ids[start : start + SHARD] for start in range(0, len(episode_ids) or 1, SHARD)]
    shards = (rows_of(references.store, chunk.to_list()) for chunk in chunks)
    if workers:
        pieces = ((shard, excerpt_for(references.store, shard)) for shard in shards)
        made = (result() for result in workers.each(partial(frames_in_worker, types), pieces))
    else:
        made = (frames_from(types, references, shard) for shard in shards)
    for chunk, frames in zip(chunks, made, strict=True):
        yield frames
        advance(len(chunk))
