from contextlib import closing
from functools import partial

from prefect import flow

from schemas.core import PER_EPISODE
from simgap.behaviour.difficulty import load_difficulty
from simgap.core.references import load_references
from simgap.core.reuse import inputs_of, remember, reusable
from simgap.core.shards import Shards
from simgap.findings.summary import Summary
from simgap.store.charges import charges
from simgap.store.connection import open_store
from simgap.store.counted import left_out
from simgap.study.task_selection import load_selection
from simgap.warehouse.writing import draft_file, writing
from simgap.workspace import Workspace
from tasks.aggregate import aggregate
from tasks.attribute import attribute
from tasks.check import check, count_stored, suites_of
from tasks.grade import grade
from tasks.marts import build_marts
from tasks.publish import publish, report


@flow(name="simgap-build", persist_result=False)
def build(workspace: Workspace) -> Summary:
    """Turn everything in the store into a published warehouse, and its report."""
    suites = suites_of(workspace)
    with workspace.lock("build"), open_store(workspace) as store:
        # Every step sees the same episodes while a run goes on adding. The snapshot is taken by the first read.
        store.execute("BEGIN")
        uncounted = left_out(store)
        study, packs = workspace.study(), workspace.packs()
        load = partial(load_references, workspace, study, packs)
        references, difficulty = load(store), study.analysis.usi_difficulty
        settings = {
            "study": study,
            "plan": load_selection(workspace.plan_file),
            "charges": list(charges(store)),
            "left_out": uncounted,
            "word_lists": references.words.version,
            "usi_difficulty": load_difficulty(workspace.root / difficulty) if difficulty else None,
        }
        inputs = inputs_of(workspace, study, references, uncounted.copies)
        kept, new = reusable(workspace, inputs)

        with draft_file(workspace.draft, copy_of=None if kept is None else workspace.warehouse) as draft:
            with writing(draft) as writer:
                if kept is not None:
                    writer.keep_only(PER_EPISODE, kept)
                with closing(Shards(references, load, len(new))) as shards:
                    graded = grade(new, store, packs, shards, writer)
                    verdicts = attribute(graded, kept, shards, writer)
                tables = aggregate(verdicts, store, study, packs, writer)
                marts = build_marts(tables, settings, writer)
            counts = count_stored(store, uncounted.copies, workspace.warehouse)
            checked = check(draft, suites, counts, workspace.failed_checks, wait_for=marts)
            summary = publish(checked, workspace.warehouse)
        remember(workspace, inputs, verdicts)
        report(workspace, wait_for=[summary])
        return summary
