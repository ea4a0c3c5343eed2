"""What a comparison finds. `--format json` prints exactly this."""

from typing import Literal

from msgspec import Struct

from simgap.stats.gate import Cause, Outcome

Verdict = Literal["better", "worse", "same", "mixed", "undecided"]


class MovedTask(Struct):
    task_id: str
    # With errors counted as failures, where a side has nothing else or they are what moved it.
    a_success_rate: float
    b_success_rate: float
    # One of each that went the way of the change, where there is one.
    a_episode_id: str
    b_episode_id: str
    b_errors: int


class Usage(Struct):
    """One side with one user."""

    batches: list[str]
    episodes: int
    # On this try or an earlier one. With people, those that they left too.
    errors: int
    # The agent's own dollars an episode, and seconds a reply. Known only for episodes that simgap ran.
    cost: float | None
    latency: float | None
    # The share of replayed episodes that break a rule of the policy.
    violations: float | None


class Estimate(Struct):
    ci_low: float
    ci_high: float
    p_value: float
    p_value_raw: float


class WithUser(Struct, kw_only=True):
    benchmark: str
    user_kind: str
    simulator: str | None
    tasks: int
    episodes: int
    # With errors left out.
    a_success_rate: float
    b_success_rate: float
    a_errors: int
    b_errors: int
    # B − A on this benchmark's own tasks. The interval and p hold however errors are counted.
    difference: float
    difference_with_errors: float
    ci_low: float
    ci_high: float
    # After Holm's correction over the users, as the verdict is.
    p_value: float
    p_value_raw: float
    like_these: Estimate
    verdict: Verdict
    gate: Outcome
    # The least margin at which the gate would pass.
    supported_margin: float
    undecided_because: Cause | None
    # Tasks that one side, or both, has no score on, other than for errors of B's.
    missing_tasks: int
    # For too little data: about how many more episodes would settle it, and their dollars.
    episodes_needed: int | None
    cost_to_settle: float | None
    # B's trials of a task are mostly one conversation, so more of them would add little.
    trials_repeat: bool
    a: Usage
    b: Usage
    fixed: list[MovedTask]
    broken: list[MovedTask]

    @property
    def user(self) -> str:
        return self.simulator or "people"


class MustPass(Struct):
    """A task that must pass, and has not."""

    benchmark: str
    task_id: str
    problem: Literal["failed", "erred", "missing"]
    episode_id: str | None


class Unscored(Struct):
    """A simulator that A met, and that gives no figure."""

    benchmark: str
    simulator: str
    a_errors: int
    b_errors: int


class Gated(Struct, kw_only=True):
    gate: Outcome
    undecided_because: Cause | None

    def exit_status(self, allow_undecided: bool) -> int:
        """Of the release gate."""
        if self.gate == "undecided":
            return 0 if allow_undecided and self.undecided_because == "too_little_data" else 3
        return int(self.gate == "fail")


class Comparison(Gated, kw_only=True):
    a: str
    b: str
    verdict: Verdict
    margin: float
    supported_margin: float
    # No two simulators' differences have opposite signs. None with fewer than two.
    simulators_agree: bool | None
    users: list[WithUser]
    unscored: list[Unscored]
    must_pass: list[MustPass]
    caveats: list[str]
    is_synthetic: bool
    # It may have been stopped for its result, and the figures allow for that.
    is_sequential: bool
    # Only for a comparison that ran episodes.
    stopped_because: str | None = None
    episodes_run: int | None = None
    episodes_saved: int | None = None
    cost: float | None = None
