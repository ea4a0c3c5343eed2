"""The training people's chats as a file to fine-tune a model on, in the form that the simulator will meet them in."""

from typing import IO, NamedTuple

import msgspec

from simgap._util.jsontext import Record, digest
from simgap.episode import STOP, Episode
from simgap.errors import bad_file
from simgap.simulation.points import Chats, benchmarks_of_chats, load_chats, points_of
from simgap.simulation.users.personas import draw_persona
from simgap.simulation.users.prompts import filled_in, user_prompt_template
from simgap.store.connection import open_store
from simgap.store.next_turns import save_export
from simgap.study.settings import SimulatorSettings
from simgap.study.workspace import Workspace
from simgap.tuning.splits import splits_of


class Exported(NamedTuple):
    benchmark: str
    # Whose prompt and roles it has. None for the defaults.
    simulator: str | None
    chats: int
    people: int
    held_out: int
    is_synthetic: bool


def export_fine_tune(workspace: Workspace, file: IO[bytes], benchmark: str | None, simulator: str | None) -> Exported:
    """JSON Lines, with `messages` in each. Without a `simulator`, as for the study's first model."""
    known = workspace.study.simulators
    simulator = simulator or next((name for name, one in known.items() if one.model), None)
    if simulator and (simulator not in known or known[simulator].mix):
        raise bad_file(workspace.study_file, None, f"has no simulator {simulator!r} with a prompt of its own")
    settings = known[simulator] if simulator else SimulatorSettings(model="any")
    with open_store(workspace) as db:
        chats = load_chats(workspace, db, benchmarks_of_chats(workspace, db, benchmark)[0], None)
        splits = splits_of(db, chats)
        save_export(db, chats.benchmark)
    written = []
    for chat in chats.episodes:
        if splits[chat.episode_id] == "train" and (messages := _messages(chats, chat, settings)):
            file.write(msgspec.json.encode({"messages": messages}) + b"\n")
            written.append(chat)
    people = {chats.people[chat.episode_id] for chat in written}
    held_out = {person for chat, person in chats.people.items() if splits[chat] == "test"}
    return Exported(
        chats.benchmark, simulator, len(written), len(people), len(held_out), any(map(chats.is_synthetic, written))
    )


def _messages(chats: Chats, chat: Episode, settings: SimulatorSettings) -> list[Record]:
    """Up to the customer's last turn, which has the stop if they left."""
    if not (points := list(points_of(chat))):
        return []
    persona = draw_persona(settings.personas, int(digest(chat.episode_id), 16))
    prompt = filled_in(user_prompt_template(chats.pack, settings), chats.instruction(chat), persona)
    customer, agent = ("assistant", "user") if settings.flips_roles else ("user", "assistant")
    last = points[-1]
    said = [(customer if one.role == "user" else agent, one.content) for one in last.history]
    ending = f"{last.said} {settings.end_token or STOP}".strip() if last.left else last.said
    return [{"role": role, "content": text} for role, text in (("system", prompt), *said, (customer, ending))]
