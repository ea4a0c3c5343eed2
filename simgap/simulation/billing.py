"""Paying for calls outside an episode, such as the judge's, within a budget."""

from dataclasses import dataclass
from typing import Any

from simgap.episode import Player, Usage
from simgap.simulation.budget import Budget
from simgap.store.charges import Bill


@dataclass
class BilledMeter:
    bill: Bill
    player: Player
    budget: Budget[Any]

    def is_spent(self) -> bool:
        return self.budget.is_spent

    async def record(self, call: Usage) -> None:
        self.budget.spent += call.cost
        self.bill.charge(self.player.usage)

    def settle(self, answered: bool) -> None:
        self.bill.settle(self.player.usage, answered)
