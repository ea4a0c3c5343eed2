"""A question for the judge: the key that its ruling is stored under, its messages, and how a reply is read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from simgap._util.jsontext import Record, as_json_text, digest, objects_in
from simgap.environment.verdict import Grader
from simgap.episode import Episode, Task
from simgap.scoring.judge.blind import Turn, differences_of, ending_of, turns_of
from simgap.scoring.judge.criteria import Criterion, is_quoted
from simgap.scoring.judge.prompts import PROMPTS, VERSION, Kind
from simgap.scoring.replayed import Replayed
from simgap.study.settings import JudgeSettings

MET, VIOLATED = "met", "violated"
_VERDICTS: dict[Kind, tuple[str, ...]] = {
    "source": ("agent", "user", "both", "other"),
    "assertion": (MET, "not_met"),
    "criterion": (MET, VIOLATED, "not_applicable"),
    "outcome": ("yes", "no"),
}
_NEEDS_EVIDENCE = (*_VERDICTS["source"], VIOLATED)
CRITERIA = range(4, 9)
QUOTED_WORDS = 8


class Ruling(Struct, frozen=True, omit_defaults=True):
    """Stored as JSON, so add fields with defaults. A void one has no verdict, and `reason` says why."""

    verdict: str | None
    reason: str
    # Turn numbers, not message positions: copies of a conversation share the first and may differ in the second.
    turns: tuple[int, ...] = ()
    criteria: tuple[Criterion, ...] = ()

    def positions(self, episode: Episode) -> list[int]:
        turns = turns_of(episode) if self.turns else []
        return sorted({turns[number - 1].position for number in self.turns if number <= len(turns)})


@dataclass(frozen=True)
class Question:
    kind: Kind
    key: str
    # The key of the conversation that it is about, so that its ruling is erased with that. None for a task's criteria.
    conversation: str | None
    # What the judge is shown. Built only when needed, because most questions are only looked up by their key.
    case: Callable[[], Record]

    @cached_property
    def _case(self) -> Record:
        return self.case()

    def messages(self) -> list[Record]:
        return [
            {"role": "system", "content": PROMPTS[self.kind]},
            {"role": "user", "content": as_json_text(self._case)},
        ]

    def read(self, reply: str) -> Ruling:
        wanted = self.kind if self.kind in ("criteria", "goal") else "verdict"
        answers = [found for found in objects_in(reply) if wanted in found]
        try:
            if len(answers) != 1:
                raise ValueError(f"it holds {len(answers) or 'no'} JSON objects with `{wanted}`")
            if self.kind == "criteria":
                return _criteria(answers[0], self._case["instruction"])
            if self.kind == "goal":
                return _goal(answers[0], self._case["transcript"])
            return _verdict(answers[0], _VERDICTS[self.kind], self._case["transcript"])
        except ValueError as error:
            return Ruling(None, f"The reply is void: {error}.")


class QuestionBuilder:
    """Makes one benchmark's questions. A key covers content and the judge's settings, so relabelling keeps rulings."""

    def __init__(self, judge: JudgeSettings, grader: Grader) -> None:
        self.grader = grader
        self._judge = [VERSION, *judge.ruling_key()]

    def source(self, replayed: Replayed, conversation: str) -> Question:
        episode, task = replayed.episode, replayed.task

        def case() -> Record:
            turns = turns_of(episode)
            given = {"instruction": task.instruction, "policy": self.grader.pack.agent_prompt}
            differences = differences_of(replayed.explanation.evidence, turns)
            unmet = {"assertions_not_all_met": task.assertions} if False in episode.recorded_parts.values() else {}
            return given | _conversation(episode, turns) | {"differences": differences} | unmet

        truth = msgspec.to_builtins([task.instruction, task.actions, task.outputs, task.assertions])
        return self._question("source", conversation, [ending_of(episode), truth, self._policy], case)

    def assertion(self, episode: Episode, conversation: str, assertion: str) -> Question:
        def case() -> Record:
            return _conversation(episode, turns_of(episode)) | {"assertion": assertion}

        return self._question("assertion", conversation, [ending_of(episode), assertion], case)

    def criterion(self, episode: Episode, conversation: str, criterion: Criterion) -> Question:
        instruction = self.grader.task_of(episode).instruction

        def case() -> Record:
            # The user never saw calls or their results, and they would tell the judge how the task went.
            said = _conversation(episode, turns_of(episode), ("customer", "agent"))
            return {"instruction": instruction} | said | {"criterion": criterion.text}

        return self._question("criterion", conversation, [ending_of(episode), instruction, criterion.text], case)

    def criteria(self, task: Task) -> Question:
        return self._question("criteria", None, [task.instruction], lambda: {"instruction": task.instruction})

    @cached_property
    def _policy(self) -> str:
        return digest(self.grader.pack.agent_prompt)

    def _question(
        self, kind: Kind, conversation: str | None, content: list[object], case: Callable[[], Record]
    ) -> Question:
        key = digest([kind, self._judge, [conversation, *content] if conversation else content])
        return Question(kind, key, conversation, case)


def goal_question(judge: JudgeSettings, episode: Episode, conversation: str) -> Question:
    key = digest(["goal", VERSION, *judge.ruling_key(), conversation])
    return Question(
        "goal", key, conversation, lambda: {"transcript": _conversation(episode, turns_of(episode))["transcript"]}
    )


def outcome_question(text: str, key_start: str, episode: Episode, conversation: str) -> Question:
    def case() -> Record:
        return {"transcript": _conversation(episode, turns_of(episode))["transcript"], "question": text}

    return Question("outcome", key_start + conversation, conversation, case)


def repeats_wording(goal: str, said: Iterable[str]) -> bool:
    """It has a run of words from what the customer said. Ids and other facts do not count towards one."""

    def runs(text: str) -> set[tuple[str, ...]]:
        words = [word if word.isalpha() else "" for word in re.findall(r"\w+", text.lower())]
        found = (tuple(words[at : at + QUOTED_WORDS]) for at in range(len(words) - QUOTED_WORDS + 1))
        return set(filter(all, found))

    return not runs(goal).isdisjoint(run for text in said for run in runs(text))


def _goal(found: Record, transcript: list[Record]) -> Ruling:
    if not (isinstance(goal := found["goal"], str) and goal.strip()):
        raise ValueError("its goal is not text")
    if repeats_wording(goal, (turn["text"] for turn in transcript if turn["speaker"] == "customer")):
        raise ValueError("its goal repeats the customer's wording")
    return Ruling("written", goal.strip()[:4000])


class _Quote(Struct):
    quote: str
    turn: int | None = None


class _Answer(Struct):
    verdict: str
    reason: Annotated[str, Meta(min_length=1)]
    evidence: list[_Quote] | None = None


def _conversation(episode: Episode, turns: list[Turn], speakers: tuple[str, ...] = ()) -> Record:
    numbered = [
        {"turn": number, "speaker": turn.speaker, "text": turn.text}
        for number, turn in enumerate(turns, 1)
        if not speakers or turn.speaker in speakers
    ]
    return {"transcript": numbered, "ending": ending_of(episode)}


def _verdict(found: Record, allowed: tuple[str, ...], transcript: list[Record]) -> Ruling:
    if allowed == _VERDICTS["outcome"]:
        # No quote is asked for, so a bad one is no reason to lose the answer.
        said = {True: "yes", False: "no"}[found["verdict"]] if isinstance(found["verdict"], bool) else found["verdict"]
        found = {"verdict": said, "reason": found.get("reason") or "No reason was given."}
    answer = msgspec.convert(found, _Answer, strict=False)
    verdict, turns = "_".join(answer.verdict.lower().split()), set()
    if verdict not in allowed:
        raise ValueError(f"its verdict is not one of {', '.join(allowed)}")
    for cited in answer.evidence or ():
        holding = [turn["turn"] for turn in transcript if is_quoted(cited.quote, turn["text"])]
        if not holding or not any(map(str.isalnum, cited.quote)):
            raise ValueError("it quotes words that are not in the transcript")
        # Models miscount turns far more often than they misquote.
        turns.add(min(holding, key=lambda number: abs(number - (cited.turn or 0))))
    if not turns and verdict in _NEEDS_EVIDENCE:
        raise ValueError("it gives no evidence")
    return Ruling(verdict, answer.reason.strip()[:1000], tuple(sorted(turns)))


def _criteria(found: Record, instruction: str) -> Ruling:
    written = msgspec.convert(found["criteria"], list[Record])
    criteria = [
        msgspec.convert({name: one.get(name) for name in ("family", "text", "quote")}, Criterion) for one in written
    ]
    grounded = [c for c in dict.fromkeys(criteria) if c.quote.strip() and is_quoted(c.quote, instruction)]
    if len(grounded) < CRITERIA[0]:
        raise ValueError(f"only {len(grounded)} of its criteria quote the instruction")
    return Ruling("written", "", criteria=tuple(grounded[: CRITERIA[-1]]))
