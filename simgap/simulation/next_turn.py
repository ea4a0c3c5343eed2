"""Ask simulators what they would have said at points of people's chats, and store each answer."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from simgap._util.jsontext import Record, digest
from simgap._util.progress import progress
from simgap._util.signals import stopping_on_signals
from simgap.environment.pack import Pack
from simgap.environment.turn import Turn
from simgap.episode import INTERRUPTED, Episode, EpisodeOver, Message
from simgap.errors import InputError, bad_file
from simgap.models.failures import ModelUnusable, describe
from simgap.models.prices import UNKNOWN_PRICE, Tokens, prices_of
from simgap.models.prompt_cache import CHARACTERS_A_TOKEN
from simgap.models.read_files import edited_since
from simgap.simulation.billing import Bills
from simgap.simulation.books import EpisodeMeter, Report
from simgap.simulation.budget import Budget
from simgap.simulation.config import drawn_player, models_of, simulator_settings
from simgap.simulation.dispatcher import Dispatcher, Tally
from simgap.simulation.permission import require_permission
from simgap.simulation.points import MOST_CHATS, Chats, Point, benchmarks_of_chats, load_chats
from simgap.simulation.simulate import Simulated
from simgap.simulation.users.examples import LONGEST, load_examples
from simgap.simulation.users.personas import draw_member
from simgap.simulation.users.prompts import user_prompt_template
from simgap.simulation.users.simulator import Brief, Simulator
from simgap.store.charges import BilledTo, charged_to
from simgap.store.connection import Store, explained, open_store, transaction
from simgap.store.next_turns import (
    ERASED,
    FINAL_FAULTS,
    NextTurn,
    drop_turns,
    save_turn,
    save_version,
    stored_turns,
    was_exported,
)
from simgap.store.people import erasure_check, is_forgotten
from simgap.store.simulated import Try, rests_on_forgotten
from simgap.store.tunings import stored_splits, stored_tunings
from simgap.study.cells import Cell, Series
from simgap.study.settings import FILES, Study
from simgap.study.workspace import Workspace

BATCH, TURNS = "next-turn", 600
# For an estimate.
TOKENS_WRITTEN = 40


class Asked(NamedTuple):
    chats: Chats
    simulator: str
    points: list[Point]


def version_of(study: Study, pack: Pack | None, simulator: str) -> str:
    """A file that its code only names may be its own log, so those that it has read are checked turn by turn."""

    def without_files(settings: Record) -> Record:
        members = {name: [weight, without_files(one)] for name, (weight, one) in settings.get("mix", {}).items()}
        return settings | {FILES: None, "mix": members}

    return digest(without_files(simulator_settings(study, pack, simulator)))


class PendingTurns:
    """The turns that are asked for, and those of them that are not stored yet."""

    def __init__(self, workspace: Workspace, db: Store, study: Study, asked: list[Asked], batch: str) -> None:
        self.workspace, self._db, self.study, self.asked, self.batch = workspace, db, study, asked, batch
        self.size, self.spent = sum(len(one.points) for one in asked), charged_to(db, batch)
        # Point by point, so that a run which is cut short leaves every simulator with the same ones.
        in_turn = chain.from_iterable(zip_longest(*map(self._missing_of, asked)))
        self.missing: dict[Cell, tuple[Chats, Point]] = dict(filter(None, in_turn))

    def costs(self) -> dict[tuple[str, str], float | None]:
        """An estimate for the missing turns, by benchmark and simulator. None where a price is unknown."""
        study, found = self.study, dict[tuple[str, str], float | None]()
        prices = cache(lambda name: prices_of(study.simulators[name]))
        for cell, (chats, point) in self.missing.items():
            declared, key = study.simulators[cell.simulator], (cell.benchmark, cell.simulator)
            settings = study.simulators[name := draw_member(declared.mix, cell.seed(declared.seed)) or cell.simulator]
            texts = (user_prompt_template(chats.pack, settings), chats.instruction(point.chat))
            sent = sum(map(len, (*texts, *(one.content for one in point.history))))
            sent += settings.examples.count * LONGEST if settings.examples else 0
            price, so_far = prices(name), found.get(key, 0.0)
            tokens = Tokens(sent / CHARACTERS_A_TOKEN, TOKENS_WRITTEN)
            found[key] = None if price is None or so_far is None else so_far + price.cost(tokens)
        return found

    def check(self) -> None:
        """Refuse, before any money is spent, what could not work."""
        for simulator in dict.fromkeys(cell.simulator for cell in self.missing):
            require_permission(self.workspace, self.study, "user", [simulator])
            for model in models_of(self.study, self.workspace.root, self.study.players_of("user", simulator)).values():
                if self.study.budget is not None and model.settings.model and not prices_of(model.settings):
                    raise bad_file(self.workspace.study_file, f"simulators.{model.name}", UNKNOWN_PRICE)

    def make_current(self) -> None:
        """From now on, the marts use these simulators' turns with these settings, files and goals."""
        with transaction(self._db):
            for chats, simulator, _ in self.asked:
                version = version_of(self.study, chats.pack, simulator)
                save_version(self._db, chats.benchmark, simulator, version)
                is_stale = self._staleness(chats, simulator)
                drop_turns(self._db, filter(is_stale, stored_turns(self._db, simulator, version).values()))

    def play(self, advance: Callable[[int], None]) -> Tally:
        """Until they are done, the budget is spent, or a signal comes."""
        if not self.missing:
            return Tally()
        self.check()
        db, study, bills, stop_if_erased = self._db, self.study, Bills(self._db), erasure_check(self._db)

        def save(tries: list[Try]) -> None:
            with explained(self.workspace.store_file), transaction(db):
                for one in tries:
                    cell = Cell.of(one.episode)
                    bills.charge(one, BilledTo(*cell.series, self.batch, one.episode.synthetic))
                    if one.episode.reason not in (INTERRUPTED, "model_unusable"):
                        self._save(one.episode, *self.missing[cell])
            advance(sum(not one.is_under_way for one in tries))
            stop_if_erased()

        budget = Budget[Series](study.budget, self.spent, {}, piece="a turn")
        dispatcher = Dispatcher(self.missing, budget, save, study.concurrency)
        runner = _Runner(self.workspace, study, self.missing, dispatcher)
        with stopping_on_signals(dispatcher.interrupt):
            return asyncio.run(dispatcher.run(runner.play))

    def _staleness(self, chats: Chats, simulator: str) -> Callable[[NextTurn], bool]:
        """Whether a turn in one of these chats was written with another goal, or with files that were edited since."""
        settings, root = self.study.simulators[simulator], self.workspace.root
        is_edited = cache(lambda read: bool(edited_since(json.loads(read), settings, root)))
        return lambda turn: (
            turn.chat in chats.people and (turn.goal != _goal_digest(chats, turn.chat) or is_edited(turn.read_files))
        )

    def _missing_of(self, asked: Asked) -> Iterator[tuple[Cell, tuple[Chats, Point]]]:
        chats, simulator, points = asked
        stored = stored_turns(self._db, simulator, version := version_of(self.study, chats.pack, simulator))
        is_stale = self._staleness(chats, simulator)
        for point in points:
            turn, (chat, position) = stored.get(point.key), point.key
            if not turn or not turn.is_answer or is_stale(turn):
                yield (
                    Cell(chats.benchmark, point.chat.agent, simulator, f"{chat}/{position}", 0, version),
                    (chats, point),
                )

    def _save(self, episode: Episode, chats: Chats, point: Point) -> None:
        if is_forgotten(self._db, point.chat.episode_id) or rests_on_forgotten(self._db, episode):
            return
        said, fault = (episode.messages[0].content, None) if episode.messages else ("", episode.reason)
        read_files, goal = json.dumps(episode.players["user"].read_files), _goal_digest(chats, point.chat.episode_id)
        turn = NextTurn(
            str(episode.simulator), episode.batch, *point.key, goal, read_files, said, fault, episode.synthetic
        )
        save_turn(self._db, turn, episode.examples_from)


def _goal_digest(chats: Chats, chat: str) -> str:
    return digest(goal) if (goal := chats.goals.get(chat)) else ""


class _Runner:
    """To the dispatcher, a turn is an episode of one message."""

    def __init__(
        self, workspace: Workspace, study: Study, missing: dict[Cell, tuple[Chats, Point]], books: Dispatcher
    ) -> None:
        self._study, self._missing, self._books = study, missing, books
        packs = {cell.series: chats.pack for cell, (chats, _) in missing.items()}
        self._settings = {series: simulator_settings(study, pack, series.simulator) for series, pack in packs.items()}
        names = {series.simulator for series in packs}
        players = (player for name in names for player in study.players_of("user", name))
        self._models = models_of(study, workspace.root.absolute(), players)
        self._examples = load_examples(workspace, study, names)

    async def play(self, cell: Cell) -> None:
        chats, point = self._missing[cell]
        member, player = drawn_player(self._study, cell, self._settings[cell.series])
        model = self._models["user", member]
        synthetic = model.settings.is_scripted or chats.is_synthetic(point.chat)
        episode = Episode(
            episode_id=cell.episode_id,
            **cell._asdict(),
            status="error",
            reason=INTERRUPTED,
            players={"user": player},
            synthetic=synthetic,
        )
        meter = EpisodeMeter(self._books, self._study.budget is not None, Report(episode))
        brief = Brief(chats.instruction(point.chat), None, self._examples.get(member), point.chat.episode_id)
        user, unusable = Simulator(model, player, meter, brief, cell), None
        try:
            with Turn(lambda *_: (Turn.OVER, None)) as turn:
                said = await user.respond(point.history, [], turn)
            episode = replace(episode, status="finished", reason="next_turn", messages=(Message("user", said.content),))
        except EpisodeOver as ending:
            episode = replace(episode, reason=ending.reason, detail=ending.detail)
            episode = replace(episode, status="finished") if ending.reason in FINAL_FAULTS else episode
        except asyncio.CancelledError:
            pass
        except ModelUnusable as error:
            episode = replace(episode, reason="model_unusable", detail=(unusable := str(error)))
        except Exception as error:
            episode = replace(episode, reason="harness_error", detail=describe(error))
        with suppress(asyncio.CancelledError):
            await user.close()
        episode = replace(episode, examples_from=tuple(sorted(user.examples_from)))
        outage = str(model) if model.is_down else None
        await self._books.record(replace(meter.begun, episode=episode, unusable=unusable, outage=outage))


def pending_turns(workspace: Workspace, db: Store, simulator: str | None, turns: int) -> PendingTurns:
    """The same sample for each simulator, less the people whom it may have learnt from."""
    study, tunings, splits = workspace.study.to_run(), stored_tunings(db), stored_splits(db)
    names = [name for name in study.simulators_to_run(simulator) if not study.simulators[name].solo]
    if simulator and simulator not in names:
        raise bad_file(
            workspace.study_file, None, f"has no simulator {simulator!r} to ask. Add [simulators.{simulator}]."
        )
    if not names:
        cause = 'names no simulator to run. Add a table [simulators.NAME] with model = "provider/name".'
        raise bad_file(workspace.study_file, None, cause)
    asked = []
    for benchmark in benchmarks_of_chats(workspace, db):
        chats = load_chats(workspace, db, benchmark, max(MOST_CHATS, turns))
        for name in [simulator] if simulator else names:
            is_tuned = any(one.name == name for one in tunings.done)
            may_know = was_exported(db, benchmark) or study.simulators[name].examples
            seen = ("train", "validation") if is_tuned else ("train",) if may_know else ()
            unseen = (one for one in chats.points if splits.get(chats.people[one.chat.episode_id]) not in seen)
            stored = stored_turns(db, name, version_of(study, chats.pack, name))
            erased = {key for key, turn in stored.items() if turn.fault == ERASED}
            sample = [*islice(unseen, turns), *(one for one in chats.points if one.key in erased)]
            asked.append(Asked(chats, name, list({one.key: one for one in sample}.values())))
    if not any(one.points for one in asked):
        raise InputError(
            "no customer wrote anything in the stored chats. Check the roles that they were ingested with."
        )
    return PendingTurns(workspace, db, study, asked, BATCH)


def simulate_turns(workspace: Workspace, pending_in: Callable[[Store], PendingTurns]) -> Simulated:
    # What is missing is worked out under the lock, so two runs never pay for the same turn.
    with workspace.lock("run"), open_store(workspace, create=True) as db:
        pending = pending_in(db)
        with progress("Simulating turns", len(pending.missing)) as advance:
            pending.check()
            pending.make_current()
            tally = pending.play(advance)
    return Simulated(pending.batch, pending.size, pending.size - len(pending.missing), tally, "turns")
