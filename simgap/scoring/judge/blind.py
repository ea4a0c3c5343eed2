"""A transcript that does not show whether the user was a person, for a judge or a person who labels."""

from typing import NamedTuple

from simgap._util.jsontext import Record
from simgap.episode import STOP_TOKENS, Episode, exchanges
from simgap.scoring.attribution.flags import Evidence


class Turn(NamedTuple):
    # In the stored transcript. A turn's own number is its place among the turns, from 1.
    position: int
    speaker: str
    text: str


def without_stop_tokens(text: str) -> str:
    for token in STOP_TOKENS:
        text = text.replace(token, "")
    return text.strip()


def turns_of(episode: Episode) -> list[Turn]:
    """Only simulators send stop tokens or reason, and only some interfaces greet first, so all of that is left out."""
    turns: list[Turn] = []
    ran: dict[int, list[Turn]] = {}
    for position, call, result in exchanges(episode.messages):
        if result is not None:
            speaker = "agent_call" if episode.messages[position].side == "agent" else "customer_call"
            ran.setdefault(position, []).append(Turn(position, speaker, f"{call.name} {call.arguments}"))
    speakers = {"user": "customer", "assistant": "agent", "tool": "tool_result"}
    for position, message in enumerate(episode.messages):
        text = without_stop_tokens(message.content) if message.role == "user" else message.content.strip()
        if text and message.role in speakers and (turns or message.role != "assistant"):
            turns.append(Turn(position, speakers[message.role], text))
        turns += ran.get(position, ())
    return turns


def ending_of(episode: Episode) -> str:
    if episode.status == "finished":
        return "The agent transferred the customer." if episode.reason == "transfer" else "The customer ended the chat."
    return "The agent broke down." if episode.reason.startswith("agent_") else "The chat ran into a limit."


def differences_of(evidence: list[Evidence], turns: list[Turn]) -> list[Record]:
    """The call-level difference from the ground truth, by turn number."""
    numbers: dict[int | None, int] = {turn.position: number for number, turn in enumerate(turns, 1)}
    found = (e._asdict() | {"position": None, "turn": numbers.get(e.position)} for e in evidence)
    return [{name: value for name, value in one.items() if value is not None} for one in found]
