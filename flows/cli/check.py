"""`check`."""

import typer

from flows.cli.options import WorkspaceOption, checked_workspace
from flows.cli.terminal import say
from simgap.errors import SimgapError


def check(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Prove each model with a few small calls, and show its price. Nothing is scored."""
    from simgap.preflight import check_study

    checks = check_study(checked_workspace(context, workspace))
    for one in checks:
        for at, line in enumerate(one.lines()):
            say(line, "" if at else "red" if one.problem else "green")
    if failed := [one.title for one in checks if one.problem]:
        raise SimgapError(f"cannot be used: {', '.join(failed)}. Make the fixes above, then `simgap check` again.")
    say("\nEvery model answers. Next: `simgap run --dry-run` for the cost of the study, then `simgap run`.")
