"""One folder a study."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from simgap.errors import InputError

# `simgap sql` needs only the paths, and must start at once.
if TYPE_CHECKING:
    from simgap.environment.pack import Pack
    from simgap.study.settings import Study


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def study_file(self) -> Path:
        return self.root / "study.toml"

    @property
    def plan_file(self) -> Path:
        return self.root / "plan.json"

    @property
    def secrets_file(self) -> Path:
        return self.root / "collect-secrets.json"

    @property
    def benchmarks(self) -> Path:
        return self.root / "benchmarks"

    def criteria_file(self, benchmark: str) -> Path:
        return self.root / "criteria" / f"{benchmark}.toml"

    @property
    def store_file(self) -> Path:
        return self.root / "store" / "store.sqlite"

    @property
    def warehouse(self) -> Path:
        # An analyst may have been given only the file.
        return self.root if self.root.is_file() else self.root / "warehouse.duckdb"

    @property
    def report(self) -> Path:
        return self.root / "report"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def draft(self) -> Path:
        return self.scratch / "draft"

    @property
    def failed_checks(self) -> Path:
        return self.root / "failed-checks"

    @property
    def scratch(self) -> Path:
        """Locks and drafts. Beside the warehouse, because a swap is atomic only within one file system."""
        return self.root / ".simgap"

    def delete_derived(self) -> None:
        """Delete the rows that the next build would reuse."""
        for path in self.scratch.glob("derived-*"):
            path.unlink()

    def require(self) -> None:
        if not (self.study_file.exists() or self.store_file.exists() or self.packs()):
            raise InputError(f"{self.root} is not a workspace. Make one with `simgap init`, or give --workspace.")

    def study(self) -> Study:
        from simgap.study.load import load_study

        return load_study(self.study_file)

    def packs(self) -> dict[str, Pack]:
        from simgap.environment.pack import Pack

        packs = (Pack.open(path.parent) for path in sorted(self.benchmarks.glob("[!.]*/pack.json")))
        return {pack.name: pack for pack in packs}

    @contextmanager
    def alone(self, work: str, wait: bool = True) -> Iterator[None]:
        """Wait for any other process doing this work. The system frees the lock if its holder dies."""
        from filelock import FileLock, Timeout

        from simgap.progress import console

        self.scratch.mkdir(exist_ok=True)
        lock = FileLock(self.scratch / f"{work}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise InputError(f"another {work} is under way in this workspace. Stop it first.") from None
            console.print(f"Another {work} is under way in this workspace. Waiting for it to end.")
            lock.acquire(poll_interval=0.5)
        try:
            yield
        finally:
            lock.release()
