from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from prefect import flow
from prefect.runtime import flow_run

from flows.run import run
from simgap.errors import SimgapError
from simgap.store.erasing import resume_erasing
from simgap.study.workspace import Workspace
from tasks.ingest import read_inbox


def _run_name() -> str:
    # From the scheduled time and not from study.toml, which may be unreadable: the run itself must say so.
    return f"{Workspace(Path(flow_run.parameters['workspace'])).name} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M %Z}"


@flow(name="simgap-nightly", flow_run_name=_run_name, persist_result=False)
def nightly(workspace: Path) -> None:
    """Ingest what is new in the inbox, then run tonight's batch."""
    place = Workspace(workspace)
    resume_erasing(place)
    problems = read_inbox(place)
    try:
        run(place, night_of(flow_run.scheduled_start_time, datetime.now(UTC), place.study.schedule.timezone))
    except SimgapError as error:
        problems.append(str(error))
    if problems:
        raise SimgapError("\n".join(problems))


def night_of(scheduled: datetime, now: datetime, timezone: str) -> str:
    """The scheduled date, unless the run is hours late.

    Nights that were missed while the machine was off then all become today's batch, which is paid
    for once, and no batch bears a date on which its models were not called.
    """
    moment = scheduled if now - scheduled < timedelta(hours=1) else now
    return moment.astimezone(ZoneInfo(timezone)).date().isoformat()
