"""What only a whole file shows: that it was not read as conversations, or that its rewards are on another scale."""

import math
import shlex
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from simgap.episode import SCORED, Episode
from simgap.ingest.formats.layout import CONVERT, SKIP, Layout, listed

PARTIAL = (
    "{:,} trusted rewards are between 0 and 1, and count as failures. --success-at sets the least that is a success."
)
# The names of this many speakers are enough for a message.
_NAMES = 20
_ROWS = f"If each record is one message, give it `conversation_id`, `role` and `content` at its top. Or: {CONVERT}"


class Shape(NamedTuple):
    """Of one episode. Its counts are of messages, and are 0 where its log itself says that it broke off."""

    customers: int = 0
    agents: int = 0
    # System messages that answer the customer.
    systems: int = 0
    messages: int = 0
    speakers: frozenset[tuple[str, str]] = frozenset()
    # Where that is its verdict, with no scale given.
    reward: float | None = None


def shape_of(episode: Episode, speakers: frozenset[tuple[str, str]], is_log: bool, is_trusted: bool) -> Shape:
    has_scale = episode.success_at is not None
    reward = episode.recorded_reward if is_trusted and episode.status in SCORED and not has_scale else None
    if not is_log or episode.reason not in ("log_end", "empty_log"):
        return Shape(reward=reward)
    roles = [message.role for message in episode.messages]
    systems = sum(pair == ("user", "system") for pair in pairwise(roles)) if "system" in roles[1:] else 0
    return Shape(roles.count("user"), roles.count("assistant"), systems, len(roles), speakers, reward)


@dataclass
class Tally:
    chats: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    speakers: set[tuple[str, str]] = field(default_factory=set)
    lowest: float = math.inf
    highest: float = -math.inf
    partial_rewards: int = 0

    def add(self, shape: Shape) -> None:
        if shape.messages:
            self.chats += 1
            self.counts["customers"] += shape.customers
            self.counts["agents"] += shape.agents
            self.counts["systems"] += shape.systems
            self.counts["messages"] += shape.messages
            if len(self.speakers) < _NAMES:
                self.speakers |= shape.speakers
        if (reward := shape.reward) is not None:
            self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)
            self.partial_rewards += 0 < reward < 1 - 1e-6

    def fault(self, layout: Layout) -> str | None:
        return self._why_no_conversations(layout) or self._why_unscaled()

    def _why_no_conversations(self, layout: Layout) -> str | None:
        counts = self.counts
        if self.chats > 1 and counts["messages"] == self.chats and counts["customers"] and counts["agents"]:
            return f"every chat in it has one message. {_ROWS}"
        if counts["systems"] > counts["agents"] and not (counts["agents"] and "system" in layout.named_roles):
            flags = " ".join(_flag(name.casefold(), "assistant") for name in self._named("system"))
            hint = ", or --role system=system if they are not" if counts["agents"] else ""
            return f"system messages answer the customer. Add {flags} if they are the agent's{hint}."
        for role, side, count in (("user", "customer", "customers"), ("assistant", "agent", "agents")):
            if self.chats and not counts[count]:
                return f"the {side} never speaks in it. {self._remedy(role, layout)}"
        return None

    def _remedy(self, role: str, layout: Layout) -> str:
        if skipped := [name for name, given in layout.roles if given == SKIP]:
            return f"If {skipped[0]!r} is that side, give {_flag(skipped[0], role)}."
        names = self._named("assistant" if role == "user" else "user")
        if len(names) > 1:
            return f"Its speakers are {listed(names)}. Say which is that side, as in {_flag(names[-1], role)}"
        if self.chats > 1 and self.counts["messages"] == self.chats:
            return f"Every chat has one message. {_ROWS}"
        way_out = "If another key says who spoke, add --field role=PATH. If not, put them in a file with whole chats."
        return f"Every message is from {names[0]!r}. {way_out}"

    def _named(self, role: str) -> list[str]:
        return sorted(name for given, name in self.speakers if given == role) or [role]

    def _why_unscaled(self) -> str | None:
        is_outside = self.lowest < 0 or self.highest > 1 + 1e-6
        if not (is_outside or (self.partial_rewards and self.highest < 1 - 1e-6)):
            return None
        found = f"its rewards run from {self.lowest:g} to {self.highest:g}, and only 1 would count as a success"
        return f"{found}. Give the least reward that is a success, with --success-at NUMBER."


def _flag(name: str, role: str) -> str:
    return f"--role {shlex.quote(f'{name[:60]}={role}')}"
