"""Paying for calls outside an episode, such as the judge's, within a budget."""

from dataclasses import dataclass, field
from typing import Any

from simgap.episode import SCORED, Answer, Player, Usage
from simgap.simulation.budget import Budget
from simgap.store.charges import Bill, BilledTo
from simgap.store.connection import Store
from simgap.store.simulated import Try


@dataclass
class BilledMeter:
    bill: Bill
    player: Player
    budget: Budget[Any]

    def is_spent(self) -> bool:
        return self.budget.is_spent

    async def record(self, call: Usage, answer: Answer | None) -> None:
        self.budget.spent += call.cost
        self.bill.charge(self.player.usage)

    def settle(self, answered: bool) -> None:
        self.bill.settle(self.player.usage, answered)


@dataclass
class Bills:
    """Charges for tries that are kept outside the store's episodes, such as a search's."""

    db: Store
    # By the key of each try that is under way, and the role.
    _open: dict[tuple[str, str], Bill] = field(default_factory=dict)

    def charge(self, one: Try, account: BilledTo) -> None:
        """Call in a transaction."""
        for role, player in one.episode.players.items():
            bill = self._open.setdefault((one.key, role), Bill(self.db, account, role, player.played_by))
            if one.is_under_way:
                bill.charge(player.usage)
            else:
                self._open.pop((one.key, role)).settle(player.usage, answered=one.episode.status in SCORED)
