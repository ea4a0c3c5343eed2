"""Adding a pack to a workspace."""

import filecmp
import json
import shutil
import tempfile
from pathlib import Path

from simgap.benchmark.pack import FILES, Pack, check_name
from simgap.errors import InputError
from simgap.formats.text import read_json
from tasks.store.connection import open_store
from tasks.workspace import Workspace


def add_pack(workspace: Workspace, source: Path, name: str | None = None, domain: str | None = None) -> Pack:
    """Copy a pack folder in. A pack that episodes were graded on is never replaced by another."""
    if not (source / "pack.json").is_file():
        raise InputError(f"{source} is not a pack folder: it has no pack.json. docs/inputs.md describes one.")
    pack = Pack.open(source)
    pack.check()
    if domain and domain != pack.manifest.domain:
        raise InputError(f"{source} holds the {pack.manifest.domain} domain, not {domain}. Leave out --domain.")
    name = name or pack.name
    check_name(name)
    target = workspace.benchmarks / name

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
            if _same_files(draft, target):
                return Pack.open(target)
            if _has_episodes(workspace, name):
                raise InputError(f"stored episodes rest on another pack named {name}. Give this one its own --name.")
            target.rename(Path(scratch, "old"))
        draft.rename(target)
    return Pack.open(target)


def _same_files(first: Path, second: Path) -> bool:
    present = [file for file in FILES if (first / file).exists() or (second / file).exists()]
    return filecmp.cmpfiles(first, second, present, shallow=False)[0] == present


def _has_episodes(workspace: Workspace, name: str) -> bool:
    with open_store(workspace) as db:
        return db.execute("SELECT 1 FROM episodes WHERE benchmark = ?", [name]).fetchone() is not None
