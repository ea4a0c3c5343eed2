from collections.abc import Iterator

from simgap.marts.facts import SERIES, Facts, Row, each, is_human, provenance, spread, task_counts
from simgap.stats.pass_hat_k import pass_hat_k

MAX_K = 16


def rows(facts: Facts) -> Iterator[Row]:
    for series, episodes in each(facts.current.filter(~is_human), *SERIES):
        counts = task_counts(episodes)
        successes, trials = counts["successes"].to_numpy(), counts["episodes"].to_numpy()
        for k in range(1, min(MAX_K, trials.max(initial=0)) + 1):
            yield {
                **series,
                **provenance(episodes),
                **spread(pass_hat_k(successes, trials, k), "pass_hat_k"),
                "k": k,
                "tasks": int((trials >= k).sum()),
                "tasks_left_out": int((trials < k).sum()),
            }
