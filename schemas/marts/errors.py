"""What goes wrong, and whose fault it is."""

from schemas.keys import GROUP, USER, FromBatches, PerGroup, PerUser
from schemas.table import column, count, high, low, rate
from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import SOURCES


class ErrorTypes(PerUser, PerGroup, FromBatches):
    """One row per benchmark, agent, user, group and error type, over that user's own tasks."""

    error_type: str = column("The flag in `core.episodes`. Flags may co-occur.", isin=ERROR_TYPES)
    episodes: int = count("Scored episodes; for `output_error`, those whose task requires outputs.")
    flagged: int = count("Episodes with the flag.", null=True)
    rate: float = rate("Flagged ÷ episodes. Estimates it on tasks, and with people, like these.")
    ci_low: float = low("rate")
    ci_high: float = high("rate")

    class Config:
        name = "marts.error_types"
        unique = [*USER, *GROUP, "error_type"]


class ErrorSources(PerUser, PerGroup, FromBatches):
    """One row per benchmark, agent, user, group and source of failure, over that user's own tasks."""

    source: str = column("`agent`, `user`, `both`, `other` or `undetermined`.", isin=SOURCES)
    failures: int = count("Scored episodes that failed.", null=True)
    attributed: int = count("Failures with this source.", null=True)
    share: float = rate("Attributed ÷ failures, on tasks like these. A lower bound while any are undetermined.")
    ci_low: float = low("share")
    ci_high: float = high("share")

    class Config:
        name = "marts.error_sources"
        unique = [*USER, *GROUP, "source"]
