"""A study that people can join."""

import json
import ssl
from contextlib import contextmanager

import httpx

from simgap.collect.app import create_app
from simgap.collect.service import CollectService
from simgap.collect.setup import prepare
from simgap.store.connection import open_store
from tests.support import PRICES, served, task_of, write_study

PID = "5f1a2b3c4d5e6f7a8b9c0d1e"
DIALECT = 'questions.dialect = { text = "Dialect?", options = ["A", "B"] }'


def write_collect(workspace, provider, settings="", agent=PRICES):
    write_study(
        workspace, provider, agent=agent, more=f'[collect]\nconsent = "Do you **agree**?"\ntasks_each = 2\n{settings}'
    )
    plan = {"benchmark": "demo-retail", "agent": "bot", "tasks": ["0", "2"], "levels": {"0": 1.0, "2": 0.0}}
    workspace.plan_file.write_text(json.dumps(plan))


def write_plan(workspace, benchmark, task_id):
    plan = {"benchmark": benchmark, "agent": "bot", "tasks": [task_id], "levels": {task_id: 1.0}}
    workspace.plan_file.write_text(json.dumps(plan))


@contextmanager
def serving(workspace, port=0):
    """The study app in this process. Yields its link."""
    with open_store(workspace, create=True) as db:
        setup = prepare(workspace, db)
        with served(create_app(CollectService(setup, db)), port) as address:
            yield f"{address}?token={setup.secrets.link_token}"


# Loading the system's certificates for each client takes longer than its test.
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Browser:
    def __init__(self, link, **parameters):
        self.http = httpx.Client(
            base_url=link.partition("?")[0], follow_redirects=True, trust_env=False, timeout=60, verify=NO_TLS
        )
        self.entry = self.http.get(httpx.URL(link).copy_merge_params(parameters))

    def screen(self):
        return self.http.get("api/screen?wait=true").json()

    def post(self, action, **body):
        return self.http.post(f"api/{action}", json=body)

    def begin(self, **answers):
        self.post("consent")
        self.post("questions", answers=answers)
        return self

    def say(self, text=None):
        now = self.screen()
        text = text or f"Please do ticket {task_of(now['instruction']).id}."
        assert self.post("say", place=now["place"], turn=now["turn"], text=text).is_success
        return self.screen()

    def finish(self):
        while (now := self.screen())["screen"] == "task":
            self.say()
            for action in ("end", "next"):
                self.post(action, place=now["place"])
        return now
