"""Tasks as tau2-bench writes them, in its checkout and in its results."""

from textwrap import indent

from msgspec import Struct

from simgap.chat import TaskId
from simgap.episode import Action, Task
from simgap.jsontext import Record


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


class _Criteria(Struct):
    actions: list[_Action] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: tuple[str, ...] = ("DB", "COMMUNICATE")


class Tau2Task(Struct):
    id: TaskId
    user_scenario: _Scenario
    evaluation_criteria: _Criteria | None = None

    def task(self) -> Task:
        told, criteria = self.user_scenario.instructions, self.evaluation_criteria or _Criteria(reward_basis=())
        parts = {"Persona": self.user_scenario.persona, "Instructions": told if isinstance(told, str) else told.text()}
        return Task(
            id=str(self.id),
            instruction="\n".join(_headed(parts)),
            actions=tuple(Action(action.name, action.arguments or {}) for action in criteria.actions or ()),
            outputs=tuple(criteria.communicate_info or ()),
            assertions=tuple(criteria.nl_assertions or ()),
            reward_basis=criteria.reward_basis,
        )


def _headed(parts: dict[str, str | None]) -> list[str]:
    return [f"{title}:\n" + indent(text, "\t") for title, text in parts.items() if text is not None]
