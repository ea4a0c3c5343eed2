"""The one record that every source becomes. The store holds it as JSON, so add fields with defaults."""

import operator
from collections.abc import Container, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import astuple, replace

from simgap._util.jsontext import MAX_DEPTH, Record, as_json_text, parse, too_deep

Status = Literal["finished", "unfinished", "error", "abandoned"]
UserKind = Literal["human", "simulated"]
Side = Literal["agent", "user"]
Role = Literal["agent", "user", "judge"]

SCORED: tuple[Status, ...] = ("finished", "unfinished")
MAIN_BATCH = "main"
# How the name of a batch of forks starts.
FORK_BATCH = "fork-"
# Why an episode ended that the end of a run cut off. It is kept for its cost, and its cell stays missing.
INTERRUPTED = "interrupted"
# Why an episode ended in which a domain's own code failed.
DOMAIN_ERROR = "domain_error"
# Why one ended whose live backend did not open, did not answer, or was lost.
BACKEND_ERROR = "backend_error"
CHAT_TASK, CHAT_ID_LENGTH = "chat-", 16
STOP = "###STOP###"
OUT_OF_SCOPE = "###OUT-OF-SCOPE###"
TRANSFERRED = "###TRANSFER###"
# Of either version of the benchmark.
STOP_TOKENS = (STOP, TRANSFERRED, OUT_OF_SCOPE)
TRANSFER = "transfer_to_human_agents"
# Parts of a task's `reward_basis`: statements for a judge, checks of the final state, and the calls themselves.
ASSERTIONS, CHECKS, ACTIONS = "NL_ASSERTION", "ENV_ASSERTION", "ACTION"
REPLAYED = "DB", "COMMUNICATE", CHECKS, ACTIONS


class Action(Struct, frozen=True):
    name: str
    arguments: Record = field(default_factory=dict)
    # The arguments that a call must share with it to count under ACTION. By default, those that the call has.
    compare_args: tuple[str, ...] | UnsetType | None = UNSET
    # `user` for the customer's. Only shown: a tool knows whose it is.
    requestor: str | UnsetType = UNSET


class FunctionCall(Struct, frozen=True, omit_defaults=True):
    """One of a task's `initialization_actions` or `env_assertions`."""

    func_name: str
    arguments: Record = field(default_factory=dict)
    assert_value: bool = True

    def __str__(self) -> str:
        return (
            f"{self.func_name}({', '.join(f'{name}={as_json_text(value)}' for name, value in self.arguments.items())})"
        )


class Call(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    # As the model wrote them, which need not be JSON.
    arguments: str
    # Its source says that it changed nothing, so replay skips it.
    void: bool = False

    def parsed_arguments(self) -> Record | None:
        try:
            arguments = parse(self.arguments) if self.arguments.strip() else {}
        except ValueError:
            return None
        # Counting brackets first spares nearly every call the walk.
        deep = self.arguments.count("[") + self.arguments.count("{") > MAX_DEPTH and too_deep(arguments)
        return arguments if isinstance(arguments, dict) and not deep else None


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    # What a model thought and did not say.
    reasoning: str | None = None
    # The study's interface suggested these words, so they are not the person's own style.
    suggested: bool = False
    # Its log has the reasoning inside the message, so the other side was sent it too.
    thought_aloud: bool = False

    @property
    def side(self) -> Side:
        return "user" if self.role == "user" else "agent"

    @property
    def is_users_words(self) -> bool:
        """The user said it to the agent, and did not use a tool of their own."""
        return self.role == "user" and not self.calls

    @property
    def is_empty_user_message(self) -> bool:
        return self.is_users_words and not self.content.strip()

    @property
    def is_refusal(self) -> bool:
        return self.role == "tool" and self.content.startswith(("Error", "Unknown action"))


class Task(Struct, frozen=True, omit_defaults=True):
    """A benchmark task: what the user is told, and what must be true afterwards."""

    id: str
    instruction: str
    actions: tuple[Action, ...]
    outputs: tuple[str, ...] = ()
    user_id: str | None = None
    # tau2 only: statements for a judge to rule on, and the parts that success is the product of.
    assertions: tuple[str, ...] = ()
    reward_basis: tuple[str, ...] = ("DB", "COMMUNICATE")
    initialization_actions: tuple[FunctionCall, ...] = ()
    env_assertions: tuple[FunctionCall, ...] = ()
    # Changes to the database, under `agent_data` and `user_data`; and messages that the conversation starts with.
    initialization_data: Record | None = None
    message_history: tuple[Message, ...] = ()
    # What the agent is told in a solo run.
    ticket: str | None = None
    # For a task that was made from a chat: that chat's episode id, and whether the `log` or a `model` gave its goal.
    chat: str | None = None
    goal_from: str | None = None
    # One failure on it fails the release gate.
    must_pass: bool = False
    # For a live pack's backend, which may take any JSON.
    data: Any = None

    @property
    def required_outputs(self) -> tuple[str, ...]:
        return self.outputs if "COMMUNICATE" in self.reward_basis else ()

    @property
    def parts_beyond_replay(self) -> list[str]:
        decided = REPLAYED if self.assertions else (*REPLAYED, ASSERTIONS)
        return [part for part in self.reward_basis if part not in decided]


class Differing(Struct, frozen=True):
    """A record of a backend's snapshot that is not as the ground truth leaves it. Unset where there is none."""

    table: str
    record_id: str
    expected: Any = UNSET
    actual: Any = UNSET


class Breach(Struct, frozen=True):
    """What one of a live pack's policy rules said of a write."""

    rule: str
    clause: str
    position: int
    detail: str


class EndState(Struct, frozen=True, omit_defaults=True):
    """What a live backend said before it was closed. It is all that is known of it afterwards."""

    # Whether each of the task's `env_assertions` held.
    checks: tuple[bool, ...] = ()
    # None where the pack has no snapshot.
    differing: tuple[Differing, ...] | None = None
    breaches: tuple[Breach, ...] = ()


class Usage(Struct, omit_defaults=True):
    calls: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # The parts of `input_tokens` that were read from the provider's cache, and written to it.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # Dollars for the calls whose price is known; `unpriced_calls` counts the rest.
    cost: float = 0.0
    unpriced_calls: int = 0
    seconds: float = 0.0
    # Those of `calls` that the provider's cheaper tier served.
    flex_calls: int = 0

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*map(operator.sub, astuple(self), astuple(earlier)))


class Player(Struct, omit_defaults=True):
    """The model that played one role, as it was called and as the provider reported it."""

    # As they were sent.
    settings: dict[str, Any] = field(default_factory=dict)
    model_versions: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    # What it did wrong, whether or not that ended the episode.
    faults: list[str] = field(default_factory=list)
    # The settings that the study asked for, where the model could not be sent exactly those.
    asked_for: dict[str, Any] | None = None
    # A digest of each file that a team's own code had read by the end, under its path.
    read_files: dict[str, str] = field(default_factory=dict)

    @property
    def configured(self) -> dict[str, Any]:
        return self.asked_for or self.settings

    @property
    def played_by(self) -> str:
        return str(self.settings.get("model") or self.settings.get("callable") or "HTTP endpoint")


class Answer(Struct, frozen=True):
    """A reply that was paid for, and is not in the transcript yet."""

    side: Side
    message: Record
    stop_reason: str | None


class Progress(Struct, frozen=True, omit_defaults=True):
    """What a conversation that is under way needs, besides its messages, to go on."""

    # By side and place in its own history: replies that its provider wants back as they came, such as with reasoning.
    replies: dict[Side, dict[int, Record]] = {}
    answer: Answer | None = None
    # A side may hold what the messages do not, so the conversation must start again.
    has_hidden_state: bool = False


class Episode(Struct, frozen=True, omit_defaults=True, kw_only=True):
    episode_id: str = ""
    benchmark: str = ""
    agent: str = ""
    user_kind: UserKind = "simulated"
    simulator: str | None = None
    participant_id: str | None = None
    batch: str = MAIN_BATCH
    source_file: str | None = None
    # The version of the pack that it ran on. None stands for the pack as it is now.
    suite: str | None = None
    # Where there is nothing to replay it on, its recorded reward stands as its verdict.
    trust_reward: bool = False

    # Empty for a chat that has no task.
    task_id: str
    trial: int = 0
    status: Status
    # How it ended, as a short code; `detail` has the provider's or the file's own words.
    reason: str
    detail: str | None = None
    messages: tuple[Message, ...] = ()
    # The task as it was when the episode ran, which may not be the pack's.
    task: Task | None = None
    end_state: EndState | None = None
    # What the customer wanted, where the log of a chat says.
    goal: str | None = None
    # The log's own id for it, and when it began, in UTC.
    conversation_id: str | None = None
    started_at: str | None = None
    # Facts about it, facts about its person, and how it went, as its log gives them. None is one that was dropped.
    tags: dict[str, str | None] = field(default_factory=dict)
    attributes: dict[str, str | None] = field(default_factory=dict)
    outcomes: dict[str, float | None] = field(default_factory=dict)
    recorded_reward: float | None = None
    # The least reward that is a success, where its scale is not τ-bench's.
    success_at: float | None = None
    # Recorded verdicts on the parts of a tau2 reward that replay cannot decide.
    recorded_parts: dict[str, bool] = field(default_factory=dict)
    # How many of the task's assertions the recorded judge ruled on, where the source says.
    assertions_ruled: int | None = None
    # A known fault of its source that may be why the recorded reward is a pass, as "name: meaning".
    reward_fault: str | None = None
    # The agent was shown the task's ground truth.
    saw_answers: bool = False
    # The sampling settings that its file gives for each side's model.
    recorded_settings: dict[Side, Record] = field(default_factory=dict)
    # Its source lacks the tools' results, and perhaps where in the conversation each call stood.
    partial: bool = False
    cohort: str | None = None
    players: dict[Role, Player] = field(default_factory=dict)
    survey: Record | None = None
    # The attributes of the customer that a simulator was told to play.
    persona: dict[str, str] = field(default_factory=dict)
    # People's chats whose words it may hold: its simulator was shown their turns as examples, or it is a fork of one.
    examples_from: tuple[str, ...] = ()
    # For a fork: the episode whose messages it began with, up to but not including that position.
    forked_from: str | None = None
    forked_at: int | None = None
    # Only in a try that was interrupted.
    progress: Progress | None = None
    synthetic: bool = False
    # Personal data was taken out of it before it was stored.
    redacted: bool = False

    @property
    def lacks_task_or_reward(self) -> bool:
        """It ran to an end, and has no verdict unless it can be replayed."""
        return self.status in SCORED and (not self.task_id or self.recorded_reward is None)

    @property
    def recorded_pass(self) -> bool | None:
        if (reward := self.recorded_reward) is None:
            return None
        return abs(reward - 1) < 1e-6 if self.success_at is None else reward >= self.success_at - 1e-9

    def has_short_judge(self, task: Task | None) -> bool:
        """The recorded judge ruled on fewer assertions than the task counts, so its verdict is not one on the task."""
        if task is None or self.assertions_ruled is None or ASSERTIONS not in task.parts_beyond_replay:
            return False
        return self.assertions_ruled < len(task.assertions)

    def without_short_judge(self, task: Task | None) -> "Episode":
        if not self.has_short_judge(task):
            return self
        return replace(self, recorded_parts={k: v for k, v in self.recorded_parts.items() if k != ASSERTIONS})

    def lacks_count_of_rulings(self, task: Task) -> bool:
        """It holds a τ² judge's pass as earlier releases kept it: only the product of the rulings."""
        is_tau2s = self.status == "finished" and self.reason in ("user_stop", "agent_stop")
        is_uncounted = self.assertions_ruled is None and self.recorded_parts.get(ASSERTIONS, False)
        return is_uncounted and is_tau2s and ASSERTIONS in task.parts_beyond_replay

    @property
    def known_cost(self) -> float:
        return sum(player.usage.cost for player in self.players.values())

    @property
    def unpriced_calls(self) -> int:
        return sum(player.usage.unpriced_calls for player in self.players.values())


class EpisodeOver(Exception):
    """The conversation cannot go on."""

    def __init__(self, status: Status, reason: str, detail: str | None = None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.detail = status, reason, detail


def fault(role: Role, what: str, detail: str | None = None) -> EpisodeOver:
    """An agent's fault counts against the agent. A simulator's says nothing about it, and is not scored."""
    return EpisodeOver("unfinished" if role == "agent" else "error", f"{role}_{what}", detail)


def task_id_for(chat_id: str) -> str:
    """The id of the task that is made from this chat. By it, erasing the chat finds what was simulated on its goal."""
    return f"{CHAT_TASK}{chat_id[:CHAT_ID_LENGTH]}"


def is_solo(messages: Sequence[Message]) -> bool:
    """There is no user, and the agent holds both sides' tools."""
    return not any(message.role == "user" for message in messages)


def starts_with(messages: Sequence[Message], opening: Sequence[Message]) -> bool:
    def said(part: Sequence[Message]) -> list[object]:
        return [(m.role, m.content, [call.name for call in m.calls]) for m in part if m.role not in ("system", "tool")]

    return said(messages)[: len(wanted := said(opening))] == wanted


class Exchange(NamedTuple):
    """A call, where it stands in the transcript, and where its result does if it ran."""

    position: int
    call: Call
    result_position: int | None


def exchanges(messages: Sequence[Message], tools: Container[str] | None = None) -> Iterator[Exchange]:
    """Pair each call, or each call of these tools, with a result among the tool messages straight after it.

    Real runs reuse call ids within a conversation, and some logs have none, so an id only
    chooses among those neighbours, and order decides where ids do not.
    """
    for position, message in enumerate(messages):
        if not (calls := message.calls) or (tools is not None and len(calls) == 1 and calls[0].name not in tools):
            continue
        end = position + 1
        while end < len(messages) and messages[end].role == "tool":
            end += 1
        if len(calls) == 1 and end == position + 2:
            yield Exchange(position, calls[0], position + 1)
            continue
        free = list(range(position + 1, end))
        ids = {call.id for call in calls}
        for call in calls:
            result = next((at for at in free if messages[at].call_id == call.id), None)
            if result is None:
                result = next((at for at in free if messages[at].call_id not in ids), None)
            if result is not None:
                free.remove(result)
            if tools is None or call.name in tools:
                yield Exchange(position, call, result)
