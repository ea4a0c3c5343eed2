"""Tasks as τ-bench and τ²-bench write them, in their checkouts and in their results."""

from textwrap import indent

from msgspec import UNSET, Struct, convert

from simgap._util.jsontext import Record
from simgap.episode import Action, FunctionCall, Message, Task
from simgap.episode.chat import TaskId, as_stored


class _Instructions(Struct):
    domain: str | None = None
    reason_for_call: str | None = None
    known_info: str | None = None
    unknown_info: str | None = None
    task_instructions: str | None = None

    def text(self) -> str:
        parts = {name.replace("_", " ").capitalize(): getattr(self, name) for name in self.__struct_fields__[1:]}
        return "\n".join([f"Domain: {self.domain}", *_headed(parts)])


class _Scenario(Struct):
    instructions: str | _Instructions
    persona: str | None = None


class _Action(Struct):
    name: str
    arguments: Record | None = None
    compare_args: tuple[str, ...] | None = None
    requestor: str | None = None

    def action(self) -> Action:
        compared = UNSET if self.compare_args is None else self.compare_args
        return Action(self.name, self.arguments or {}, compared, "user" if self.requestor == "user" else UNSET)


class _Criteria(Struct):
    actions: list[_Action] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    env_assertions: tuple[FunctionCall, ...] | None = None
    reward_basis: tuple[str, ...] = ("DB", "COMMUNICATE")


class _Start(Struct):
    initialization_data: dict[str, Record | None] | None = None
    initialization_actions: tuple[FunctionCall, ...] | None = None
    message_history: list[Record] | None = None


class TauAction(Struct):
    name: str
    kwargs: Record | None = None
    arguments: Record | None = None

    def action(self) -> Action:
        return Action(self.name, self.kwargs or self.arguments or {})


class TauTask(Struct):
    instruction: str
    actions: list[TauAction]
    outputs: list[str] | None = None
    user_id: str | None = None

    def task(self, task_id: str) -> Task:
        actions = tuple(action.action() for action in self.actions)
        return Task(task_id, self.instruction, actions, tuple(self.outputs or ()), self.user_id)


class Tau2Task(Struct):
    id: TaskId
    user_scenario: _Scenario
    evaluation_criteria: _Criteria | None = None
    initial_state: _Start | None = None
    ticket: str | None = None

    def task(self) -> Task:
        told, criteria = self.user_scenario.instructions, self.evaluation_criteria or _Criteria(reward_basis=())
        parts = {"Persona": self.user_scenario.persona, "Instructions": told if isinstance(told, str) else told.text()}
        start = self.initial_state or _Start()
        history = [one for message in start.message_history or () for one in message.get("tool_messages") or [message]]
        return Task(
            id=str(self.id),
            instruction="\n".join(_headed(parts)),
            actions=tuple(action.action() for action in criteria.actions or ()),
            outputs=tuple(criteria.communicate_info or ()),
            assertions=tuple(criteria.nl_assertions or ()),
            reward_basis=criteria.reward_basis,
            initialization_actions=start.initialization_actions or (),
            env_assertions=criteria.env_assertions or (),
            initialization_data={side: data for side, data in (start.initialization_data or {}).items() if data}
            or None,
            message_history=convert(list(map(as_stored, history)), tuple[Message, ...]),
            ticket=self.ticket,
        )


def _headed(parts: dict[str, str | None]) -> list[str]:
    return [f"{title}:\n" + indent(text, "\t") for title, text in parts.items() if text is not None]
