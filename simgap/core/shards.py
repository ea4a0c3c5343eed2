"""Work on stored episodes a shard at a time, so that memory does not grow with the store."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import polars as pl

from simgap.core.references import References, Work, frames_from, frames_in_worker
from simgap.progress import progress
from simgap.store.excerpts import excerpt_for
from simgap.warehouse.frames import Frames, Types
from simgap.workers import Pool, Workers, cluster_pool

# In episodes. With fewer, starting the workers takes longer than they save.
SHARD, WORTH_WORKERS = 500, 8000
_EPISODES = "SELECT * FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?)) ORDER BY rowid"


class Shards:
    """Runs in this process, or for many `episodes` in workers, each of which calls `load` for its own references.

    The workers are those of the Dask `scheduler`, if one is given, and otherwise processes on this machine.
    """

    def __init__(
        self, references: References, load: Callable[[], References], episodes: int, scheduler: str | None = None
    ) -> None:
        self._references = references
        self._workers: Pool[References] | None = (
            cluster_pool(load, scheduler) if scheduler and episodes > SHARD else None
        )
        if self._workers is None and episodes >= WORTH_WORKERS:
            self._workers = Workers(load)

    def each(self, doing: str, work: Work, episode_ids: pl.Series, types: Mapping[str, Types]) -> Iterator[Frames]:
        """What `work` makes of each shard. There is one even of no episodes, so that every table exists."""
        chunks = [episode_ids[start : start + SHARD] for start in range(0, len(episode_ids) or 1, SHARD)]
        store = self._references.store
        shards = (list(map(dict, store.execute(_EPISODES, [json.dumps(chunk.to_list())]))) for chunk in chunks)
        if self._workers:
            pieces = ((shard, excerpt_for(store, shard)) for shard in shards)
            made = (result() for result in self._workers.each(partial(frames_in_worker, work, types), pieces))
        else:
            made = (frames_from(work, types, self._references, shard) for shard in shards)
        with progress(doing, len(episode_ids)) as advance:
            for chunk, frames in zip(chunks, made, strict=True):
                yield frames
                advance(len(chunk))

    def close(self) -> None:
        if self._workers:
            self._workers.close()
