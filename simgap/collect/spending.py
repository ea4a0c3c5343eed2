"""What the agent's replies to people cost, counted call by call against the collection's budget."""

from msgspec.structs import replace

from simgap.collect.setup import Setup
from simgap.collect.store_thread import StoreThread
from simgap.episode import MAIN_BATCH, Answer, Player, Usage
from simgap.store.charges import Bill, BilledTo, charged
from simgap.store.connection import Store


def spent(db: Store) -> float:
    return (charged(db, "agent") or (0.0,))[0]


class Spending:
    def __init__(self, setup: Setup, db: Store, store: StoreThread) -> None:
        self.setup, self.db, self.store = setup, db, store
        self.dollars = spent(db)
        # Set when a call has no price or the store cannot be written. The study then closes.
        self.is_uncounted = False

    @property
    def is_over(self) -> bool:
        return self.is_uncounted or self.dollars >= self.setup.settings.budget


class ReplyMeter:
    """For one turn of the agent's, which may take several calls."""

    def __init__(self, spending: Spending, player: Player) -> None:
        setup, self._spending = spending.setup, spending
        self._player, self._before = player, replace(player.usage)
        account = BilledTo(setup.pack.name, setup.agent.name, None, MAIN_BATCH, setup.pack.manifest.synthetic)
        self._bill = Bill(spending.db, account, "agent", player.played_by)

    @property
    def used(self) -> Usage:
        return self._player.usage.since(self._before)

    def is_spent(self) -> bool:
        return self._spending.is_over

    async def record(self, call: Usage, answer: Answer | None) -> None:
        self._spending.dollars += call.cost
        await self._spending.store.run(lambda _, used: self._bill.charge(used), self.used)

    async def settle(self, answered: bool) -> None:
        await self._spending.store.run(lambda _: self._bill.settle(self.used, answered))
