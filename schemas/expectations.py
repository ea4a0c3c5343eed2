"""The gate before publishing: what must hold between tables, which no one table's schema can say.

Each check is a query on the draft warehouse and an expectation of its result. `tally` holds counts
taken from the store and from the warehouse now published.
"""

from typing import NamedTuple

from great_expectations.expectations.core.expect_column_pair_values_a_to_be_greater_than_b import (
    ExpectColumnPairValuesAToBeGreaterThanB,
)
from great_expectations.expectations.core.expect_column_pair_values_to_be_equal import ExpectColumnPairValuesToBeEqual
from great_expectations.expectations.expectation import Expectation


class Check(NamedTuple):
    name: str
    meaning: str
    query: str
    expectation: Expectation


def equal(name: str, meaning: str, pairs: dict[str, tuple[str, str]]) -> Check:
    query = " UNION ALL ".join(
        f"SELECT '{what}' AS what, coalesce((SELECT {expected}), 0)::DOUBLE AS expected,"
        f" coalesce((SELECT {actual}), 0)::DOUBLE AS actual"
        for what, (expected, actual) in pairs.items()
    )
    return Check(name, meaning, query, ExpectColumnPairValuesToBeEqual(column_A="expected", column_B="actual"))


def ordered(name: str, meaning: str, query: str) -> Check:
    expectation = ExpectColumnPairValuesAToBeGreaterThanB(
        column_A="larger", column_B="smaller", or_equal=True, ignore_row_if="either_value_is_missing"
    )
    return Check(name, meaning, query, expectation)


def _within_interval(table: str, value: str, prefix: str = "") -> str:
    return (
        f"SELECT '{table}.{value}' AS what, {prefix}ci_low AS smaller, {value} AS larger FROM marts.{table}"
        f" UNION ALL SELECT '{table}.{value}', {value}, {prefix}ci_high FROM marts.{table}"
    )


def _orphans(table: str, parent: str, keys: str) -> tuple[str, str]:
    return "0", f"count(*) FROM {table} ANTI JOIN {parent} USING ({keys})"


_USED = "FROM core.episodes WHERE in_marts"
_REPLAYED = "FROM core.episodes WHERE NOT reward_trusted"
_EVERYONE = "WHERE attribute = 'all'"


def checks() -> list[Check]:
    return [
        equal(
            "store_reconciles",
            "core holds all that the store does",
            {
                "episodes": ("episodes FROM tally", "count(*) FROM core.episodes"),
                "scored episodes": ("scored FROM tally", "count(success) + count_if(unjudged) FROM core.episodes"),
                "participants": ("participants FROM tally", "count(*) FROM core.participants"),
                "paid tries": ("tries FROM tally", "count(*) FROM core.players WHERE role = 'agent'"),
                "user turns": ("sum(user_turns) FROM core.episodes", "count(*) FROM core.messages WHERE role = 'user'"),
                "tool calls": ("sum(tool_calls) FROM core.episodes", "count(result_position) FROM core.tool_calls"),
            },
        ),
        equal(
            "marts_reconcile",
            "the marts count each episode once",
            {
                "episodes": (f"count(*) {_USED}", "sum(episodes + errors + abandoned + unjudged) FROM marts.success"),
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
                    "count(simulator) FROM core.episodes",
                    "sum(episodes + errors + unjudged) FROM marts.history",
                ),
                "levels": (
                    "sum(human_episodes) FROM marts.calibration WHERE ece IS NOT NULL",
                    "sum(human_episodes) FROM marts.calibration_levels",
                ),
                "tokens": (
                    "sum(input_tokens) FROM core.players",
                    "sum(input_tokens) FROM marts.cost WHERE episodes IS NOT NULL",
                ),
            },
        ),
        equal(
            "coverage",
            "every scored episode has its flags, every failure a source, and every person counts",
            {
                "flags": (f"count(success) {_REPLAYED}", "count(missing_action) FROM core.episodes"),
                "sources": (f"count_if(NOT success) {_REPLAYED}", "count(error_source) FROM core.episodes"),
                "people": (
                    "count_if(user_kind = 'human') FROM core.episodes",
                    f"count_if(user_kind = 'human') {_USED}",
                ),
            },
        ),
        equal(
            "keys_resolve",
            "every row belongs to an episode, and every call to a message",
            {
                "messages": _orphans("core.messages", "core.episodes", "episode_id"),
                "tool calls": _orphans("core.tool_calls", "core.messages", "episode_id, position"),
                "evidence": _orphans("core.error_evidence", "core.episodes", "episode_id"),
                "attributions": _orphans("core.attributions", "core.episodes", "episode_id"),
                "rulings": _orphans("core.rulings", "core.episodes", "episode_id"),
                "differences": _orphans("core.state_differences", "core.episodes", "episode_id"),
                "benchmarks": _orphans(f"({_REPLAYED})", "core.tasks", "benchmark"),
            },
        ),
        ordered(
            "estimates_in_range",
            "every estimate lies within its interval",
            " UNION ALL ".join(
                _within_interval(*where)
                for where in (
                    ("success", "success_rate"),
                    ("pass_hat_k", "pass_hat_k"),
                    ("history", "success_rate"),
                    ("calibration", "signed_gap", "gap_"),
                    ("calibration", "ece", "ece_"),
                    ("corrected_success", "corrected_rate"),
                    ("robustness", "spread", "spread_"),
                    ("simulator_pairs", "difference"),
                    ("disparity_tests", "beta"),
                    ("disparities", "success_rate"),
                    ("disparities", "gap", "gap_"),
                    ("error_types", "rate"),
                    ("error_sources", "share"),
                )
            ),
        ),
        ordered(
            "ece_in_range",
            "ECE is never less than the size of the signed gap",
            "SELECT simulator AS what, abs(signed_gap) - 1e-9 AS smaller, ece AS larger FROM marts.calibration",
        ),
        ordered(
            "nothing_lost",
            "the store has no fewer episodes than were last published"
            " (restore it, or delete warehouse.duckdb if that is meant)",
            "SELECT 'episodes' AS what, published AS smaller, stored AS larger FROM tally",
        ),
    ]
