"""Opt-in: a real model plays the user. docs/limits.md says how to serve one."""

import os

import pytest

from tests.support import query, stored, write_study


@pytest.mark.skipif("SIMGAP_LOCAL_MODEL_URL" not in os.environ, reason="set SIMGAP_LOCAL_MODEL_URL to a served model")
def test_a_real_model_plays_the_user(simgap, workspace, provider):
    provider.agent = lambda request: "Which order is it?" if len(request["messages"]) == 2 else "Anything else?"
    model = os.getenv("SIMGAP_LOCAL_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
    url = os.environ["SIMGAP_LOCAL_MODEL_URL"]
    real = f'[simulators.real]\nmodel = "openai/{model}"\napi_base = "{url}"\nmax_tokens = 40\nallow_cut_off = true'
    write_study(workspace, provider, more=f"{real}\n[conversation]\nmax_steps = 2")
    assert simgap("run", "--simulator", "real").status == 0
    turns = [message.content for message in stored(workspace)[0].messages if message.role == "user"]
    assert len(turns) >= 2
    assert all(turns)
    assert query(workspace, "FROM marts.cost WHERE role = 'user'")[0]["output_tokens"] > 0
