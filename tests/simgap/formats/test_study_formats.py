"""tau-usi, the chat app and τ²."""

import gzip
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simgap.attribution.explain import explain
from simgap.environment.pack import Pack
from simgap.episode import exchanges
from simgap.errors import InputError
from simgap.files.json_records import Unreadable
from simgap.formats.recorded import Names, Recorded
from simgap.formats.tau2_tasks import Tau2Task
from simgap.grading.audit import audited
from simgap.grading.verdict import Grader
from simgap.store.rows import to_row
from tests.samples import OPENER, chat_app, function, one_of_each, tau2_run, usi
from tests.support import damaged, shared, truth

CANCEL = function(*truth(0)[0])
OTHER = function(*truth(1)[0])


def result(text):
    return f"<|tool|>{text}<|/tool|>"


def test_tau_usi_keeps_the_dialogue_and_nothing_of_the_interface(read):
    turn = f"<|think|>hm<|/think|>One moment.{CANCEL}</commentary>{result('{}')}Done."
    (found,) = read({"retail_0_ann2": usi("hi, I'd like some help with an order", turn, "thanks", "Bye")})
    episode = found.episode
    assert found.names == Names("tau1-retail", "gpt-5.2", human=True)
    assert (episode.task_id, episode.cohort, episode.status) == ("0", "2", "finished")
    assert [(m.role, m.content, m.suggested) for m in episode.messages] == [
        ("assistant", "Hello!", False),
        ("user", "hi, I'd like some help with an order", True),
        ("assistant", "One moment.", False),
        ("tool", "{}", False),
        ("assistant", "Done.", False),
        ("user", "thanks", False),
        ("assistant", "Bye", False),
    ]
    assert episode.messages[2].reasoning == "hm"
    assert episode.survey["task_success"]["answer"] == "Yes - Task completed"


@pytest.mark.parametrize(
    ("turn", "cancels"),
    [
        (CANCEL + result("{}"), True),
        (CANCEL + result("Error: timeout"), False),
        (CANCEL + CANCEL + result("{}\n\nError: non-pending order cannot be cancelled"), True),
        (CANCEL + CANCEL + result("{}"), True),
        (function("think", {"thought": "a\n\nb"}) + CANCEL + result("\n\n{}"), True),
        (OTHER + CANCEL + result("Error: no\n\n{}"), True),
        (OTHER + "\n\n\n\n" + CANCEL + result("{}"), True),
        (CANCEL + result("{}") + "And" + OTHER, True),
        ("<|think|>hm" + CANCEL.replace("</parameter>", "").replace("</function>", "") + "<|tool|>{}", True),
        (CANCEL, True),
    ],
)
def test_tau_usi_replays_the_calls_that_ran_and_no_others(read, pack, turn, cancels):
    (found,) = read({"retail_0": usi("Cancel", turn)})
    assert Grader(pack).grade(found.episode).success == cancels


def test_tau_usi_values_take_the_type_of_their_parameter(read):
    made = [
        ("modify_user_address", {"zip": "02134", "address2": "", "address1": "[1] Main\nSt"}),
        ("return_delivered_order_items", {"item_ids": ["1", "2"]}),
    ]
    bags = ("update_reservation_baggages", {"reservation_id": "123456", "total_baggages": 2})
    found = read(
        {
            f"{domain}_1": usi("Hi", "".join(function(*call) for call in calls))
            for domain, calls in (("retail", made), ("airline", [bags]))
        }
    )
    assert [(c.name, c.parsed_arguments()) for one in found for _, c, _ in exchanges(one.episode.messages)] == [
        *made,
        bags,
    ]


def test_tau_usi_tells_people_from_simulators_and_drops_what_is_not_to_be_kept(read):
    left = usi("Hi", "Hello", survey=None)
    left["conversation"] = left["conversation"][:4]
    dropped, gone = read({"retail_1": usi("Hi", "Hello", keep=False), "retail_2": left})
    assert (dropped, gone.episode.status) == (None, "abandoned")
    (run,) = read({"mean": 0.5, "airline_3_2": usi(OPENER, "Hello", human=False)}, "eval_results_gpt-4.1.json")
    assert run.names == Names("tau1-airline", "gpt-5.2", "gpt-4.1")
    assert (run.episode.trial, run.episode.status, run.episode.cohort) == (2, "finished", None)


def test_tau_usi_bears_odd_fields_an_unclosed_thought_and_a_renamed_simulator_file(read):
    (found,) = read({"retail_1": usi("Hi", "<|think|>hm. It is 5.", survey=[], agent_id={})})
    assert found.episode.messages[-1].content == "hm. It is 5."
    cut_off = usi("Hi", "Hello", human=False)
    cut_off["conversation"].pop()
    assert [one.names.human for one in read({"retail_1": usi("Hi", "Hello", human=False), "retail_2": cut_off})] == [
        False
    ] * 2


def test_the_chat_apps_actions_are_what_the_agent_did(read, pack):
    (found,) = read(chat_app(0, "10:00"), "streamlit-gpt-4o-0.0_range_0-1_user-human-human_1.json")
    assert found.names == Names(human=True)
    assert [m.content or (m.calls[0].name if m.calls else m.role) for m in found.episode.messages[1:]] == [
        "Help", "Sure?", "yes", "cancel_pending_order", "tool", "Done.",
    ]  # fmt: skip
    assert Grader(pack).grade(found.episode).success
    assert not Grader(pack).grade(read(chat_app(0, "10:00", []))[0].episode).success
    assert read(chat_app(0, "10:00", None))[0].episode.status == "abandoned"
    assert read(chat_app(0, "10:01"))[0].episode.episode_id != found.episode.episode_id


def test_an_agent_is_not_blamed_for_what_a_log_without_tool_results_cannot_show(read, pack):
    ((name, arguments),) = truth(3)
    wrong = [
        {"name": name, "kwargs": arguments | {"payment_method_id": other}}
        for other in ("gift_card_7003", "credit_card_5003")
        if other != arguments["payment_method_id"]
    ]
    assert explain(Grader(pack), read(chat_app(3, "10:00", wrong))[0].episode).finding.source == "undetermined"


def test_tau2_endings_and_recorded_assertions_decide_the_verdict(read, tau2):
    found = read(tau2_run("user_stop", "agent_stop", "max_steps", "too_many_errors", "infrastructure_error"))
    assert found[0].names == Names("tau2-retail", "bot", "sim")
    assert found[0].episode.task.instruction == "Persona:\n\tCurt.\nInstructions:\n\tCancel."
    verdicts = [Grader(tau2).grade(one.episode) for one in found]
    assert [verdict and verdict.success for verdict in verdicts] == [True, True, False, False, None]


def test_a_tau2_run_reads_the_same_with_its_keys_sorted_or_as_a_folder(read, tmp_path):
    run = tau2_run("user_stop")
    whole = read(run)
    assert read(json.dumps(run, sort_keys=True, indent=1).encode(), "sorted.json") == whole
    (tmp_path / "simulations").mkdir()
    assert "needs its run's results.json" in read(run["simulations"][0], "simulations/s0.json")[0].cause
    (tmp_path / "results.json").write_text(json.dumps(run | {"simulations": None}))
    assert read(run["simulations"][0], "simulations/s0.json") == whole


def test_tau2_instructions_are_rendered_as_in_the_pack():
    pack = Pack.open(shared("benchmarks", "tau2-retail"))
    run = json.loads(gzip.decompress(shared("runs", "tau2", "toolorchestra_retail_gpt-5_1trial.json.gz").read_bytes()))
    rendered = {task.task().instruction for task in msgspec.convert(run["tasks"], list[Tau2Task])}
    # Upstream has reworded the others since this run.
    assert len(rendered & {task.instruction for task in pack.tasks.values()}) > 50


JUNK = st.sampled_from([None, True, -1, 10**30, 0.5, "", "x", [], [None], {}, {"a": []}, "<function=>", "Action:"])


@st.composite
def mutated(draw, value):
    """The JSON with one value somewhere in it replaced or dropped."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if not keys or draw(st.integers(0, 7)) == 7:
        return draw(JUNK)
    copy, key = value.copy(), draw(st.sampled_from(keys))
    copy[key] = draw(mutated(value[key]))
    if draw(st.integers(0, 7)) == 7:
        del copy[key]
    return copy


@pytest.mark.parametrize("sample", one_of_each(), ids=["tau-usi", "chat app", "tau2", "chat logs", "react"])
@given(data=st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
def test_damaged_input_is_refused_or_read_and_what_is_read_can_be_stored_and_graded(read, pack, sample, data):
    found, grader = [], Grader(pack)
    with suppress(InputError):
        found = read(data.draw(mutated(sample) | damaged(json.dumps(sample).encode())))
    assert all(isinstance(one, Recorded | Unreadable | None) for one in found)
    for episode in (one.episode for one in found if isinstance(one, Recorded)):
        to_row(episode, "ingested")
        if pack.can_grade(episode) and (verdict := grader.grade(episode)):
            assert audited(grader, episode)[0] == verdict
            assert bool(explain(grader, episode).differences) != verdict.state_match
