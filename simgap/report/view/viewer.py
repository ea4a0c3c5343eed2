"""The viewer's answers, always from the newest warehouse. It takes no lock that a build needs."""

import threading

import duckdb

from simgap._util.figures import Row
from simgap._util.plain_text import safe
from simgap.errors import InputError, SimgapError
from simgap.report.episodes import Limits, read_episodes
from simgap.report.page import chart_library, empty_page
from simgap.report.script_data import shown
from simgap.report.view.search import excerpts, rows_with
from simgap.report.view.snapshot import IN_MEMORY, Snapshot
from simgap.report.writing import charts_of
from simgap.store.erasing import resume_erasing
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, quoted
from simgap.warehouse.labels import labels_by, store_label

# Far past any real episode, and short of what would stall a browser.
LIMITS = Limits(text=200_000, result=200_000, rows=5000)
LONGEST_NOTE, MOST_READ = 2000, 200


class Replaced(SimgapError):
    """The page holds the data of an earlier warehouse."""


class Viewer:
    def __init__(self, workspace: Workspace, labeller: str) -> None:
        self._workspace, self._labeller = Workspace.holding(workspace.root), labeller
        self._lock = threading.Lock()
        # The file's identity, and its snapshot.
        self._held: tuple[object, Snapshot] | None = None

    @property
    def can_label(self) -> bool:
        return self._workspace.store_file.exists()

    def current(self) -> Snapshot:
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
                self._held = identity, Snapshot(workspace)
            return self._held[1]

    def close(self) -> None:
        if held := self._held:
            self._held = None
            held[1].close()

    def page(self) -> str:
        workspace = self._workspace
        return empty_page(charts_of(workspace) if workspace.scratch.is_dir() else chart_library())

    def data(self) -> Row:
        snapshot = self.current()
        labels = shown(labels_by(self._workspace, self._labeller)) if self.can_label else {}
        return snapshot.data | {"labeller": self.can_label and safe(self._labeller), "labels": labels}

    def search(self, snapshot: str, word: str) -> list[int]:
        return rows_with(self._still(snapshot).texts.result(), word)

    def excerpts(self, snapshot: str, rows: list[int], word: str) -> dict[int, str]:
        """None until the text is read, because no list should wait for that."""
        texts = self._still(snapshot).texts
        return dict(shown(excerpts(texts.result(), rows, word))) if texts.done() and not texts.exception() else {}

    def episodes(self, ids: list[str]) -> list[Row]:
        if not 0 < len(ids) <= MOST_READ:
            raise InputError(f"from 1 to {MOST_READ} episodes can be read at once.")
        self.current()
        # Opened for this answer alone: where an open file cannot be replaced, a build could not publish.
        with connect(self._workspace.warehouse, IN_MEMORY) as db:
            try:
                read = read_episodes(db, f"episode_id IN ({', '.join(map(quoted, ids))})", LIMITS)
            except duckdb.Error as error:
                raise SimgapError(
                    f"the warehouse cannot be read. Make a new one with `simgap build`. {error}"
                ) from None
        if missing := [one for one in ids if one not in read]:
            raise InputError(f"there is no episode {missing[0][:40]} in the warehouse now.")
        return [shown(read[one], 2 * LIMITS.text) for one in ids]

    def id_starting(self, start: str) -> str:
        ids, given = self.current().ids, start.lower().removeprefix("ep-")
        if len(given) < 6 or len(found := ids.filter(ids.str.starts_with(given))) == 0:
            raise InputError(f"{start[:40]}: no episode's id starts so. An id has at least 6 characters.")
        if len(found) > 1:
            raise InputError(f"{start[:40]}: several episodes start so. Give more of the id.")
        return str(found[0])

    def label(self, episode_id: str, source: str | None, note: str | None) -> Row | None:
        index = self.current().data["index"]
        episode_id = self.id_starting(episode_id)
        if not self.can_label:
            raise InputError("labels are kept in a workspace's store, and this warehouse has none beside it.")
        sources = index["columns"]["source"]
        if not sources["values"][sources["codes"][index["ids"].index(episode_id)]]:
            raise InputError("only a failure that was replayed has a source to label.")
        if len(note or "") > LONGEST_NOTE:
            raise InputError(f"a note has at most {LONGEST_NOTE:,} characters.")
        store_label(self._workspace, episode_id, self._labeller, source, note and note.strip())
        label: Row | None = shown(labels_by(self._workspace, self._labeller, episode_id).get(episode_id))
        return label

    def _still(self, snapshot: str) -> Snapshot:
        if (current := self.current()).data["snapshot"] != snapshot:
            raise Replaced("the warehouse was built again.")
        return current


def _no_warehouse(workspace: Workspace) -> SimgapError:
    if workspace.awaits_rebuild:
        return SimgapError("the warehouse was deleted to erase a person. Run `simgap build` if none is under way.")
    return InputError(
        f"there is no {workspace.warehouse} yet. Run `simgap ingest` or `simgap run`, or give --workspace."
    )
