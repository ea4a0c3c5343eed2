"""The viewer's answers, always from the newest warehouse. It takes no lock that a build needs."""

import threading
from collections.abc import Mapping

import duckdb

from simgap._util.figures import SYNTHETIC, Row
from simgap.errors import InputError, SimgapError
from simgap.report.episodes import Limits, read_episodes
from simgap.report.script_data import shown
from simgap.report.view.search import on_the_same_task, options, search, with_id
from simgap.report.view.snapshot import IN_MEMORY, Snapshot
from simgap.store.erasing import resume_erasing
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, quoted
from simgap.warehouse.labels import labels_by, store_label

# Far past any real episode, and short of what would stall a browser.
LIMITS = Limits(text=200_000, result=200_000, rows=5000)
LONGEST_NOTE = 2000


class Viewer:
    def __init__(self, workspace: Workspace, labeller: str) -> None:
        self._workspace, self._labeller = Workspace.holding(workspace.root), labeller
        self._lock = threading.Lock()
        # The file's identity, its snapshot, and what the filters can be set to.
        self._held: tuple[object, Snapshot, Row] | None = None

    @property
    def can_label(self) -> bool:
        return self._workspace.store_file.exists()

    def current(self) -> tuple[Snapshot, Row]:
        """Called first by every answer, so that none shows a person whose erasure has begun."""
        workspace = self._workspace
        with self._lock:
            if workspace.is_erasing:
                self.close()
                resume_erasing(workspace)
            try:
                file = workspace.warehouse.stat()
            except FileNotFoundError:
                self.close()
                raise _no_warehouse(workspace) from None
            identity = file.st_ino, file.st_size, file.st_mtime_ns
            if not self._held or self._held[0] != identity:
                self.close()
                snapshot = Snapshot(workspace.warehouse)
                self._held = identity, snapshot, options(snapshot.episodes)
            return self._held[1:]

    def close(self) -> None:
        if held := self._held:
            self._held = None
            held[1].close()

    def episodes(self, asked: Mapping[str, str]) -> Row:
        snapshot, choices = self.current()
        found = search(snapshot, asked)
        labels = self._labels([row["episode_id"] for row in found["rows"]])
        found["rows"] = [row | {"label": labels.get(row["episode_id"])} for row in found["rows"]]
        study = snapshot.build | {"episodes": snapshot.episodes.height}
        study["banner"] = SYNTHETIC if study["synthetic"] else ""
        return dict(shown(found | {"study": study}), options=choices)

    def episode(self, start: str) -> Row:
        episodes = self.current()[0].episodes
        row = _one(with_id(episodes, start).head(2).to_dicts(), start)
        episode_id = row["episode_id"]
        # Opened for this answer alone: where an open file cannot be replaced, a build could not publish.
        with connect(self._workspace.warehouse, IN_MEMORY) as db:
            try:
                read = read_episodes(db, f"episode_id = {quoted(episode_id)}", LIMITS)
            except duckdb.Error as error:
                raise SimgapError(
                    f"the warehouse cannot be read. Make a new one with `simgap build`. {error}"
                ) from None
        row |= _one(list(read.values()), start) | {"others": on_the_same_task(episodes, row)}
        row |= {"label": self._labels([episode_id]).get(episode_id), "labeller": self.can_label and self._labeller}
        return dict(shown(row, 2 * LIMITS.text))

    def label(self, episode_id: str, source: str | None, note: str) -> Row:
        row = _one(with_id(self.current()[0].episodes, episode_id).head(2).to_dicts(), episode_id)
        if not self.can_label:
            raise InputError("labels are kept in a workspace's store, and this warehouse has none beside it.")
        if row["source"] is None:
            raise InputError("only a failure that was replayed has a source to label.")
        if len(note) > LONGEST_NOTE:
            raise InputError(f"a note has at most {LONGEST_NOTE:,} characters.")
        store_label(self._workspace, row["episode_id"], self._labeller, source, note.strip())
        return dict(shown({"label": self._labels([row["episode_id"]]).get(row["episode_id"])}))

    def _labels(self, episode_ids: list[str]) -> dict[str, dict[str, str]]:
        return labels_by(self._workspace, self._labeller, episode_ids) if self.can_label else {}


def _one(found: list[Row], start: str) -> Row:
    if len(found) != 1:
        cause = "several episodes start so. Give more of the id" if found else "no episode's id starts so"
        raise InputError(f"{start[:40]}: {cause}. An id has at least 6 characters.")
    return found[0]


def _no_warehouse(workspace: Workspace) -> SimgapError:
    if workspace.awaits_rebuild:
        return SimgapError("the warehouse was deleted to erase a person. Run `simgap build` if none is under way.")
    return InputError(
        f"there is no {workspace.warehouse} yet. Run `simgap ingest` or `simgap run`, or give --workspace."
    )
