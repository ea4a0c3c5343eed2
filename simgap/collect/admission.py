"""Who is admitted, and with which tasks. Each function runs alone on the store's thread, so none can race another."""

import random
from collections import Counter

from simgap._util.jsontext import digest
from simgap.collect.assignment import assign
from simgap.collect.setup import Setup
from simgap.collect.spending import spent
from simgap.store.collected import Visit, VisitStatus, add_visit, erred_tasks, places
from simgap.store.connection import Store
from simgap.store.people import is_forgotten
from simgap.store.visits import save_visit

# Finished conversations, after which their real cost replaces the estimate.
ENOUGH_TO_MEASURE = 20


def is_open(db: Store, setup: Setup, visits: list[VisitStatus] | None = None) -> bool:
    """Whether there is a place for one more person, and budget for them and for all who are under way."""
    settings = setup.settings
    visits = places(db, settings.abandon_after_minutes) if visits is None else visits
    placed = [visit for visit, left in visits if visit.tasks and not left]
    finished, remaining = sum(visit.place for visit, _ in visits), sum(len(v.tasks) - v.place for v in placed)
    begun = finished + sum(visit.stage == "tasks" for visit, _ in visits)
    # Open conversations have cost only part of what they will, so the estimate stands until many are over.
    expected = max(spent(db) / max(begun, 1), setup.estimate if finished < ENOUGH_TO_MEASURE else 0.0)
    needed = expected * (remaining + settings.tasks_each) if placed else 0.0
    affordable = spent(db) < settings.budget and spent(db) + needed <= settings.budget
    return affordable and len(placed) < settings.max_participants


def consent(db: Store, setup: Setup, person: str, session: str) -> None:
    if is_open(db, setup) and not is_forgotten(db, person):
        agreed, synthetic = digest(setup.settings.consent), setup.pack.manifest.synthetic
        visit = Visit(person, setup.pack.name, setup.agent.name, agreed, synthetic=synthetic)
        add_visit(db, visit, session)
        if not setup.settings.questions:
            place(db, setup, visit, {})


def place(db: Store, setup: Setup, visit: Visit, answers: dict[str, str]) -> None:
    """Assign tasks, or turn the person away. People who left hold neither a place nor their undone tasks."""
    settings, visits = setup.settings, places(db, setup.settings.abandon_after_minutes)
    full = _full_quotas(setup, visits)
    is_over_quota = bool(full & answers.items())
    if is_over_quota or not is_open(db, setup, visits):
        # Their answers are not kept: they are in no study.
        visit.stage, visit.full_quotas = "turned_away", sorted(full) if is_over_quota else []
    else:
        visit.full_quotas = []
        erred = erred_tasks(db)
        held = ((other, other.tasks[: other.place] if left else other.tasks) for other, left in visits)
        others = (
            (other.answers, [t for t in tasks if (other.participant_id, t) not in erred]) for other, tasks in held
        )
        visit.tasks = assign(setup.selection, settings.tasks_each, answers, others, random.Random())
        visit.stage, visit.answers, visit.benchmark, visit.agent = "tasks", answers, setup.pack.name, setup.agent.name
    save_visit(db, visit, None)


def may_answer_again(db: Store, setup: Setup, visit: Visit) -> bool:
    """Whether a place has opened since they were turned away. Until then, other answers must not get them in."""
    visits = places(db, setup.settings.abandon_after_minutes)
    still_full = visit.full_quotas and _full_quotas(setup, visits).issuperset(visit.full_quotas)
    return not still_full and is_open(db, setup, visits)


def _full_quotas(setup: Setup, visits: list[VisitStatus]) -> set[tuple[str, str]]:
    held = Counter(pair for visit, left in visits if visit.tasks and not left for pair in visit.answers.items())
    quotas = setup.settings.quotas.items()
    return {(name, answer) for name, limits in quotas for answer, most in limits.items() if held[name, answer] >= most}
