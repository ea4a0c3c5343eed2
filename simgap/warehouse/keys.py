"""Columns that many tables share."""

from datetime import datetime

from simgap.warehouse.table import Table, column, count, label, rate


class WithSyntheticFlag(Table):
    is_synthetic: bool = column("True when the row rests on made-up data, which says nothing of real people.")


class PerBenchmark(WithSyntheticFlag):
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


class WithTrustFlag(Table):
    reward_trusted: bool = column("True when the row rests on recorded rewards that no replay has checked.")


class FromBatches(WithTrustFlag):
    batch: str = column("The batch that the row rests on; several are joined by commas.")


class PerEpisode(Table):
    episode_id: str = column("The episode; see `core.episodes`.")


class PerBatch(PerSimulator):
    batch: str = column("The batch's name.")
    sequence: int = count("Its place in time among this agent and simulator's batches, from 1.")
    started_at: datetime = column("When its first episode was stored, in UTC.")
    planned: int = count("Episodes that the study asked for. Null for a recorded run.", null=True)
    tried: int = count("Those of them that were played, errors included.", null=True)
    coverage: float = rate("The share of planned episodes that are scored.")
    complete: bool = column("Every planned episode is scored.")
    in_marts: bool = column("The marts use this batch.")


class WithPeople(Table):
    human_episodes: int = count("People's scored episodes on tasks that the simulator has too.")
    tasks: int = count("Tasks that both sides have.")
    participants: int = count("People with an id among those episodes.", null=True)


class Tested(Table):
    reference_group: str = label("The group that the others are compared with: the study's choice, or the largest.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this agent's rows.")
    p_value_study: float = rate("The same over every agent's rows. Summaries report a disparity by this one.")
