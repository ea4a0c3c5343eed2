"""The commands in the manual's pages, and a reader who types them in order."""

import asyncio
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx

from tests.collecting import NO_TLS
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# By page, each line that no test runs, and why.
NOT_RUN = {
    "README.md": {"make test": "it is this suite"},
    "docs/compare.md": {"pip install -r requirements.txt": "it needs the network, and the reader's own file"},
    "docs/limits.md": {
        "transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1 --port 8000": "it downloads a model",
        "SIMGAP_LOCAL_MODEL_URL=http://127.0.0.1:8000/v1 .venv/bin/pytest tests/flows/cli/test_local_model.py": (
            "it needs that model"
        ),
    },
}
# How the lines start that have a test of their own in tests/flows: test_demo, test_schedule and test_work_pool.
RUN_ELSEWHERE = ("make demo", "simgap schedule", "prefect ")

# A block in any other language is taken for shell.
_NOT_SHELL = ("", "text", "console", "python", "py", "toml", "ini", "yaml", "json", "csv", "sql")
# In those, what starts a command: a prompt, a step of a CI job, a systemd unit's program, or our own name.
_STARTS_A_COMMAND = re.compile(r"\$ |\s*(- )?run: |ExecStart=(\S*/)?|(?=simgap )")


class Typed(NamedTuple):
    line: str
    # What the page says that it prints.
    shown: list[str]


class Saved(NamedTuple):
    """A block of Python or TOML whose first line is `# NAME`, or `# NAME, at the end`."""

    name: str
    text: str
    at_the_end: bool


def blocks_in(text):
    found = re.findall(r"(?ms)^ *```(\w*)[^\n]*\n(.*?)^ *```", text)
    return [(language, textwrap.dedent(block)) for language, block in found]


def steps_in(text):
    steps = []
    for language, block in blocks_in(text):
        if language in ("python", "toml") and (named := re.match(r"# ([\w/]+\.\w+)(, at the end)?\n", block)):
            steps.append(Saved(named[1], block, bool(named[2])))
            continue
        for line in filter(str.strip, block.replace("\\\n", " ").splitlines()):
            if language in _NOT_SHELL:
                if not (start := _STARTS_A_COMMAND.match(line)):
                    if language == "console":
                        steps[-1].shown.append(line)
                    continue
                line = line[start.end() :]
            line = re.sub(r"(^|\s+)# .*", "", line)
            steps += [Typed(part.strip(), []) for part in line.split(" && ") if part.strip()]
    return steps


def headings_in(text):
    """Each heading's anchor, depth and place in the text."""
    found = re.finditer(r"(?ms)^ *```.*?^ *```|^(#+) ([^\n]+)", text)
    return [
        (re.sub(r"[^\w -]", "", one[2].lower()).replace(" ", "-"), len(one[1]), one.start()) for one in found if one[1]
    ]


def text_of(page):
    """A whole page, or for `PAGE#ANCHOR` that section with its subsections."""
    path, _, anchor = page.partition("#")
    text = (ROOT / path).read_text(encoding="utf-8")
    if not anchor:
        return text
    headings = headings_in(text)
    ((depth, start),) = ((depth, at) for name, depth, at in headings if name == anchor)
    return text[start : next((at for _, other, at in headings if at > start and other <= depth), None)]


def lines_of(page):
    return [step.line for step in steps_in(text_of(page)) if isinstance(step, Typed)]


def schedule_line():
    """The one `simgap schedule` of the manual. It takes a minute to fire, so tests/flows/test_schedule.py runs it."""
    (line,) = {line for line in lines_of("docs/operations.md") if line.startswith("simgap schedule")}
    return line


def lines_to_type(page):
    not_run = NOT_RUN.get(page.partition("#")[0], ())
    return [line for line in lines_of(page) if line not in not_run and not line.startswith(RUN_ELSEWHERE)]


class Reader:
    """Does what a page or section says, in order. Every command must exit with 0, and print what the page shows."""

    def __init__(self, page, simgap, monkeypatch):
        self.page, self._simgap, self._monkeypatch = page, simgap, monkeypatch
        # By the start of a line: what to do just before it, because the page's prose asks for it or takes it as given.
        self.before = {}
        # The reader's own values for the page's ids and variables.
        self.values = {}
        # Called with the address of `view` or `collect`, while it serves.
        self.visit = lambda address: httpx.get(address, trust_env=False, verify=NO_TLS).raise_for_status()
        # By the start of a line: the exit status that the page says it has, where that is not 0.
        self.statuses = {}
        self.printed, self.typed = {}, []

    def follow(self):
        self._monkeypatch.setattr("uvicorn.Server.main_loop", lambda server: self._serve_one_visit(server))
        self._monkeypatch.setattr("flows.cli.view.secrets", SimpleNamespace(token_urlsafe=lambda _: "printed"))
        self._monkeypatch.setattr("webbrowser.open", lambda address: None)
        to_type = lines_to_type(self.page)
        for step in steps_in(text_of(self.page)):
            if isinstance(step, Saved):
                with Path(step.name).open("a" if step.at_the_end else "w", encoding="utf-8") as file:
                    file.write(step.text)
            elif step.line in to_type:
                for start in [start for start in self.before if step.line.startswith(start)]:
                    self.before.pop(start)()
                self.printed[step.line] = out = self._type(step.line)
                assert [line for line in step.shown if line not in out] == [], out
                self.typed.append(step.line)
        assert not self.before, "the page no longer has these lines"

    def out(self, start):
        """What the first line that starts so printed."""
        return next(out for line, out in self.printed.items() if line.startswith(start))

    def _type(self, line):
        for theirs, ours in self.values.items():
            line = line.replace(theirs, ours)
        program, *words = shlex.split(line)
        if program == "cd":
            self._monkeypatch.chdir(*words)
            return ""
        if program == "python":
            return subprocess.check_output(
                shlex.quote(sys.executable) + line.removeprefix(program), shell=True
            ).decode()
        assert program == "simgap", f"{self.page}: run `{line}` here, or list it in NOT_RUN with the reason"
        assert not {"|", ">", ";", "||"} & set(words), f"{self.page}: `{line}` needs a shell"
        # Its usual port may be taken.
        ran = self._simgap(*words, *["--port", 0] * (words[0] == "collect"))
        status = next((status for start, status in self.statuses.items() if line.startswith(start)), 0)
        assert ran.status == status, f"{self.page}: {line}\n{ran.err}"
        return ran.out

    async def _serve_one_visit(self, server):
        """In place of waiting for Ctrl-C."""
        port = server.servers[0].sockets[0].getsockname()[1]
        query = "?token=printed" if sys.argv[1] == "view" else ""
        await asyncio.to_thread(self.visit, f"http://127.0.0.1:{port}/" + query)
