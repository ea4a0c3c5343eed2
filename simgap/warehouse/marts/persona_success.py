from collections.abc import Iterator

import polars as pl

from simgap._util.jsontext import parse
from simgap.episode.frames import GROUP, SERIES, Row, each, is_human, is_scored
from simgap.warehouse.keys import FromBatches, PerSimulator
from simgap.warehouse.marts.common import provenance, rate_of, spread
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, rate


class PersonaSuccess(PerSimulator, FromBatches, name="marts.persona_success", grain=[*SERIES, *GROUP]):
    """One row per benchmark, agent, simulator and value of an attribute of the personas that it played. These are
    simulated customers, and say nothing of real people with that attribute. Each row is over its own tasks."""

    attribute: str = column("A column of the simulator's `personas`, or a key of its `persona`.")
    group_name: str = column("One of its values.")
    episodes: int = count("Scored episodes with such a persona.")
    tasks: int = count("Tasks among them.")
    success_rate: float = rate("Their success. Estimates it on tasks like these.")
    ci_low: float = low("success_rate")
    ci_high: float = high("success_rate")


@mart(PersonaSuccess)
def rows(current: pl.DataFrame) -> Iterator[Row]:
    played = current.filter(is_scored, ~is_human, pl.col("persona").is_not_null())
    traits = [(text, *trait) for text in played["persona"].unique().sort() for trait in parse(text).items()]
    groups = pl.DataFrame(traits, dict.fromkeys(("persona", *GROUP), pl.String), orient="row")
    for key, episodes in each(played.join(groups, on="persona", maintain_order="left"), *SERIES, *GROUP):
        yield {
            **key,
            **provenance(episodes),
            **spread(rate_of(episodes, episodes["success"]), "success_rate"),
            "episodes": episodes.height,
            "tasks": episodes["task_id"].n_unique(),
        }
