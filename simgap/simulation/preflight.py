"""`simgap check`: a few small calls that prove each model of a study before it is paid for."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from datetime import date
from functools import partial
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from simgap._util.figures import dollars, listed
from simgap._util.jsontext import Record, as_json_text, digest
from simgap._util.plain_text import safe
from simgap._util.progress import console, progress
from simgap.environment.environment import Environment, Responder
from simgap.environment.pack import Pack
from simgap.environment.pack_checks import check_pack
from simgap.environment.packs import pack_named, packs_in
from simgap.episode import DOMAIN_ERROR, MAIN_BATCH, TRANSFER, EpisodeOver, Message, Player, Role
from simgap.errors import SimgapError, bad_file
from simgap.models.catalogue import model_info
from simgap.models.failures import SET_UP_FAULTS
from simgap.models.meter import BudgetSpent
from simgap.models.model import Model, title_of
from simgap.models.prices import prices_of
from simgap.simulation.agent import Agent, open_for_own_agent, prompt_of
from simgap.simulation.batch import pending_batch
from simgap.simulation.billing import BilledMeter
from simgap.simulation.budget import Budget
from simgap.simulation.config import changed_settings, stored_settings
from simgap.simulation.conversation import rules_for
from simgap.simulation.estimate import agent_prompt_size
from simgap.simulation.users.simulator import Brief, Simulator
from simgap.store.charges import Bill, BilledTo, charges
from simgap.store.connection import Store, open_store
from simgap.store.simulated import latest_scored
from simgap.study.cells import Cell, Part
from simgap.study.settings import ModelSettings, Study
from simgap.study.workspace import Workspace

TO_AGENT = "This is a test of your set-up. Call the tool {tool} now, with any arguments."
TO_AGENT_WITHOUT_TOOLS = "Hello, can you help me?"
TO_SIMULATOR = "Hello, what can I do for you?"

# A check should answer quickly. A run's own calls have the study's retries.
ATTEMPTS = 3


class ModelCheck(Struct):
    role: Role
    name: str
    title: str
    player: Player
    works: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    price: str = ""
    # What failed, and the way out.
    problem: str | None = None
    # The provider did not answer or the budget ran out, which says nothing of the set-up.
    is_unproven: bool = False

    def lines(self) -> Iterator[str]:
        yield f"FAILS: {self.problem}" if self.problem else f"OK: {self.title} {listed(self.works)}."
        yield from (f"  {line}" for line in (self.price, *(f"Warning: {text}" for text in self.warnings)) if line)


# Asks the judge one question, and returns why its reply is no verdict, if it is none.
TryJudge = Callable[[Model, Player, BilledMeter], Awaitable[str | None]]


def check_study(workspace: Workspace, try_judge: TryJudge) -> list[ModelCheck]:
    """Every agent, simulator and judge that the study would call."""
    study = workspace.study.to_run()
    users = (name for one in study.simulators_to_run() for _, name in study.players_of("user", one))
    named: dict[Role, list[str]] = {
        "agent": [*study.agents],
        "user": [name for name in dict.fromkeys(users) if not study.simulators[name].solo],
        "judge": [""] if study.judge else [],
    }
    if not (models := [(role, name) for role, names in named.items() for name in names]):
        way_out = 'Add a table [agents.NAME] or [simulators.NAME], with model = "provider/name".'
        raise bad_file(workspace.study_file, None, f"names no model to check. {way_out}")
    return _check_all(workspace, try_judge, study, models, MAIN_BATCH, Budget(None, 0, {}))


def failure_of(checks: list[ModelCheck]) -> str | None:
    """What must be mended before a run. A provider that is down may be back by the time it is needed."""
    return "\n".join(check.problem for check in checks if check.problem and not check.is_unproven) or None


def check_new_models(
    workspace: Workspace, try_judge: TryJudge, batch: str, simulator: str | None, part: Part | None = None
) -> list[ModelCheck]:
    """Those that a run is about to pay for, and that have neither passed a check nor done work with these settings."""
    with workspace.lock("run"):
        pending = pending_batch(workspace, batch, simulator, part)
        study, wanted, proven = pending.config.study, dict[tuple[Role, str], None](), set[tuple[Role, str]]()
        # On Dask the keys are on the workers. Where nothing more may be spent, nothing is.
        if study.dask or not pending.missing or (study.budget is not None and pending.spent >= study.budget):
            return []
        with open_store(workspace) as db:
            for series in pending.open_series:
                wanted |= dict.fromkeys(player for side in series.sides for player in study.players_of(*side))
                for episode in latest_scored(db, series, 1):
                    settings = pending.config.settings_of(series)
                    proven |= {
                        (s, name)
                        for s, name in series.sides
                        if not changed_settings(episode.players[s].configured, settings[s])
                    }
            judges = {row["model"] for row in charges(db) if row["role"] == "judge" and row["answered"]}
        wanted |= {("judge", ""): None} if study.judge and study.judge.model not in judges else {}

        def is_new(role: Role, name: str) -> bool:
            # A team's own code is left alone: it may keep state, and its first failure stops the run anyway.
            settings = study.settings_of(role, name)
            return bool(settings.model) and not (settings.is_scripted or _mark(workspace, role, settings).exists())

        new = [one for one in wanted if one not in proven and is_new(*one)]
        checks = _check_all(workspace, try_judge, study, new, batch, Budget(study.budget, pending.spent, {}))
    for check in checks:
        console.print(safe("\n".join(check.lines())))
    return checks


def _check_all(
    workspace: Workspace,
    try_judge: TryJudge,
    study: Study,
    models: list[tuple[Role, str]],
    batch: str,
    budget: Budget[Role],
) -> list[ModelCheck]:
    if not models:
        return []
    packs = packs_in(workspace)
    # The longest prompt is the hardest test of a model's context.
    chosen = [pack_named(name, packs) for name in study.benchmark or packs or ["tau1-retail"]]
    for pack in chosen:
        check_pack(pack)
    pack = max(chosen, key=agent_prompt_size)
    retries = study.retries.model_copy(update={"attempts": min(ATTEMPTS, study.retries.attempts)})
    study = study.model_copy(update={"retries": retries})

    async def each_in_turn(db: Store) -> list[ModelCheck]:
        # In turn, so that no limit on calls at once is broken.
        checks = []
        for role, name in models:
            player = _player(study, pack, role, name)
            agent, simulator = (
                name if role == "agent" else next(iter(study.agents), ""),
                name if role == "user" else None,
            )
            account = BilledTo(pack.name, agent, simulator, batch, pack.manifest.synthetic)
            meter = BilledMeter(Bill(db, account, "check", player.played_by), player, budget)
            checks.append(
                _marked(workspace, study, await _check(study, pack, workspace.root, role, name, meter, try_judge))
            )
            if player.usage.calls:
                meter.settle(answered=True)
        return checks

    with progress("Checking models"), open_store(workspace, create=True) as db:
        return asyncio.run(each_in_turn(db))


def _player(study: Study, pack: Pack, role: Role, name: str) -> Player:
    settings = study.settings_of(role, name)
    return Player(
        settings.identity() | settings.sampling() if role == "judge" else stored_settings(study, pack, role, name)
    )


def _marked(workspace: Workspace, study: Study, check: ModelCheck) -> ModelCheck:
    settings = study.settings_of(check.role, check.name)
    mark = _mark(workspace, check.role, settings)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.unlink(missing_ok=True) if check.problem else mark.touch()
    return check


def _mark(workspace: Workspace, role: Role, settings: ModelSettings) -> Path:
    """A file that says that a model has passed with these settings."""
    return workspace.scratch / "checked" / digest([role, settings.model, settings.api_base, settings.sampling()])


async def _check(
    study: Study, pack: Pack, folder: Path, role: Role, name: str, meter: BilledMeter, try_judge: TryJudge
) -> ModelCheck:
    settings = study.settings_of(role, name)
    check = ModelCheck(role, name, title_of(role, name, settings), meter.player)
    try:
        model = Model(role, name, study, folder)
        try:
            await _try(model, study, pack, check, meter, try_judge)
        except EpisodeOver as ending:
            # A model may ramble or slip once by chance, but hardly twice.
            if ending.reason.partition("_")[2] not in ("cut_off", "tool_call_as_text"):
                raise
            await _try(model, study, pack, check, meter, try_judge)
            check.warnings.append(
                f"its first try failed, and episodes in which that happens are not scored: {ending.detail}"
            )
    except SimgapError as error:
        check.problem = str(error)
    except BudgetSpent:
        check.problem, check.is_unproven = f"{check.title} was not checked to the end: the budget is spent.", True
    except EpisodeOver as ending:
        _explain(ending, check)
    check.price = _price(settings, check.player)
    check.warnings += _cautions(settings, check.player)
    return check


async def _try(
    model: Model, study: Study, pack: Pack, check: ModelCheck, meter: BilledMeter, try_judge: TryJudge
) -> None:
    check.works = []
    if model.role == "judge":
        flaw = await try_judge(model, check.player, meter)
        check.works.append("answered" if flaw else "gave a verdict")
        check.warnings += [f"it gave no verdict that can be used. {flaw}"] if flaw else []
        return
    cell = Cell(pack.name, model.name, "check", next(iter(pack.tasks)), 0, "check")
    task, prompt = replace(pack.tasks[cell.task_id], message_history=()), prompt_of(model.settings, pack)
    environment = Environment(pack, task, rules_for(pack, study.conversation), prompt=prompt)
    side = (
        Agent(model, check.player, meter, pack, cell)
        if model.role == "agent"
        else Simulator(model, check.player, meter, Brief(task.instruction, pack), cell)
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(side.close)
        await open_for_own_agent(environment, pack, task, model.settings, study.backend.timeout, stack)
        await (_try_agent if model.role == "agent" else _try_simulator)(side, environment, pack, check)


async def _try_simulator(user: Responder, environment: Environment, pack: Pack, check: ModelCheck) -> None:
    environment.seen["user"][:] = [Message("assistant", TO_SIMULATOR)]
    words = (await environment.next_message(user)).content
    check.works.append(f"answered {as_json_text(words if len(words) <= 70 else f'{words[:70]}…')}")


async def _try_agent(agent: Responder, environment: Environment, pack: Pack, check: ModelCheck) -> None:
    if not pack.tool_definitions:
        environment.add(Message("user", TO_AGENT_WITHOUT_TOOLS))
        await environment.next_message(agent)
        check.works.append("answered")
        return
    for _ in range(2):
        environment.add(Message("user", TO_AGENT.format(tool=_simplest_tool(pack))))
        if (message := await environment.next_message(agent)).calls:
            await environment.off_loop(partial(environment.run_calls, message, check.player))
            await environment.next_message(agent)
        if calls := [call.name for message in environment.state.transcript for call in message.calls]:
            check.works += [f"called {calls[0]}", "answered again after its result"]
            return
    check.works.append("answered twice")
    check.warnings.append("it made no tool call when asked for one, so tools are untested. Try a few tasks first.")


def _simplest_tool(pack: Pack) -> str:
    def effort(tool: Record) -> tuple[bool, int]:
        return tool["name"] in (*pack.domain.writing, TRANSFER), len(tool.get("parameters", {}).get("properties", ()))

    return str(min((tool["function"] for tool in pack.tool_definitions), key=effort)["name"])


def _explain(ending: EpisodeOver, check: ModelCheck) -> None:
    what = ending.reason.partition("_")[2]
    if what == "provider_error":
        check.is_unproven = True
        check.problem = f"{check.title}: no answer. Check api_base, and that the provider is up. {ending.detail}"
    elif what in SET_UP_FAULTS or ending.reason == DOMAIN_ERROR:
        check.problem = ending.detail
    elif what in ("request_refused", "crashed", "context_overflow") and check.role != "user":
        check.problem = f"{check.title}: {what.replace('_', ' ')}. Check its settings in study.toml. {ending.detail}"
    else:
        # The model's own mistake, which a run would count as one.
        check.works.append("was reached")
        check.warnings.append(f"its turn ended in {ending.reason}. Try a few tasks first. {ending.detail or ''}")


def _price(settings: ModelSettings, player: Player) -> str:
    usage, prices = player.usage, prices_of(settings)
    spent = f" This check cost {dollars(usage.cost)}." if usage.calls and not usage.unpriced_calls else ""
    if prices is None:
        unknown = "Its price is unknown: set input_cost_per_token and output_cost_per_token (0 if it is free)."
        return f"It reports its own cost.{spent}" if spent else unknown
    cached = f" (${prices.cache_read * 1e6:.3g} from its cache)" if prices.cache_read < prices.input else ""
    return f"A million tokens cost ${prices.input * 1e6:.3g} in{cached} and ${prices.output * 1e6:.3g} out.{spent}"


def _cautions(settings: ModelSettings, player: Player) -> Iterator[str]:
    if left_out := sorted(player.configured.keys() - player.settings.keys()):
        yield f"it is sent no {listed(left_out)}, which it does not take. Episodes store what was sent."
    if retires := model_info(settings).get("deprecation_date"):
        is_past = retires < date.today().isoformat()
        yield f"its provider {'retired' if is_past else 'retires'} it on {retires}. Name a current model."
    if ":11434" in (settings.api_base or "") and not str(settings.model).startswith("ollama"):
        yield 'Ollama drops old messages in silence. Call it as "ollama_chat/NAME", so that its context is set.'
