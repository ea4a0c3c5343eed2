"""One look of a comparison that runs episodes."""

from simgap.compare.result import Comparison, compare
from simgap.compare.sequential import SequentialRun
from simgap.compare.sides import Question, read_warehouse
from tasks.stage import stage


@stage
def look_at(run: SequentialRun, asked: Question) -> Comparison:
    margin = run.workspace.study().analysis.margin
    return compare(read_warehouse(run.workspace.warehouse), run.a, run.b, asked, margin, run.levels())
