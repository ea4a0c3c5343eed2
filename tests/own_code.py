"""A study on the pack that `simgap benchmark new` writes, with Python on both sides."""

import re
import textwrap

from simgap.ingest.packs import add_pack, write_new_pack
from simgap.simulation.simulate import simulate_batch
from tests.support import ROOT, stored


def blocks(page):
    """Each fenced block of a page: its language and its text."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def file_in(page, name):
    return next(text for _, text in blocks(page) if text.startswith(f"# {name}"))


def write_bikes(workspace, code=""):
    """Returns the folder to add. `code` goes at the end of its domain.py."""
    write_new_pack(folder := workspace.root / "bikes")
    with (folder / "domain.py").open("a") as file:
        file.write(textwrap.dedent(code))
    return folder


class OwnStudy:
    def __init__(self, workspace, domain=""):
        self.workspace, self.pack = workspace, add_pack(workspace, write_bikes(workspace, domain), allow_code=True)

    def write(self, agent=None, customer=None, top='tasks = ["extend"]\ntrials = 1', agents=None, simulators=None):
        """Each side is the tutorial's, unless its code or its settings are given."""
        for name, code in (("agent.py", agent), ("customer.py", customer)):
            (self.workspace.root / name).write_text(textwrap.dedent(code or file_in("own-code.md", name)))
        agents = agents or 'callable = "agent.py:Agent"'
        simulators = simulators or 'callable = "customer.py:Customer"\npersona = { style = "chatty" }'
        retries = "[retries]\nattempts = 3\nfirst_wait = 0.01"
        self.workspace.study_file.write_text(
            f'benchmark = "bikes"\n{top}\n{retries}\n[agents.bot]\n{agents}\n[simulators.sim]\n{simulators}'
        )

    def run(self, *given, batch="main", **named):
        self.write(*given, **named)
        self.tally = simulate_batch(self.workspace, batch).tally
        return [episode for episode in stored(self.workspace) if episode.batch == batch]
