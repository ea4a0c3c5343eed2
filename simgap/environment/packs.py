"""The packs of a workspace."""

from collections.abc import Mapping

from simgap.environment.pack import Pack
from simgap.environment.upstream.catalogue import PACKS
from simgap.errors import InputError
from simgap.study.workspace import Workspace


def packs_in(workspace: Workspace) -> dict[str, Pack]:
    packs = (Pack.open(path.parent) for path in sorted(workspace.benchmarks.glob("[!.]*/pack.json")))
    return {pack.name: pack for pack in packs}


def pack_named(name: str, packs: Mapping[str, Pack]) -> Pack:
    if name not in packs:
        raise InputError(why_no_pack(name, packs))
    return packs[name]


def why_no_pack(name: str, packs: Mapping[str, Pack]) -> str:
    if name.startswith("tau2-") and not name.startswith(tuple(PACKS)):
        return f"simgap has no tools for {name}, so it cannot replay it."
    here, source = ", ".join(packs) or "none", name if name in PACKS else "SOURCE"
    return f"this workspace has no benchmark {name!r}. It has {here}. Add it with `simgap benchmark add {source}`."


def packs_to_send(packs: Mapping[str, Pack], with_people: bool) -> dict[str, Pack]:
    """A pack of chats' goals holds what people wanted."""
    return {name: pack.loaded() for name, pack in packs.items() if with_people or not pack.manifest.chats_of}
