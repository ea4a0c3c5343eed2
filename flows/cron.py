"""When a study's `cron` fires, by the code that Prefect's scheduler runs."""

import asyncio
from datetime import datetime

from simgap.study.load import bad_setting
from simgap.study.workspace import Workspace

ANNOUNCED = 3


def next_runs(workspace: Workspace, after: datetime) -> list[datetime]:
    """In the study's time zone. Refuses a line that Prefect cannot run."""
    from prefect.server.schemas.schedules import CronSchedule

    settings, cause = workspace.study.schedule, 'is not a cron line such as "0 2 * * *" or "@daily"'
    try:
        schedule = CronSchedule(cron=settings.cron, timezone=settings.timezone)
        cause = "never fires: no date fits it"
        return list(asyncio.run(schedule.get_dates(ANNOUNCED, after)))
    except ValueError:
        raise bad_setting(workspace.study_file, ["schedule", "cron"], cause) from None
