"""A shard of episodes as rows: each one's verdict, transcript, features and rulings."""

import sqlite3
from collections.abc import Container, Iterator, Mapping
from datetime import datetime
from typing import Any

import polars as pl
from msgspec.structs import replace

from simgap.attribution.signs import consents_and_stops, hangs_up, invented_identifiers, volunteers_identity
from simgap.attribution.violations import Violation, violations
from simgap.behaviour.features import features, message_frame
from simgap.behaviour.published import published_features
from simgap.behaviour.writing import writing
from simgap.core.references import References
from simgap.core.versions import versions_of
from simgap.environment.domain import DomainBug
from simgap.environment.pack import Pack
from simgap.episode import DOMAIN_ERROR, OUT_OF_SCOPE, SCORED, Episode, exchanges
from simgap.errors import InputError
from simgap.grading.audit import audited
from simgap.grading.replay import replay_episode
from simgap.grading.task_versions import task_version
from simgap.grading.verdict import Grader, agrees_with, is_pass
from simgap.jsontext import shown
from simgap.judge.rulings import RulingLookup
from simgap.plain_text import without_keys
from simgap.store.rows import Stored, from_row
from simgap.warehouse.frames import USER, Row

_COPIED = (
    "episode_id", *USER, "participant_id", "cohort", "batch", "source_file", "task_id", "trial",
    "status", "reason", "detail", "recorded_reward",
)  # fmt: skip
_UNCOUNTED_RULINGS = (
    "uncounted_rulings: rest on a recorded judge's pass, stored without how many assertions it ruled on. "
    "Ingest their file again, so that a judge who skipped some does not count"
)
_NOT_GRADED = (
    "not_graded: cannot be graded, and count as errors: the pack's code fails on their calls, or it has lost their "
    "task. `simgap show` has the cause"
)


def graded(references: References, shard: list[Stored]) -> dict[str, list[Any] | pl.DataFrame]:
    packs, rulings, verdicts, calls, breaches = references.packs, references.rulings, [], [], []
    for stored in shard:
        episode, grader = rulings.with_assertions_ruled(stored), rulings.grader(stored.episode)
        made = list(_calls(grader, episode))
        try:
            verdict, broken = _verdict(grader, episode)
        except (DomainBug, InputError) as error:
            _require_sound_pack(grader, episode.task_id)
            episode = replace(episode, status="error", reason=DOMAIN_ERROR, detail=without_keys(str(error)))
            stored, broken = stored._replace(episode=episode), []
            verdict = _verdict(grader, episode)[0] | {"verdict_doubts": [_NOT_GRADED]}
        if verdict.get("success") and grader and _is_uncounted(rulings, grader, stored):
            verdict["verdict_doubts"].append(_UNCOUNTED_RULINGS)
        verdicts.append(_facts(packs, stored, made, grader.pack.domain.writing if grader else None) | verdict)
        breaches += [(episode.episode_id, at, *one[:4]) for at, one in enumerate(broken)]
        calls += made
    episodes = [stored.episode for stored in shard]
    messages = message_frame(episodes)
    return {
        "graded": verdicts,
        "messages": messages.drop("has_calls"),
        "tool_calls": calls,
        "policy_violations": breaches,
        "players": [row for episode in episodes for row in _players(packs, episode, 0, episode.status in SCORED)],
        "surveys": [row for episode in episodes for row in _answers(episode)],
        "features": features(messages, references.words),
        "usi_published": list(published_features(episodes, references.words.usi)),
        "writing": writing(messages, references.words.lists),
        "rulings": [row for stored in shard for row in _rulings(rulings, stored)],
    }


def _require_sound_pack(grader: Grader | None, task_id: str) -> None:
    """One episode's odd call must not stop every build. But code that fails on its own ground truth grades nothing."""
    try:
        if grader and (task := grader.pack.tasks.get(task_id)):
            grader.target(task)
    except DomainBug as bug:
        way_out = "The store and the old warehouse are as they were. Mend the pack's code, then `simgap build`."
        raise DomainBug(f"task {task_id} cannot be graded: {bug}\n{way_out}") from None


def uncounted_players(store: sqlite3.Connection, packs: Mapping[str, Pack]) -> Iterator[Row]:
    """Rows of `core.players` for what was paid for and does not count: failed tries, and retracted batches."""
    retracted = "SELECT 0 AS attempt, * FROM episodes WHERE retracted AND origin = 'simulated'"
    for query in ("SELECT * FROM attempts", retracted):
        for row in store.execute(query):
            yield from _players(packs, from_row(store, row).episode, row["attempt"], False)


def _is_synthetic(packs: Mapping[str, Pack], episode: Episode) -> bool:
    return episode.synthetic or (episode.benchmark in packs and packs[episode.benchmark].manifest.synthetic)


def _is_uncounted(rulings: RulingLookup, grader: Grader, stored: Stored) -> bool:
    return rulings.recounted(stored.episode).lacks_count_of_rulings(grader.task_of(stored.episode))


def _facts(
    packs: Mapping[str, Pack], stored: Stored, calls: list[tuple[Any, ...]], writing_tools: Container[str] | None
) -> Row:
    episode, pack = stored.episode, packs.get(stored.episode.benchmark)
    answered = [position for _, position, *_, result, _ in calls if result is not None]
    ours = pack.tasks.get(episode.task_id) if pack else None
    own_words = episode.task and (ours is None or ours.instruction != episode.task.instruction)
    task, said = episode.task or ours, [message for message in episode.messages if message.is_users_words]
    settings = {side: shown(given) for side, given in episode.recorded_settings.items()}
    return {name: getattr(episode, name) for name in _COPIED} | {
        "origin": stored.origin,
        "stored_at": datetime.fromisoformat(stored.stored_at),
        "is_synthetic": _is_synthetic(packs, episode),
        "instruction": episode.task.instruction if episode.task and own_words else None,
        "task_version": task_version(task, pack) if task else None,
        "agent_settings": settings.get("agent"),
        "user_settings": settings.get("user"),
        **versions_of(episode),
        "conversation_hash": stored.conversation[:12],
        "user_turns": len(said),
        "empty_user_turns": sum(message.is_empty_user_message for message in said),
        "out_of_scope": any(OUT_OF_SCOPE in message.content for message in said),
        "persona": shown(episode.persona) if episode.persona else None,
        "tool_calls": len(answered),
        "hung_up": hangs_up(episode, writing_tools),
        # A run of ours leaves a call unanswered only when the episode ended there.
        "unanswered_calls": len({call[1] for call in calls} - set(answered)) if stored.origin == "ingested" else 0,
    }


def _verdict(grader: Grader | None, episode: Episode) -> tuple[Row, list[Violation]]:
    row: Row = {
        "reward_trusted": grader is None,
        "task_differs": bool(grader and grader.differs_from_pack(episode)),
        "unjudged": False,
        "ungraded": False,
    }
    if grader is None and episode.lacks_task_or_reward:
        return row | {"reward_trusted": False, "ungraded": True}, []
    if grader is None and episode.status in SCORED and episode.has_short_judge(episode.task):
        return row | {"unjudged": True}, []
    if grader is None:
        return row | {"success": is_pass(episode.recorded_reward or 0) if episode.status in SCORED else None}, []
    if episode.status not in SCORED:
        return row, []
    replay = replay_episode(grader.pack, task := grader.task_of(episode), episode)
    verdict, audit = audited(grader, episode, replay)
    return {
        **row,
        **audit._asdict(),
        "success": verdict.success,
        "unjudged": verdict.success is None,
        "state_match": verdict.state_match,
        "outputs_match": verdict.outputs_match,
        "failed_checks": [*map(str, verdict.failed_checks)],
        "requires_outputs": bool(task.required_outputs),
        "reward_agrees": agrees_with(episode.recorded_reward, verdict.success),
        "confirmed_and_stopped": consents_and_stops(episode),
        "volunteered_identity": volunteers_identity(episode),
        "invented_identifier": any(invented_identifiers(episode.messages, task.instruction)),
    }, violations(grader.pack, task, episode, replay)


def _rulings(rulings: RulingLookup, stored: Stored) -> Iterator[Row]:
    assertions = [(text, None, asked.ruling) for text, asked in rulings.assertions(stored)]
    criteria = [(criterion.text, criterion.family, asked.ruling) for criterion, asked in rulings.fidelity(stored)]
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


def _players(packs: Mapping[str, Pack], episode: Episode, attempt: int, scored: bool) -> Iterator[Row]:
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
            "model": player.played_by,
            "model_versions": player.model_versions,
            "settings": shown(player.settings),
            "faults": player.faults,
            "known_cost": player.usage.cost,
            "is_synthetic": _is_synthetic(packs, episode),
        }
