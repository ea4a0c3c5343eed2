"""Adding packs to a workspace."""

import json
import shutil
import tempfile
from pathlib import Path

from simgap.catalogue import PACKS
from simgap.environment.pack import FILES, Pack, check_name
from simgap.errors import InputError
from simgap.figures import listed
from simgap.files.atomic import replacing
from simgap.files.text import read_json
from simgap.store.connection import open_store
from simgap.upstream.checkout import domains_in, write_pack
from simgap.upstream.download import download_checkout, pins
from simgap.workspace import Workspace

_PARTS = {
    "database": "tables",
    "tasks": "tasks",
    "tool definitions": "tool_definitions",
    "agent prompt": "agent_prompt",
    "user prompt": "user_prompt",
}


def add_packs(
    workspace: Workspace, source: str, name: str | None = None, domain: str | None = None, split: str | None = None
) -> list[Pack]:
    """From a pack folder, a checkout, or a known name to download. Nothing is added unless all are sound."""
    folder = Path(source)
    if (folder / "pack.json").is_file():
        # A tau1 pack holds the test list, unless its name says otherwise.
        if split and (split, Pack.open(folder).manifest.rules) != ("test", "tau1"):
            raise InputError(f"{source} is a pack, with one list of tasks. --split is for a checkout or a known name.")
        return [add_pack(workspace, folder, name, domain)]
    with tempfile.TemporaryDirectory() as scratch:
        origin = {"checkout": folder.resolve().name}
        if not folder.is_dir():
            if source not in PACKS:
                raise InputError(f"{source} is neither a folder nor a known benchmark ({', '.join(PACKS)})")
            *_, repository = PACKS[source].parts
            folder, origin = Path(scratch, source), {"repository": repository, "commit": pins()[repository]["commit"]}
            download_checkout(source, folder)
        domains = domains_in(folder, domain)
        if name and len(domains) > 1:
            raise InputError(f"--name is for one pack. Choose it with --domain {' or '.join(d.name for d in domains)}.")
        drafts = [Path(scratch, f"pack-{number}") for number in range(len(domains))]
        for one, draft in zip(domains, drafts, strict=True):
            write_pack(folder, one, split, origin, draft)
            _refuse_clash(workspace, pack := Pack.open(draft), name or pack.name)
        return [add_pack(workspace, draft, name) for draft in drafts]


def add_pack(workspace: Workspace, source: Path, name: str | None = None, domain: str | None = None) -> Pack:
    pack = Pack.open(source)
    if domain and domain != pack.manifest.domain:
        raise InputError(f"{source} holds the {pack.manifest.domain} domain, not {domain}. Leave out --domain.")
    name = name or pack.name
    target = workspace.benchmarks / name
    if _refuse_clash(workspace, pack, name):
        return Pack.open(target)

    workspace.benchmarks.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        draft.mkdir()
        for file in FILES:
            if (source / file).exists():
                shutil.copyfile(source / file, draft / file)
        manifest = read_json(source / "pack.json") | {"name": name}
        (draft / "pack.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        if target.exists():
            target.rename(draft.with_name(".old"))
    return Pack.open(target)


def has_own_wording(pack: Pack) -> bool:
    """The agent gets simgap's tool descriptions or prompt wrapper, and not the benchmark's."""
    needed = ("tools.json", "agent_prompt.md") if pack.manifest.rules == "tau2" else ("tools.json",)
    return not all((pack.folder / file).exists() for file in needed)


def _refuse_clash(workspace: Workspace, pack: Pack, name: str) -> bool:
    """A pack that episodes were graded on is never replaced. True when this very pack is there already."""
    check_name(name)
    contents = pack.check()
    if (stored := workspace.packs().get(name)) is None:
        return False
    try:
        if stored.check() == contents:
            return True
    except InputError:
        # A damaged pack can grade nothing, and is repaired by adding it again.
        return False
    with open_store(workspace) as db:
        if db.execute("SELECT 1 FROM episodes WHERE benchmark = ?", [name]).fetchone():
            differences = [what for what, part in _PARTS.items() if getattr(stored, part) != getattr(pack, part)]
            raise InputError(
                f"stored episodes rest on another pack named {name}, which stays as it is. This one differs in its "
                f"{listed(differences or ['pack.json'])}, so their scores must not be mixed. Give it its own --name, "
                f'such as {name}-v2, and set benchmark = "{name}-v2" in study.toml to run on it.'
            )
    return False
