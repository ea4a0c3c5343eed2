"""Downloads. They happen only when a command is given a known name, and every pinned file is verified."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import httpx

from simgap.errors import SimgapError
from simgap.upstream.catalogue import USI_FILE, USI_REPOSITORY, pins

MIRROR = "SIMGAP_MIRROR"
GITHUB = "https://raw.githubusercontent.com"
MAX_BYTES = 256 << 20
TIMEOUT = httpx.Timeout(60, connect=15)


def pinned_paths(repository: str, starts: tuple[str, ...]) -> list[str]:
    return [path for path in pins()[repository]["files"] if path.startswith(starts)]


def fetch(client: httpx.Client, repository: str, path: str, target: Path, received: Callable[[int], None]) -> None:
    """Nothing is written unless the content is the pinned one."""
    pin, digest = pins()[repository], pins()[repository]["files"][path]
    if target.is_file() and _matches(target.read_bytes(), digest):
        return
    url = httpx.URL(f"{os.getenv(MIRROR, GITHUB).rstrip('/')}/{repository}/{pin['commit']}/{path}")
    content = bytearray()
    try:
        with client.stream("GET", url, timeout=TIMEOUT, follow_redirects=True) as response:
            if not response.is_success:
                raise SimgapError(f"{url.host} answered {response.status_code} for {path}. {_by_hand(repository)}")
            for block in response.iter_bytes():
                content += block
                received(len(block))
                if len(content) > MAX_BYTES:
                    break
    except httpx.HTTPError as error:
        cause = f"{url.host} cannot be reached ({type(error).__name__}). Are you offline?"
        raise SimgapError(f"{cause} {_by_hand(repository)}") from None
    if not _matches(bytes(content), digest):
        raise SimgapError(
            f"{path} from {url.host} does not match its checksum, and was not kept. {_by_hand(repository)}"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def fetch_tau_usi() -> Path:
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


def _matches(content: bytes, digest: str) -> bool:
    if len(digest) == 64:
        return hashlib.sha256(content).hexdigest() == digest
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == digest


def _by_hand(repository: str) -> str:
    return f"You can also clone https://github.com/{repository} and give simgap its folder or file."
