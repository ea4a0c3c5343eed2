"""The steps of `simgap tune`. Each can be repeated, and does only what is left."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from simgap._util.figures import listed
from simgap._util.jsontext import Record
from simgap._util.progress import progress
from simgap._util.workers import one_thread
from simgap.environment.packs import packs_in
from simgap.episode import MAIN_BATCH
from simgap.episode.frames import is_human
from simgap.errors import InputError, SimgapError
from simgap.simulation.next_turn import TURNS, PendingTurns
from simgap.simulation.points import load_chats
from simgap.simulation.users.prompts import main_prompt
from simgap.store.connection import Store, open_store
from simgap.store.tunings import Tuning, save_tuning, stored_tunings
from simgap.study.cells import Part, Series
from simgap.study.settings import Study
from simgap.study.workspace import Workspace
from simgap.tuning import search
from simgap.tuning.evidence import TuningData, load_evidence
from simgap.tuning.files import write_simulator
from simgap.tuning.proof import proved
from simgap.tuning.request import Request, prepare, tested_version
from simgap.tuning.splits import with_splits, without_test
from simgap.tuning.trials import Trials, require_whole, search_batch
from simgap.tuning.turns import SEARCHED, Turns

# The share of its test tasks that a tuned simulator must have an episode of, before the test is spent on it.
LEAST_DONE = 0.9


def asked_first(asked: Request) -> list[str]:
    """The inputs whose next turns a search needs: to choose among them, or to learn how the baseline differs."""
    return asked.inputs if asked.method != "mix" and (len(asked.inputs) > 1 or asked.method == "prompt") else []


def choose(workspace: Workspace, asked: Request) -> Tuning:
    """Search, and write the simulator's files."""
    with workspace.lock("run"):
        evidence, baseline, tuning, _, turns = prepare(workspace, asked, save=True)
        with open_store(workspace) as db, progress("Searching") as advance:
            if tuning is None or (asked.method == "test" and not tuning.verdict):
                if turns:
                    evidence = _turns_to_search(workspace.study, db, asked, turns, advance)
                seen, synthetic = without_test(evidence), bool(evidence.episodes["is_synthetic"].any())
                baseline = search.best_input(seen, asked.inputs) if turns else baseline
                series = Series(seen.benchmark, seen.agent, baseline)
                trials = Trials(workspace, db, workspace.study, series, asked.name, synthetic, advance)
                tuning = Tuning(
                    name=asked.name,
                    method=asked.method,
                    inputs=asked.inputs,
                    baseline=baseline,
                    chosen=_chosen(asked, seen, trials, turns),
                    on_turns=turns is not None,
                    benchmark=seen.benchmark,
                    agent=seen.agent,
                    is_synthetic=synthetic,
                )
                save_tuning(db, tuning)
        if asked.method != "test":
            write_simulator(workspace, tuning)
    return tuning


def _turns_to_search(
    study: Study, db: Store, asked: Request, turns: Turns, advance: Callable[[int], None]
) -> TuningData:
    if asked.method == "mix":
        return _stored_by_all(study, db, asked.inputs, turns)
    pending = turns.pending(db, study, asked_first(asked), turns.points(SEARCHED), search_batch(asked.name))
    require_whole(pending.play(advance), "turns")
    return turns.evidence(db, study, asked_first(asked), turns.points(SEARCHED))


def _stored_by_all(study: Study, db: Store, members: list[str], turns: Turns) -> TuningData:
    """A mix calls no model."""
    evidence = turns.evidence(db, study, members, turns.chats.points)
    if not {"validation", "test"} <= set(evidence.people["split"]):
        raise InputError(f"{listed(members)} have too few next turns in common. Run `simgap run --next-turn` first.")
    return evidence


def _chosen(asked: Request, seen: TuningData, trials: Trials, turns: Turns | None) -> Record:
    workspace, baseline = trials.workspace, trials.series.simulator
    play = partial(trials.turns, turns) if turns else trials.episodes
    if asked.method == "test":
        return {"version": tested_version(workspace.study, asked.name)}
    if asked.method == "mix":
        return search.choose_mix(seen, asked.inputs)
    if asked.method == "personas":
        return search.choose_personas(seen, play)
    pack = packs_in(workspace).get(seen.benchmark)
    if asked.method == "examples":
        source = (pack.manifest.chats_of if pack and not turns else None) or seen.benchmark
        return search.choose_examples(seen, play, turns.chats if turns else load_chats(workspace, trials.db, source))
    prompt = main_prompt(pack, workspace.study.simulators[baseline])
    return search.choose_prompt(seen, baseline, prompt, play, trials.proposal, asked.episodes)


def turns_to_test(workspace: Workspace, tuning: Tuning, count: int, db: Store) -> PendingTurns:
    """The baseline's and the tuned simulator's, at the test people's points."""
    turns = Turns(workspace, db, tuning.benchmark, count, save=True)
    names = [tuning.baseline, tuning.name]
    return turns.pending(db, workspace.study, names, turns.points(["test"]), search_batch(tuning.name))


def to_simulate(workspace: Workspace, evidence: TuningData, baseline: str) -> tuple[str, Part]:
    """The baseline's batch; and in it, people's tasks with each agent that they met and that the study can run."""
    batches = evidence.simulated(baseline)["batch"].unique().sort().to_list()
    people, runnable = evidence.episodes.filter(is_human), workspace.study.to_run().agents
    agents = set(people["agent"]) & set(evidence.episodes.filter(simulator=baseline)["agent"]) & runnable.keys()
    tasks = set(people["task_id"])
    part = Part(frozenset(agents), frozenset([evidence.benchmark]), lambda cell: cell.task_id in tasks)
    return batches[-1] if batches else MAIN_BATCH, part


def score_test(workspace: Workspace, tuning: Tuning, turns: int = TURNS) -> Tuning:
    """Once. A second call gives the stored result."""
    with workspace.lock("run"), open_store(workspace) as db, progress("Scoring the test"):
        earlier = stored_tunings(db).done
        if (stored := next(one for one in earlier if one.name == tuning.name)).verdict:
            return stored
        wanted, evidence = _tested(workspace, db, tuning, turns)
        done, needed = (one.people.filter(split="test")["task_id"].n_unique() for one in (evidence, wanted))
        if done < LEAST_DONE * needed:
            has, what = (
                (f"and {tuning.baseline} have turns at", "points") if tuning.on_turns else ("has episodes on", "tasks")
            )
            raise SimgapError(
                f"{tuning.name} {has} only {done} of the test people's {needed} {what}, so the test is not scored yet. "
                "The same command runs the rest."
            )
        tuning = replace(tuning, is_synthetic=tuning.is_synthetic or bool(evidence.episodes["is_synthetic"].any()))
        use = 1 + sum(one.benchmark == tuning.benchmark and one.verdict is not None for one in earlier)
        with one_thread():
            save_tuning(db, tuning := proved(tuning, evidence, use))
    return tuning


def _tested(workspace: Workspace, db: Store, tuning: Tuning, count: int) -> tuple[TuningData, TuningData]:
    """What the test should rest on, and what it has."""
    if tuning.on_turns:
        turns, study = Turns(workspace, db, tuning.benchmark, count, save=True), workspace.study
        if tuning.method == "mix":
            return (stored := _stored_by_all(study, db, tuning.inputs, turns)), stored
        points = turns.points(["test"])
        return turns.evidence(db, study, [], points), turns.evidence(db, study, [tuning.baseline, tuning.name], points)

    def of(simulators: list[str]) -> TuningData:
        return with_splits(db, load_evidence(workspace, simulators, tuning.benchmark, tuning.agent))

    return (wanted := of(tuning.inputs)), wanted if tuning.method == "mix" else of([*tuning.inputs, tuning.name])
