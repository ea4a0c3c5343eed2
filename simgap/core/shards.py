"""Work on stored episodes a shard at a time, so that memory does not grow with the store."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import polars as pl

from simgap.core.references import References, Work, frames_from, frames_in_worker
from simgap.episode import CHAT_TASK
from simgap.progress import progress
from simgap.store.excerpts import excerpt_for
from simgap.study.settings import DaskSettings
from simgap.warehouse.frames import Frames, Types
from simgap.workers import Pool, Workers, cluster_pool

# In episodes. With fewer, starting the workers takes longer than they save.
SHARD, WORTH_WORKERS = 500, 8000
_EPISODES = "SELECT * FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?)) ORDER BY rowid"
# People's own, those on their goals, and those with a labeller's notes.
_OF_PEOPLE = f"""SELECT episode_id FROM episodes WHERE user_kind = 'human' OR task_id GLOB '{CHAT_TASK}*'
    UNION SELECT episode_id FROM labels"""


class Shards:
    """Runs in this process, or for many `episodes` in workers, each of which loads references of its own.

    The workers are Dask's, if the study has a cluster, and otherwise processes on this machine. `load` gives what they
    call for that, and is told whether they may have what comes from people.
    """

    def __init__(
        self,
        references: References,
        load: Callable[[bool], Callable[[], References]],
        episodes: int,
        dask: DaskSettings | None = None,
    ) -> None:
        self._references, self._keeps_people = references, bool(dask and not dask.allow_human_text)
        self._cluster: Pool[References] | None = None
        if dask and episodes > SHARD:
            self._cluster = cluster_pool(load(dask.allow_human_text), dask.scheduler)
        self._workers = Workers(load(True))

    def each(self, doing: str, work: Work, episode_ids: pl.Series, types: Mapping[str, Types]) -> Iterator[Frames]:
        """What `work` makes of each shard. There is one even of no episodes, so that every table exists."""
        stays = pl.repeat(self._cluster is None, len(episode_ids), eager=True)
        if self._cluster and self._keeps_people:
            stays = episode_ids.is_in([row[0] for row in self._references.store.execute(_OF_PEOPLE)])
        sent, here = episode_ids.filter(~stays), episode_ids.filter(stays)
        workers = self._workers if self._workers.has_started or len(here) >= WORTH_WORKERS else None
        with progress(doing, len(episode_ids)) as advance:
            if len(sent):
                yield from self._on(self._cluster, work, sent, types, advance)
            if len(here) or not len(sent):
                yield from self._on(workers, work, here, types, advance)

    def _on(
        self,
        pool: Pool[References] | None,
        work: Work,
        episode_ids: pl.Series,
        types: Mapping[str, Types],
        advance: Callable[[int], None],
    ) -> Iterator[Frames]:
        chunks = [episode_ids[start : start + SHARD] for start in range(0, len(episode_ids) or 1, SHARD)]
        store = self._references.store
        shards = (list(map(dict, store.execute(_EPISODES, [json.dumps(chunk.to_list())]))) for chunk in chunks)
        if pool:
            pieces = ((shard, excerpt_for(store, shard)) for shard in shards)
            made = (result() for result in pool.each(partial(frames_in_worker, work, types), pieces))
        else:
            made = (frames_from(work, types, self._references, shard) for shard in shards)
        for chunk, frames in zip(chunks, made, strict=True):
            yield frames
            advance(len(chunk))

    def close(self) -> None:
        self._workers.close()
        if self._cluster:
            self._cluster.close()
