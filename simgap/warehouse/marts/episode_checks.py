"""The doubts that single episodes raise, for `marts.data_quality`."""

import polars as pl

from simgap.episode import CHAT_TASK
from simgap.episode.frames import is_human, is_outdated, is_scored

MISFIT_SHARE, IDLE_SHARE, SET_UP_SHARE = 0.2, 0.8, 0.2
# Some formats have a file an episode, and a share of so few says nothing.
SMALL_FILE = 5


def _widespread(sign: pl.Expr, share: float) -> pl.Expr:
    """Ingested episodes with a sign that is ordinary now and then, where their file or their user has too many."""
    sign = pl.when(origin="ingested").then(sign)
    in_file = (sign.mean().over("source_file") > share) & (pl.len().over("source_file") >= SMALL_FILE)
    return sign & (in_file | (sign.mean() > share))


def _ended_in(*causes: str) -> pl.Expr:
    return pl.col("reason").is_in([f"{side}_{cause}" for side in ("agent", "user") for cause in causes])


_set_up_fault = _ended_in("cut_off", "tool_call_as_text", "context_too_small", "context_overflow")
# It has a row of its own, from `verdict_doubts`.
_has_known_fault = pl.col("verdict_doubts").list.eval(pl.element().str.starts_with("transfer_scored_as_")).list.any()

# The name of a doubt, which episodes raise it, and what to tell the user.
EPISODE_CHECKS: tuple[tuple[str, pl.Expr, str], ...] = (
    (
        "reward_disagreement",
        ~pl.col("reward_agrees") & ~_has_known_fault,
        "have a recorded reward that replay contradicts; the marts use replay",
    ),
    (
        "conversations_do_not_fit_tasks",
        # Now and then a user does name the wrong customer. Many of them mean that the task ids are off.
        _widespread(pl.col("other_customer"), MISFIT_SHARE),
        "are about another customer than their task is: "
        "the conversations do not fit their task ids, so their verdicts mean little",
    ),
    (
        "no_tool_calls",
        # A chat interface often exports only what was said.
        _widespread(pl.when(is_scored, ~pl.col("reward_trusted")).then(pl.col("tool_calls") == 0), IDLE_SHARE),
        "have no tool call with a result, so they are graded as if the agent did nothing. "
        "If it used tools, retract the file, and ingest one with its calls and their results",
    ),
    (
        "replay_differs",
        pl.col("results_differ"),
        "have a write whose result on replay is not the recorded one; they may come from another database",
    ),
    (
        "trusted_reward",
        is_scored & pl.col("reward_trusted"),
        "cannot be replayed here; their recorded reward is trusted unchecked",
    ),
    (
        "unjudged_assertions",
        pl.col("unjudged"),
        "are of tasks whose assertions have no verdict, and are left out of the official rate",
    ),
    (
        "ungraded_chats",
        # Where all of a user's episodes are plainly chats, nobody expects a rate.
        pl.col("ungraded") & ~((pl.col("task_id") == "") | pl.col("task_id").str.starts_with(CHAT_TASK)).all(),
        "have {lacking}, so they have no verdict and are in no rate. "
        "If they are of a benchmark's tasks, check their task_id, and add that pack or a reward with --trust-reward",
    ),
    (
        "empty_user_message",
        ~is_human & ((pl.col("empty_user_turns") > 0) | (pl.col("reason") == "user_no_reply")),
        "have an empty message from the simulator. "
        "One that broke off there is the simulator's error, and is not scored",
    ),
    (
        "out_of_scope",
        ~is_human & pl.col("out_of_scope"),
        "have the simulator giving up with ###OUT-OF-SCOPE###. "
        "They are scored as the benchmark does, though the agent may have had no chance to finish",
    ),
    (
        "grader_artifact",
        pl.col("lenient_success") & ~pl.col("success"),
        "fail only on list order or number format; see lenient_success",
    ),
    (
        "substring_accident",
        pl.col("substring_accident"),
        "pass only because a required output is part of a longer number",
    ),
    (
        "broken_set_up",
        _set_up_fault & (_set_up_fault.mean() > SET_UP_SHARE),
        "ended on a limit of a model or its server, too many for the rest to be a fair sample. Run `simgap check`",
    ),
    (
        "cut_off_replies",
        _ended_in("cut_off") | pl.col("was_cut_off"),
        "have a reply that was cut off at the output limit, and are not scored unless allow_cut_off is set. "
        "Raise max_tokens",
    ),
    (
        "tool_calls_as_text",
        _ended_in("tool_call_as_text"),
        "have a tool call left as text, and are not scored. Start the model's server with its tool parser",
    ),
    (
        "context_too_small",
        _ended_in("context_too_small"),
        "did not fit a model's context from the start, and are not scored. Serve it with a larger one",
    ),
    (
        "context_overflow",
        _ended_in("context_overflow"),
        "outgrew a model's context. The agent's overflow counts as its failure; a larger context would avoid it",
    ),
    ("error_episodes", pl.col("status") == "error", "ended in an error and are left out of every rate"),
    (
        "ground_truth_differs",
        pl.col("task_differs") & ~is_outdated,
        "embed another ground truth than the pack's; they are graded on their own and kept out of comparisons",
    ),
    (
        "earlier_suite",
        is_outdated,
        "ran before their task, its data or the policy changed. They are graded as it was then, and kept out of "
        "comparisons with later episodes",
    ),
    (
        "calls_without_results",
        is_scored & (pl.col("unanswered_calls") > 0),
        "have tool calls with no result; those calls were not replayed",
    ),
    (
        "transcript_without_id",
        is_human & pl.col("participant_id").is_null(),
        "have no `participant_id`, so each counts as a person of its own, and intervals may be too narrow",
    ),
    (
        "transcript_without_participant",
        is_human & ~pl.col("has_participant"),
        "have no row in a participant table and no --attribute, so they are in no group",
    ),
)
