"""What `simgap tune` is asked for, whether that can work, and whether it is on episodes or on next turns."""

import re
from typing import NamedTuple

from simgap.errors import InputError, bad_file
from simgap.scoring.judge.pending import check_judge
from simgap.simulation.batch import load_config
from simgap.simulation.next_turn import TURNS, version_of
from simgap.simulation.permission import require_permission
from simgap.store.connection import Store, open_store
from simgap.store.episodes import chat_counts, has_episode
from simgap.store.next_turns import current_versions
from simgap.store.tunings import Method, Tuning, stored_tunings
from simgap.study.settings import Study
from simgap.study.workspace import Workspace
from simgap.tuning import search
from simgap.tuning.evidence import NoEpisodes, TuningData, load_evidence
from simgap.tuning.splits import with_splits, without_test
from simgap.tuning.turns import Turns


class Request(NamedTuple):
    simulators: list[str]
    # For the method `test`, the simulator that is tested.
    name: str
    method: Method = "personas"
    benchmark: str | None = None
    agent: str | None = None
    # About how many a prompt search may play.
    episodes: int = 400
    next_turn: bool = False
    # Of the test people, where it is on next turns.
    turns: int = TURNS

    @property
    def inputs(self) -> list[str]:
        return sorted(set(self.simulators))


class Prepared(NamedTuple):
    # On next turns, the people's side alone.
    evidence: TuningData
    # On next turns, the first of several inputs until the search has compared them.
    baseline: str
    # An earlier run of the same command.
    begun: Tuning | None
    test_use: int
    turns: Turns | None


def prepare(workspace: Workspace, asked: Request, save: bool = False) -> Prepared:
    """Refuses what could not work, before anything is paid for."""
    study, inputs, turns = workspace.study, asked.inputs, None
    _check_names(study, asked)
    with open_store(workspace, create=True) as db:
        earlier = stored_tunings(db).done
        begun = next((one for one in earlier if one.name == asked.name), None)
        _check_is_new(workspace, db, asked, begun)
        benchmark, agent = (begun.benchmark, begun.agent) if begun else (asked.benchmark, asked.agent)
        if begun.on_turns if begun else asked.next_turn or _needs_turns(workspace, db, asked):
            turns = Turns(workspace, db, benchmark, asked.turns, save)
            evidence: TuningData = turns.evidence(db, study, [], turns.points())
        else:
            evidence = with_splits(db, load_evidence(workspace, inputs, benchmark, agent), save)
    baseline = begun.baseline if begun else inputs[0] if turns else search.best_input(without_test(evidence), inputs)
    if not (begun and begun.verdict):
        _check_can_run(workspace, asked, evidence, baseline, turns is not None)
    used = sum(one.benchmark == evidence.benchmark and one.verdict is not None for one in earlier)
    return Prepared(evidence, baseline, begun, used + 1, turns)


def _check_names(study: Study, asked: Request) -> None:
    if asked.method == "test":
        if asked.name in asked.simulators:
            raise InputError(f"{asked.name} cannot be tested against itself. Name its baseline first.")
    elif not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", asked.name):
        raise InputError(f"{asked.name!r} cannot name a folder. Give --name letters, digits, '.', '_' and '-'.")
    if asked.method == "mix" and len(asked.inputs) < 2:
        raise InputError("--mix needs two simulators or more.")
    if blends := [name for name in asked.inputs if name in study.simulators and study.simulators[name].mix]:
        raise InputError(f"{blends[0]} is a mix. Name its members instead.")


def _check_is_new(workspace: Workspace, db: Store, asked: Request, begun: Tuning | None) -> None:
    is_other = begun and (begun.inputs, begun.method) != (asked.inputs, asked.method)
    if asked.method != "test":
        if is_other or (
            not begun and (has_episode(db, simulator=asked.name) or asked.name in workspace.study.simulators)
        ):
            raise InputError(f"there is a simulator {asked.name} already. Give another --name.")
    elif begun and is_other:
        raise InputError(f"{asked.name} has its test already, against {begun.baseline}. A simulator is tested once.")
    elif begun and begun.verdict and tested_version(workspace.study, asked.name) not in (None, begun.chosen["version"]):
        raise InputError(f"{asked.name} was tested with other settings. Give the new ones a new name.")


def tested_version(study: Study, name: str) -> str | None:
    return version_of(study, None, name) if name in study.to_run().simulators else None


def _needs_turns(workspace: Workspace, db: Store, asked: Request) -> bool:
    """Where whole episodes cannot serve, and the team either has next turns or cannot run the agent that people met."""
    study, met = workspace.study.to_run(), chat_counts(db)
    if not met or not set(asked.inputs) <= study.simulators.keys():
        return False
    can_play = bool(study.benchmark) and any(agent in study.agents for _, agent in met)
    calls_nothing = asked.method == "mix" or (asked.method == "test" and asked.name not in study.simulators)
    if not (can_play or calls_nothing):
        return True
    if can_play and not set(asked.inputs) <= {simulator for _, simulator in current_versions(db)}:
        return False
    try:
        load_evidence(workspace, asked.inputs, asked.benchmark, asked.agent)
    except NoEpisodes:
        return True
    return False


def _check_can_run(workspace: Workspace, asked: Request, evidence: TuningData, baseline: str, on_turns: bool) -> None:
    study, tested = workspace.study.to_run(), [asked.name] if asked.method == "test" else []
    for name in [*asked.inputs, *tested] if on_turns else ():
        if name not in study.simulators or study.simulators[name].solo:
            raise bad_file(workspace.study_file, None, f"has no simulator {name!r} to ask. Add [simulators.{name}].")
        if asked.method != "mix":
            require_permission(workspace, study, "user", [name])
    if not on_turns and tested and asked.name not in study.simulators:
        load_evidence(workspace, [*asked.inputs, *tested], evidence.benchmark, evidence.agent)
    elif not on_turns and asked.method != "mix":
        config = load_config(workspace, asked.name if tested else baseline)
        if evidence.agent not in config.study.agents or evidence.benchmark not in config.packs:
            cause = (
                f"must run the agent {evidence.agent} on {evidence.benchmark}, which people met. Or use --next-turn."
            )
            raise bad_file(workspace.study_file, None, cause)
    for name in (asked.inputs if on_turns else [baseline]) if asked.method == "examples" else ():
        if not study.simulators[name].allow_human_text:
            cause = (
                "--examples puts your customers' words in its prompt. To allow that, give it allow_human_text = true."
            )
            raise bad_file(workspace.study_file, f"simulators.{name}", cause)
    if asked.method == "examples" and not on_turns:
        require_permission(workspace, study, "agent", [evidence.agent])
    if asked.method == "prompt":
        check_judge(workspace)
