"""`check`."""

from datetime import UTC, datetime

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say
from simgap.errors import SimgapError


def check(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Check that each model works, and show its price. It makes a few small calls, and scores nothing."""
    from flows.cron import next_runs
    from simgap.scoring.judge.runner import try_judge
    from simgap.simulation.preflight import check_study

    place = checked_workspace(context, workspace)
    if "cron" in place.study.schedule.model_fields_set:
        next_runs(place, datetime.now(UTC))
    checks = check_study(place, try_judge)
    for one in checks:
        for at, line in enumerate(one.lines()):
            say(line, "" if at else "red" if one.problem else "green")
    if failed := [one.title for one in checks if one.problem]:
        raise SimgapError(f"cannot be used: {', '.join(failed)}. Make the fixes above, then `simgap check` again.")
    say("\nEvery model answers. Next: `simgap run --dry-run` for the cost of the study, then `simgap run`.")
