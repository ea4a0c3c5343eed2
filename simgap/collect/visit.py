"""One participant's way through the study. It is stored as JSON, so add fields with defaults."""

from typing import Literal

from msgspec import Struct, field

from simgap.episode import Episode, Player, Status, Task
from simgap.jsontext import Record, digest
from simgap.participants import NO_ANSWER, age_band
from simgap.simulation.sides import Memory

Stage = Literal["questions", "tasks", "done", "turned_away"]


class Visit(Struct):
    participant_id: str
    benchmark: str
    agent: str
    # A digest of the text that they agreed to.
    consent: str
    stage: Stage = "questions"
    answers: dict[str, str] = field(default_factory=dict)
    tasks: list[str] = field(default_factory=list)
    # Tasks behind them.
    place: int = 0
    synthetic: bool = False

    def attributes(self) -> dict[str, str]:
        given = {name: answer for name, answer in self.answers.items() if answer != NO_ANSWER}
        return given | ({"age": age_band(given["age"])} if "age" in given else {})


class Chat(Struct):
    """The conversation of the task that they are on."""

    task: Task
    memory: Memory
    player: Player
    # `waiting` is for the agent's reply, `failed` for the person's retry, and `over` for the survey or the next task.
    state: Literal["open", "waiting", "failed", "over"] = "open"
    status: Status = "abandoned"
    reason: str = "user_left"
    detail: str | None = None
    survey: Record | None = None

    @property
    def said(self) -> list[str]:
        return [message.content for message in self.memory.transcript if message.role == "user"]

    def episode(self, visit: Visit) -> Episode:
        return Episode(
            episode_id=digest(["collected", visit.participant_id, visit.benchmark, visit.agent, self.task.id]),
            benchmark=visit.benchmark,
            agent=visit.agent,
            user_kind="human",
            participant_id=visit.participant_id,
            task_id=self.task.id,
            status=self.status,
            reason=self.reason,
            detail=self.detail,
            messages=tuple(self.memory.transcript),
            task=self.task,
            players={"agent": self.player},
            survey=self.survey,
            synthetic=visit.synthetic,
        )
