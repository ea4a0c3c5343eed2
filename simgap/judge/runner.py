"""Putting questions to the judge, under the simulation's retries, limits and budget."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from simgap.episode import Player
from simgap.errors import SimgapError
from simgap.figures import dollars
from simgap.judge.prompts import Kind
from simgap.judge.questions import Question, Ruling
from simgap.models.failures import EpisodeOver, ModelUnusable
from simgap.models.model import Model
from simgap.simulation.budget import Account, Budget
from simgap.simulation.dispatcher import GRACE_AFTER_SIGNAL

# Asking again would be paid for and end the same way.
_FINAL = ("judge_no_reply", "judge_invented_tool", "judge_context_overflow")


class Heard(NamedTuple):
    question: Question
    account: Account
    # None when the provider failed, so that the question is still open.
    ruling: Ruling | None
    reply: str
    player: Player


class Judged(Struct):
    ruled: int = 0
    void: int = 0
    unanswered: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0
    interrupted: bool = False
    failure: str | None = None
    # Why questions were left open, and how many for each reason.
    notes: Counter[str] = field(default_factory=Counter)


class Hearing:
    def __init__(
        self, model: Model, budgets: Mapping[str, Budget[Kind]], save: Callable[[Heard], None], concurrency: int
    ) -> None:
        self.judged = Judged()
        self._model, self._budgets, self._save, self._concurrency = model, budgets, save, concurrency
        self._patience = GRACE_AFTER_SIGNAL

    def interrupt(self) -> None:
        self._patience *= not self.judged.interrupted
        self.judged.interrupted = True

    @property
    def stopped(self) -> bool:
        return self.judged.interrupted or self.judged.failure is not None

    async def hear(self, questions: Iterable[tuple[Question, Account]]) -> None:
        asked: dict[asyncio.Task[None], tuple[Kind, str]] = {}

        async def settle() -> None:
            for done in (await asyncio.wait(asked, timeout=0.2, return_when=asyncio.FIRST_COMPLETED))[0]:
                del asked[done]
                done.result()

        for question, account in questions:
            budget = self._budgets[account.batch]
            while asked and not self.stopped:
                in_flight = [kind for kind, batch in asked.values() if batch == account.batch]
                if len(asked) < self._concurrency and (not in_flight or budget.allows(question.kind, in_flight)):
                    break
                await settle()
            if self.stopped:
                break
            if budget.is_spent:
                self._leave_open(f"the budget of {dollars(budget.limit)} for batch {account.batch} is spent")
            else:
                asked[asyncio.create_task(self._ask(question, account))] = question.kind, account.batch
        waited = 0.0
        while asked and waited <= self._patience:
            started = asyncio.get_running_loop().time()
            await settle()
            waited += (asyncio.get_running_loop().time() - started) * self.stopped
        for task in asked:
            task.cancel()

    async def _ask(self, question: Question, account: Account) -> None:
        player, ruling, reply = Player({"model": self._model.settings.model}), None, ""
        try:
            reply = (await self._model.reply(question.messages(), None, player)).said
            ruling = question.read(reply)
        except EpisodeOver as ending:
            # A reply that the provider filtered was paid for too.
            if ending.reason in _FINAL or (ending.reason == "judge_request_refused" and player.usage.calls):
                ruling = Ruling(
                    None, f"The judge gave no verdict: {ending.reason.removeprefix('judge_').replace('_', ' ')}."
                )
            else:
                self._leave_open(f"the provider failed ({ending.detail})")
        except ModelUnusable as error:
            self._fail(str(error))
        judged, usage, budget = self.judged, player.usage, self._budgets[account.batch]
        budget.charge(question.kind, usage.cost, ruling is not None)
        judged.cost += usage.cost
        judged.unpriced_calls += usage.unpriced_calls
        if self._model.is_down:
            self._fail(f"the provider of the {self._model} has stopped answering.")
        if usage.unpriced_calls and budget.limit is not None:
            self._fail("the budget cannot hold: the judge's calls came back without token counts or a cost.")
        try:
            self._save(Heard(question, account, ruling, reply, player))
        except SimgapError as error:
            self._fail(str(error))
            return
        if ruling:
            judged.ruled += ruling.verdict is not None
            judged.void += ruling.verdict is None

    def _fail(self, cause: str) -> None:
        self.judged.failure = self.judged.failure or cause

    def _leave_open(self, why: str) -> None:
        self.judged.unanswered += 1
        # Providers put a request id in each error, so keep the first few and not thousands.
        if why in self.judged.notes or len(self.judged.notes) < 3:
            self.judged.notes[why] += 1
