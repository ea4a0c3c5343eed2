import pytest

from simgap.environment.verdict import Grader
from simgap.episode import exchanges
from tests.samples import function, usi
from tests.support import truth

CANCEL = function(*truth(0)[0])


OTHER = function(*truth(1)[0])


def result(text):
    return f"<|tool|>{text}<|/tool|>"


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
        (OTHER + "\n\nNo.\n\n" + CANCEL + result("{}"), True),
        (OTHER + "\n\nAnd\n" + CANCEL + result("{}\n\n{}"), False),
        (OTHER.removesuffix("</function>") + "\n\n\n" + CANCEL + result("{}"), True),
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
