"""The one table of worlds that verdicts, flags and named habits are run against. Shared with the test suite."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from benchmarks import decision_studies as people
from benchmarks import gate_studies as agents
from benchmarks import habit_studies as habits
from benchmarks.mess import MESSES, Mess

WRONG = 0.065


class World(NamedTuple):
    topic: str
    title: str
    study: Callable
    # The results that are wrong answers here.
    wrong: tuple[str, ...] = ()
    # The least that a result must reach, and the most that it may.
    least: dict[str, float] = {}  # noqa: RUF012
    most: dict[str, float] = {}  # noqa: RUF012
    # In a full run. A slow study has fewer.
    studies: int = 1000
    needs_real_people: bool = False

    @property
    def limits(self):
        return dict.fromkeys(self.wrong, WRONG) | self.most

    def missed(self, found):
        over = [name for name, limit in self.limits.items() if found[name] > limit]
        return over + [name for name, limit in self.least.items() if found[name] < limit]


def in_every_mess() -> Iterator[World]:
    seen = set()
    for title, mess in MESSES.items():
        # Only the gate has a baseline.
        is_new = (for_others := mess._replace(stored=0, outage=0)) not in seen
        seen.add(for_others)
        # Where nearly all pass, a simulator cannot be 5 points high.
        off = -0.05 if mess.shape[0] > 9 * mess.shape[1] else 0.05
        yield World("An unchanged agent", title, partial(agents.release, mess=mess), ("differs",))
        yield World("An agent at the margin", title, partial(agents.release, mess=mess, by=-0.05), ("passes",))
        if not is_new:
            continue
        perfect = partial(people.benchmark, mess=mess)
        yield World("A perfect simulator", title, perfect, ("rejected", "a level is off", "ece"))
        yield World("A simulator at the margin", title, partial(perfect, gap=off), ("accepted",))
        equal = ("agents' order", "better agent", "closer", "spread", "disparity", "regression")
        yield World("Equal agents, simulators and groups", title, partial(people.equal_users, mess=mess), equal)
        yield World("Nights", title, partial(agents.year, mess=mess), ("flagged",), studies=100)


def of_releases() -> Iterator[World]:
    def world(title, *wrong, least=None, most=None, studies=1000, **how):
        return World("The gate", title, partial(agents.release, **how), wrong, least or {}, most or {}, studies)

    yield world(
        "Unchanged, with 20 stored trials", "differs", least={"passes": 0.88}, most={"episodes": 310}, studies=10_000
    )
    yield world("10 points worse", "passes", least={"fails": 0.99}, most={"episodes": 130}, by=-0.1, studies=10_000)
    yield world("10 points worse, by losing a sixth of its passes on every task", "passes", by=-0.1, share=True)
    yield world("As good, and each task has moved", "differs", wobble=0.7)
    yield world("At the margin, and each task has moved", "passes", wobble=0.7, by=-0.05)
    yield world("Unchanged, with 5 stored trials", "differs", mess=Mess(stored=1))
    yield world("Unchanged, and looked at once", "differs", early=False)
    yield world("At the margin, and looked at once", "passes", early=False, by=-0.05)
    hanging = Mess(errors=(0.5, 0.1))
    yield world("Times out on half of its failures and a tenth of its passes", "better", "passes", mess=hanging)
    yield world("Always fails 3 of 24 tasks", "passes", mess=Mess(tasks=24), change=agents.three_broken)
    few = Mess(tasks=20, stored=1)
    yield world("20 points worse, on 20 tasks with one trial", "passes", mess=few, by=-0.2, trials=(1,))
    yield world("At the margin, and given twice the trials if undecided", "passes", by=-0.05, trials=(5, 10))
    yield world("At the margin, and A's earlier batches were 10 points worse, unseen", "passes", by=-0.05, earlier=-0.1)
    yield world(
        "6 points worse, and A's 19 earlier batches were as bad, unseen",
        "passes",
        by=-0.06,
        earlier=-0.06,
        mess=Mess(stored=20),
    )
    yield World("Nights", "A night 10 points worse", agents.bad_night, least={"flagged": 0.95})


def of_simulators() -> Iterator[World]:
    def world(title, study, *wrong, least=None, studies=1000, **how):
        return World("Standing in", title, partial(study, **how), wrong, least or {}, studies=studies)

    plain, levels = people.benchmark, "a level is off"
    yield world("Perfect; 300 people, 20 trials", plain, "rejected", least={"says use": 0.75})
    yield world("Perfect; 120 people, 20 trials", plain, "rejected", people=120)
    yield world("The same, with their draw on record", plain, "rejected", people=120, covered=115)
    yield world("Perfect; 300 people, 5 trials", plain, "rejected", trials=5)
    yield world(
        "Perfect; 120 people, 5 trials of one conversation",
        plain,
        "rejected",
        levels,
        mess=Mess(copies=1),
        people=120,
        trials=5,
    )
    yield world("Perfect; 3 people on every task", plain, "rejected", "ece", people=3, each=115, trials=5)
    yield world(
        "Perfect; 10 very different people on 50 tasks each",
        plain,
        "rejected",
        "ece",
        people=10,
        each=50,
        spread=2,
        trials=5,
    )
    yield world(
        "Perfect, and undecided at 40 people; then as many as advised", people.settled, "rejected", people=40, trials=5
    )
    yield world("3 points high; 1,000 people", plain, "rejected", people=1000, gap=0.03)
    yield world("5 points low", plain, "accepted", gap=-0.05)
    yield world("5 points high, unevenly; 60 tasks drawn for people", plain, "accepted", gap=0.05, covered=60, wobble=1)
    yield world("10 points high", plain, "accepted", gap=0.1)
    yield world("15 points high; 10 people on 50 tasks each", plain, "accepted", gap=0.15, people=10, each=50, trials=5)
    yield world("Right overall, and wrong about which tasks are hard", people.scrambled, "accepted")
    yield world("Perfect; people leave 30% of their failures", people.missing, "rejected", gap=0, abandon=0.3)
    yield world("8 points high; the same", people.missing, "accepted", gap=0.08, abandon=0.3)
    yield world("25 points high; the same", people.missing, "accepted", gap=0.25, abandon=0.3)
    yield world(
        "8 points high; the agent times out on 30% of people's failures",
        people.missing,
        "accepted",
        gap=0.08,
        abandon=0.3,
        status="error",
    )
    yield world("Only errors on the hardest 15% of tasks", people.missing, "accepted", "rejected", gap=0, break_on=0.15)
    yield world("Right on 60 hand-picked tasks, and 20 points high on the rest", people.hand_picked, "accepted")
    for how, title in {
        "lowest": "the 20 tasks that it scored lowest",
        "extremes": "its 10 lowest and 10 highest tasks",
        "levels": "the tasks of a plan by level",
    }.items():
        yield world(f"Perfect; people did {title}", people.picked_by_score, "rejected", levels, how=how)
    for known, by, title in (
        ("version", 0.2, "20 points worse, whose version is stored"),
        ("day", 0.2, "20 points worse, on an earlier day"),
        ("order", 0.2, "20 points worse, earlier in one file"),
        ("order", 0.1, "10 points worse, earlier in one file"),
    ):
        yield world(
            f"Perfect; 80 of 120 people met an agent {title}",
            people.earlier_agent,
            "rejected",
            levels,
            by=by,
            known=known,
        )
    yield world("Three that are 10 points high; 40 people", people.rivals, "says use", gap=0.1, people=40)
    yield world("Perfect; the same 300 people on 30 nights", people.nightly, "ever rejected", "taken back", studies=200)
    yield world("5 points high; the same", people.nightly, "ever accepted", "taken back", gap=0.05, studies=200)
    for each in (2, 4):
        title = f"Perfect; the default plan, with {each} tasks each"
        yield world(title, _made_once(people.planned, each), "rejected", least={"says use": 0.75})
    for title, one_agent in (("HALIE's people against themselves", False), ("The same, over all four agents", True)):
        real = world(title, _made_once(people.real_people), "rejected", "rejected with any agent", one_agent=one_agent)
        yield real._replace(needs_real_people=True)
    for lopsided in (0.95, 0.75, 0.5):
        apart, share = (
            partial(people.groups_apart, lopsided=lopsided),
            f"{lopsided:.0%} of its tasks are from its own half",
        )
        yield World("Groups", f"An equal group; {share}", apart, ("within task", "plain gap", "gee"))
        yield World("Groups", f"A group 1 logit worse; {share}", partial(apart, group_shift=-1))
    uniform = ("no figure", "misses the truth", "finds a gap")
    for title, how in {
        "A group of five all succeed": {},
        "The reference group all fail": {"outcome": False, "is_reference": True},
    }.items():
        yield World("Groups", title, partial(habits.uniform_group, **how), uniform)
    crossed = partial(habits.uniform_group, crossed=True)
    yield World("Groups", "One cell of a crossing all succeed", crossed, (*uniform, "finds an interaction"))


def of_habits() -> Iterator[World]:
    same = ("false alarm", "names a habit", "wrong finding")
    for title, study, how in (
        ("3 turns against 7", habits.drawn_turns, {}),
        ("The same, with real openers and last turns", habits.drawn_turns, {"ends": True}),
        ("1 turn against 7", habits.drawn_turns, {"turns": 1, "ends": True}),
        ("STAR's chats, cut to their first 3 turns", habits.cut_short, {}),
        ("Their middle cut out", habits.cut_short, {"how": "ends"}),
        ("Some of each; 1,000 a side", habits.cut_short, {"how": "either", "size": 1000}),
        ("Left half way", habits.cut_short, {"how": "half"}),
        ("Left at a random turn", habits.cut_short, {"how": "random"}),
        ("The same; 1,000 a side", habits.cut_short, {"how": "random", "size": 1000}),
        ("People are the short side", habits.cut_short, {"cut_people": True}),
        ("CaSiNo's chats, cut to 3 turns", habits.cut_short, {"source": "casino"}),
        ("OASST1's openers", habits.cut_short, {"source": "oasst1", "most": 1, "size": 99}),
        ("Trials repeat", habits.cut_short, {"trials": 5, "size": 40, "human_size": 200}),
        ("15 chats against 500", habits.cut_short, {"size": 15, "human_size": 500}),
    ):
        yield World("The same habits", title, partial(study, **how), same, needs_real_people=True)
    for title, study, how in (
        ("Nothing is cut", habits.cut_short, {"how": None}),
        ("Regular customers", habits.regulars, {}),
        ("One customer has 100 chats", habits.regulars, {"heavy": 100}),
    ):
        yield World("The same habits", title, partial(study, **how), (*same, "tells length"), needs_real_people=True)
    for title, how in (
        ("Says please in 15% more turns", {}),
        ("The same, in chats cut to 3 turns", {"how": "first"}),
        ("Half as wordy again", {"habit": "words", "amount": 0.5, "source": "oasst1", "size": 99}),
    ):
        yield World(
            "A real habit", title, partial(habits.real_habit, **how), ("names another",), needs_real_people=True
        )


def _made_once(make, *arguments):
    """A study that is slow to set up is set up when it first runs."""
    made = cache(make)
    return lambda rng, **how: made(*arguments)(rng, **how)


WORLDS = [*in_every_mess(), *of_releases(), *of_simulators(), *of_habits()]
