"""Adding packs to a workspace."""

import json
import re
import shutil
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from simgap._util.figures import listed
from simgap._util.files.atomic import replacing
from simgap._util.files.text import read_json, read_text
from simgap.environment.pack import Pack, check_name, permission_file
from simgap.environment.pack_checks import examine_pack
from simgap.environment.packs import packs_in
from simgap.environment.upstream.catalogue import PACKS
from simgap.environment.upstream.checkout import WORKFLOW, domains_in, write_pack, write_variant
from simgap.environment.upstream.download import download_checkout, pins
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.store.episodes import has_episode
from simgap.study.workspace import Workspace

_PARTS = {
    "database": "tables",
    "tasks": "tasks",
    "tool definitions": "tool_definitions",
    "agent prompt": "agent_prompt",
    "user prompt": "user_prompt",
}


_OWN_FILES = {
    "database": "db.json",
    "customer's database": "user_db.json",
    "tasks": "tasks.json",
    "policy": "policy.md",
}


def add_packs(
    workspace: Workspace,
    source: str,
    name: str | None = None,
    domain: str | None = None,
    split: str | None = None,
    allow_code: bool = False,
) -> list[Pack]:
    """From a pack folder, a checkout, or a known name to download. Nothing is added unless all are sound."""
    folder = Path(source)
    if split and not re.fullmatch(r"\w+", split):
        raise InputError("--split takes a name such as test or train")
    if (folder / "pack.json").is_file():
        pack, workflow = Pack.open(folder), (domain or "").endswith(WORKFLOW)
        # A tau1 pack holds the test list, unless its name says otherwise.
        split = None if (split, pack.manifest.rules) == ("test", "tau1") else split
        if not (split or workflow):
            return [add_pack(workspace, folder, name, domain, allow_code)]
        if split and not pack.path("splits.json").exists():
            raise InputError(f"{source} is a pack with no splits.json. --split is for a checkout or a known name.")
        with tempfile.TemporaryDirectory() as scratch:
            write_variant(pack, split, workflow, draft := Path(scratch, "pack"))
            return [add_pack(workspace, draft, name, domain and domain.removesuffix(WORKFLOW), allow_code)]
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


def add_pack(
    workspace: Workspace, source: Path, name: str | None = None, domain: str | None = None, allow_code: bool = False
) -> Pack:
    # Only the flag counts here: a folder from elsewhere may have brought a permission file along.
    pack = replace(Pack.open(source), code_is_allowed=allow_code)
    pack.require_permission()
    if domain and domain != pack.manifest.domain:
        raise InputError(f"{source} holds the {pack.manifest.domain} domain, not {domain}. Leave out --domain.")
    check_name(name := name or pack.name)
    target = workspace.benchmarks / name
    examine_pack(pack)
    is_in_place = target.resolve() == source.resolve() and name == pack.name
    if not (is_in_place or _refuse_clash(workspace, pack, name)):
        _copy(pack, target)
    permission = permission_file(target)
    if pack.has_code:
        permission.parent.mkdir(exist_ok=True)
        permission.write_text(str(source.resolve()), encoding="utf-8")
    else:
        permission.unlink(missing_ok=True)
    return Pack.open(target)


def _copy(pack: Pack, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        draft.mkdir()
        for file in pack.files():
            shutil.copyfile(file, draft / file.name)
        manifest = read_json(pack.folder / "pack.json") | {"name": target.name}
        (draft / "pack.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        if target.exists():
            target.rename(draft.with_name(".old"))


def write_new_pack(folder: Path) -> None:
    """A small synthetic pack to edit, named after its folder."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and was left as it is. Give a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in ("db.json", "domain.py", "policy.md", "tasks.json"):
        (folder / file).write_bytes(files("simgap.environment.upstream").joinpath("new_pack", file).read_bytes())
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("_.-")[:100] or "my-pack"
    manifest = {"name": name, "domain": "domain.py", "rules": "tau2", "synthetic": True}
    (folder / "pack.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def has_own_wording(pack: Pack) -> bool:
    """The agent gets simgap's tool descriptions or prompt wrapper, and not the benchmark's."""
    needed: tuple[str, ...] = ("tools.json", "agent_prompt.md") if pack.manifest.rules == "tau2" else ("tools.json",)
    needed += ("user_tools.json",) if pack.user_tool_definitions else ()
    return not (pack.has_code or all(pack.path(file).exists() for file in needed))


def _refuse_clash(workspace: Workspace, pack: Pack, name: str) -> bool:
    """Of a pack that episodes rest on, only the code and `must_pass` may change. True when this very pack is there."""
    check_name(name)
    contents = pack.check()
    if (stored := packs_in(workspace).get(name)) is None:
        return False
    try:
        if pack.has_code and stored.has_code:
            # Without running the old code, which may be what is being mended.
            differences = [what for what, file in _OWN_FILES.items() if _content(stored, file) != _content(pack, file)]
            differences += ["rules"] if stored.manifest.rules != pack.manifest.rules else []
            if not differences:
                return False
        elif stored.check() == contents:
            return _must_pass(stored) == _must_pass(pack)
        else:
            differences = [what for what, part in _PARTS.items() if getattr(stored, part) != getattr(pack, part)]
    except InputError:
        # A damaged pack can grade nothing, and is repaired by adding it again.
        return False
    with open_store(workspace) as db:
        if has_episode(db, benchmark=name):
            raise InputError(
                f"stored episodes rest on another pack named {name}, which stays as it is. This one differs in its "
                f"{listed(differences or ['pack.json'])}, so their scores must not be mixed. Give it its own --name, "
                f'such as {name}-v2, and set benchmark = "{name}-v2" in study.toml to run on it.'
            )
    return False


def _content(pack: Pack, name: str) -> object:
    if not (path := pack.path(name)).exists():
        return None
    content = (read_json if name.endswith(".json") else read_text)(path)
    if name == "tasks.json" and isinstance(content, list):
        return [task | {"must_pass": False} if isinstance(task, dict) else task for task in content]
    return content


def _must_pass(pack: Pack) -> list[bool]:
    return [task.must_pass for task in pack.tasks.values()]
