"""Fetch a known pack's files, or a known run, with a progress bar."""

import shutil
from pathlib import Path

import httpx

from simgap.formats.recorded import Names
from simgap.progress import progress
from simgap.upstream.catalogue import PACKS, RUNS, TAU1, USI
from simgap.upstream.download import fetch, fetch_tau_usi, pinned_paths
from simgap.workspace import Workspace


def download_checkout(name: str, folder: Path) -> None:
    """The part of upstream's tree that the pack of this name is made from."""
    wanted = [(repo, path) for repo, starts in PACKS[name].parts.items() for path in pinned_paths(repo, starts)]
    with httpx.Client() as client, progress(f"Downloading {name}, files", len(wanted)) as advance:
        for repository, path in wanted:
            fetch(client, repository, path, folder / path, lambda _: None)
            advance(1)


def benchmarks_of(name: str) -> list[str]:
    return ["tau1-retail", "tau1-airline"] if name == USI else [RUNS[name].benchmark]


def download_run(workspace: Workspace, name: str) -> tuple[Path, Names]:
    """The file, and the labels that it does not carry itself."""
    target = workspace.downloads / f"{name}.json"
    if name == USI:
        cached = fetch_tau_usi()
        workspace.downloads.mkdir(exist_ok=True)
        return Path(shutil.copyfile(cached, target)), Names()
    with httpx.Client() as client, progress(f"Downloading {name}, bytes") as advance:
        fetch(client, TAU1, f"historical_trajectories/{name}.json", target, advance)
    return target, Names(*RUNS[name])
