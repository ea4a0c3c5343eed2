"""Alert: send a batch's flags on, and say whether they fail the run."""

from simgap.errors import SimgapError
from simgap.report.findings.alerts import Alerts, batch_flags, send_flags
from simgap.report.findings.finding import Finding
from simgap.study.workspace import Workspace
from tasks.stage import network_stage


def alert(workspace: Workspace, findings: list[Finding], batch: str) -> Alerts:
    flags = batch_flags(workspace, findings, batch)
    fatal = {flag.kind for flag in flags} & set(workspace.study.alerts.fail_on)
    failures = [f"fail_on names {kind}, which was flagged." for kind in sorted(fatal)]
    try:
        post_flags(workspace, flags)
    except SimgapError as error:
        failures.append(f"the webhook was not told of these flags: {error}. The next run of this batch tries again.")
    return Alerts(flags, failures)


@network_stage
def post_flags(workspace: Workspace, flags: list[Finding]) -> None:
    send_flags(workspace, flags)
