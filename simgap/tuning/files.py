"""A tuned simulator as plain files: a table for study.toml, with its prompt and personas."""

import csv
from pathlib import Path

import tomli_w

from simgap._util.files.atomic import replacing
from simgap._util.jsontext import Record
from simgap.store.tunings import Tuning
from simgap.study.workspace import Workspace

_HEADER = """\
# Written by `simgap tune`. To run it with the others, list its name under `tuned` in study.toml.
# The test was scored on these settings. Give an edited copy another name.

"""


def write_simulator(workspace: Workspace, tuning: Tuning) -> Path:
    """Files that are there already stay as they are."""
    if (folder := workspace.tuned / tuning.name).exists():
        return folder
    table: Record = {"baseline": tuning.baseline} | tuning.chosen
    if tuning.method != "mix":
        table = workspace.study.simulators[tuning.baseline].model_dump(exclude_defaults=True) | table
    workspace.tuned.mkdir(exist_ok=True)
    with replacing(folder) as draft:
        draft.mkdir()
        if prompt := table.pop("prompt", None):
            (draft / "prompt.md").write_text(prompt, encoding="utf-8", newline="")
            table["prompt_file"] = f"{workspace.tuned.name}/{tuning.name}/prompt.md"
        if tuning.method == "personas":
            with (draft / "personas.csv").open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(table["personas"][0]))
                writer.writeheader()
                writer.writerows(table["personas"])
            table["personas"] = f"{workspace.tuned.name}/{tuning.name}/personas.csv"
        text = _HEADER + tomli_w.dumps({"simulators": {tuning.name: table}})
        (draft / "simulator.toml").write_text(text, encoding="utf-8")
    return folder
