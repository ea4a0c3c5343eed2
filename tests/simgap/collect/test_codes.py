"""Listing and checking people's codes, and erasing by them."""

import re

from simgap.warehouse.withdraw import forget
from tests.collecting import PID, Browser
from tests.support import stored


def test_codes_are_listed_checked_and_erased_by(serve, simgap, workspace):
    link = serve()
    assert "Nobody has taken part" in simgap("codes").out
    done, begun = Browser(link).begin().finish(), Browser(link, PROLIFIC_PID=PID).begin().say()
    code, quoted = done["code"], begun["participant_code"]
    listed = simgap("codes").out
    assert re.search(rf"Synthetic(?s:.*){done['participant_code']} +{code} +completed +2 of 2", listed, re.IGNORECASE)
    assert re.search(rf"{quoted} +– +under way +0 of 2", listed)
    assert simgap("codes", code.lower(), done["participant_code"].replace("-", " ").replace("0", "O")).status == 0
    checked = simgap("codes", code, quoted, PID, "ABCD1234")
    assert (checked.status, checked.err.count("has not completed"), checked.err.count("nobody's")) == (1, 2, 1)

    erased = simgap("forget", code.lower())
    assert (erased.status, "Erased 2 episodes" in erased.out, stored(workspace)) == (0, True, [])
    assert "simgap forget" in simgap("codes", done["participant_code"]).err
    assert quoted in simgap("codes").out
    assert forget(workspace, quoted).had_row
    assert "Nobody has taken part" in simgap("codes").out


def test_a_code_that_everyone_gets_erases_nobody_and_being_cut_short_counts_as_complete(serve, simgap):
    person = Browser(serve('completion_code = "C0DE"\nbudget = 0.01')).begin()
    done = person.say()
    refused = simgap("forget", done["code"])
    assert refused.status == 2 and "participant code" in refused.err and "Nothing was erased" in refused.err
    assert "names nobody" in simgap("codes", "c0de").err
    checked = simgap("codes", done["participant_code"])
    assert checked.status == 0 and re.search("C0DE +completed, cut short +0 of 2", checked.out)
