import re

import typer

from flows.cli import app
from schemas.dictionary import dictionary
from simgap.scoring.attribution.source import RULES
from simgap.study import settings
from simgap.study.load import load_study
from tests.manual import PAGES, headings_in
from tests.support import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def prose(path):
    return re.sub(r"```.*?```|`[^`]*`", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def commands(command=None, name="simgap"):
    command = command or typer.main.get_command(app)
    yield f"command {name}"
    yield from (f"command {name} {flag}" for one in command.params for flag in (*one.opts, *one.secondary_opts))
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def test_the_data_dictionary_is_current():
    assert page("dictionary.md") == dictionary(), "run `make docs`"


def test_every_setting_is_documented():
    sections = [
        kind for kind in vars(settings).values() if isinstance(kind, type) and issubclass(kind, settings.Section)
    ]
    names = {name for section in sections for name in section.model_fields}
    assert [name for name in names if not re.search(rf"`\[?{name}\]?`", page("study.md"))] == []


def test_every_source_rule_is_documented():
    assert [rule.__name__ for rule in RULES if f"`{rule.__name__}`" not in page("failures.md")] == []


def test_the_example_study_is_valid():
    assert len(load_study(ROOT / "data" / "study.toml").simulators) == 4


def test_links_between_pages_lead_somewhere():
    links = [(path, link) for path in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", prose(path))]
    assert len(links) > 10
    assert [link for path, link in links if not (path.parent / link).exists()] == []


def test_links_to_a_section_find_its_heading():
    def anchors(path):
        return {anchor for anchor, _, _ in headings_in(path.read_text(encoding="utf-8"))}

    links = [(path, *link) for path in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", prose(path))]
    assert len(links) > 10
    assert [link for link in links if link[2] not in anchors(link[0].parent / link[1] if link[1] else link[0])] == []


def test_every_command_and_flag_that_a_page_shows_exists():
    known, unknown, seen = set(commands()), [], 0
    for path in PAGES:
        text = path.read_text(encoding="utf-8").replace("\\\n", " ")
        for line in re.findall(r"(?m)(?:^|`|\$ |&& |run: )simgap ((?:-w \S+ )?[a-z][^`\n#&|]*)", text):
            words = re.sub(r"^-w \S+ |\"[^\"]*\"|'[^']*'", "", line).split()
            name = " ".join(words[: 2 if f"command simgap {words[0]} add" in known and words[1:] else 1])
            if f"command simgap {name}" in known or "--" in line:
                seen += 1
                flags = ["", *(word for word in words if word.startswith("--") and word != "--help")]
                unknown += [(path.name, line) for flag in flags if f"command simgap {name} {flag}".strip() not in known]
    assert seen > 100 and unknown == []
