"""Who gets a place, and with which tasks. Each function runs alone on the store's thread, so none can race another."""

import random
import sqlite3

from simgap.collect.assignment import assign
from simgap.collect.setup import Venue
from simgap.collect.visit import Visit
from simgap.jsontext import digest
from simgap.store.collected import Seen, add_visit, everyone, save_visit
from simgap.store.judged import charged
from simgap.store.people import is_forgotten

LEARNT_AFTER = 20


def spent(db: sqlite3.Connection) -> float:
    return (charged(db, "agent") or (0.0,))[0]


def is_open(db: sqlite3.Connection, venue: Venue, visits: list[Seen] | None = None) -> bool:
    """There is room for one more, and money for them and for everyone who is under way to finish."""
    settings = venue.settings
    visits = everyone(db, settings.abandon_after_minutes) if visits is None else visits
    placed = [visit for visit, left in visits if visit.tasks and not left]
    behind, ahead = sum(visit.place for visit, _ in visits), sum(len(v.tasks) - v.place for v in placed)
    begun = behind + sum(visit.stage == "tasks" for visit, _ in visits)
    # Open conversations have cost only part of what they will, so the estimate stands until many are over.
    expected = max(spent(db) / max(begun, 1), venue.estimate if behind < LEARNT_AFTER else 0.0)
    needed = expected * (ahead + settings.tasks_each) if placed else 0.0
    affordable = spent(db) < settings.budget and spent(db) + needed <= settings.budget
    return affordable and len(placed) < settings.max_participants


def consent(db: sqlite3.Connection, venue: Venue, person: str, session: str) -> None:
    if is_open(db, venue) and not is_forgotten(db, person):
        agreed, synthetic = digest(venue.settings.consent), venue.pack.manifest.synthetic
        visit = Visit(person, venue.pack.name, venue.agent.name, agreed, synthetic=synthetic)
        add_visit(db, visit, session)
        if not venue.settings.questions:
            place(db, venue, visit, {})


def place(db: sqlite3.Connection, venue: Venue, visit: Visit, answers: dict[str, str]) -> None:
    """Someone who has left gives their place up, and the tasks that they never did."""
    settings, visits = venue.settings, everyone(db, venue.settings.abandon_after_minutes)
    holding = [other.answers for other, left in visits if other.tasks and not left]
    full = any(
        sum(theirs.get(name) == answer for theirs in holding) >= settings.quotas[name][answer]
        for name, answer in answers.items()
        if answer in settings.quotas.get(name, {})
    )
    if full or not is_open(db, venue, visits):
        # Their answers are not kept: they are in no study.
        visit.stage = "turned_away"
    else:
        others = ((other.answers, other.tasks[: other.place] if left else other.tasks) for other, left in visits)
        visit.tasks = assign(venue.plan, settings.tasks_each, answers, others, random.Random())
        visit.stage, visit.answers, visit.benchmark, visit.agent = "tasks", answers, venue.pack.name, venue.agent.name
    save_visit(db, visit, None)
