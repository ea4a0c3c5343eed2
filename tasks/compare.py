"""The looks of a comparison that runs episodes."""

from schemas import core
from simgap.compare.answer import Comparison
from simgap.compare.result import compare
from simgap.compare.sequential import SequentialRun
from simgap.compare.sides import read_warehouse
from simgap.compare.unpublished import Unpublished
from tasks.stage import stage


def unpublished(run: SequentialRun) -> Unpublished:
    return Unpublished(run.workspace, (run.a, run.b), core.TYPES)


@stage
def look_at(run: SequentialRun, source: Unpublished | None = None) -> Comparison:
    """From the warehouse, or between builds from `source`."""
    stored = source.read() if source else read_warehouse(run.workspace.warehouse, run.a, run.b)
    return compare(stored, run.a, run.b, run.asked, run.workspace.study)
