"""Measure: the study's own functions, on the conversations that lack their outcomes."""

from simgap._util.figures import Row
from simgap.scoring import outcomes
from simgap.study.workspace import Workspace
from tasks.stage import stage


@stage
def measure(workspace: Workspace) -> list[Row]:
    """Returns a row of `marts.data_quality` for each way in which one failed."""
    return [
        {"check_name": f"outcomes.{name}", "severity": "warning", "passed": False, "affected": count}
        | {"detail": f"{count:,} conversations lack the outcome {name}, because its function {how}"}
        for name, failures in outcomes.measure(workspace).items()
        for how, count in failures.most_common(3)
    ]
