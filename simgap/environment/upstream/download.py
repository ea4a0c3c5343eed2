"""Downloads. They happen only when a command is given a known name, and all that is kept is verified."""

import hashlib
import json
import os
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import httpx

from simgap._util.plain_text import safe
from simgap._util.progress import console, progress
from simgap.environment.domain import find_domain
from simgap.environment.upstream.catalogue import (
    PACKS,
    RUNS,
    TAU1,
    TAU2,
    USI,
    USI_FILE,
    USI_REPOSITORY,
    USI_SCORER,
    USI_SCORER_FILE,
)
from simgap.environment.upstream.tau2_agent import PROMPT_SOURCE, agent_files, tool_sources
from simgap.episode.origins import Names
from simgap.errors import SimgapError
from simgap.study.workspace import Workspace

MIRROR = "SIMGAP_MIRROR"
GITHUB = "https://raw.githubusercontent.com"
MAX_BYTES = 256 << 20
TIMEOUT = httpx.Timeout(60, connect=15)


@cache
def pins() -> dict[str, Any]:
    return tomllib.loads(files("simgap.environment.upstream").joinpath("pins.toml").read_text(encoding="utf-8"))


def download_checkout(name: str, folder: Path) -> None:
    """The part of upstream's tree that the pack of this name is made from."""
    domain, parts = PACKS[name]
    wanted = [
        (repo, path) for repo, starts in parts.items() for path in pins()[repo]["files"] if path.startswith(starts)
    ]
    with httpx.Client() as client, progress(f"Downloading {name}, files", len(wanted)) as advance:
        for repository, path in wanted:
            _fetch(client, repository, path, folder / path, pins()[repository]["files"][path])
            advance(1)
        if TAU2 in parts:
            _fetch_agent_source(client, domain, folder)


def download_run(workspace: Workspace, name: str) -> tuple[Path, Names]:
    """The file, and the labels that it does not carry itself."""
    target, path = workspace.downloads / f"{name}.json", f"historical_trajectories/{name}.json"
    if name == USI:
        cached = _fetch_tau_usi()
        workspace.downloads.mkdir(exist_ok=True)
        return Path(shutil.copyfile(cached, target)), Names()
    checksum = pins()[TAU1]["files"][path]
    if not (target.is_file() and _matches(target.read_bytes(), checksum)):
        with httpx.Client() as client, progress(f"Downloading {name}, bytes") as advance:
            _fetch(client, TAU1, path, target, checksum, advance)
    return target, Names(*RUNS[name])


def download_usi_patterns(workspace: Workspace) -> Path:
    target, checksum = workspace.downloads / "usi-patterns.py", pins()[USI_SCORER]["files"][USI_SCORER_FILE]
    if not (target.is_file() and _matches(target.read_bytes(), checksum)):
        with httpx.Client() as client:
            _fetch(client, USI_SCORER, USI_SCORER_FILE, target, checksum)
    return target


def _fetch_agent_source(client: httpx.Client, domain: str, folder: Path) -> None:
    """We know no checksum of these files, so what is read from them is verified, or else they are dropped."""
    ours = find_domain(domain, "tau2")
    paths = [*tool_sources(domain, bool(ours and ours.needs_user_db)).values(), PROMPT_SOURCE]
    try:
        for path in paths:
            _fetch(client, TAU2, path, folder / path, checksum=None)
            # Only some tools name a type that is defined there.
            with suppress(SimgapError):
                if (types := path.replace("tools.py", "data_model.py")) != path:
                    _fetch(client, TAU2, types, folder / types, checksum=None)
        if not _matches(json.dumps(agent_files(folder, domain)).encode(), pins()[TAU2]["agent_files"][domain]):
            raise SimgapError(f"what was read from {' and '.join(paths)} does not match its checksum.")
    except SimgapError as error:
        shutil.rmtree(folder / "src", ignore_errors=True)
        console.print(safe(f"Upstream's tool definitions and prompt wrapper are left out: {error}"))


def _fetch(
    client: httpx.Client,
    repository: str,
    path: str,
    target: Path,
    checksum: str | None,
    received: Callable[[int], None] = lambda _: None,
) -> None:
    """From the pinned commit. Nothing is written if the content does not match the checksum."""
    url = httpx.URL(f"{os.getenv(MIRROR, GITHUB).rstrip('/')}/{repository}/{pins()[repository]['commit']}/{path}")
    content = bytearray()
    try:
        with client.stream("GET", url, timeout=TIMEOUT, follow_redirects=True) as response:
            if not response.is_success:
                raise SimgapError(f"{url.host} answered {response.status_code} for {path}. {_by_hand(repository)}")
            for block in response.iter_bytes():
                content += block
                received(len(block))
                if len(content) > MAX_BYTES:
                    raise SimgapError(f"{path} from {url.host} is over {MAX_BYTES >> 20} MiB. {_by_hand(repository)}")
    except httpx.HTTPError as error:
        cause = f"{url.host} cannot be reached ({type(error).__name__}). Are you offline?"
        raise SimgapError(f"{cause} {_by_hand(repository)}") from None
    if checksum and not _matches(bytes(content), checksum):
        raise SimgapError(
            f"{path} from {url.host} does not match its checksum, and was not kept. {_by_hand(repository)}"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def _fetch_tau_usi() -> Path:
    """Into Hugging Face's own cache, with the user's own token and under the data set's terms."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(USI_REPOSITORY, USI_FILE, repo_type="dataset", endpoint=os.getenv("HF_ENDPOINT")))
    except (errors.GatedRepoError, errors.RepositoryNotFoundError):
        raise SimgapError(
            f"Hugging Face refused {USI_REPOSITORY}. Accept its terms at "
            f"https://huggingface.co/datasets/{USI_REPOSITORY}, "
            "then set HF_TOKEN to your token."
        ) from None
    except Exception as error:
        # Its errors come from whichever HTTP library it uses, and their text can quote the request.
        raise SimgapError(
            f"{USI_REPOSITORY} could not be downloaded ({type(error).__name__}). Are you offline? "
            f"Or get {USI_FILE} yourself, and `simgap ingest` it."
        ) from None


def _matches(content: bytes, checksum: str) -> bool:
    if len(checksum) == 64:
        return hashlib.sha256(content).hexdigest() == checksum
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == checksum


def _by_hand(repository: str) -> str:
    return f"You can also clone https://github.com/{repository} and give simgap its folder or file."
