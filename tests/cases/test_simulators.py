"""The rows of cases/README.md about simulators."""

from simgap.ingest.packs import add_pack
from tests.support import build_and_show, ingest, query, shared

ROWS = {
    "agent-loops": [(False, "agent", "repeated_call", [])],
    "swapped-roles": [(False, "user", "speaks_as_agent", ["speaks_as_agent"])] * 2,
    "leaks": [(True, None, None, ["leaks_instruction"]), (True, None, None, ["leaks_reasoning"])],
    "restart": [(False, "user", "repeats_itself", ["repeats_itself"])],
    "early-transfer": [(False, "user", "leaves_early", ["leaves_early"])],
}


def test_each_file_has_its_verdict_source_and_faults(workspace):
    for pack in ("tiny-tau2", "tiny-air"):
        add_pack(workspace, shared("cases", "packs", pack))
    for name in ROWS:
        ingest(workspace, shared("cases", "simulators", f"{name}.json"), agent=name)
    shown = " ".join(build_and_show(workspace).split())
    found = query(
        workspace,
        """SELECT agent, success, error_source, split_part(source_rule, ', ', 1) AS rule,
            (SELECT coalesce(list(fault ORDER BY fault), []) FROM core.simulator_faults f
            WHERE f.episode_id = e.episode_id) AS faults
        FROM core.episodes e ORDER BY faults""",
    )
    assert {name: [tuple(row.values())[1:] for row in found if row["agent"] == name] for name in ROWS} == ROWS
    assert "breaks its part in 2 of 2 episodes: it speaks as if it were the agent (2)." in shown
    assert "2 of them passed all the same" in shown
