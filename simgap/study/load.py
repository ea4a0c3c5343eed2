"""Read `study.toml`, and say exactly where it is wrong. A message never repeats a value: it may be a key."""

import difflib
import re
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from simgap._util.files.text import parse_toml, read_text
from simgap._util.python_sources import code_digest, named_files_digest
from simgap.errors import InputError, bad_file
from simgap.study.persona_tables import read_personas
from simgap.study.settings import AgentSettings, Section, SimulatorSettings, Study

TUNED = "tuned/[!.]*/simulator.toml"


def load_study(path: Path) -> Study:
    """With the simulators that `simgap tune` wrote beside it, unless it has its own of the same name."""
    study, folder = _read(path), path.parent
    tuned = {name: one for file in sorted(folder.glob(TUNED)) for name, one in _read(file).simulators.items()}
    given = study.simulators | {name: one for name, one in tuned.items() if name not in study.simulators}
    simulators = {name: _with_personas(_with_prompt(one, folder), folder) for name, one in given.items()}
    for name, one in simulators.items():
        if blends := [member for member in one.mix if member in simulators and simulators[member].mix]:
            raise bad_file(path, f"simulators.{name}.mix", f"{blends[0]} is a mix itself. Name its members instead.")
        if name not in tuned and (unknown := sorted(one.mix.keys() - simulators.keys())):
            raise bad_file(path, f"simulators.{name}.mix", f"there is no simulator {unknown[0]}")
    agents = {name: _with_agents_prompt(one, folder) for name, one in study.agents.items()}
    for settings in (*agents.values(), *simulators.values(), study.judge):
        if settings and settings.callable:
            settings._code = code_digest(settings.callable, folder)
            settings._files = named_files_digest(settings.callable, folder)
    for name, outcome in study.outcomes.items():
        if outcome.question and not study.judge:
            raise bad_setting(
                path, ["outcomes", name, "question"], 'needs a table [judge] with model = "provider/name"'
            )
        if (other := study.outcomes.get(outcome.checked_against or "")) and other.source:
            raise bad_setting(path, ["outcomes", name, "checked_against"], "should be an outcome from the logs")
        if outcome.callable:
            outcome._code = f"{code_digest(outcome.callable, folder)} {named_files_digest(outcome.callable, folder)}"
    if unknown := sorted(set(study.tuned) - simulators.keys()):
        raise bad_setting(path, ["tuned"], f"there is no tuned/{unknown[0]}/simulator.toml. Take it off the list.")
    study._not_kept = frozenset(tuned.keys() - study.simulators.keys() - set(study.tuned))
    return study.model_copy(update={"agents": agents, "simulators": simulators})


def bad_setting(path: Path, keys: list[str], cause: str) -> InputError:
    """For a mistake that shows only when the setting is used."""
    return bad_file(path, _place(read_text(path), keys), cause)


def _read(path: Path) -> Study:
    """A workspace that only ingests needs no study, so a missing file is an empty one."""
    if not path.exists():
        return Study()
    text = read_text(path)
    try:
        return Study.model_validate(parse_toml(path, text))
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        problem = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        keys = [key for key in problem["loc"] if isinstance(key, str)]
        raise bad_file(path, _place(text, keys), _cause(problem, keys)) from None


def _with_personas(settings: SimulatorSettings, folder: Path) -> SimulatorSettings:
    is_a_file = isinstance(name := settings.personas, str)
    return settings.model_copy(update={"personas": read_personas(folder / str(name))}) if is_a_file else settings


def _with_prompt(settings: SimulatorSettings, folder: Path) -> SimulatorSettings:
    if settings.prompt_file is None:
        return settings
    prompt = read_text(folder / settings.prompt_file)
    if "{instruction}" not in prompt:
        raise bad_file(folder / settings.prompt_file, None, "must contain {instruction}")
    return settings.model_copy(update={"prompt": prompt, "prompt_file": None})


def _with_agents_prompt(settings: AgentSettings, folder: Path) -> AgentSettings:
    if settings.prompt_file is None:
        return settings
    if not (prompt := read_text(folder / settings.prompt_file)).strip():
        raise bad_file(folder / settings.prompt_file, None, "is empty, and is to be an agent's prompt")
    return settings.model_copy(update={"prompt": prompt, "prompt_file": None})


def _cause(problem: ErrorDetails, keys: list[str]) -> str:
    if problem["type"] == "missing":
        return "is required"
    if problem["type"] != "extra_forbidden":
        return problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    key = keys[-1]
    if key == "api_key":
        return "a study never holds a key. Put it in an environment variable, and name that in api_key_env."
    if len(keys) == 3 and isinstance(problem["input"], dict) and key[0].isdigit():
        return f'a name with a dot needs quotes: [{keys[0]}."{keys[1]}.{key}"]'
    if len(keys) > 1 and key in Study.model_fields:
        return "belongs at the top of the file, above every [table]"
    close = difflib.get_close_matches(key.lower(), _section_at(keys).model_fields, 1)
    return "is not a setting here." + (f" Did you mean {close[0]}?" if close else "")


def _section_at(keys: list[str]) -> type[Section]:
    section: type[Section] = Study
    for key in keys[:-1]:
        # Any other key is a name that the user chose.
        if field := section.model_fields.get(key):
            kinds = (field.annotation, *get_args(field.annotation))
            section = next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), section)
    return section


def _place(text: str, keys: list[str]) -> str:
    """tomllib keeps no positions, so find the line that spells out most of the key."""
    name, table, best, best_line = ".".join(keys), "", "", 0
    for number, line in enumerate(text.splitlines(), 1):
        bare = re.sub(r"""["'\s]""", "", line.partition("#")[0])
        if bare.startswith("["):
            here = table = bare.strip("[]")
        else:
            here = f"{table}.{bare.partition('=')[0]}".lstrip(".")
        if len(here) > len(best) and f"{name}.".replace(" ", "").startswith(f"{here}."):
            best, best_line = here, number
    return f"line {best_line}, {name}" if best_line else name
