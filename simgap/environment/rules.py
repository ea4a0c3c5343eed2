"""How a conversation goes, in each of the two versions of the benchmark."""

from dataclasses import dataclass

from simgap.episode import STOP, STOP_TOKENS

MOST_ERRORS = 10


@dataclass(frozen=True)
class Rules:
    name: str
    max_steps: int
    # Whether the user's turns and the tools' take steps too, or only the agent's.
    every_hand_over_is_a_step: bool
    max_tool_errors: int | None
    run_all_calls: bool
    agent_greets: bool
    transfer_ends: bool
    stop_tokens: tuple[str, ...]
    opening_may_stop: bool
    user_temperature: float | None
    text_beside_calls_is_said: bool
    # The answer to a call of a tool that the caller does not have.
    unknown_tool: str


TAU1 = Rules(
    name="tau1",
    max_steps=30,
    every_hand_over_is_a_step=False,
    max_tool_errors=None,
    run_all_calls=False,
    agent_greets=False,
    transfer_ends=True,
    stop_tokens=(STOP,),
    opening_may_stop=False,
    user_temperature=None,
    text_beside_calls_is_said=False,
    unknown_tool="Unknown action {}",
)

TAU2 = Rules(
    name="tau2",
    max_steps=200,
    every_hand_over_is_a_step=True,
    max_tool_errors=MOST_ERRORS,
    run_all_calls=True,
    agent_greets=True,
    transfer_ends=False,
    stop_tokens=STOP_TOKENS,
    opening_may_stop=True,
    user_temperature=0.0,
    text_beside_calls_is_said=True,
    unknown_tool="Error: Tool '{}' not found.",
)

RULES = {rules.name: rules for rules in (TAU1, TAU2)}
