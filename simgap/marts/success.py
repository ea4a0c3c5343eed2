from collections.abc import Iterator

from simgap.marts.facts import USER, Facts, Row, each, is_scored, provenance, rate_of, spread


def rows(facts: Facts) -> Iterator[Row]:
    for user, episodes in each(facts.current, *USER):
        scored = episodes.filter(is_scored)
        yield {
            **user,
            **provenance(episodes),
            **spread(rate_of(scored, scored["success"]), "success_rate"),
            "episodes": scored.height,
            "successes": scored["success"].sum(),
            "tasks": scored["task_id"].n_unique(),
            "participants": scored["participant_id"].drop_nulls().n_unique() or None,
            "errors": (episodes["status"] == "error").sum(),
            "abandoned": (episodes["status"] == "abandoned").sum(),
        }
