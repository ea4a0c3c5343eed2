"""Which episodes a finding counts, as filters of the report's list. They have the names of `simgap.report.index`."""

from typing import Any

from simgap._util.figures import Row

PEOPLE, ANY = "people", "*"
# In place of a batch: the episodes that the figures use, and those of them that are people's.
IN_FIGURES, PEOPLES = "*figures", "*people"
SCORED = ["success", "failure"]


def user_of(simulator: str | None) -> str:
    return PEOPLE if simulator is None else f"simulator:{simulator}"


def behind(row: Row, episodes: int | None, **filters: str | list[str] | None) -> dict[str, Any]:
    """A finding's fields. Unless told otherwise, the list is of the row's own user, in the batches of the figures.

    `first` puts the telling ones at the top, as "filter: value". `common` keeps the tasks that those users all have.
    """
    given = {"user": user_of(row.get("simulator"))} | filters
    chosen = {name: [value] if isinstance(value, str) else value for name, value in given.items() if value}
    return {"filter": chosen, "episodes": episodes}


def against_people(row: Row) -> dict[str, Any]:
    """For a row of `marts.calibration`: both sides; or for a group or a level, its people alone."""
    ours, batches = user_of(row["simulator"]), [PEOPLES, *row["batch"].split(", ")]
    if row["attribute"] == "all" and "level" not in row:
        both, first = [PEOPLE, ours], f"outcome: {'success' if row['signed_gap'] > 0 else 'failure'}"
        episodes = row["human_episodes"] + row["simulated_episodes"]
        return behind(
            row, episodes, user=both, common=both, outcome=SCORED, batch=batches, first=[f"user: {ours}", first]
        )
    part = {"task": row["task_ids"]} if "level" in row else {"group": f"{row['attribute']}: {row['group_name']}"}
    return behind(
        row,
        row["human_episodes"],
        user=PEOPLE,
        common=ours,
        outcome=SCORED,
        batch=batches,
        first="outcome: failure",
        **part,
    )


def of_group(row: Row) -> dict[str, Any]:
    """For a row of `marts.disparities`."""
    group = f"{row['attribute']}: {row['group_name']}"
    return behind(row, row["episodes"], group=group, outcome=SCORED, first="outcome: failure")
