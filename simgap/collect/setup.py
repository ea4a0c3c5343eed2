"""What a collection needs, checked before anyone is let in."""

from collections.abc import Mapping
from dataclasses import dataclass

from simgap._util.jsontext import Record
from simgap.environment.live_truths import Truth, truths
from simgap.environment.pack import Pack
from simgap.environment.pack_checks import check_pack
from simgap.environment.packs import pack_named, packs_in
from simgap.environment.suites import Suite, keep_version
from simgap.episode import Player
from simgap.errors import InputError, bad_file
from simgap.models.model import Model
from simgap.models.prices import UNKNOWN_PRICE, prices_of
from simgap.simulation.config import changes_since, stored_settings
from simgap.simulation.estimate import agent_prompt_size, typical_tokens
from simgap.store.collected import all_visits, latest_collected
from simgap.store.connection import Store
from simgap.study.secrets import Secrets, load_secrets, make_secrets
from simgap.study.settings import CollectSettings, Study
from simgap.study.task_selection import TaskSelection, load_selection
from simgap.study.workspace import Workspace


@dataclass(frozen=True)
class Setup:
    """The settings, tasks, pack and agent that `simgap collect` serves."""

    study: Study
    settings: CollectSettings
    selection: TaskSelection
    pack: Pack
    agent: Model
    # The agent's settings, as stored with each episode.
    recorded: Record
    secrets: Secrets
    # Dollars for a typical conversation.
    estimate: float
    # By task, for a live pack.
    truths: Mapping[str, Truth]


def settings_of(workspace: Workspace) -> CollectSettings:
    if (settings := workspace.study.collect) is None:
        raise bad_file(workspace.study_file, None, "has no table [collect]. Add one, with your `consent` text.")
    return settings


def prepare(workspace: Workspace, db: Store) -> Setup:
    study, settings = workspace.study.to_run(), settings_of(workspace)
    if (selection := load_selection(workspace.plan_file)) is None:
        raise InputError(f"there is no {workspace.plan_file}. Pick the tasks with `simgap plan` first.")
    pack, name = pack_named(selection.benchmark, packs_in(workspace)), settings.agent or selection.agent
    check_pack(pack)
    if name not in study.agents:
        raise bad_file(
            workspace.study_file, None, f"has no agent {name} to run. Add [agents.{name}], or set collect.agent."
        )
    if unknown := [task_id for task_id in selection.tasks if task_id not in pack.tasks]:
        raise bad_file(workspace.plan_file, "tasks", f"{pack.name} has no task {unknown[0]}")
    if settings.tasks_each > len(selection.tasks):
        raise bad_file(
            workspace.study_file, "collect.tasks_each", f"is more than the plan's {len(selection.tasks)} tasks"
        )
    # A person is waiting for each reply.
    standard = study.agents[name].model_copy(update={"service_tier": "standard"})
    study = study.model_copy(update={"agents": study.agents | {name: standard}})
    agent = Model("agent", name, study, workspace.root)
    if (prices := prices_of(study.agents[name])) is None:
        raise bad_file(workspace.study_file, f"agents.{name}", UNKNOWN_PRICE)
    recorded, earlier = stored_settings(study, pack, "agent", name), latest_collected(db, pack.name, name)
    old = earlier.players["agent"] if earlier else Player(recorded)
    # A new policy is a change of the suite, and not of the agent whose prompt holds it.
    then = Suite(pack).as_of(earlier.suite, earlier.task_id) if earlier else pack
    if changed := changes_since(old, stored_settings(study, then, "agent", name), agent.settings, workspace.root):
        cause = f"people have talked to it under other settings ({', '.join(changed)}). Put them back, or rename it."
        raise bad_file(workspace.study_file, f"agents.{name}", cause)
    visits = all_visits(db, settings.abandon_after_minutes)
    if any(v.stage == "tasks" and not left and (v.benchmark, v.agent) != (pack.name, name) for v, left in visits):
        raise InputError(
            "people are in the middle of their tasks with another agent or benchmark. Let them finish first."
        )
    secrets = load_secrets(workspace.secrets_file)
    if secrets is None and visits:
        raise InputError(f"{workspace.secrets_file} is missing, and earlier participants' ids rest on it. Restore it.")
    estimate = prices.cost(typical_tokens("agent", agent_prompt_size(pack), agent.settings))
    keep_version(pack)
    known = truths(pack, study.backend.timeout) if pack.is_live else {}
    secrets = secrets or make_secrets(workspace.secrets_file)
    return Setup(study, settings, selection, pack, agent, recorded, secrets, estimate, known)
