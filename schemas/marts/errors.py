"""What goes wrong, and whose fault it is."""

from schemas.keys import GROUP, USER, Explained, FromBatches, PerBenchmark, PerGroup, PerUser
from schemas.table import column, count, high, low, rate, signed
from simgap.attribution.flags import ERROR_TYPES
from simgap.attribution.source import LAYERS, SOURCES


class AgainstPeople(PerUser, PerGroup, FromBatches):
    difference: float = signed("Simulator − the group's people, on common tasks. For tasks and people like these.")
    difference_ci_low: float = low("difference", signed)
    difference_ci_high: float = high("difference", signed)


class ErrorTypes(AgainstPeople):
    """One row per benchmark, agent, user, group and error type, over that user's own tasks. A simulator has a row for
    each group of people that it is compared with."""

    error_type: str = column("The flag in `core.episodes`. Flags may co-occur.", isin=ERROR_TYPES)
    episodes: int = count("Scored episodes; for `output_error`, those whose task requires outputs.", null=True)
    flagged: int = count("Episodes with the flag.", null=True)
    human_rate: float = rate("In a simulator's row: the group's rate on the tasks that both have.")
    rate: float = rate("Flagged ÷ episodes. Estimates it on tasks, and with people, like these.")
    ci_low: float = low("rate")
    ci_high: float = high("rate")

    class Config:
        name = "marts.error_types"
        unique = [*USER, *GROUP, "error_type"]


class ErrorSources(AgainstPeople):
    """One row per benchmark, agent, user, group and source of failure, over that user's own tasks. A simulator has a
    row for each group of people that it is compared with."""

    source: str = column("`agent`, `user`, `both`, `other` or `undetermined`.", isin=SOURCES)
    failures: int = count("Scored episodes that failed.", null=True)
    attributed: int = count("Failures with this source.", null=True)
    share: float = rate("Attributed ÷ failures, on tasks like these. A lower bound while any are undetermined.")
    ci_low: float = low("share")
    ci_high: float = high("share")
    human_share: float = rate("In a simulator's row: the group's share, on the tasks where both have failures.")
    from_judge: int = count("In `all` rows: failures, of any source, whose source the judge gave.", null=True)
    from_labels: int = count("The same for imported labels. The rules gave the rest.", null=True)

    class Config:
        name = "marts.error_sources"
        unique = [*USER, *GROUP, "source"]


class PerLayer(PerBenchmark):
    layer: str = column("`rules` or `judge`.", isin=LAYERS[:2])
    user_kind: str = column("`human`, `simulated` or `all`.", isin=["human", "simulated", "all"])


class LabelAgreement(PerLayer, Explained):
    """One row per benchmark, layer and kind of user: how its sources agree with imported labels, on failures like the
    labelled ones."""

    labelled: int = count("Labelled failures that the layer has looked at.")
    decided: int = count("Those to which it gave a source.")
    agreement: float = rate("The share of those where that is the label.")
    ci_low: float = low("agreement")
    ci_high: float = high("agreement")
    kappa: float = signed("Cohen's κ over them.")
    kappa_ci_low: float = low("kappa", signed)
    kappa_ci_high: float = high("kappa", signed)

    class Config:
        name = "marts.label_agreement"
        unique = ["benchmark", "layer", "user_kind"]


class LabelConfusion(PerLayer):
    """One row per row of `marts.label_agreement`, label, and source that the layer gave."""

    label: str = column("The imported label.", isin=SOURCES)
    source: str = column("What the layer said.", isin=SOURCES)
    episodes: int = count("Failures with both.")

    class Config:
        name = "marts.label_confusion"
        unique = ["benchmark", "layer", "user_kind", "label", "source"]
