"""`demo` and `init`."""

import shlex
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import WorkspaceOption, finish_interrupted, folder_of, local
from flows.cli.pipeline import load_flow, print_outcome
from flows.cli.terminal import say
from simgap.demo import BENCHMARK
from simgap.errors import InputError
from simgap.study.workspace import Workspace

Folder = Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where to make the workspace.")]


def demo(context: typer.Context, folder: Folder = None, workspace: WorkspaceOption = None) -> None:
    """Try simgap offline, on a synthetic study. DIR defaults to simgap-demo."""
    from simgap.environment.packs import packs_in
    from simgap.models.catalogue import load_litellm

    place = Workspace(local(folder or folder_of(context, workspace) or Path("simgap-demo")))
    finish_interrupted(place)
    packs = set(packs_in(place))
    if packs != {BENCHMARK} and (packs or place.study_file.exists() or place.store_file.exists()):
        raise InputError(
            f"{place.root} holds another study, and synthetic data must stay out of it. Give a new folder."
        )
    study = place.study.to_run()
    if any(not m.is_scripted for m in (*study.agents.values(), *study.simulators.values(), study.judge) if m):
        raise InputError(
            f"{place.study_file} names a real model, and the demo is free. Use `simgap run`, or a new folder."
        )
    with load_flow("demo", load_litellm) as flow:
        print_outcome(place, lambda: flow(place))
    _suggest(place)


def init(context: typer.Context, folder: Folder = None, workspace: WorkspaceOption = None) -> None:
    """Start a study: a folder with a commented study.toml. DIR defaults to the current folder."""
    place = Workspace(local(folder or folder_of(context, workspace) or Path()))
    finish_interrupted(place)
    if place.study_file.exists():
        say(f"{place.study_file} is already there, and was left as it is. `simgap status` shows that study.")
        return
    place.benchmarks.mkdir(parents=True, exist_ok=True)
    place.study_file.write_bytes(files("simgap.study").joinpath("template.toml").read_bytes())
    say(f"Made {place.study_file}. Next, in that folder:")
    say("  simgap download gpt-4o-airline    # real results, with no model key")
    say("  simgap benchmark add tau1-retail  # then `simgap ingest FILE`, or edit study.toml and `simgap check`")
    say("  simgap benchmark new my-pack      # a domain of your own, to edit")


def _suggest(place: Workspace) -> None:
    program = "simgap" if shutil.which("simgap") else shlex.quote(sys.argv[0])
    say("\nSee it with charts and every episode:", "bold")
    print(f"  {program} -w {shlex.quote(str(place.root))} view")
