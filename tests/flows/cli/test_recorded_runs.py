"""Real runs, from file to mart, against the figures published with them."""

import shutil
from collections import Counter

from msgspec.structs import replace

from simgap.environment.packs import packs_in
from simgap.environment.verdict import Grader
from tests.support import query, shared, stored

# A part of the file's name: episodes, errors, recorded passes, replayed passes.
COUNTS = {
    "gpt-4o-airline": (200, 0, 84, 84),
    "1129145530": (115, 1, 91, 91),
    "1129150023": (115, 2, 79, 79),
    "1129145156": (115, 0, 52, 52),
    "1129174540": (100, 5, 56, 56),
    "1129174548": (100, 0, 41, 41),
    "few-shot": (50, 1, 19, 19),
    "1129210244": (50, 0, 20, 20),
    "1129211524": (50, 0, 26, 26),
    "Qwen3": (18, 0, 3, 3),
    "1102193240": (115, 0, 72, 68),
    "1102204704": (1, 1, 0, 0),
    "l0-4.1": (115, 1, 106, 76),
    "confusion": (60, 0, 26, 26),
    "impatience": (60, 0, 24, 24),
    "incoherence": (60, 0, 27, 27),
    "skeptical": (60, 0, 24, 24),
}


def add_every_pack(workspace):
    """By a copy of each folder, which spares the checks that `benchmark add` makes."""
    shutil.copytree(shared("benchmarks"), workspace.benchmarks, dirs_exist_ok=True)


def test_every_tau_bench_file_finds_its_pack_among_all_and_gives_its_replayed_count(simgap, workspace):
    add_every_pack(workspace)
    for part in COUNTS:
        (path,) = shared("runs").glob(f"*/*{part}*.gz")
        flags = [] if "_range_" in path.name else ["--agent", part, "--simulator", "gpt-4o"]
        ran = simgap("ingest", path, "--no-build", *flags)
        assert ran.out.splitlines()[0].endswith(f"on tau1-{path.parent.name.rpartition('-')[2]}"), ran.err
    ran = simgap("build")

    for part, counts in COUNTS.items():
        (found,) = query(
            workspace,
            f"""SELECT count(*), count_if(status = 'error'), count_if(recorded_reward = 1), count(*) FILTER (success)
            FROM core.episodes WHERE contains(source_file, '{part}')""",
        )
        assert tuple(found.values()) == counts, part
    (rates,) = query(
        workspace,
        """FROM marts.success SEMI JOIN (FROM core.episodes WHERE contains(source_file, '1129174540'))
        USING (benchmark, agent, simulator)""",
    )
    assert (rates["success_rate"], rates["upstream_success_rate"]) == (56 / 95, 0.56)
    passes = query(workspace, "FROM marts.pass_hat_k WHERE agent = 'gpt-4o-airline' ORDER BY k")
    assert [round(row["pass_hat_k"], 3) for row in passes] == [0.420, 0.273, 0.220, 0.200]
    contradicted = ran.out.partition("have a recorded reward that replay contradicts")[2].partition("Warning")[0]
    assert "gpt-4o with gpt-4o on tau1-retail: 4 of 116 episodes" in contradicted
    assert "2 of 116 episodes embed another ground truth" in ran.out
    assert "do not fit" not in ran.out and "Do not rely" not in ran.out
    assert "have a write whose result on replay is not the recorded one" in ran.out
    assert len(query(workspace, "FROM core.episodes WHERE simulator = 'Qwen3-32B' AND status = 'unfinished'")) == 3
    users = "FROM core.messages WHERE role = 'user'"
    assert not query(workspace, f"{users} AND (contains(content, '<think>') OR starts_with(content, 'API output'))")
    assert "people's transcripts" not in ran.out
    assert not query(workspace, "FROM marts.success WHERE is_synthetic")


def test_a_run_of_another_domain_is_refused(simgap):
    for name in ("tau1-retail", "tau1-airline"):
        simgap("benchmark", "add", shared("benchmarks", name))
    ran = simgap("ingest", *shared("runs").glob("*/*1129174548*"), "--benchmark", "tau1-retail")
    assert ran.status == 2
    assert "They fit tau1-airline" in ran.err


def test_tau2_files_give_their_database_matches_and_one_that_does_not_fit_its_tasks_draws_a_warning(simgap, workspace):
    simgap("benchmark", "add", shared("benchmarks", "tau2-retail"))
    refused = simgap("ingest", shared("runs", "tau2", "airline_run1.json.gz"))
    assert refused.status == 2
    assert "--trust-reward" in refused.err
    ran = simgap("ingest", shared("runs", "tau2"), "--trust-reward")
    assert ran.status == 0
    found = query(
        workspace,
        """SELECT left(source_file, 4), benchmark, agent, count(*), count_if(recorded_reward = 1),
        count(*) FILTER (state_match), count(*) FILTER (success), bool_or(reward_trusted)
        FROM core.episodes GROUP BY ALL ORDER BY 1""",
    )
    assert [tuple(row.values()) for row in found] == [
        ("airl", "tau2-airline", "whissle", 50, 28, 0, 28, True),
        ("e2e_", "tau2-retail", "gpt-4.1-mini", 1, 1, 1, 1, False),
        ("gpt-", "tau2-retail", "gpt-4.1", 40, 34, 34, 34, False),
        # One of its four database matches lacks a required output.
        ("tool", "tau2-retail", "gpt-4.1-mini-2025-04-14", 114, 96, 4, 3, False),
    ]
    assert len(query(workspace, "FROM core.episodes WHERE state_match AND NOT outputs_match")) == 1
    (warning,) = (line for line in ran.out.splitlines() if "do not fit their task" in line)
    assert "gpt-4.1-mini-2025-04-14" in warning
    assert ran.out.count("Do not rely") == 1


def test_tau2_airline_and_telecom_runs_give_their_published_counts_on_their_own_tasks_and_on_the_packs(
    simgap, workspace
):
    add_every_pack(workspace)
    ran = simgap("ingest", *(shared("runs", folder) for folder in ("tau2", "tau2-airline", "tau2-telecom")))
    assert ran.status == 0, ran.err
    retail = "SELECT count(*), count_if(state_match) FROM core.episodes WHERE benchmark = 'tau2-retail'"
    found = query(workspace, f"{retail} GROUP BY source_file ORDER BY source_file")
    assert [tuple(row.values()) for row in found] == [(1, 1), (40, 34), (114, 4)]
    counted = "SELECT count(*), count_if(recorded_reward = 1), count_if(success), count_if(results_differ)"
    others = "FROM core.episodes WHERE benchmark <> 'tau2-retail' GROUP BY source_file ORDER BY source_file"
    first, *found = query(workspace, f"{counted} {others}")
    assert tuple(first.values())[:3] == (50, 28, 28)
    assert [tuple(row.values()) for row in found] == [
        (20, 13, 13, 0), (16, 11, 11, 0), (16, 5, 5, 0), (8, 5, 5, 0), (20, 11, 11, 0)
    ]  # fmt: skip
    graders, passes = {name: Grader(pack) for name, pack in packs_in(workspace).items()}, Counter()
    for episode in stored(workspace):
        if episode.benchmark != "tau2-retail" and episode.agent != "whissle":
            passes[episode.source_file] += graders[episode.benchmark].grade(replace(episode, task=None)).success
    assert [count for _, count in sorted(passes.items())] == [17, 11, 5, 5, 13]
    out = "".join(simgap("benchmark", "check", name).out for name in ("tau2-airline", "tau2-telecom"))
    assert (
        "does nothing passes 23 tasks:" in out
        and "only transfers also passes 20 tasks:" in out
        and "reply holds, in 1 task: 3" in out
    )


def test_check_lists_the_known_weak_tasks(simgap):
    simgap("benchmark", "add", shared("benchmarks", "tau1-retail"))
    out = simgap("benchmark", "check", "tau1-retail").out
    assert "does nothing passes 7 tasks: 10, 12, 25, 50, 57, 65, 106" in out
    assert "fails on replay in 4 tasks: 12, 13, 64, 106" in out
