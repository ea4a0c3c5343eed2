"""The steps of `simgap tune`. Each can be repeated, and does only what is left."""

import re
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from simgap._util.progress import progress
from simgap.episode import MAIN_BATCH
from simgap.episode.frames import is_human
from simgap.errors import InputError, SimgapError, bad_file
from simgap.scoring.judge.pending import check_judge
from simgap.simulation.batch import load_config
from simgap.simulation.users.prompts import DEFAULT
from simgap.store.connection import open_store
from simgap.store.episodes import has_episode
from simgap.store.tunings import Method, Tuning, save_tuning, stored_tunings
from simgap.study.cells import Part, Series
from simgap.study.workspace import Workspace
from simgap.tuning import search
from simgap.tuning.evidence import TuningData, load_evidence
from simgap.tuning.files import write_simulator
from simgap.tuning.proof import proved
from simgap.tuning.splits import with_splits, without_test
from simgap.tuning.trials import Trials

# The share of its test tasks that a tuned simulator must have an episode of, before the test is spent on it.
LEAST_DONE = 0.9


class Request(NamedTuple):
    simulators: list[str]
    name: str
    method: Method = "personas"
    benchmark: str | None = None
    agent: str | None = None
    # About how many a prompt search may play.
    episodes: int = 400


class Prepared(NamedTuple):
    evidence: TuningData
    baseline: str
    # An earlier run of the same command.
    begun: Tuning | None
    test_use: int


def prepare(workspace: Workspace, asked: Request, save: bool = False) -> Prepared:
    """Refuses what could not work, before anything is paid for."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", asked.name):
        raise InputError(f"{asked.name!r} cannot name a folder. Give --name letters, digits, '.', '_' and '-'.")
    study, inputs = workspace.study, sorted(set(asked.simulators))
    if asked.method == "mix" and len(inputs) < 2:
        raise InputError("--mix needs two simulators or more.")
    if blends := [name for name in inputs if name in study.simulators and study.simulators[name].mix]:
        raise InputError(f"{blends[0]} is a mix. Name its members instead.")
    with open_store(workspace, create=True) as db:
        earlier = stored_tunings(db).done
        begun = next((one for one in earlier if one.name == asked.name), None)
        is_used = has_episode(db, simulator=asked.name)
        if (
            (begun.inputs, begun.method) != (inputs, asked.method)
            if begun
            else is_used or asked.name in study.simulators
        ):
            raise InputError(f"there is a simulator {asked.name} already. Give another --name.")
        where = (begun.benchmark, begun.agent) if begun else (asked.benchmark, asked.agent)
        evidence = with_splits(db, load_evidence(workspace, inputs, *where), save)
    baseline = begun.baseline if begun else search.best_input(without_test(evidence), inputs)
    if asked.method != "mix" and not (begun and begun.verdict):
        config = load_config(workspace, baseline)
        if evidence.agent not in config.study.agents or evidence.benchmark not in config.packs:
            cause = f"must run the agent {evidence.agent} on {evidence.benchmark}, which people met. Or use --mix."
            raise bad_file(workspace.study_file, None, cause)
        if asked.method == "prompt":
            check_judge(workspace)
    used = sum(one.benchmark == evidence.benchmark and one.verdict is not None for one in earlier)
    return Prepared(evidence, baseline, begun, used + 1)


def choose(workspace: Workspace, asked: Request) -> Tuning:
    """Search, and write the simulator's files."""
    with workspace.lock("run"):
        evidence, baseline, tuning, _ = prepare(workspace, asked, save=True)
        with open_store(workspace) as db, progress("Searching") as advance:
            if tuning is None:
                seen, inputs = without_test(evidence), sorted(set(asked.simulators))
                if asked.method == "mix":
                    chosen = search.choose_mix(seen, inputs)
                else:
                    config, series = load_config(workspace, baseline), Series(seen.benchmark, seen.agent, baseline)
                    trials = Trials(workspace, db, config, series, asked.name, advance)
                    prompt = (
                        config.study.simulators[baseline].prompt or config.packs[seen.benchmark].user_prompt or DEFAULT
                    )
                    chosen = (
                        search.choose_personas(seen, trials.episodes)
                        if asked.method == "personas"
                        else search.choose_prompt(
                            seen, baseline, prompt, trials.episodes, trials.proposal, asked.episodes
                        )
                    )
                synthetic = bool(evidence.episodes["is_synthetic"].any())
                tuning = Tuning(
                    name=asked.name,
                    method=asked.method,
                    inputs=inputs,
                    baseline=baseline,
                    chosen=chosen,
                    benchmark=seen.benchmark,
                    agent=seen.agent,
                    is_synthetic=synthetic,
                )
                save_tuning(db, tuning)
        write_simulator(workspace, tuning)
    return tuning


def to_simulate(workspace: Workspace, evidence: TuningData, baseline: str) -> tuple[str, Part]:
    """The baseline's batch; and in it, people's tasks with each agent that they met and that the study can run."""
    batches = evidence.simulated(baseline)["batch"].unique().sort().to_list()
    people, runnable = evidence.episodes.filter(is_human), workspace.study.to_run().agents
    agents = set(people["agent"]) & set(evidence.episodes.filter(simulator=baseline)["agent"]) & runnable.keys()
    tasks = set(people["task_id"])
    part = Part(frozenset(agents), frozenset([evidence.benchmark]), lambda cell: cell.task_id in tasks)
    return batches[-1] if batches else MAIN_BATCH, part


def score_test(workspace: Workspace, tuning: Tuning) -> Tuning:
    """Once. A second call gives the stored result."""
    with workspace.lock("run"), open_store(workspace) as db, progress("Scoring the test"):
        earlier = stored_tunings(db).done
        if (stored := next(one for one in earlier if one.name == tuning.name)).verdict:
            return stored
        wanted = with_splits(db, load_evidence(workspace, tuning.inputs, tuning.benchmark, tuning.agent))
        evidence = wanted
        if tuning.method != "mix":
            evidence = with_splits(
                db, load_evidence(workspace, [*tuning.inputs, tuning.name], tuning.benchmark, tuning.agent)
            )
        done, needed = (one.people.filter(split="test")["task_id"].n_unique() for one in (evidence, wanted))
        if done < LEAST_DONE * needed:
            raise SimgapError(
                f"{tuning.name} has episodes on only {done} of the test people's {needed} tasks, so the test is "
                "not scored yet. The same command runs the rest."
            )
        use = 1 + sum(one.benchmark == tuning.benchmark and one.verdict is not None for one in earlier)
        # The bootstrap solves thousands of small systems, for which threads cost more than they save.
        with threadpool_limits(1):
            save_tuning(db, tuning := proved(tuning, evidence, use))
    return tuning
