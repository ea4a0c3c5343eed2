"""The marts' rows that the report shows, cut down to a size that can be mailed."""

import duckdb

from simgap.figures import Row
from simgap.findings.sentences import UNDERMINING
from simgap.warehouse.connection import records

Tables = dict[str, list[Row]]

BATCHES, MOST_OVERALL = 120, 500
_OURS = "t SEMI JOIN chosen ON (t.benchmark, t.agent) = (chosen.benchmark, chosen.agent)"
_USERS = f"{_OURS} AND (t.simulator IS NULL OR t.simulator = chosen.simulator)"
_EVERYONE = f"{_USERS} WHERE attribute = 'all'"
_SERIES = "benchmark, agent, simulator"

# Groups without figures are left out: the name of a very small one may be all that it takes to know who is in it.
_PER_AGENT = {
    "success": f"FROM marts.success {_USERS} ORDER BY user_kind, simulator",
    "calibration": f"FROM marts.calibration {_USERS} WHERE ece IS NOT NULL ORDER BY attribute, group_name, simulator",
    "levels": f"FROM marts.calibration_levels {_EVERYONE} ORDER BY level",
    "difficulty": f"SELECT {_SERIES}, level, count(*) AS tasks FROM marts.difficulty {_USERS} GROUP BY ALL ORDER BY 4",
    "corrected": f"FROM marts.corrected_success {_EVERYONE}",
    "robustness": f"FROM marts.robustness {_USERS} WHERE spread_p_value IS NOT NULL",
    "pairs": f"SELECT {_SERIES}, other_simulator, brier_difference, closer FROM marts.simulator_pairs {_USERS}",
    "undermining": f"FROM marts.data_quality {_USERS} WHERE check_name IN {UNDERMINING} ORDER BY simulator, check_name",
    "disparities": f"FROM marts.disparities {_OURS} WHERE success_rate IS NOT NULL ORDER BY attribute, group_name",
    "interactions": f"FROM marts.disparity_tests {_OURS} WHERE kind = 'interaction'",
    "personas": f"FROM marts.persona_disparities {_OURS} WHERE verdict IS NOT NULL ORDER BY p_value_raw",
    "error_types": f"FROM marts.error_types {_EVERYONE} ORDER BY user_kind",
    "error_sources": f"FROM marts.error_sources {_EVERYONE} ORDER BY user_kind",
    "style": f"FROM marts.style {_EVERYONE} ORDER BY user_kind",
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
}
_OVERALL = {
    "trends": "FROM marts.capability_trends WHERE rho IS NOT NULL ORDER BY attribute <> 'all', attribute, measure",
    "rankings": "FROM marts.rankings WHERE other_kind = 'human' AND verdict IS NOT NULL",
    "sweep": "FROM marts.capability_sweep ORDER BY theta, group_name",
    "quality": "FROM marts.data_quality WHERE NOT passed ORDER BY severity DESC, affected DESC",
}


def choose_series(db: duckdb.DuckDBPyConnection, most: int) -> tuple[int, int]:
    """Agents with people come first, and then the best studied. Returns how many were chosen, and of how many."""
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
    chosen, total = db.execute("SELECT (SELECT count(*) FROM chosen), count(*) FROM marts.success").fetchall()[0]
    return chosen, total


def read_tables(db: duckdb.DuckDBPyConnection, most_rows: int) -> tuple[Tables, bool]:
    """Of the chosen series. Also whether any table was cut short."""
    tables = {name: records(db, f"{query} LIMIT {most_rows}") for name, query in _PER_AGENT.items()}
    overall = {name: records(db, f"{query} LIMIT {min(most_rows, MOST_OVERALL)}") for name, query in _OVERALL.items()}
    return tables | overall, any(len(rows) == most_rows for rows in tables.values())


def by_agent(db: duckdb.DuckDBPyConnection, tables: Tables) -> dict[tuple[str, str], Tables]:
    order = db.execute("SELECT benchmark, agent FROM chosen GROUP BY ALL ORDER BY min(place)").fetchall()
    agents: dict[tuple[str, str], Tables] = {key: {name: [] for name in _PER_AGENT} for key in order}
    for name in _PER_AGENT:
        for row in tables[name]:
            agents[row["benchmark"], row["agent"]][name].append(row)
    return agents
