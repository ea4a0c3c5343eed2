"""Adding packs to a workspace."""

import json
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from simgap.environment.pack import Pack, check_name, permission_file
from simgap.environment.pack_checks import examine_pack
from simgap.environment.packs import packs_in
from simgap.environment.suites import copy_pack, keep_version
from simgap.environment.upstream.catalogue import PACKS
from simgap.environment.upstream.checkout import WORKFLOW, domains_in, write_pack, write_variant
from simgap.environment.upstream.download import download_checkout, pins
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.store.episodes import has_episode, pin_suite
from simgap.study.workspace import Workspace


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
            _refuse_another_benchmark(workspace, pack := Pack.open(draft), name or pack.name)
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
    _refuse_another_benchmark(workspace, pack := replace(pack, home=target), name)
    is_elsewhere = target.resolve() != source.resolve() or name != pack.name
    if pack.is_live and is_elsewhere:
        _examine_a_copy(pack, workspace.study.backend.timeout)
    else:
        examine_pack(pack, workspace.study.backend.timeout if pack.is_live else 0)
    if is_elsewhere:
        _keep_the_one_there(workspace, name, pack)
        copy_pack(pack, target, name)
    permission = permission_file(target)
    if pack.has_code:
        permission.parent.mkdir(exist_ok=True)
        permission.write_text(_as_kept(source, workspace), encoding="utf-8")
    else:
        permission.unlink(missing_ok=True)
    return Pack.open(target)


def _examine_a_copy(pack: Pack, timeout: float) -> None:
    """Runs will use a copy, so a file that the backend needs and the copy lacks must show now."""
    with tempfile.TemporaryDirectory() as scratch:
        copy_pack(pack, folder := Path(scratch, "pack"), pack.name)
        try:
            examine_pack(replace(pack, folder=folder), timeout)
        except InputError as error:
            cause = str(error).replace(str(folder), str(pack.folder))
            copied = (
                "\nThe workspace's copy has only those files of the pack's folder that the code names, and any SQL."
            )
            raise InputError(cause + copied * ("FileNotFoundError" in cause)) from None


def _as_kept(source: Path, workspace: Workspace) -> str:
    """A copy of the workspace must point to its own folder, and not to the original's."""
    found, root = source.resolve(), workspace.root.resolve()
    return str(found.relative_to(root) if found.is_relative_to(root) else found)


def _keep_the_one_there(workspace: Workspace, name: str, new: Pack) -> None:
    """Stored episodes go on being graded on the version that they ran on."""
    # A damaged pack can grade nothing, and is repaired by adding it again.
    with suppress(InputError), open_store(workspace) as db:
        if (old := packs_in(workspace).get(name)) and old.suite != new.suite and has_episode(db, benchmark=name):
            old.check()
            keep_version(old)
            pin_suite(db, name, old.suite)


def write_new_pack(folder: Path, is_live: bool = False) -> None:
    """A small synthetic pack to edit, named after its folder."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and was left as it is. Give a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    template = files("simgap.environment.upstream") / ("new_live_pack" if is_live else "new_pack")
    for file in ("domain.py", "policy.md", "tasks.json", *([] if is_live else ["db.json"])):
        (folder / file).write_bytes((template / file).read_bytes())
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("_.-")[:100] or "my-pack"
    manifest = {"name": name, "domain": "domain.py", "rules": "tau2", "synthetic": True}
    (folder / "pack.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def has_own_wording(pack: Pack) -> bool:
    """The agent gets simgap's tool descriptions or prompt wrapper, and not the benchmark's."""
    needed: tuple[str, ...] = ("tools.json", "agent_prompt.md") if pack.manifest.rules == "tau2" else ("tools.json",)
    needed += ("user_tools.json",) if pack.user_tool_definitions else ()
    return not (pack.has_code or all(pack.path(file).exists() for file in needed))


def _refuse_another_benchmark(workspace: Workspace, pack: Pack, name: str) -> None:
    """A pack may grow and change. But with another domain or other rules, it is another benchmark."""
    check_name(name)
    pack.check()
    if (stored := packs_in(workspace).get(name)) is None:
        return
    kinds = ((one.has_code or one.manifest.domain, one.manifest.rules, one.manifest.chats_of) for one in (stored, pack))
    with open_store(workspace) as db:
        if len(set(kinds)) > 1 and has_episode(db, benchmark=name):
            raise InputError(
                f"stored episodes rest on another pack named {name}, which stays as it is. This one has another domain "
                f"or other rules, so their scores must not be mixed. Give it its own --name, such as {name}-v2, "
                f'and set benchmark = "{name}-v2" in study.toml to run on it.'
            )
