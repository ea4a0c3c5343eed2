"""Columns that many tables share."""

from schemas.table import Table, column


class Marked(Table):
    is_synthetic: bool = column("True when the row rests on made-up data, which says nothing of real people.")


class PerBenchmark(Marked):
    benchmark: str = column("The pack's name.")


class PerAgent(PerBenchmark):
    agent: str = column("The agent's name. People and simulators meet on benchmark and agent.")


class PerSimulator(PerAgent):
    simulator: str = column("The simulator's name.")


class PerUser(PerAgent):
    user_kind: str = column("`human` or `simulated`.", isin=["human", "simulated"])
    simulator: str = column("The simulator's name. Null for people.", null=True)


class Explained(Table):
    reason: str = column("Why figures in this row are null.", null=True)


class PerGroup(Table):
    attribute: str = column("A participant attribute, two crossed as `dialect × age`, or `all` for everyone.")
    group_name: str = column("The attribute's value, or `all` for everyone.")
    reason: str = column("Why figures in this row are null. A group under 5 people gets none.", null=True)


class Trusting(Table):
    reward_trusted: bool = column("True when the row rests on recorded rewards that no replay has checked.")


class FromBatches(Trusting):
    batch: str = column("The batch that the row rests on; several are joined by commas.")


class PerEpisode(Table):
    episode_id: str = column("The episode; see `core.episodes`.")


SERIES = ["benchmark", "agent", "simulator"]
USER = ["benchmark", "agent", "user_kind", "simulator"]
GROUP = ["attribute", "group_name"]
