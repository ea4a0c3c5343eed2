"""The built-in Great Expectations suites: facts about the data that no one table's contract can state.

Each checks the result of the query in its `meta`, and all are critical. The table `tally` holds counts taken from
the store and from the warehouse that is now published.
"""

from great_expectations import ExpectationSuite
from great_expectations import expectations as gxe
from great_expectations.expectations.expectation import Expectation

_USED = "FROM core.episodes WHERE in_marts"
_NOT_GRADED = "(status = 'error' AND verdict_doubts NOT NULL)"
_SCRATCH = "SELECT batch FROM core.batches WHERE scratch"
_EVERYONE = "WHERE attribute = 'all'"
# Matching calls to messages is slow, and those of older episodes were matched by the build that wrote them.
_NEW = (
    "episode_id IN (SELECT episode_id FROM core.episodes WHERE stored_at >= (SELECT new_since::TIMESTAMP FROM tally))"
)
_NEW_MESSAGES, _NEW_CALLS = (f"(FROM {table} WHERE {_NEW})" for table in ("storage.messages", "core.tool_calls"))

# Each is what is counted: the number expected, and the number in the warehouse.
_AGAINST_THE_STORE = {
    "episodes": ("episodes FROM tally", "count(*) FROM core.episodes"),
    "scored episodes": (
        "scored FROM tally",
        f"count(success) + count_if(unjudged OR ungraded OR {_NOT_GRADED}) FROM core.episodes",
    ),
    "participants": ("participants FROM tally", "count(*) FROM core.participants"),
    "paid tries": ("tries FROM tally", "count(*) FROM core.players WHERE role = 'agent'"),
    "user turns": (
        f"sum(user_turns) FROM core.episodes WHERE {_NEW}",
        f"count(*) FROM {_NEW_MESSAGES} ANTI JOIN {_NEW_CALLS} USING (episode_id, position) WHERE role = 'user'",
    ),
    "tool calls": ("sum(tool_calls) FROM core.episodes", "count(result_position) FROM core.tool_calls"),
}
_AGAINST_CORE = {
    "episodes": (f"count(*) {_USED}", "sum(episodes + errors + abandoned + unjudged + ungraded) FROM marts.success"),
    "successes": (f"count_if(success) {_USED}", "sum(successes) FROM marts.success"),
    "failures": (
        f"count_if(NOT success) {_USED} AND NOT reward_trusted",
        f"sum(attributed) FROM marts.error_sources {_EVERYONE}",
    ),
    "flags": (
        f"sum(argument_error::INT + missing_action::INT + extra_action::INT + output_error::INT) {_USED}",
        f"sum(flagged) FROM marts.error_types {_EVERYONE}",
    ),
    "history": (
        # A cell that was played on several versions of its task counts once.
        f"""count(simulator) FILTER (origin <> 'simulated')
        + count(DISTINCT (benchmark, agent, simulator, batch, task_id, trial)) FILTER (origin = 'simulated')
        FROM core.episodes WHERE NOT ungraded AND batch NOT IN ({_SCRATCH})""",
        "sum(episodes + errors + unjudged) FROM marts.history",
    ),
    "levels": (
        "sum(human_episodes) FROM marts.calibration WHERE ece IS NOT NULL",
        "sum(human_episodes) FROM marts.calibration_levels",
    ),
    "tokens": ("sum(input_tokens) FROM core.players", "sum(input_tokens) FROM marts.cost WHERE episodes IS NOT NULL"),
}
_COVERAGE = """
    SELECT DISTINCT benchmark, agent, simulator, user_kind <> 'human' OR in_marts IS TRUE AS counts,
        success IS NOT NULL AND NOT reward_trusted AS needs_flags, missing_action IS NOT NULL AS has_flags,
        success IS FALSE AND NOT reward_trusted AS needs_source, error_source IS NOT NULL AS has_source
    FROM core.episodes
"""
_OF_EPISODES = ("error_evidence", "attributions", "rulings", "state_differences")
_ORPHANS = {
    **{table: f"core.{table} ANTI JOIN core.episodes USING (episode_id)" for table in _OF_EPISODES},
    "messages": "storage.messages ANTI JOIN core.episodes USING (episode_id)",
    "shared texts": "storage.messages ANTI JOIN storage.texts USING (text_id) WHERE text_id NOT NULL",
    "calls of episodes": "core.tool_calls ANTI JOIN core.episodes USING (episode_id)",
    "tool_calls": f"{_NEW_CALLS} ANTI JOIN {_NEW_MESSAGES} USING (episode_id, position)",
    "episodes": "core.episodes ANTI JOIN core.tasks USING (benchmark) WHERE NOT (reward_trusted OR ungraded)",
}
# A mart, an estimate in it, and the prefix of that estimate's interval.
_ESTIMATES = (
    ("success", "success_rate", ""),
    ("pass_hat_k", "pass_hat_k", ""),
    ("history", "success_rate", ""),
    ("calibration", "signed_gap", "gap_"),
    ("calibration", "ece", "ece_"),
    ("corrected_success", "corrected_rate", ""),
    ("robustness", "spread", "spread_"),
    ("simulator_pairs", "difference", ""),
    ("disparity_tests", "beta", ""),
    ("disparities", "success_rate", ""),
    ("disparities", "gap", "gap_"),
    ("error_types", "rate", ""),
    ("error_sources", "share", ""),
)


def suites() -> list[ExpectationSuite]:
    """New ones at each call, because GX ties a suite to the context that it is added to."""
    return [
        _reconciliation("store_reconciles", "core holds all that the store does", _AGAINST_THE_STORE),
        _reconciliation("marts_reconcile", "the marts count each episode once", _AGAINST_CORE),
        _suite(
            "coverage",
            "every scored episode has its flags, every failure a source, and every person counts",
            [_COVERAGE],
            gxe.ExpectColumnPairValuesToBeEqual(column_A="needs_flags", column_B="has_flags"),
            gxe.ExpectColumnPairValuesToBeEqual(column_A="needs_source", column_B="has_source"),
            gxe.ExpectColumnValuesToBeInSet(column="counts", value_set=[True]),
        ),
        _suite(
            "keys_resolve",
            "every row belongs to an episode, and every call to a message",
            [f"SELECT '{table}' AS what, count(*) AS orphans FROM {rows}" for table, rows in _ORPHANS.items()],
            gxe.ExpectColumnValuesToBeInSet(column="orphans", value_set=[0]),
        ),
        _suite(
            "estimates_in_range",
            "every estimate lies within its interval",
            [
                f"SELECT '{mart}.{name}' AS what, {prefix}ci_low AS low, {name} AS estimate, {prefix}ci_high AS high"
                f" FROM marts.{mart}"
                for mart, name, prefix in _ESTIMATES
            ],
            _at_least("estimate", "low"),
            _at_least("high", "estimate"),
        ),
        _suite(
            "ece_in_range",
            "ECE is never less than the size of the signed gap",
            ["SELECT agent, simulator, ece, abs(signed_gap) - 1e-9 AS gap FROM marts.calibration"],
            _at_least("ece", "gap"),
        ),
        _suite(
            "nothing_lost",
            "the store has no fewer episodes than were last published"
            " (restore it, or delete warehouse.duckdb if that is meant)",
            ["SELECT episodes AS stored, published FROM core.build, (SELECT published FROM tally)"],
            _at_least("stored", "published"),
        ),
    ]


def _suite(name: str, meaning: str, selects: list[str], *expectations: Expectation) -> ExpectationSuite:
    return ExpectationSuite(
        name, expectations, notes=meaning, meta={"query": " UNION ALL ".join(selects), "parts": selects}
    )


def _reconciliation(name: str, meaning: str, counts: dict[str, tuple[str, str]]) -> ExpectationSuite:
    selects = [
        f"SELECT '{what}' AS what, coalesce((SELECT {expected}), 0)::DOUBLE AS expected,"
        f" coalesce((SELECT {actual}), 0)::DOUBLE AS actual"
        for what, (expected, actual) in counts.items()
    ]
    return _suite(name, meaning, selects, gxe.ExpectColumnPairValuesToBeEqual(column_A="expected", column_B="actual"))


def _at_least(larger: str, smaller: str) -> Expectation:
    return gxe.ExpectColumnPairValuesAToBeGreaterThanB(
        column_A=larger, column_B=smaller, or_equal=True, ignore_row_if="either_value_is_missing"
    )
