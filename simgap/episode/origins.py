"""Where a recorded episode comes from: its file, and the names of those who took part."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

TAU_FILE_NAME = re.compile(
    r"(?P<strategy>tool-calling|act|react|few-shot)-(?P<agent>.+)-(?P<temperature>[\d.]+)_range_\d+--?\d+"
    r"_user-(?P<user>.+)-(?P<user_strategy>llm|human|react|verify|reflection)_\d+"
)


class SourceFile(NamedTuple):
    path: Path
    checksum: str


@dataclass(frozen=True)
class Names:
    """Labels from a file or from flags. None where neither gives one."""

    benchmark: str | None = None
    agent: str | None = None
    simulator: str | None = None
    human: bool = False
    participant_id: str | None = None
    batch: str | None = None
    trust_reward: bool = False
    success_at: float | None = None


@lru_cache(maxsize=16)
def names_in(file_name: str) -> Names:
    """Those that τ-bench puts in the name of a results file."""
    found = TAU_FILE_NAME.match(file_name)
    if not found:
        return Names()
    # The same model under another strategy is another agent, or another simulator.
    agent = found["agent"] + ("" if found["strategy"] == "tool-calling" else f"-{found['strategy']}")
    if found["user_strategy"] == "human":
        return Names(agent=agent, human=True)
    suffix = "" if found["user_strategy"] == "llm" else f"-{found['user_strategy']}"
    return Names(agent=agent, simulator=found["user"] + suffix)
