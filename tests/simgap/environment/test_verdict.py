import pytest
from msgspec.structs import replace

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import Task
from simgap.scoring.attribution.flags import traced
from simgap.scoring.replay import replay_task
from tests.support import episode, shared, truth


def test_doing_nothing_passes_the_tasks_that_it_passes_upstream():
    def passed(name):
        grader = Grader(Pack.open(shared("benchmarks", name)))
        return [int(task) for task in grader.pack.tasks if grader.grade(episode(task, "Hello.", "No.")).success]

    assert passed("tau1-retail") == [10, 12, 25, 50, 57, 65, 106]
    assert len(passed("tau1-airline")) == 19


def test_ground_truths_fail_on_replay_where_they_do_upstream():
    pack = Pack.open(shared("benchmarks", "tau1-retail"))
    broken = [
        t.id for t in pack.tasks.values() if any(write.refusal for write in traced(pack, replay_task(pack, t)).writes)
    ]
    assert broken == ["12", "13", "64", "106"]


def test_the_recorded_reward_and_recorded_results_are_not_trusted(pack):
    (call,) = truth(0)
    assert Grader(pack).grade(episode(0, "Hi", (*call, "Error: so the file says"), "Done", reward=0)).success
    assert not Grader(pack).grade(episode(0, "Hi", "Done", reward=1)).success


def test_a_call_without_a_result_did_not_run(pack):
    whole = episode(0, "Hi", *truth(0))
    assert Grader(pack).grade(whole).success
    assert not Grader(pack).grade(replace(whole, messages=whole.messages[:-1])).success


def test_an_embedded_task_wins_over_the_packs_and_does_not_leak_into_it(pack):
    grader, idle = Grader(pack), episode(0, "Hi", "Bye")
    embedding = replace(idle, task=Task("0", "Do nothing.", ()))
    assert [grader.grade(one).success for one in (idle, embedding, idle)] == [False, True, False]
    assert grader.differs_from_pack(embedding)


@pytest.mark.parametrize(("reply", "matches"), [("We have 5 VERSIONS", True), ("15, versions", True), ("five", False)])
def test_outputs_are_substrings_without_case_or_commas(pack, reply, matches):
    assert Grader(pack).grade(episode(8, "Hi", *truth(8), reply)).outputs_match == matches


def test_text_beside_a_call_was_never_said(pack):
    made = episode(8, "Hi", *truth(8), "Done")
    beside = [replace(m, content="5 versions") if m.calls else m for m in made.messages]
    assert not Grader(pack).grade(replace(made, messages=tuple(beside))).outputs_match


def test_under_tau2_text_beside_a_call_was_said(tau2):
    made = episode(8, "Hi", *truth(8), "Done")
    beside = [replace(m, content="5 versions") if m.calls else m for m in made.messages]
    assert Grader(tau2).grade(replace(made, messages=tuple(beside))).success


@pytest.mark.parametrize(
    ("acts", "parts", "success"),
    [
        (True, {}, None),
        (False, {}, None),
        (True, {"NL_ASSERTION": True}, True),
        (True, {"NL_ASSERTION": False}, False),
        (False, {"NL_ASSERTION": True}, False),
    ],
)
def test_an_assertion_needs_a_verdict_for_passes_and_failures_alike(tau2, acts, parts, success):
    assert Grader(tau2).grade(episode(1, "Hi", *truth(1)[:acts], recorded_parts=parts)).success is success


def test_an_unfinished_episode_fails_and_an_error_is_not_scored(pack):
    verdict = Grader(pack).grade(episode(0, "Hi", *truth(0), status="unfinished"))
    assert verdict.state_match
    assert not verdict.success
    assert Grader(pack).grade(episode(0, "Hi", *truth(0), status="error")) is None
