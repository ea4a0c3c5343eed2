"""A shard of episodes as rows: verdicts and errors from one replay of each, and transcripts, features and rulings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import polars as pl
from msgspec.structs import replace

from simgap._util.jsontext import as_json_text
from simgap._util.plain_text import without_keys
from simgap.environment.domain import DomainBug
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader, agrees_with
from simgap.episode import CHAT_TASK, DOMAIN_ERROR, OUT_OF_SCOPE, SCORED, Episode, exchanges
from simgap.episode.faults import Fault, faults_of
from simgap.episode.frames import USER, Frames, Row, Types, frame_of
from simgap.episode.signs import consents_and_stops, hangs_up, volunteers_identity
from simgap.errors import InputError
from simgap.scoring.behaviour.features import features, message_frame
from simgap.scoring.behaviour.published import published_features
from simgap.scoring.behaviour.writing import writing
from simgap.scoring.judge.questions import VIOLATED
from simgap.scoring.judge.rulings import RulingLookup
from simgap.scoring.replayed import Replayed
from simgap.scoring.task_versions import task_version
from simgap.store.connection import Store
from simgap.store.excerpts import Excerpt, load_excerpt
from simgap.store.labels import Label, stored_labels
from simgap.store.rows import Stored, from_row
from simgap.store.simulated import uncounted_tries
from simgap.warehouse.core.attribution import attributed
from simgap.warehouse.core.references import References
from simgap.warehouse.core.versions import versions_of

_COPIED = (
    "episode_id", *USER, "participant_id", "cohort", "batch", "source_file", "task_id", "trial",
    "status", "reason", "detail", "recorded_reward", "conversation_id", "forked_from", "forked_at",
)  # fmt: skip
_FROM_REPLAY = (
    "scored",
    "tool_calls",
    "simulator_faults",
    "policy_violations",
    "error_evidence",
    "state_differences",
    "attributions",
)
_UNCOUNTED_RULINGS = (
    "uncounted_rulings: rest on a recorded judge's pass, stored without how many assertions it ruled on. "
    "Ingest their file again, so that a judge who skipped some does not count"
)
_SAW_ANSWERS = (
    "agent_saw_answers: are of an agent that was shown the ground truth, so its rate says nothing of a real one"
)
_UNSCALED = "reward_scale: have a reward outside 0–1, and only 1 counts as a success. Ingest them with --success-at"
_NOT_GRADED = (
    "not_graded: cannot be graded, and count as errors: the pack's code fails on their calls, or it has lost their "
    "task. `simgap show` has the cause"
)


def frames_from(types: Mapping[str, Types], references: References, shard: list[Row]) -> Frames:
    made = _scored(references, [from_row(references.store, row) for row in shard])
    return {name: frame_of(rows, types[name]) for name, rows in made.items()}


def frames_in_worker(types: Mapping[str, Types], references: References, shard: tuple[list[Row], Excerpt]) -> Frames:
    load_excerpt(references.store, shard[1])
    return frames_from(types, references, shard[0])


def _scored(references: References, shard: list[Stored]) -> dict[str, list[Any] | pl.DataFrame]:
    """The shard's rows, by the name of their table."""
    packs, rulings, words, store = references
    labels = defaultdict[str, list[Label]](list)
    for label in stored_labels(store, [stored.episode.episode_id for stored in shard]):
        labels[label.episode_id].append(label)
    tables: dict[str, list[Any]] = {name: [] for name in _FROM_REPLAY}
    for stored in shard:
        episode, grader = rulings.with_assertions_ruled(stored), rulings.grader(stored.episode)
        row, calls = _without_replay(grader, episode), list(_calls(grader, episode))
        try:
            if grader and episode.status in SCORED:
                row |= _by_replay(rulings, Replayed(grader, episode), stored, labels[episode.episode_id], tables)
            elif episode.status in SCORED:
                tables["simulator_faults"] += _faults(episode, faults_of(episode, episode.task), "rules")
        except (DomainBug, InputError) as error:
            _require_sound_pack(grader, episode.task_id)
            failed = replace(episode, status="error", reason=DOMAIN_ERROR, detail=without_keys(str(error)))
            stored, row["verdict_doubts"] = stored._replace(episode=failed), [_NOT_GRADED]
        row |= _of_its_suite(rulings.current_grader(episode), episode, row["task_differs"])
        if doubts := _doubts_of_its_source(episode, row["reward_trusted"]):
            row["verdict_doubts"] = [*row.get("verdict_doubts", ()), *doubts]
        tables["scored"].append(_facts(packs, stored, calls, grader) | row)
        tables["tool_calls"] += calls
    episodes = [stored.episode for stored in shard]
    messages = message_frame(episodes)
    ruled = [(stored.episode, list(_rulings(rulings, stored))) for stored in shard]
    tables["simulator_faults"] += [row for episode, own in ruled if own for row in _judged_faults(episode, own)]
    return {
        **tables,
        "messages": messages.drop("has_calls"),
        "players": [row for episode in episodes for row in _players(packs, episode, 0, episode.status in SCORED)],
        "surveys": [row for episode in episodes for row in _answers(episode)],
        "tags": _by_name(episodes, "tags", pl.String()),
        "episode_attributes": _by_name(episodes, "attributes", pl.String()),
        "outcomes": _by_name(episodes, "outcomes", pl.Float64()).with_columns(source=pl.lit("log")),
        "features": list(published_features(episodes, words.usi)) if words.usi else features(messages, words),
        "writing": writing(messages, words.lists),
        "rulings": [row for _, own in ruled for row in own],
    }


def _by_name(episodes: list[Episode], field: str, kind: pl.DataType) -> pl.DataFrame:
    held = [(episode.episode_id, known) for episode in episodes if (known := getattr(episode, field))]
    columns = {
        "episode_id": [episode_id for episode_id, known in held for _ in known],
        "name": [name for _, known in held for name in known],
        "value": [value for _, known in held for value in known.values()],
    }
    return pl.DataFrame(columns, {"episode_id": pl.String, "name": pl.String, "value": kind}).drop_nulls()


def _of_its_suite(grader: Grader | None, episode: Episode, task_differs: bool) -> Row:
    if grader is None:
        return {}
    earlier = grader.suite.earlier_version(episode.suite, episode.task_id)
    suite = episode.suite or grader.pack.suite
    return {"suite_version": suite, "earlier_version": earlier, "task_differs": task_differs or bool(earlier)}


def _doubts_of_its_source(episode: Episode, is_trusted: bool) -> list[str]:
    if episode.status not in SCORED:
        return []
    is_unscaled = is_trusted and episode.success_at is None and not 0 <= (episode.recorded_reward or 0) <= 1
    return [doubt for doubt, holds in ((_SAW_ANSWERS, episode.saw_answers), (_UNSCALED, is_unscaled)) if holds]


def _require_sound_pack(grader: Grader | None, task_id: str) -> None:
    """One episode's odd call must not stop every build. But code that fails on its own ground truth grades nothing."""
    try:
        if grader and not grader.pack.is_live and (task := grader.pack.tasks.get(task_id)):
            grader.target(task)
    except DomainBug as bug:
        way_out = "The store and the old warehouse are as they were. Mend the pack's code, then `simgap build`."
        raise DomainBug(f"task {task_id} cannot be graded: {bug}\n{way_out}") from None


def uncounted_players(store: Store, packs: Mapping[str, Pack]) -> Iterator[Row]:
    """Rows of `core.players` for what was paid for and does not count: failed tries, and retracted batches."""
    for attempt, episode in uncounted_tries(store):
        yield from _players(packs, episode, attempt, False)


def _is_synthetic(packs: Mapping[str, Pack], episode: Episode) -> bool:
    return episode.synthetic or (episode.benchmark in packs and packs[episode.benchmark].manifest.synthetic)


def _facts(packs: Mapping[str, Pack], stored: Stored, calls: list[tuple[Any, ...]], grader: Grader | None) -> Row:
    episode, pack = stored.episode, packs.get(stored.episode.benchmark)
    answered = [position for _, position, *_, result, _ in calls if result is not None]
    ours = pack.tasks.get(episode.task_id) if pack else None
    task = episode.task or (grader.pack.tasks.get(episode.task_id) if grader else ours)
    own_words = task and (ours is None or ours.instruction != task.instruction)
    # Its agent has tools of its own, and does not say when it calls them.
    is_unseen = bool(episode.end_state and episode.partial)
    said = [message for message in episode.messages if message.is_users_words]
    settings = {side: as_json_text(given) for side, given in episode.recorded_settings.items()}
    return {name: getattr(episode, name) for name in _COPIED} | {
        "origin": stored.origin,
        "is_personal": not episode.simulator or episode.task_id.startswith(CHAT_TASK) or bool(episode.examples_from),
        "stored_at": datetime.fromisoformat(stored.stored_at),
        "started_at": datetime.fromisoformat(episode.started_at) if episode.started_at else None,
        "is_synthetic": _is_synthetic(packs, episode),
        "instruction": task.instruction if task and own_words else None,
        "task_version": task_version(task, pack) if task else None,
        "agent_settings": settings.get("agent"),
        "user_settings": settings.get("user"),
        **versions_of(episode),
        "conversation_hash": stored.conversation[:12],
        "user_turns": len(said),
        "empty_user_turns": sum(message.is_empty_user_message for message in said),
        "out_of_scope": any(OUT_OF_SCOPE in message.content for message in said),
        "persona": as_json_text(episode.persona) if episode.persona else None,
        "tool_calls": None if is_unseen else len(answered),
        "hung_up": not is_unseen and hangs_up(episode, grader.pack.domain.writing if grader else None),
        # A run of ours leaves a call unanswered only when the episode ended there.
        "unanswered_calls": len({call[1] for call in calls} - set(answered)) if stored.origin == "ingested" else 0,
    }


def _without_replay(grader: Grader | None, episode: Episode) -> Row:
    row: Row = {"reward_trusted": False, "task_differs": False, "unjudged": False, "ungraded": False}
    if grader:
        return row | {"task_differs": grader.differs_from_pack(episode)}
    if episode.lacks_task_or_reward:
        return row | {"ungraded": True}
    if episode.status in SCORED and episode.has_short_judge(episode.task):
        return row | {"reward_trusted": True, "unjudged": True}
    success = episode.recorded_pass if episode.status in SCORED else None
    return row | {"reward_trusted": True, "success": success}


def _by_replay(
    rulings: RulingLookup, replayed: Replayed, stored: Stored, labels: list[Label], tables: dict[str, list[Any]]
) -> Row:
    """Adds to `tables` only once the pack's code has done all that is asked of it."""
    episode, task, verdict, audit = replayed.episode, replayed.task, replayed.verdict, replayed.audit
    breaches = [(episode.episode_id, at, *one[:4]) for at, one in enumerate(replayed.violations)]
    flags = attributed(rulings, replayed, stored.conversation, labels, tables)
    tables["policy_violations"] += breaches
    tables["simulator_faults"] += _faults(episode, replayed.faults, "rules")
    if verdict.success and stored.episode.lacks_count_of_rulings(task):
        audit.verdict_doubts.append(_UNCOUNTED_RULINGS)
    return {
        **audit._asdict(),
        **flags,
        "success": verdict.success,
        "unjudged": verdict.success is None,
        "state_match": None if episode.end_state and episode.end_state.differing is None else verdict.state_match,
        "outputs_match": verdict.outputs_match,
        "failed_checks": [*map(str, verdict.failed_checks)],
        "requires_outputs": bool(task.required_outputs),
        "reward_agrees": agrees_with(episode, verdict.success),
        "confirmed_and_stopped": consents_and_stops(episode),
        "volunteered_identity": volunteers_identity(episode),
        "invented_identifier": any(one.fault == "invents_identifier" for one in replayed.faults),
    }


def _faults(episode: Episode, faults: list[Fault], found_by: str) -> Iterator[tuple[Any, ...]]:
    for kind in dict.fromkeys(one.fault for one in faults):
        own = [one for one in faults if one.fault == kind]
        yield (
            episode.episode_id,
            kind,
            own[0].position,
            sorted({one.position for one in own}),
            found_by,
            own[0].evidence,
        )


def _judged_faults(episode: Episode, rulings: list[Row]) -> Iterator[tuple[Any, ...]]:
    broken = (row for row in rulings if row.get("verdict") == VIOLATED)
    faults = [Fault(row["family"], at, row["reason"]) for row in broken for at in row["positions"]]
    theirs = (one for one in faults if episode.messages[one.position].role == "user")
    return _faults(episode, sorted(theirs, key=lambda one: one.position), "judge")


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
        yield (
            episode.episode_id,
            question_id,
            *(v if v is None or isinstance(v, str) else as_json_text(v) for v in pair),
        )


def _players(packs: Mapping[str, Pack], episode: Episode, attempt: int, scored: bool) -> Iterator[Row]:
    counts: tuple[str, ...] = ("calls", "retries", "input_tokens", "output_tokens", "unpriced_calls", "seconds")
    counts += ("cache_read_tokens", "flex_calls")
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
            "settings": as_json_text(player.settings),
            "faults": player.faults,
            "known_cost": player.usage.cost,
            "is_synthetic": _is_synthetic(packs, episode),
        }
