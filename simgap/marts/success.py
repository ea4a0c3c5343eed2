from collections.abc import Iterator

import polars as pl

from simgap.marts.facts import USER, Facts, Row, each, is_scored, provenance, rate_of, spread


def rows(facts: Facts) -> Iterator[Row]:
    for user, episodes in each(facts.current, *USER):
        scored = episodes.filter(is_scored)
        replayed, lenient = (episodes.drop_nulls(name) for name in ("state_match", "lenient_success"))
        right_database = replayed["state_match"] & (replayed["status"] == "finished")
        demanding = scored.filter(~pl.col("passes_idle"))
        yield {
            **user,
            **provenance(episodes),
            **spread(rate_of(scored, scored["success"]), "success_rate"),
            **spread(rate_of(lenient, lenient["lenient_success"]), "lenient_success_rate", "lenient_"),
            **spread(rate_of(replayed, right_database), "database_success_rate", "database_"),
            **spread(rate_of(demanding, demanding["success"]), "nontrivial_success_rate", "nontrivial_"),
            "nontrivial_episodes": demanding.height,
            "database_episodes": replayed.height,
            "unjudged": episodes["unjudged"].sum(),
            "episodes": scored.height,
            "successes": scored["success"].sum(),
            "tasks": scored["task_id"].n_unique(),
            "participants": scored["participant_id"].drop_nulls().n_unique() or None,
            "errors": (episodes["status"] == "error").sum(),
            "abandoned": (episodes["status"] == "abandoned").sum(),
        }
