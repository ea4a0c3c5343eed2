"""Ask the judge the open questions and store each ruling as it comes, within the study's limits and budget."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field
from msgspec.json import encode

from simgap._util.figures import dollars
from simgap._util.progress import progress
from simgap._util.signals import stopping_on_signals
from simgap.episode import EpisodeOver, Player
from simgap.errors import SimgapError
from simgap.models.meter import BudgetSpent
from simgap.models.model import Model
from simgap.scoring.judge.pending import OpenQuestions, check_judge
from simgap.scoring.judge.prompts import Kind
from simgap.scoring.judge.questions import Question, Ruling
from simgap.simulation.billing import BilledMeter
from simgap.simulation.budget import Budget
from simgap.simulation.dispatcher import GRACE_AFTER_SIGNAL
from simgap.store.charges import Bill, BilledTo
from simgap.store.connection import Store, explained, open_store, transaction
from simgap.store.episodes import distinct
from simgap.store.rulings import save_ruling
from simgap.store.simulated import spent_by, spent_on
from simgap.study.cells import SharedBudget
from simgap.study.workspace import Workspace

TO_JUDGE = {"transcript": [{"turn": 1, "speaker": "agent", "text": "Hello."}], "assertion": "The agent says hello."}
# Asking again would be paid for and end the same way.
_FINAL = ("judge_no_reply", "judge_invented_tool", "judge_context_overflow", "judge_cut_off")


class Judged(Struct):
    """What one round of judging did and cost."""

    ruled: int = 0
    void: int = 0
    unanswered: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0
    interrupted: bool = False
    failure: str | None = None
    # Why questions were left open, and how many for each reason.
    notes: Counter[str] = field(default_factory=Counter)


def get_rulings(
    workspace: Workspace, retry_void: bool = False, simulator: str | None = None, shared: SharedBudget | None = None
) -> Judged:
    """Get the missing rulings, on every user's episodes or on one simulator's. A backfill gives its own budget."""
    with workspace.lock("run"), open_store(workspace, create=True) as db, progress("Judging") as advance:
        check_judge(workspace)
        questions = OpenQuestions(workspace, db, retry_void, simulator)
        runner = _Runner(Model("judge", "", workspace.study, workspace.root), workspace, db, advance)
        if shared:
            runner.budgets |= dict.fromkeys(
                shared.batches, Budget(shared.dollars, spent_by(db, shared.simulator, shared.batches), {}, True)
            )

        async def both_rounds() -> None:
            await runner.ask_all(questions.first_round())
            questions.write_criteria()
            await runner.ask_all(questions.second_round())

        with stopping_on_signals(runner.interrupt):
            asyncio.run(both_rounds())
    return runner.judged


def ask_judge(workspace: Workspace, db: Store, questions: Sequence[tuple[Question, BilledTo]]) -> Judged:
    """Get rulings on these questions alone. Call with the workspace's lock for runs."""
    with progress("Asking the judge", len(questions)) as advance:
        check_judge(workspace)
        runner = _Runner(Model("judge", "", workspace.study, workspace.root), workspace, db, advance)
        with stopping_on_signals(runner.interrupt):
            asyncio.run(runner.ask_all(questions))
    return runner.judged


async def try_judge(model: Model, player: Player, meter: BilledMeter) -> str | None:
    """One easy question. Returns why the reply is no verdict, if it is none."""
    question = Question("assertion", "", None, lambda: TO_JUDGE)
    ruling = question.read((await model.reply(question.messages(), None, player, meter)).said)
    return None if ruling.verdict else ruling.reason


class _Runner:
    def __init__(self, model: Model, workspace: Workspace, db: Store, advance: Callable[[int], None]) -> None:
        self.judged, study = Judged(), workspace.study
        self._model, self._concurrency, self._advance = model, study.concurrency, advance
        self._db, self._store_file = db, workspace.store_file
        self.budgets = {
            batch: Budget[Kind](study.budget, spent_on(db, batch) if study.budget else 0, {})
            for batch in distinct(db, "batch")
        }
        self._grace_seconds = GRACE_AFTER_SIGNAL

    def interrupt(self) -> None:
        """The first signal lets the calls under way finish. A second one does not."""
        self._grace_seconds *= not self.judged.interrupted
        self.judged.interrupted = True

    @property
    def stopped(self) -> bool:
        return self.judged.interrupted or self.judged.failure is not None

    async def ask_all(self, questions: Iterable[tuple[Question, BilledTo]]) -> None:
        asked: dict[asyncio.Task[None], tuple[Kind, str]] = {}

        async def wait_for_one() -> None:
            for done in (await asyncio.wait(asked, timeout=0.2, return_when=asyncio.FIRST_COMPLETED))[0]:
                del asked[done]
                done.result()

        for question, account in questions:
            budget = self.budgets[account.batch]
            while asked and not self.stopped:
                in_flight = [(kind, 0.0) for kind, batch in asked.values() if self.budgets[batch] is budget]
                if len(asked) < self._concurrency and (not in_flight or budget.allows(question.kind, in_flight)):
                    break
                await wait_for_one()
            if self.stopped:
                break
            if budget.is_spent:
                self._leave_unpaid(account.batch)
            else:
                asked[asyncio.create_task(self._ask(question, account))] = question.kind, account.batch
        waited = 0.0
        while asked and waited <= self._grace_seconds:
            started = asyncio.get_running_loop().time()
            await wait_for_one()
            waited += (asyncio.get_running_loop().time() - started) * self.stopped
        for task in asked:
            task.cancel()

    async def _ask(self, question: Question, account: BilledTo) -> None:
        player, ruling, reply = Player(self._model.settings.identity()), None, ""
        budget = self.budgets[account.batch]
        meter = BilledMeter(Bill(self._db, account, "judge", player.played_by), player, budget)
        try:
            reply = (await self._model.reply(question.messages(), None, player, meter)).said
            ruling = question.read(reply)
        except BudgetSpent:
            self._leave_unpaid(account.batch)
        except EpisodeOver as ending:
            # A reply that the provider filtered was paid for too.
            if ending.reason in _FINAL or (ending.reason == "judge_request_refused" and player.usage.calls):
                ruling = Ruling(
                    None, f"The judge gave no verdict: {ending.reason.removeprefix('judge_').replace('_', ' ')}."
                )
            else:
                self._leave_open(f"the provider failed ({ending.detail})")
        except SimgapError as error:
            self._fail(str(error))
        judged, usage = self.judged, player.usage
        if ruling:
            budget.learn(question.kind, usage.cost)
        judged.cost += usage.cost
        judged.unpriced_calls += usage.unpriced_calls
        if self._model.is_down:
            self._fail(f"the provider of the {self._model} has stopped answering.")
        if usage.unpriced_calls and budget.limit is not None:
            self._fail("the budget cannot be kept: the judge's calls came back without token counts or a cost.")
        try:
            self._save(question, ruling, reply, meter)
        except SimgapError as error:
            self._fail(str(error))
            return
        if ruling:
            judged.ruled += ruling.verdict is not None
            judged.void += ruling.verdict is None

    def _save(self, question: Question, ruling: Ruling | None, reply: str, meter: BilledMeter) -> None:
        """Without a ruling, only the cost is stored, and the question stays open."""
        db, about = self._db, question.conversation
        with explained(self._store_file), transaction(db):
            meter.settle(answered=bool(ruling and ruling.verdict))
            if ruling:
                save_ruling(db, question.key, question.kind, about, not ruling.verdict, encode(ruling).decode(), reply)
        self._advance(1)

    def _fail(self, cause: str) -> None:
        self.judged.failure = self.judged.failure or cause

    def _leave_unpaid(self, batch: str) -> None:
        budget = self.budgets[batch]
        what = "these nights" if budget.is_shared else f"batch {batch}"
        self._leave_open(f"the budget of {dollars(budget.limit)} for {what} is spent")

    def _leave_open(self, why: str) -> None:
        self.judged.unanswered += 1
        # Providers put a request id in each error, so keep the first few and not thousands.
        if why in self.judged.notes or len(self.judged.notes) < 3:
            self.judged.notes[why] += 1
