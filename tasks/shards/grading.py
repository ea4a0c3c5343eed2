"""A shard of episodes as rows: each one's verdict, transcript, features and rulings."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from schemas import core
from schemas.explanations import Features, Rulings
from simgap.attribution.signs import consents_and_stops, invented_identifiers, volunteers_identity
from simgap.behaviour.features import features, message_frame
from simgap.episode import SCORED, Episode, exchanges
from simgap.grading.audit import audited
from simgap.grading.verdict import Grader, agrees_with, is_pass
from simgap.jsontext import shown
from simgap.store.rows import Stored
from simgap.warehouse.frames import USER, Row
from tasks.shards.context import Context, Frames

_COPIED = (
    "episode_id", *USER, "participant_id", "cohort", "batch", "source_file", "task_id", "trial",
    "status", "reason", "detail", "recorded_reward",
)  # fmt: skip


def graded(context: Context, shard: list[Stored]) -> Frames:
    verdicts, calls = [], []
    for stored in shard:
        episode, grader = context.bench.with_assertions_ruled(stored), context.bench.grader(stored.episode)
        made = list(_calls(grader, episode))
        verdicts.append(_facts(context, stored, made) | _verdict(grader, episode))
        calls += made
    episodes = [stored.episode for stored in shard]
    played = (row for episode in episodes for row in players(context, episode, 0, episode.status in SCORED))
    messages = message_frame(episodes)
    return {
        core.Graded: core.Graded.part_of_rows(verdicts),
        core.Messages: messages.drop("has_calls"),
        core.ToolCalls: core.ToolCalls.part_of_tuples(calls),
        core.Players: core.Players.part_of_rows(played),
        core.Surveys: core.Surveys.part_of_tuples([row for episode in episodes for row in _answers(episode)]),
        Features: features(messages, context.words),
        Rulings: Rulings.part_of_rows(row for stored in shard for row in _rulings(context, stored)),
    }


def _facts(context: Context, stored: Stored, calls: list[tuple[Any, ...]]) -> Row:
    episode, pack = stored.episode, context.packs.get(stored.episode.benchmark)
    answered = [position for _, position, *_, result, _ in calls if result is not None]
    ours = pack.tasks.get(episode.task_id) if pack else None
    own_words = episode.task and (ours is None or ours.instruction != episode.task.instruction)
    return {name: getattr(episode, name) for name in _COPIED} | {
        "origin": stored.origin,
        "stored_at": datetime.fromisoformat(stored.stored_at),
        "is_synthetic": context.is_synthetic(episode),
        "instruction": episode.task.instruction if episode.task and own_words else None,
        "user_turns": sum(message.role == "user" for message in episode.messages),
        "tool_calls": len(answered),
        # A run of ours leaves a call unanswered only when the episode ended there.
        "unanswered_calls": len({call[1] for call in calls} - set(answered)) if stored.origin == "ingested" else 0,
    }


def _verdict(grader: Grader | None, episode: Episode) -> Row:
    row: Row = {
        "reward_trusted": grader is None,
        "task_differs": bool(grader and grader.differs_from_pack(episode)),
        "unjudged": False,
    }
    if grader is None:
        return row | {"success": is_pass(episode.recorded_reward or 0) if episode.status in SCORED else None}
    if episode.status not in SCORED:
        return row
    verdict, audit = audited(grader, episode)
    return {
        **row,
        **audit._asdict(),
        "success": verdict.success,
        "unjudged": verdict.success is None,
        "state_match": verdict.state_match,
        "outputs_match": verdict.outputs_match,
        "requires_outputs": bool(grader.task_of(episode).required_outputs),
        "reward_agrees": agrees_with(episode.recorded_reward, verdict.success),
        "confirmed_and_stopped": consents_and_stops(episode),
        "volunteered_identity": volunteers_identity(episode),
        "invented_identifier": any(invented_identifiers(episode.messages, grader.task_of(episode).instruction)),
    }


def _rulings(context: Context, stored: Stored) -> Iterator[Row]:
    assertions = [(text, None, asked.ruling) for text, asked in context.bench.assertions(stored)]
    criteria = [(criterion.text, criterion.family, asked.ruling) for criterion, asked in context.bench.fidelity(stored)]
    for kind, found in (("assertion", assertions), ("criterion", criteria)):
        if any(ruling for *_, ruling in found):
            for at, (subject, family, ruling) in enumerate(found):
                row = {"episode_id": stored.episode.episode_id, "kind": kind, "ruling_index": at, "family": family}
                said = {"verdict": ruling.verdict, "reason": ruling.reason} if ruling else {}
                yield row | said | {"subject": subject, "positions": ruling.positions(stored.episode) if ruling else []}


def _calls(grader: Grader | None, episode: Episode) -> Iterator[tuple[Any, ...]]:
    last, index = -1, 0
    for position, call, result in exchanges(episode.messages):
        index, last = index + 1 if position == last else 0, position
        writes = call.name in grader.pack.domain.writing if grader else None
        refused = None if result is None or episode.partial else episode.messages[result].is_refusal
        yield episode.episode_id, position, index, call.name, call.arguments, writes, result, refused


def _answers(episode: Episode) -> Iterator[tuple[str | None, ...]]:
    for question_id, given in (episode.survey or {}).items():
        pair = (given.get("question"), given.get("answer")) if isinstance(given, dict) else (None, given)
        yield episode.episode_id, question_id, *(v if v is None or isinstance(v, str) else shown(v) for v in pair)


def players(context: Context, episode: Episode, attempt: int, scored: bool) -> Iterator[Row]:
    counts = ("calls", "retries", "input_tokens", "output_tokens", "unpriced_calls", "seconds")
    # The agent's calls with people are among the store's charges, which outlast a person being forgotten.
    for role, player in episode.players.items() if episode.simulator else ():
        yield {
            **{
                name: getattr(episode, name)
                for name in ("episode_id", "benchmark", "agent", "simulator", "batch", "reason")
            },
            **{name: getattr(player.usage, name) for name in counts},
            "attempt": attempt,
            "role": role,
            "scored": scored,
            "model": player.settings.get("model") or player.settings["callable"],
            "model_versions": player.model_versions,
            "settings": shown(player.settings),
            "faults": player.faults,
            "known_cost": player.usage.cost,
            "is_synthetic": context.is_synthetic(episode),
        }
