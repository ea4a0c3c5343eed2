"""A study that people can join."""

import json

from tests.support import PRICES, write_study

PID = "5f1a2b3c4d5e6f7a8b9c0d1e"
DIALECT = 'questions.dialect = { text = "Dialect?", options = ["A", "B"] }'


def write_collect(workspace, provider, settings="", agent=PRICES):
    write_study(
        workspace, provider, agent=agent, more=f'[collect]\nconsent = "Do you **agree**?"\ntasks_each = 2\n{settings}'
    )
    plan = {"benchmark": "demo-retail", "agent": "bot", "tasks": ["0", "2"], "levels": {"0": 1.0, "2": 0.0}}
    workspace.plan_file.write_text(json.dumps(plan))
