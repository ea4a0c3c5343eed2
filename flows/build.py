import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from prefect import flow

from schemas.core import PER_EPISODE, Episodes
from simgap.behaviour.difficulty import load_difficulty
from simgap.core.references import References, for_workers, load_references
from simgap.core.reuse import inputs_of, remember, reusable
from simgap.core.shards import Shards
from simgap.findings.summary import Summary
from simgap.report.writing import prepare_charts
from simgap.store.charges import charges
from simgap.store.compaction import compact
from simgap.store.connection import snapshot
from simgap.store.counted import LeftOut, left_out
from simgap.store.erasing import resume_erasing
from simgap.store.tunings import stored_tunings
from simgap.study.settings import Study
from simgap.study.task_selection import load_selection
from simgap.warehouse.draft import draft_file, writing
from simgap.workspace import Workspace
from tasks.aggregate import aggregate
from tasks.attribute import attribute
from tasks.check import check, count_stored, verify_suites
from tasks.grade import grade
from tasks.marts import build_marts
from tasks.publish import publish, report


@flow(name="simgap-build", flow_run_name="{workspace.name} build", persist_result=False)
def build(workspace: Workspace, full: bool = False) -> Summary:
    """Turn everything in the store into a published warehouse, and its report. With `full`, reuse no verdict."""
    verify_suites(workspace.expectations)
    with _locked_snapshot(workspace) as store, ThreadPoolExecutor(1) as background:
        charts = background.submit(prepare_charts, workspace)
        with draft_file(workspace.draft, last=workspace.warehouse) as draft_of:
            uncounted = left_out(store)
            study, packs = workspace.study(), workspace.packs()
            references = load_references(workspace, study, packs, store)
            load = partial(for_workers, workspace, study, references)
            settings = _mart_settings(workspace, study, references, uncounted)
            inputs = inputs_of(workspace, study, references, uncounted.copies)
            kept, new = reusable(workspace, inputs, full)

            with writing(draft := draft_of(kept is not None)) as writer:
                if kept is not None:
                    writer.keep_only((Episodes, *PER_EPISODE), kept.outdated)
                with closing(Shards(references, load, len(new), study.dask_for_builds)) as shards:
                    graded = grade(new, store, packs, shards, writer)
                    verdicts = attribute(graded, kept.verdicts if kept else None, shards, writer)
                tables = aggregate(verdicts, store, study, packs, writer)
                counts = count_stored(store, uncounted.copies, workspace.warehouse, graded)
                # A million episodes' verdicts take half a gigabyte, so no copy is held longer than it is needed.
                del graded, kept
                marts = build_marts(tables, settings, writer)
            checked = check(draft, workspace.expectations, counts, workspace.failed_checks, wait_for=marts)
            summary = publish(checked, workspace.warehouse, references.words)
        workspace.rebuild_due.unlink(missing_ok=True)
        remembered = background.submit(remember, workspace, inputs, verdicts)
        charts.result()
        report(workspace, summary)
        remembered.result()
        return summary


def _mart_settings(workspace: Workspace, study: Study, references: References, uncounted: LeftOut) -> dict[str, Any]:
    """What marts rest on besides the `core` tables."""
    difficulty = study.analysis.usi_difficulty
    return {
        "study": study,
        "plan": load_selection(workspace.plan_file),
        "charges": list(charges(references.store)),
        "tunings": stored_tunings(references.store),
        "left_out": uncounted,
        "word_lists": references.words.version,
        "usi_difficulty": load_difficulty(workspace.root / difficulty) if difficulty else None,
    }


@contextmanager
def _locked_snapshot(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """Every step reads through this, and so sees the same episodes while a run goes on adding."""
    with workspace.lock("build"):
        # An erasure may have begun while this build waited, and a copy of the last warehouse would keep its words.
        resume_erasing(workspace, has_build_lock=True)
        compact(workspace)
        with snapshot(workspace) as store:
            yield store
