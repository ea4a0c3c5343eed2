import gzip
import json
from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks.attribution import labels, real_failures
from simgap.demo.shop import shop
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import Action, Task
from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes
from simgap.scoring.attribution.flags import Evidence
from simgap.scoring.replayed import Replayed
from tests.simgap.environment.domains.test_telecom import ROAMING, by_customer
from tests.support import episode, said, shared, truth

FOUND = ("find_user_id_by_email", {}, "customer_1000")
ASKED = ("Hello", FOUND, "Do you confirm?", "Yes")


@pytest.fixture
def why(pack):
    return lambda *turns, **fields: Replayed(Grader(pack), episode(*turns, **fields)).explanation


def owner_of(task_id):
    return shop().errands[task_id].task.user_id


def other_reason(call):
    name, arguments = call
    return name, arguments | {"reason": ({"no longer needed", "ordered by mistake"} - {arguments["reason"]}).pop()}


def test_an_argument_error_names_the_call_the_argument_and_both_values(why):
    (right,) = truth(0)
    wrong = other_reason(right)
    expected, actual = (json.dumps(call[1]["reason"]) for call in (right, wrong))
    found = why(0, *ASKED, wrong, "Done")
    assert found.evidence == [Evidence("argument_error", "cancel_pending_order", 5, "reason", expected, actual)]
    assert found.differences == [(("orders", right[1]["order_id"]), ("cancel_reason", expected, actual))]
    assert found.finding.source == "undetermined"


def test_flags_co_occur(why):
    found = why(8, *ASKED, *truth(0), "Done")
    assert {error.error_type for error in found.evidence} == {"missing_action", "extra_action", "output_error"}


def test_a_refused_write_is_a_missing_action_with_its_refusal(why):
    ((name, arguments),) = truth(0)
    (error,) = why(0, *ASKED, (name, arguments | {"reason": "bored"}), "Sorry").evidence
    assert (error.error_type, error.position, error.note) == (
        "missing_action",
        5,
        "tried, and refused: Error: invalid reason",
    )


def test_calls_on_the_same_record_are_paired_before_others_of_the_tool(why):
    (right,), (unrelated,) = truth(0), truth(1)
    found = why(0, *ASKED, unrelated, other_reason(right), "Done")
    assert [(e.error_type, e.position) for e in found.evidence] == [("argument_error", 7), ("extra_action", 5)]


def test_a_write_that_was_put_right_later_is_no_error(why):
    (name, address), _ = truth(12)
    found = why(12, *ASKED, (name, address | {"city": "Elsewhere"}), (name, address), "Done")
    assert [error.error_type for error in found.evidence] == ["missing_action"]


@pytest.mark.parametrize(
    ("turns", "source", "rule"),
    [
        (("Cancel it", "Do you confirm?", "Yes, go ahead. ###STOP###"), "user", "confirmed_and_stopped"),
        (("Cancel it", "Do you confirm?", "No, do not go ahead. ###STOP###"), "undetermined", "none"),
        (("Cancel it", "Confirm that I may transfer you?", "Yes ###STOP###"), "undetermined", "none"),
        (
            ("I am x@example.com", ("find_user_id_by_email", {"email": "x@example.com"}, "Error: user not found")),
            "user",
            "invented_identifier",
        ),
        (
            ("Hello", ("find_user_id_by_email", {"email": "x@example.com"}, "Error: user not found")),
            "undetermined",
            "none",
        ),
        (("Cancel it", FOUND, other_reason(truth(0)[0]), "Done"), "agent", "unconfirmed_write"),
        (("Cancel it", "Confirm?", "Yes", other_reason(truth(0)[0])), "agent", "unauthenticated_write"),
    ],
)
def test_a_source_is_given_only_where_the_transcript_proves_it(why, turns, source, rule):
    assert why(0, *turns).finding[:2] == (source, rule)


def test_an_id_that_the_agent_never_saw_is_its_fault_and_one_that_the_user_made_up_is_theirs(why):
    ((name, address),) = truth(5)
    wrong, found = (name, address | {"zip": "54321"}), (*FOUND[:2], owner_of(5))
    assert why(5, "Hello", found, "Do you confirm?", "Yes", wrong, "Done").finding[:2] == ("agent", "unseen_identifier")
    assert why(5, "Zip 54321", found, "Do you confirm?", "Yes", wrong, "Done").finding[:2] == (
        "user",
        "invented_identifier",
    )
    assert why(5, "Zip 54321", wrong, "Done").finding.source == "both"


def test_running_out_of_steps_is_the_agents_fault_only_when_it_went_in_circles(why):
    refused, ending = (
        ("get_order_details", {"order_id": "x"}, "Error: order not found"),
        {"status": "unfinished", "reason": "step_limit"},
    )
    assert why(0, "Hi", refused, **ending).finding.source == "undetermined"
    assert why(0, "Hi", refused, refused, refused, **ending).finding[:2] == ("agent", "repeated_call")


def test_at_the_step_limit_with_all_done_the_user_is_to_blame_only_for_never_ending(why):
    ending = {"status": "unfinished", "reason": "step_limit"}
    assert why(0, *ASKED, *truth(0), "Done", **ending).finding[:2] == ("other", "step_limit")
    assert why(0, *ASKED, *truth(0), *["Bye", "Bye"] * 12, **ending).finding[:2] == ("user", "step_limit")


def test_the_rules_attribute_the_real_failures_as_the_docs_say_and_point_to_a_turn():
    shared()
    findings = {key: Replayed(*failure).explanation.finding for key, failure in real_failures().items()}
    sources = Counter(finding.source for finding in findings.values())
    assert sources == {"undetermined": 263, "agent": 303, "user": 91, "other": 173, "both": 1}
    assert Counter(findings[key].source == label for key, label in labels().items()) == {True: 82, False: 22}
    assert [key for key, one in findings.items() if one.source != "undetermined" and not one.positions] == []


def test_a_step_that_the_customer_was_asked_for_and_skipped_is_theirs_and_one_never_asked_for_is_the_agents():
    grader = Grader(Pack.open(shared("benchmarks", "tau2-telecom")))

    def why(request):
        messages = [*said("No data.", request), *by_customer("toggle_airplane_mode"), *said("Done. ###STOP###")]
        found = Replayed(grader, episode(ROAMING, messages=messages, reason="user_stop")).explanation
        return [(e.error_type, e.tool, e.side) for e in found.evidence], found.finding[:2]

    skipped = [("missing_action", "toggle_roaming", "user")]
    assert why("Turn off airplane mode, and turn on data roaming.") == (skipped, ("user", "skipped_step"))
    assert why("Turn off airplane mode.") == (skipped, ("agent", "missed_fix"))


def test_a_ground_truth_that_is_refused_is_nobodys_fault(pack):
    ((name, arguments),) = truth(0)
    broken = Task("0", "Cancel it.", (Action(name, arguments | {"reason": "typo"}),))
    found = Replayed(Grader(pack), replace(episode(0, *ASKED, (name, arguments), "Done"), task=broken)).explanation
    assert found.finding[:2] == ("other", "broken_ground_truth")


@pytest.mark.parametrize("change", [lambda p: p[::-1], lambda p: [x | {"amount": float(x["amount"])} for x in p]])
def test_list_order_and_number_type_are_the_graders_artifacts(change):
    pack = Pack.open(shared("benchmarks", "tau1-airline"))
    booking = pack.tasks["0"].actions[0].arguments
    made = episode(
        0, *ASKED, ("book_reservation", booking | {"payment_methods": change(booking["payment_methods"])}), "Done"
    )
    assert not Grader(pack).grade(made).success
    assert Replayed(Grader(pack), made).explanation.finding[:2] == ("other", "grader_artifact")


@pytest.mark.parametrize("name", ["tau1-retail", "tau1-airline"])
def test_the_flags_find_the_fault_that_each_conformance_case_was_made_with(name):
    grader, path = Grader(Pack.open(shared("benchmarks", name))), shared("conformance", f"{name}.json.gz")
    cases = zip(
        json.loads(gzip.decompress(path.read_bytes())),
        read_episodes(SourceFile(path, ""), format_of(path)),
        strict=True,
    )
    for record, (place, found) in cases:
        expected = record["info"]["expected"]
        flags = {error.error_type for error in Replayed(grader, found.episode).explanation.evidence}
        assert ("output_error" in flags) != expected["outputs_match"], place
        if expected["state_match"]:
            assert flags <= {"output_error"}, place
        elif expected["fault"] != "reorder":
            # An extra write can get the right one refused, and then stands in for it with other arguments.
            wanted = {
                "drop": {"missing_action"},
                "extra": {"extra_action", "argument_error"},
                "argument": {"argument_error", "missing_action", "extra_action"},
            }
            assert flags & wanted.get(expected["fault"], flags - {"output_error"}), place
