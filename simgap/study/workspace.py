"""A workspace is the folder that holds one study: its settings, packs, store and results."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from simgap.errors import InputError

# `simgap sql` needs only the paths, and must start at once.
if TYPE_CHECKING:
    from simgap.study.settings import Study


class _PathIn:
    """A path within the workspace, as an attribute of it."""

    def __init__(self, relative: str) -> None:
        self._relative = relative

    def __get__(self, workspace: Workspace | None, _: type) -> Path:
        return (workspace.root if workspace else Path()) / self._relative


@dataclass(frozen=True)
class Workspace:
    root: Path

    study_file = _PathIn("study.toml")
    plan_file = _PathIn("plan.json")
    secrets_file = _PathIn("collect-secrets.json")
    benchmarks = _PathIn("benchmarks")
    store_file = _PathIn("store/store.sqlite")
    # Erasures that have begun. Beside the store, so that a copy of it has them too.
    erasing = _PathIn("store/erasing")
    tuned = _PathIn("tuned")
    report = _PathIn("report")
    downloads = _PathIn("downloads")
    expectations = _PathIn("expectations")
    marts = _PathIn("marts")
    checks = _PathIn("checks")
    failed_checks = _PathIn("failed-checks")
    # Locks and drafts. Beside the warehouse, because a swap is atomic only within one file system.
    scratch = _PathIn(".simgap")
    draft = _PathIn(".simgap/draft")
    # Left by `simgap sweep` and the demo. With it, the results have the made-up model.
    swept = _PathIn(".simgap/swept")
    # Left by an erasure that deleted the warehouse, until a build publishes another.
    rebuild_due = _PathIn(".simgap/rebuild-due")

    @classmethod
    def holding(cls, path: Path) -> Workspace:
        """The workspace that is this folder, or whose own warehouse is this file."""
        real = path.resolve()
        return cls(real.parent if real.name == "warehouse.duckdb" and not real.is_dir() else path)

    @property
    def name(self) -> str:
        """The folder's own name, by which Prefect's UI tells one study's runs from another's."""
        return self.root.resolve().name

    @property
    def is_erasing(self) -> bool:
        return any(path.suffix in (".person", ".published", ".pages") for path in self.erasing.glob("*"))

    @property
    def awaits_rebuild(self) -> bool:
        return self.rebuild_due.exists() and not self.warehouse.exists()

    @property
    def warehouse(self) -> Path:
        # An analyst may have been given only the file.
        return self.root if self.root.is_file() else self.root / "warehouse.duckdb"

    def criteria_file(self, benchmark: str) -> Path:
        return self.root / "criteria" / f"{benchmark}.toml"

    def word_lists_file(self, study: Study) -> Path | None:
        return self.root / named if (named := study.analysis.word_lists) else None

    def mark_swept(self) -> None:
        self.scratch.mkdir(exist_ok=True)
        self.swept.touch()

    def delete_derived(self) -> None:
        """Delete the rows that the next build would reuse."""
        for path in self.scratch.glob("derived-*"):
            path.unlink()

    def require(self) -> None:
        if not (self.study_file.exists() or self.store_file.exists() or any(self.benchmarks.glob("[!.]*/pack.json"))):
            raise InputError(f"{self.root} is not a workspace. Make one with `simgap init`, or give --workspace.")

    @cached_property
    def study(self) -> Study:
        """Read once, so that all steps of a command follow the same settings. A new `Workspace` reads it again."""
        from simgap.study.load import load_study

        return load_study(self.study_file)

    def check_study(self) -> None:
        """Raises now what is wrong with it."""
        _ = self.study

    def lock(self, work: str, wait: bool = True) -> AbstractContextManager[object]:
        """Wait for any other process doing this work. The system frees the lock if its holder dies."""
        from filelock import FileLock, Timeout

        from simgap._util.progress import console

        self.scratch.mkdir(exist_ok=True)
        lock = FileLock(self.scratch / f"{work}.lock")
        try:
            return lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise InputError(f"another {work} is under way in this workspace. Stop it first.") from None
            console.print(f"Another {work} is under way in this workspace. Waiting for it to end.")
            return lock.acquire(poll_interval=0.5)
