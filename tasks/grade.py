"""Grade: a verdict for every stored episode. Transcripts pass through to the draft a shard at a time."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import polars as pl

from schemas import core
from simgap.episode import Episode, exchanges
from simgap.grading.verdict import Grader
from simgap.jsontext import shown
from tasks.draft import Draft
from tasks.progress import progress
from tasks.stage import stage
from tasks.store.rows import LABELS, Stored, from_row

SHARD = 2_000


@stage
def grade(draft: Draft) -> pl.DataFrame:
    graded: list[pl.DataFrame] = []
    total = draft.store.execute("SELECT count(*) FROM episodes").fetchone()[0]
    rows = draft.store.execute("SELECT * FROM episodes")
    with progress("Grading", total) as advance:
        # One pass even over an empty store, so that every table exists.
        while (shard := [from_row(row) for row in rows.fetchmany(SHARD)]) or not graded:
            verdicts, messages, calls = [], [], []
            for stored in shard:
                episode = stored.episode
                grader = draft.grader(episode.benchmark)
                made = list(_calls(grader, episode))
                verdicts.append(_verdict(grader, stored, made))
                messages += [
                    (episode.episode_id, at, m.role, m.content, m.reasoning) for at, m in enumerate(episode.messages)
                ]
                calls += made
            graded.append(core.Graded.from_rows(verdicts))
            draft.append(core.Messages, core.Messages.from_tuples(messages))
            draft.append(core.ToolCalls, core.ToolCalls.from_tuples(calls))
            players = (row for stored in shard for row in _players(draft, stored.episode, 0))
            draft.append(core.Players, core.Players.from_rows(players))
            advance(len(shard))
    tries = ((from_row(row).episode, row["attempt"]) for row in draft.store.execute("SELECT * FROM attempts"))
    earlier = (row for episode, attempt in tries for row in _players(draft, episode, attempt))
    draft.append(core.Players, core.Players.from_rows(earlier))
    return pl.concat(graded)


def _verdict(grader: Grader, stored: Stored, calls: list[tuple[Any, ...]]) -> dict[str, Any]:
    episode = stored.episode
    plain = ("episode_id", *LABELS, "source_file", "task_id", "trial", "status", "reason", "detail", "recorded_reward")
    answered = [position for _, position, *_, result, _ in calls if result is not None]
    ours = grader.pack.tasks.get(episode.task_id)
    own_words = episode.task and (ours is None or ours.instruction != episode.task.instruction)
    row = {name: getattr(episode, name) for name in plain} | {
        "origin": stored.origin,
        "stored_at": datetime.fromisoformat(stored.stored_at),
        "is_synthetic": episode.synthetic or grader.pack.manifest.synthetic,
        "task_differs": grader.differs_from_pack(episode),
        "instruction": episode.task.instruction if episode.task and own_words else None,
        "user_turns": sum(message.role == "user" for message in episode.messages),
        "tool_calls": len(answered),
        # A run of ours leaves a call unanswered only when its arguments ended the episode.
        "unanswered_calls": len({call[1] for call in calls} - set(answered)) if stored.origin == "ingested" else 0,
    }
    if verdict := grader.grade(episode):
        reward = episode.recorded_reward
        row |= {
            "success": verdict.success,
            "state_match": verdict.state_match,
            "outputs_match": verdict.outputs_match,
            "requires_outputs": bool(grader.task_of(episode).outputs),
            "reward_agrees": None if reward is None else (abs(reward - 1) < 1e-6) == verdict.success,
        }
    return row


def _calls(grader: Grader, episode: Episode) -> Iterator[tuple[Any, ...]]:
    writing, last, index = grader.pack.engine.writing, -1, 0
    for position, call, result in exchanges(episode.messages):
        index, last = index + 1 if position == last else 0, position
        refused = None if result is None else episode.messages[result].is_refusal
        yield episode.episode_id, position, index, call.name, call.arguments, call.name in writing, result, refused


def _players(draft: Draft, episode: Episode, attempt: int) -> Iterator[dict[str, Any]]:
    for role, player in episode.players.items():
        usage = player.usage
        yield {
            **{
                name: getattr(episode, name)
                for name in ("episode_id", "benchmark", "agent", "simulator", "batch", "reason")
            },
            **{
                name: getattr(usage, name)
                for name in ("calls", "retries", "input_tokens", "output_tokens", "unpriced_calls", "seconds")
            },
            "attempt": attempt,
            "role": role,
            "scored": attempt == 0 and episode.status != "error",
            "model": player.settings.get("model") or player.settings["callable"],
            "model_versions": player.model_versions,
            "settings": shown(player.settings),
            "faults": player.faults,
            "known_cost": usage.cost,
            "is_synthetic": episode.synthetic or draft.grader(episode.benchmark).pack.manifest.synthetic,
        }
