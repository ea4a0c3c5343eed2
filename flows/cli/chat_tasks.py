"""What `benchmark from-chats` prints."""

import json

from flows.cli.terminal import say
from simgap._util.figures import dollars, listed
from simgap.errors import SimgapError
from simgap.models.prices import Tokens, prices_of
from simgap.models.prompt_cache import CHARACTERS_A_TOKEN
from simgap.study.workspace import Workspace
from simgap.tuning.chat_tasks import MadeTasks

GOAL_TOKENS = 200


def print_made(workspace: Workspace, name: str, made: MadeTasks, dry_run: bool) -> None:
    folder, total = workspace.benchmarks / name, made.kept + made.logged + made.written
    parts = {"logged goals": made.logged, "goals that a model wrote": made.written, "from before": made.kept}
    kinds = listed([f"{count:,} {what}" for what, count in parts.items() if count])
    has = "would have" if dry_run else "has"
    say(f"{name} {has} {total:,} tasks from the chats of {made.source}{kinds and ': '}{kinds}.")
    if dry_run:
        judge = workspace.study.judge
        tokens = Tokens(made.characters / CHARACTERS_A_TOKEN, made.to_ask * GOAL_TOKENS)
        cost = prices.cost(tokens) if judge and (prices := prices_of(judge)) else None
        say(f"The judge would write {made.to_ask:,} more. Estimated cost: {dollars(cost if made.to_ask else 0)}.")
        say("No model was called. Next: the same command without --dry-run.")
        return
    if judged := made.judged:
        say(f"Writing them cost {dollars(None if judged.unpriced_calls else judged.cost)}.")
    if made.quoting:
        say(f"{made.quoting:,} logged goals repeat their customer's words, which a simulator may copy.", "yellow")
    if left := made.without_goal - made.to_ask:
        how = "--retry-void asks again" if made.written or judged else "A [judge] with allow_human_text can write them"
        say(f"{left:,} chats have no goal, and so no task. {how}.", "yellow")
    if made.to_ask or not total:
        why = (judged.failure or "; ".join(judged.notes) if judged else "") or "stopped on request"
        still = f"{made.to_ask:,} goals are still to be written ({why}). The same command writes only those."
        raise SimgapError(still if made.to_ask else "no goal that the judge wrote could be used. Try another model.")
    say(f"Read and edit the goals in {folder / 'tasks.json'}: simulators and their providers are sent them.")
    if not made.has_own_policy:
        say(f"Put your agent's system prompt in {folder / 'policy.md'}, unless your own code plays it.", "yellow")
    agents = listed([f"[agents.{json.dumps(agent, ensure_ascii=False)}]" for agent in made.agents])
    say(
        f'Next: in study.toml, set benchmark = "{name}" and trials = 1, add {agents} and a simulator, and `simgap run`.'
    )
