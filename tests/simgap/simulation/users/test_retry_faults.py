import random

import pytest

from simgap.errors import InputError
from simgap.simulation.simulate import simulate_batch
from tests.provider import perfect
from tests.support import build_and_show, query, stored, write_study

SWAPPED = "Thank you for contacting us. How can I help you? ###STOP###"


def guarded(provider):
    return (
        f'[simulators.guarded]\nmodel = "openai/sim"\napi_base = "{provider.url}"\nretry_faults = 2\nbaseline = "sim"'
    )


def test_the_agent_never_sees_a_faulty_turn_and_the_report_says_what_faults_cost(workspace, provider):
    rng = random.Random(0)

    def swaps_now_and_then(request):
        is_first_draw = "thrown away" not in request["messages"][0]["content"]
        return SWAPPED if is_first_draw and len(request["messages"]) == 2 and rng.random() < 0.5 else perfect(request)

    provider.user = swaps_now_and_then
    provider.agent = lambda request: "Pardon?" if SWAPPED in str(request["messages"]) else perfect(request)
    write_study(workspace, provider, "trials = 1\nconcurrency = 1\nconversation.max_steps = 8", more=guarded(provider))
    simulate_batch(workspace, "main")
    shown = " ".join(build_and_show(workspace).split())
    rates = query(workspace, "SELECT simulator, success_rate FROM marts.success ORDER BY 1")
    assert rates[0] == {"simulator": "guarded", "success_rate": 1} and rates[1]["success_rate"] < 0.8
    assert not any(SWAPPED in str(one.messages) for one in stored(workspace) if one.simulator == "guarded")
    assert "So its own faults cost the agent" in shown and "sim breaks its part" in shown


def test_after_its_last_draw_the_turn_stands(workspace, provider):
    provider.user = lambda request: perfect(request) if len(request["messages"]) > 2 else "How can I help you? ticket 0"
    write_study(workspace, provider, simulator="retry_faults = 2")
    simulate_batch(workspace, "main")
    (episode,) = stored(workspace)
    assert episode.messages[1].content.startswith("How can I") and episode.players["user"].usage.calls == 3 + 1
    assert episode.players["user"].faults == ["speaks_as_agent"] * 2
    assert "thrown away" not in str(provider.to_user()[-1])


def test_an_old_name_cannot_take_it_up_even_in_a_new_batch_with_a_new_agent(workspace, provider):
    write_study(workspace, provider)
    simulate_batch(workspace, "main")
    write_study(workspace, provider, simulator="retry_faults = 1")
    workspace.study_file.write_text(workspace.study_file.read_text().replace("agents.bot", "agents.new"))
    with pytest.raises(InputError, match=r'without retry_faults.*name of its own, and baseline = "sim"'):
        simulate_batch(workspace, "later")
