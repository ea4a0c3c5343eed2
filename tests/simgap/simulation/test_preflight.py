"""`simgap check`, and the same check before a run's first spending on a model."""

import re

import pytest

from simgap.models.catalogue import load_litellm
from simgap.scoring.judge.runner import try_judge
from simgap.simulation.preflight import check_new_models
from simgap.simulation.simulate import simulate_batch
from tests.provider import Http, passes_check
from tests.support import PRICES, ROOT, stored, write_study


def test_each_model_is_proved_in_its_role_and_its_price_and_cost_are_shown(simgap, workspace, provider):
    write_study(workspace, provider, agent=PRICES, more=f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"')
    ran = simgap("check")
    assert ran.status == 0
    assert ran.out.splitlines()[:2] == [
        "OK: agent bot (openai/bot) called list_all_product_types and answered again after its result.",
        "  A million tokens cost $10 in and $100 out. This check cost $0.0400.",
    ]
    assert 'OK: simulator sim (openai/sim) answered "Hello.".\n  Its price is unknown' in ran.out
    assert "OK: judge (openai/judge) gave a verdict." in ran.out
    assert "`simgap run --dry-run`" in ran.out.splitlines()[-1]
    assert [request["messages"][-1]["role"] for request in provider.checks] == ["user", "tool", "user", "user"]
    assert (provider.requests, stored(workspace)) == ([], [])
    assert "Spend on checking models: $0.0400 + unknown" in simgap("status").out


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        (Http(401), "its key was refused"),
        (Http(400, "Your credit balance is too low."), "Top it up"),
        (Http(400, "This model's maximum context length is 16 tokens."), "too small for the opening prompt"),
        (Http(500), "Check api_base"),
        ({"content": "I wi", "finish_reason": "length"}, "Raise max_tokens"),
        ('<tool_call>{"name": "list_all_product_types", "arguments": {}}</tool_call>', "tool parser"),
    ],
)
def test_a_failing_model_is_named_with_its_fix_and_the_others_are_still_checked(
    simgap, workspace, provider, answer, fix
):
    write_study(workspace, provider)
    provider.check = lambda request: answer if "tools" in request else passes_check(request)
    ran = simgap("check")
    assert ran.status == 1
    assert re.search(f"FAILS: agent bot .*{fix}", ran.out) and "OK: simulator sim" in ran.out
    assert "cannot be used: agent bot (openai/bot)." in ran.err


def test_an_agent_that_makes_no_tool_call_passes_with_a_warning(simgap, workspace, provider):
    write_study(workspace, provider)
    provider.check = lambda _: "No."
    ran = simgap("check")
    assert (ran.status, "tools are untested" in ran.out) == (0, True)


def test_a_study_with_no_model_is_bad_input(simgap):
    ran = simgap("check")
    assert (ran.status, "names no model to check" in ran.err) == (2, True)


def test_a_run_checks_a_model_once_and_again_when_its_settings_change(workspace, provider):
    def checked(batch="main"):
        return [check.name for check in check_new_models(workspace, try_judge, batch, None)]

    write_study(workspace, provider)
    provider.check = lambda request: Http(401) if "tools" in request else "Hello."
    assert checked() == ["bot", "sim"]
    provider.check = passes_check
    assert (checked(), checked()) == (["bot"], [])
    write_study(workspace, provider, simulator="seed = 1")
    assert checked() == ["sim"]

    # Stored episodes are proof too, also after .simgap/ is deleted.
    simulate_batch(workspace, "main")
    for mark in (workspace.scratch / "checked").iterdir():
        mark.unlink()
    assert checked("tonight") == []


def test_the_template_the_example_and_the_docs_name_no_deprecated_model():
    texts = [ROOT / "simgap/study/template.toml", ROOT / "data/study.toml", ROOT / "README.md", *ROOT.glob("docs/*.md")]
    named = {name for path in texts for name in re.findall(r'model = "(?:\w+/)?([^"]+)"', path.read_text())}
    table = load_litellm().model_cost
    assert {"gpt-5.4", "claude-sonnet-4-6"} <= named & table.keys()
    assert [name for name in named if table.get(name, {}).get("deprecation_date")] == []
