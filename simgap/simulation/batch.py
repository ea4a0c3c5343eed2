"""What a batch still lacks, and whether it may be run. Nothing here writes, or calls a model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice, product

from msgspec import Struct

from simgap._util.jsontext import Record, digest
from simgap._util.progress import warn_once
from simgap.environment.pack import Pack
from simgap.environment.pack_checks import check_pack
from simgap.environment.packs import pack_named, packs_in
from simgap.environment.suites import Suite
from simgap.episode import MAIN_BATCH, SCORED, Episode, Player, Side
from simgap.errors import InputError, bad_file
from simgap.models.prices import UNKNOWN_PRICE, prices_of
from simgap.simulation.budget import Expected
from simgap.simulation.config import RunConfig, changed_settings, changes_since, drawn_player, stored_settings
from simgap.simulation.estimate import EpisodeCost, episode_cost
from simgap.simulation.permission import require_permission
from simgap.simulation.runner import EpisodeRunner
from simgap.store.connection import Store, open_store
from simgap.store.episodes import has_episode
from simgap.store.simulated import (
    StoredCell,
    human_task_ids,
    is_retracted,
    last_planned_batch,
    latest_scored,
    scratch_batches,
    spent_by,
    spent_on,
    stored_cells,
    stored_plans,
    unfinished_tries,
)
from simgap.study.cells import Cell, Part, Planned, Series, balanced, night_named
from simgap.study.settings import Study
from simgap.study.workspace import Workspace

# Earlier episodes that an estimate is taken from.
SAMPLE = 200


class ChangedSettings(InputError):
    """A batch has episodes that were made under one of the study's names with other settings."""


class PendingBatch(Struct):
    """The cells that a study asks of a batch, and those of them that have no scored episode yet."""

    config: RunConfig
    batch: str
    planned: list[Planned]
    missing: list[Cell]
    spent: float
    # For a cell that was played on another version of its task: the id of its next episode, by the cell's own.
    other_ids: dict[str, str] = {}

    @property
    def size(self) -> int:
        return sum(len(one.task_ids) * one.trials for one in self.planned)

    @property
    def open_series(self) -> list[Series]:
        return sorted({cell.series for cell in self.missing})


def pending_batch(
    workspace: Workspace, batch: str, simulator: str | None = None, part: Part | None = None
) -> PendingBatch:
    config = load_config(workspace, simulator, part if part and part.fork else None)
    with open_store(workspace) as db:
        asked = (
            part.planned
            if part and part.planned is not None
            else planned_cells(workspace, config, db, batch, simulator)
        )
        planned = [one for one in asked if simulator in (None, one.series.simulator)]
        planned = [one for one in planned if part is None or part.has(one.series)]
        if is_retracted(db, batch):
            raise InputError(
                f"batch {batch} is retracted. Give a new --batch, or `simgap retract --batch {batch} --undo`."
            )
        stored = list(stored_cells(db, batch))
        current = {one.cell: one for one in _on_current_tasks(stored, config.packs)}
        _refuse_changed_settings(
            workspace, config, [p.series for p in planned], {one.cell.series for one in stored}, batch, db
        )
        _refuse_changed_retries(workspace, config.study, {one.series for one in planned}, db)
        unfinished = {cell: one for cell, one in unfinished_tries(db, batch).items() if _may_go_on(config, one.episode)}
        config = replace(config, unfinished=unfinished)
        if shared := part and part.budget:
            config = replace(config, study=config.study.model_copy(update={"budget": shared.dollars}))
        spent = spent_by(db, shared.simulator, shared.batches) if shared else spent_on(db, batch)
    done = {cell for cell, one in current.items() if one.status in SCORED}
    missing = balanced(cell for one in planned for cell in one.cells() if cell not in done)
    missing = list(filter(part.wants, missing)) if part else missing
    other_ids = {
        cell.episode_id: current[cell].episode_id
        if cell in current
        else digest([cell.episode_id, config.packs[cell.benchmark].suite])
        for cell in {one.cell for one in stored}.intersection(missing)
    }
    return PendingBatch(config, batch, planned, missing, spent, other_ids)


def _may_go_on(config: RunConfig, episode: Episode) -> bool:
    """Both sides and the task are what they were."""
    study, cell = config.study, Cell.of(episode)
    if cell.agent not in study.agents or cell.simulator not in study.simulators or cell.benchmark not in config.packs:
        return False
    settings = config.settings_of(cell.series)
    member, drawn = drawn_player(study, cell, settings["user"])
    sides: tuple[tuple[Side, str, Record], ...] = (
        ("agent", cell.agent, settings["agent"]),
        ("user", member, drawn.settings),
    )
    return episode.suite == config.packs[cell.benchmark].suite and not any(
        changes_since(episode.players[side], now, study.settings_of(side, name), config.folder)
        for side, name, now in sides
    )


def cell_statuses(db: Store, batch: str, packs: Mapping[str, Pack]) -> dict[Cell, str]:
    """Of the cells that have an episode on their task as it now is."""
    return {one.cell: one.status for one in _on_current_tasks(stored_cells(db, batch), packs)}


def _on_current_tasks(stored: Iterable[StoredCell], packs: Mapping[str, Pack]) -> Iterator[StoredCell]:
    suites = {name: Suite(pack) for name, pack in packs.items()}
    for one in stored:
        if not ((suite := suites.get(one.cell.benchmark)) and suite.earlier_version(one.suite, one.cell.task_id)):
            yield one


def scratch_batch(workspace: Workspace, name: str | None, simulator: str | None) -> str:
    """The batch for `run --scratch`. Without a name it is the last such one, or a new one if settings changed."""
    with open_store(workspace) as db:
        scratch = scratch_batches(db)
        if name and name not in scratch and (name == MAIN_BATCH or night_named(name) or has_episode(db, batch=name)):
            raise InputError(f"--scratch: batch {name} is one of the study's own. Give another --batch, or none.")
        names = ("scratch" + (f"-{number}" if number > 1 else "") for number in count(1))
        last = None
        while (free := next(names)) in scratch or has_episode(db, batch=free):
            last = free if free in scratch and not is_retracted(db, free) else None
    if name or last is None:
        return name or free
    try:
        return pending_batch(workspace, last, simulator).batch
    except ChangedSettings:
        return free


def other_batch(workspace: Workspace, batch: str) -> str | None:
    """The newest batch, when this one has never been run."""
    with open_store(workspace) as db:
        batches, last_run = {plan.batch for plan in stored_plans(db)}, last_planned_batch(db)
    # The last run may have filled an earlier night.
    nights = {name: night for name in batches if (night := night_named(name))}
    return None if batch in batches else max(nights, key=nights.__getitem__) if last_run in nights else last_run


def planned_cells(
    workspace: Workspace, config: RunConfig, db: Store, batch: str, simulator: str | None = None
) -> list[Planned]:
    study = config.study
    task_ids = {name: _task_ids(workspace, config, pack, db) for name, pack in config.packs.items()}
    series = (Series(*names) for names in product(config.packs, study.agents, study.simulators_to_run(simulator)))
    return [Planned(batch, one, task_ids[one.benchmark], study.trials) for one in series]


def load_config(workspace: Workspace, simulator: str | None = None, forks: Part | None = None) -> RunConfig:
    study, packs, fork = workspace.study.to_run(), packs_in(workspace), forks.fork if forks else None
    if forks:
        study = study.model_copy(update={"benchmark": sorted(forks.benchmarks)})
    for what, given, example in (
        ("benchmark", study.benchmark, 'benchmark = "tau1-retail"'),
        ("agent", study.agents, 'a table [agents.NAME] with model = "provider/name"'),
        ("simulator", study.simulators_to_run(simulator), 'a table [simulators.NAME] with model = "provider/name"'),
    ):
        if not given:
            raise bad_file(workspace.study_file, None, f"names no {what} to run. Add {example}.")
    if simulator and simulator not in study.simulators:
        cause = f"has no simulator {simulator!r}, only {', '.join(study.simulators)}. Add [simulators.{simulator}]."
        if simulator in study.agents:
            cause = f"{simulator} is an agent. `simgap run`, with the same --batch, fills in its missing episodes."
        raise bad_file(workspace.study_file, None, cause)
    try:
        chosen = {name: pack_named(name, packs) for name in study.benchmark}
    except InputError as error:
        raise bad_file(workspace.study_file, "benchmark", str(error)) from None
    for pack in chosen.values():
        check_pack(pack)
        for name, user in study.simulators.items():
            if pack.user_tool_definitions and user.model and not user.flips_roles:
                cause = f"has flip_roles = false, so it cannot call the customer's tools that {pack.name} has"
                raise bad_file(workspace.study_file, f"simulators.{name}", cause)
    players = (one for name in study.simulators_to_run(simulator) for _, one in study.players_of("user", name))
    has_examples = any(study.simulators[name].examples for name in players)
    if has_examples:
        # It may say to the agent what it was shown.
        require_permission(workspace, study, "agent", forks.agents if forks else study.agents)
    has_peoples_words = has_examples or (fork and fork.chats) or any(pack.manifest.chats_of for pack in chosen.values())
    if study.dask and not study.dask.allow_human_text and has_peoples_words:
        what = "simulators that are shown people's turns" if has_examples else "goals and forks from people's chats"
        warn_once(f"{what} are played on this machine, unless [dask] has allow_human_text = true.")
        study = study.model_copy(update={"dask": None})
    return RunConfig(study, chosen, workspace.root.absolute(), fork=fork)


def estimate_costs(workspace: Workspace, pending: PendingBatch) -> dict[Series, EpisodeCost]:
    costs = {}
    with open_store(workspace) as db:
        for series in pending.open_series:
            settings = pending.config.settings_of(series)
            earlier = [one for one in latest_scored(db, series, SAMPLE) if not one.forked_from]
            alike = [
                e for e in earlier if not any(changed_settings(e.players[s].configured, settings[s]) for s in settings)
            ]
            costs[series] = episode_cost(pending.config, series, alike)
    return costs


def check_runnable(workspace: Workspace, pending: PendingBatch) -> dict[Series, Expected]:
    """Refuse, before any money is spent, what could not work. Returns the costs that a budget starts from."""
    study = pending.config.study
    if study.dask is None and pending.missing:
        # On Dask, keys and callables live on the workers.
        EpisodeRunner(pending.config, pending.open_series)
    if study.budget is None:
        return {}
    costs = estimate_costs(workspace, pending)
    for series, cost in costs.items():
        for side, name in series.sides:
            # Own code may report what it cost. If it does not, the run stops after its first episode.
            for player in study.players_of(side, name) if side in cost.unpriced else ():
                if (settings := study.settings_of(*player)).model and (player[1] == name or not prices_of(settings)):
                    raise bad_file(workspace.study_file, study.table_of(*player), UNKNOWN_PRICE)
    return {series: Expected(cost.dollars or 0.0, cost.measured) for series, cost in costs.items()}


def _task_ids(workspace: Workspace, config: RunConfig, pack: Pack, db: Store) -> list[str]:
    chosen = config.study.tasks
    if chosen == "all":
        return list(pack.tasks)
    wanted = human_task_ids(db, pack.name) if chosen == "human" else set(chosen)
    if chosen != "human" and (unknown := sorted(wanted - pack.tasks.keys())):
        raise bad_file(workspace.study_file, "tasks", f"{pack.name} has no task {', '.join(unknown[:10])}")
    if not (ids := [task_id for task_id in pack.tasks if task_id in wanted]):
        cause = f'is "human", but no person has done a task of {pack.name}. Ingest their transcripts first.'
        raise bad_file(workspace.study_file, "tasks", cause)
    return ids


def _refuse_changed_settings(
    workspace: Workspace,
    config: RunConfig,
    series: list[Series],
    stored: set[Series],
    batch: str,
    db: Store,
) -> None:
    """One name means one thing within a batch, whoever it is paired with."""
    before: dict[tuple[str, ...], tuple[Player, Episode]] = {}
    for one in stored:
        for episode in latest_scored(db, one, 1, batch):
            before |= {(one.benchmark, side, name): (episode.players[side], episode) for side, name in one.sides}
    for one in series:
        for side, name in one.sides:
            if (one.benchmark, side, name) not in before:
                continue
            (old, episode), place = before[one.benchmark, side, name], config.study.table_of(side, name)
            # A new policy is a change of the suite, and not of the agent whose prompt holds it.
            pack = Suite(config.packs[one.benchmark]).as_of(episode.suite, episode.task_id)
            now = stored_settings(config.study, pack, side, name)
            if changed := changes_since(old, now, config.study.settings_of(side, name), config.folder):
                cause = (
                    f"batch {batch} has episodes made under this name with other settings ({', '.join(changed)}). "
                    "Put them back, give the new ones a new name, or start a new batch with --batch."
                )
                if set(changed) & old.read_files.keys():
                    cause += " If a file is no part of what it says, list it in ignore_files."
                raise ChangedSettings(f"{workspace.study_file}: {place}: {cause}")


def _refuse_changed_retries(workspace: Workspace, study: Study, series: Iterable[Series], db: Store) -> None:
    """Other settings may change from one batch to the next. This one raises the score, which must not pass unseen."""
    scratch, plans = scratch_batches(db), list(stored_plans(db))
    for name in {one.simulator for one in series}:
        earlier = (one for one in reversed(plans) if one.series.simulator == name and one.batch not in scratch)
        for episode in islice((found for one in earlier for found in latest_scored(db, one.series, 1, one.batch)), 1):
            now = any(study.simulators[member].retry_faults for _, member in study.players_of("user", name))
            if now != _retries_faults(episode.players["user"].configured):
                cause = (
                    f"batch {episode.batch} has episodes under this name {'without' if now else 'with'} retry_faults. "
                    f'That makes another simulator: give it a name of its own, and baseline = "{name}".'
                )
                raise bad_file(workspace.study_file, f"simulators.{name}", cause)


def _retries_faults(settings: Record) -> bool:
    return "retry_faults" in settings or any(_retries_faults(one) for _, one in settings.get("mix", {}).values())
