"""Who may be sent people's words."""

from collections.abc import Iterable

from simgap.episode import Side
from simgap.errors import bad_file
from simgap.study.settings import Study
from simgap.study.workspace import Workspace


def require_permission(workspace: Workspace, study: Study, side: Side, names: Iterable[str]) -> None:
    """Of these agents or simulators, and of a mix's members. The team's own functions need none."""
    for player in (player for name in names for player in study.players_of(side, name)):
        settings = study.agents[player[1]] if side == "agent" else study.simulators[player[1]]
        if not (settings.callable or settings.allow_human_text or getattr(settings, "solo", False)):
            cause = "would be sent your customers' words. To allow that, give it allow_human_text = true."
            raise bad_file(workspace.study_file, study.table_of(*player), cause)
