"""Adding packs to a workspace."""

import json
import shutil
import tempfile
from pathlib import Path

from simgap.environment.pack import FILES, Pack, check_name
from simgap.errors import InputError
from simgap.files.text import read_json
from simgap.store.connection import open_store
from simgap.upstream.catalogue import PACKS, pins
from simgap.upstream.checkout import domains_in, write_pack
from simgap.upstream.known import download_checkout
from simgap.workspace import Workspace


def add_packs(
    workspace: Workspace, source: str, name: str | None = None, domain: str | None = None, split: str = "test"
) -> list[Pack]:
    """From a pack folder, a checkout, or a known name to download. Nothing is added unless all are sound."""
    folder = Path(source)
    if (folder / "pack.json").is_file():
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
    with tempfile.TemporaryDirectory(prefix=".", dir=workspace.benchmarks) as scratch:
        draft = Path(scratch, "new")
        draft.mkdir()
        for file in FILES:
            if (source / file).exists():
                shutil.copyfile(source / file, draft / file)
        manifest = read_json(source / "pack.json") | {"name": name}
        (draft / "pack.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        if target.exists():
            target.rename(Path(scratch, "old"))
        draft.rename(target)
    return Pack.open(target)


def _refuse_clash(workspace: Workspace, pack: Pack, name: str) -> bool:
    """A pack that episodes were graded on is never replaced. True when this very pack is there already."""
    check_name(name)
    contents = pack.check()
    if (held := workspace.packs().get(name)) is None:
        return False
    try:
        if held.check() == contents:
            return True
    except InputError:
        # A damaged pack grades nothing, and adding it again is how to mend it.
        return False
    with open_store(workspace) as db:
        if db.execute("SELECT 1 FROM episodes WHERE benchmark = ?", [name]).fetchone():
            raise InputError(f"stored episodes rest on another pack named {name}. Give this one its own --name.")
    return False
