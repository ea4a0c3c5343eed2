"""The marts' rows that the report shows, cut down to a size that can be mailed."""

import duckdb

from simgap._util.figures import Row
from simgap.warehouse.connection import records

BATCHES = 120
_OURS = "t SEMI JOIN chosen ON (t.benchmark, t.agent) = (chosen.benchmark, chosen.agent)"
_USERS = f"{_OURS} AND (t.simulator IS NULL OR t.simulator = chosen.simulator)"
_EVERYONE = f"{_USERS} WHERE attribute = 'all'"
_SERIES = "benchmark, agent, simulator"

_QUERIES = {
    "success": f"FROM marts.success {_USERS} ORDER BY user_kind, simulator",
    "calibration": f"FROM marts.calibration {_USERS} WHERE ece IS NOT NULL ORDER BY attribute, group_name, simulator",
    "agent_pairs": f"FROM marts.agent_pairs {_USERS} WHERE difference IS NOT NULL ORDER BY other_agent, user_kind",
    "levels": f"FROM marts.calibration_levels {_EVERYONE} ORDER BY level",
    "difficulty": f"""SELECT {_SERIES}, level, list(task_id ORDER BY task_id) AS tasks,
        min(success_rate) AS lowest, max(success_rate) AS highest, min(successes) AS successes,
        if(min(episodes) = max(episodes), min(episodes), NULL) AS trials
        FROM marts.difficulty {_USERS} GROUP BY ALL ORDER BY level""",
    "disparities": f"FROM marts.disparities {_OURS} WHERE success_rate IS NOT NULL ORDER BY attribute, group_name",
    "outcomes": f"""SELECT t.benchmark, t.agent, outcome, kind, dimension, group_name, mean, ci_low, ci_high, is_rate,
        lower_is_better FROM marts.outcomes {_OURS} WHERE mean NOT NULL AND user_kind = 'human'
        ORDER BY kind <> 'all', outcome, kind DESC, dimension, group_name""",
    "error_types": f"FROM marts.error_types {_EVERYONE} ORDER BY user_kind",
    "error_sources": f"FROM marts.error_sources {_EVERYONE} ORDER BY user_kind",
    "violations": f"""SELECT * EXCLUDE (example_episode_id) FROM marts.policy_violations {_USERS}
        ORDER BY episodes DESC, rule, user_kind""",
    "faults": f"""SELECT * EXCLUDE (example_episode_id) FROM marts.fault_rates {_USERS} WHERE rate NOT NULL
        ORDER BY user_kind""",
    "style": f"FROM marts.style {_EVERYONE} ORDER BY user_kind",
    "behaviour": f"FROM marts.behaviour_gap {_USERS} WHERE auc IS NOT NULL ORDER BY auc, simulator",
    "next_turn": "FROM marts.next_turn SEMI JOIN chosen USING (benchmark) ORDER BY auc, simulator",
    "leaving": """FROM marts.next_turn_leaving SEMI JOIN chosen USING (benchmark) WHERE leave_gap NOT NULL
        ORDER BY kind DESC, dimension, group_name, simulator""",
    "usi": f"FROM marts.usi {_USERS} ORDER BY user_kind",
    "fidelity": f"FROM marts.fidelity {_USERS} WHERE family = 'all' AND measure = 'ufs'",
    "interventions": f"FROM marts.interventions {_EVERYONE} AND change IS NOT NULL",
    "capability": f"FROM marts.capability {_USERS} ORDER BY attribute, capability",
    "history": f"""FROM marts.history {_USERS}
        QUALIFY row_number() OVER (PARTITION BY {_SERIES} ORDER BY sequence DESC) <= {BATCHES}
        ORDER BY sequence DESC, simulator""",
    "cost": f"""SELECT {_SERIES},
        CASE WHEN count(cost) = count(*) THEN sum(cost) / nullif(sum(episodes) FILTER (role = 'user'), 0) END AS cost
        FROM marts.cost {_USERS} SEMI JOIN (FROM core.batches WHERE in_marts) USING ({_SERIES}, batch)
        WHERE episodes IS NOT NULL GROUP BY ALL""",
    "sweep": "FROM marts.capability_sweep ORDER BY theta, group_name",
}


def choose_series(db: duckdb.DuckDBPyConnection, most: int) -> list[tuple[str, str, str | None]]:
    """Fill the table `chosen` with the series to show: agents with people first, and then the best studied."""
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE chosen AS
        SELECT {_SERIES}, row_number() OVER (
            ORDER BY people DESC, total DESC, benchmark, agent, simulator IS NOT NULL, episodes DESC, simulator
        ) AS place
        FROM (
            SELECT *, sum(episodes) OVER same AS total,
                coalesce(sum(episodes) FILTER (simulator IS NULL) OVER same, 0) AS people
            FROM marts.success WINDOW same AS (PARTITION BY benchmark, agent)
        ) ORDER BY place LIMIT {int(most)}
    """)
    return db.execute(f"SELECT {_SERIES} FROM chosen ORDER BY place").fetchall()


def read_tables(db: duckdb.DuckDBPyConnection, most_rows: int) -> dict[str, list[Row]]:
    """Of the chosen series."""
    return {name: records(db, f"{query} LIMIT {most_rows}") for name, query in _QUERIES.items()}
