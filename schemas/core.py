"""`core` holds facts."""

from datetime import datetime
from typing import Any, get_args

from simgap.episode import Status
from simgap.episode.faults import FAULTS
from simgap.episode.frames import SERIES
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.scoring.attribution.source import LAYERS, SOURCES
from simgap.scoring.judge.criteria import FAMILIES
from simgap.warehouse.keys import PerBatch, PerEpisode, PerSimulator, PerUser, WithSyntheticFlag
from simgap.warehouse.table import Table, column, count, label, rate


class Graded(PerEpisode, PerUser):
    """What is stored of an episode, and its verdict."""

    task_id: str = column("The benchmark task's id. Empty for a chat that has no task.")
    trial: int = count("The trial number. A recorded file's may repeat or be a running index.")
    batch: str = column("The pass over the study that it belongs to.")
    participant_id: str = column("The person, where known.", null=True)
    cohort: str = column("The round of people that they were in, where the source has several.", null=True)
    persona: str = column("The attributes of the customer that a simulator played, as JSON.", null=True)
    is_personal: bool = column(
        "It is a person's, or may repeat what people wrote: its goal, examples or first messages are from their chats. "
        "Nothing that is made to be shared has it."
    )
    origin: str = column(
        "`simulated` by a run, `collected`, or `ingested`.", isin=["simulated", "collected", "ingested"]
    )
    forked_from: str = label("For a fork, which is in no rate: the episode that it plays on from.")
    forked_at: int = count("The position in that episode of the first message that it does not share.", null=True)
    source_file: str = column("The name of the file that it was ingested from.", null=True)
    conversation_id: str = label("Its id in the log that it came from, by which it joins to your tickets.")
    started_at: datetime = column("When it began, in UTC, where its log says.", null=True)
    stored_at: datetime = column("When it was first stored, in UTC.")
    status: str = column(
        "`finished` and `unfinished` are scored; `error` and `abandoned` are not.", isin=get_args(Status)
    )
    reason: str = column("How it ended, such as `user_stop`, `step_limit` or `agent_provider_error`.")
    detail: str = column("The provider's or the file's own words on that.", null=True)
    recorded_reward: float = column(
        "The reward that its file gave. It decides nothing, unless `reward_trusted`.", null=True
    )
    success: bool = column("The official verdict, by replay. Null when not scored.", null=True)
    lenient_success: bool = column("`success`, but forgiving list order and 250 against 250.0.", null=True)
    reward_trusted: bool = column("It cannot be replayed here, so `success` is its recorded reward, unchecked.")
    unjudged: bool = column("Its task has assertions without a verdict, so `success` is null.")
    ungraded: bool = column("It is a chat with no task, or with neither a pack's task nor a reward: `success` is null.")
    state_match: bool = column("The database ended as the ground truth leaves it.", null=True)
    outputs_match: bool = column("The agent said every required output.", null=True)
    failed_checks: list[str] = column("The `env_assertions` of its task that the final state fails.", null=True)
    reward_agrees: bool = column("The recorded reward is 1 exactly when `success` is true.", null=True)
    requires_outputs: bool = column("Its task requires the agent to say something.", null=True)
    substring_accident: bool = column("It passed only because an output is part of a longer number.", null=True)
    results_differ: bool = column("A write's result on replay is not the one in the transcript.", null=True)
    other_customer: bool = column("Its calls are about another customer than its task is.", null=True)
    verdict_doubts: list[str] = column("Known weaknesses of the benchmark that touch its verdict.", null=True)
    task_differs: bool = column("Its task is not the pack's of that id: it embeds another, or has `earlier_version`.")
    suite_version: str = label("A hash of the pack's tasks, policy and data when it ran. Null without a pack.")
    earlier_version: str = label(
        "Null unless its task has since been edited or retired, or the policy or the task's data has changed. "
        "Then it names the version that it ran on, and is graded on."
    )
    instruction: str = column("The instruction that it embeds, where that is not the pack's.", null=True)
    task_version: str = label("A hash of what its task tells the user and asks of the agent. Null if that is unknown.")
    agent_settings: str = label("The sampling settings that its file gives for the agent, as JSON. Never a key.")
    user_settings: str = label("The same for the simulator.")
    agent_version: str = label(
        "A hash of the agent's settings, its code and the model that answered. Null where a change could not be seen: "
        "in an ingested episode, or behind a `url` with no `version`."
    )
    user_version: str = label("The same for the simulator, with the study's `[conversation]` settings.")
    files_version: str = label("A hash of the prompts and other text files that either side's own code names or reads.")
    conversation_hash: str = column("Equal for identical conversations, which are one piece of evidence.")
    user_turns: int = count("Messages from the user to the agent.")
    empty_user_turns: int = count("Those with no text.")
    out_of_scope: bool = column("The user gave up with `###OUT-OF-SCOPE###`.")
    tool_calls: int = column(
        "Tool calls that ran. Null where an agent on a live pack reports none of its own.", null=True, ge=0
    )
    invented_identifier: bool = column(
        "The user gave an id, email or zip from neither instruction nor chat.", null=True
    )
    confirmed_and_stopped: bool = column("The user said yes to a change and ended the chat in one message.", null=True)
    volunteered_identity: bool = column("The user's first message gives an email or user id, unasked.", null=True)
    unanswered_calls: int = count("Agent messages with tool calls of which none has a result.")
    hung_up: bool = column("The user's first or second message ended the chat, before any write.", null=True)


class Attributed(Table):
    """The error flags and the source of a failed episode."""

    argument_error: bool = column("A write matches a ground-truth action but for its arguments.", null=True)
    missing_action: bool = column("A ground-truth write was not made, or was refused.", null=True)
    extra_action: bool = column("A write matches no ground-truth action.", null=True)
    output_error: bool = column("A required output was not said.", null=True)
    error_source: str = column("Who caused the failure. Null unless it failed.", null=True, isin=SOURCES)
    source_origin: str = label("The layer that gave it: `rules`, `judge` or `labels`. A later one overrides.", LAYERS)
    source_rule: str = column("The rules that apply, whichever layer gave the source.", null=True)
    source_reason: str = column("Why that layer says so, in words.", null=True)
    source_positions: list[int] = column("The messages that show it.", null=True)


class Scored(Attributed, Graded, name="scored", grain=["episode_id"]):
    """An episode, with all that depends on it alone."""


class Episodes(Scored, name="core.episodes"):
    """One row per episode, of every batch that is not retracted. Filter on `in_marts` to reproduce a mart."""

    episode_id: str = column("Stable id: from its batch, sides, task and trial, or if ingested its content.")
    in_marts: bool = column(
        "It is a person's, or in a batch that the marts use and not left behind by a change of the suite."
    )
    erred: bool = column("It is an error, or was tried again after the agent hung or gave an unusable reply.")


class Messages(PerEpisode, name="core.messages", grain=["episode_id", "position"]):
    """One row per message of a transcript. Each side saw only its own calls and their results."""

    position: int = count("Its place in the transcript, from 0.")
    role: str = column("`system`, `user`, `assistant` or `tool`.", isin=["system", "user", "assistant", "tool"])
    content: str = column("What was said, or a tool's result.")
    reasoning: str = column("What the model thought and did not say.", null=True)
    suggested: bool = column("The study's interface suggested these words, so they are not the person's style.")


class ToolCalls(PerEpisode, name="core.tool_calls", grain=["episode_id", "position", "call_index"]):
    """One row per tool call."""

    position: int = count("The position of the message that made it.")
    call_index: int = count("Its place among that message's calls, from 0.")
    name: str = column("The tool's name, as its caller gave it.")
    arguments: str = column("The arguments as the caller wrote them: JSON, unless it erred.")
    is_write: bool = column("The tool can change the database. Null without a pack.", null=True)
    result_position: int = count("The position of its result. Null when it did not run.", null=True)
    refused: bool = column("The recorded result is an error.", null=True)


class ErrorEvidence(PerEpisode, name="core.error_evidence", grain=["episode_id", "evidence_index"]):
    """One row per piece of evidence for an error flag."""

    evidence_index: int = count("Its place among the episode's evidence, from 0.")
    error_type: str = column("The flag that it supports.", isin=ERROR_TYPES)
    tool: str = column("The tool concerned.", null=True)
    position: int = count("The position of the message that made the call.", null=True)
    argument: str = column("The argument that differs, such as `items[0].date`.", null=True)
    expected: str = column("The ground truth's value, as JSON.", null=True)
    actual: str = column("The value that was given, as JSON.", null=True)
    note: str = column("For a missing action that was tried, the tool's refusal.", null=True)
    side: str = column("Whose tool it is: `agent` or `user`.", isin=["agent", "user"])


class Violations(PerEpisode, name="core.policy_violations", grain=["episode_id", "violation_index"]):
    """One row per breach of the domain's policy that a rule finds, in successes too."""

    violation_index: int = count("Its place among the episode's breaches, from 0.")
    rule: str = column("The rule's name.")
    clause: str = column("What the policy asks, in the rule's words.")
    position: int = count("The position of the message that breaks it.")
    detail: str = column("What the agent did.")


class Faults(PerEpisode, name="core.simulator_faults", grain=["episode_id", "fault"]):
    """One row per episode and way in which its user broke its part, in successes too. People's episodes are put to the
    same rules, to show how often those fire on someone who plays no part."""

    fault: str = column(
        "A rule's name, or the family of a criterion that the judge found broken.", isin=[*FAULTS, *FAMILIES]
    )
    position: int = count("The position of the first turn that has it.")
    positions: list[int] = column("Those of all that do.")
    found_by: str = column("The `rules` or the `judge`.", isin=["rules", "judge"])
    evidence: str = column("The words that show it, or the judge's reason.")


class StateDifferences(PerEpisode, name="core.state_differences", grain=["episode_id", "difference_index"]):
    """One row per field in which an episode left the database other than the ground truth does."""

    difference_index: int = count("Its place among the episode's differences, from 0.")
    table_name: str = column("The benchmark's table.")
    record_id: str = column("The record's id.")
    path: str = column("The field, such as `address.zip`. Empty for the whole record.")
    expected: str = column("The ground truth's value, as JSON. Null where it has none.", null=True)
    actual: str = column("The episode's value, as JSON. Null where it has none.", null=True)


class Surveys(PerEpisode, name="core.surveys", grain=["episode_id", "question_id"]):
    """One row per answer to a survey after an episode."""

    question_id: str = column("The question's id.")
    question: str = column("Its wording, where the source has it.", null=True)
    answer: str = column("The answer, as given.", null=True)


class Tags(PerEpisode, name="core.tags", grain=["episode_id", "name"]):
    """One row per fact about a conversation, from `--tag`."""

    name: str = column("The tag's name.")
    value: str = column("As the log gives it.")


class EpisodeAttributes(PerEpisode, name="core.episode_attributes", grain=["episode_id", "name"]):
    """One row per fact about a conversation's person, from `--attribute`. The person need have no id."""

    name: str = column("The attribute's name.")
    value: str = column("As the log gives it. An age is its band.")


class Outcomes(PerEpisode, name="core.outcomes", grain=["episode_id", "name"]):
    """One row per episode and outcome that it has."""

    name: str = column("The outcome's name.")
    value: float = column("1 for yes and 0 for no, or a rating or an amount. A judge's answer is not corrected here.")
    source: str = column("The `log`, a `function` of the study, or its `judge`.", isin=["log", "function", "judge"])


class NextTurns(WithSyntheticFlag, name="core.next_turns", grain=["simulator", "episode_id", "position"]):
    """One row per simulator and point of a person's chat that it was asked about, with its latest settings. What came
    before is in `core.messages`."""

    benchmark: str = column("The chat's benchmark.")
    simulator: str = column("The simulator's name.")
    episode_id: str = column("The person's chat.")
    position: int = count("That of the customer's message. Where they left without one, the transcript's length.")
    said: str = column("What the simulator wrote, without a stop token.")
    leaves: bool = column("It ended the chat.")
    fault: str = label("Why it gave no turn, such as `user_no_reply` or `user_provider_error`.")
    is_answer: bool = column("There was no fault, or it was the simulator's own. Only these rows are in the marts.")
    human_said: str = column("What the customer wrote. Several messages in a row are one turn.")
    human_leaves: bool = column("The customer ended the chat, or never answered the agent.")
    is_unanswered: bool = column("The log ends on the customer's words, so it does not say whether they left.")
    has_goal: bool = column("The simulator was told what the customer wanted.")


class SetAside(Table, name="core.set_aside"):
    """One row per record that could not be ingested. Mend its file and ingest that again."""

    source_file: str = column("The file's name.")
    place: str = column("Where in the file.")
    reason: str = column("What is wrong with it.")


class Players(PerEpisode, PerSimulator, name="core.players", grain=["episode_id", "attempt", "role"]):
    """One row per role in each try at a simulated episode, failed and interrupted tries included."""

    attempt: int = count("0 for the try in `core.episodes`; others are numbered.")
    role: str = column("`agent` or `user`.", isin=["agent", "user"])
    batch: str = column("The episode's batch.")
    scored: bool = column("This try is the one that is scored.")
    reason: str = column("How this try ended.")
    model: str = column("The model or callable, as the study names it.")
    model_versions: list[str] = column("The model names that the provider returned.")
    settings: str = column("Sampling settings, prompt, persona and conversation options, as JSON.")
    faults: list[str] = column(
        "What the model did wrong, such as `invented_tool`, even if it went on or was asked again."
    )
    calls: int = count("Calls that were answered.")
    retries: int = count("Calls that failed and were made again.")
    input_tokens: int = count("Tokens read.")
    cache_read_tokens: int = count("Those of them that came from the provider's cache.")
    output_tokens: int = count("Tokens written.")
    flex_calls: int = count("Calls that the provider's cheaper tier served.")
    known_cost: float = count("Dollars for the calls whose price is known.")
    unpriced_calls: int = count("Calls whose price is unknown.")
    seconds: float = count("Time spent waiting for the answered calls.")


class Participants(WithSyntheticFlag, name="core.participants", grain=["participant_id"]):
    """One row per person in a participant table, or given tasks by `simgap collect`.
    `core.participant_attributes` has all their columns."""

    participant_id: str = column("The person's id.")
    country: str = column("As given.", null=True)
    dialect: str = column("As given.", null=True)
    age: str = column("The age band: 18–34, 35–54 or 55+.", null=True)
    education: str = column("As given.", null=True)
    ai_exposure: str = column("As given.", null=True)
    ai_usage: str = column("As given.", null=True)
    consent_revoked: bool = column("The table says CONSENT_REVOKED in place of an answer.")


class ParticipantAttributes(
    WithSyntheticFlag, name="core.participant_attributes", grain=["participant_id", "attribute"]
):
    """One row per person and attribute that they answered, or else that their latest chat with it gives."""

    participant_id: str = column("The person's id.")
    attribute: str = column("The column's name, in lower case with underscores.")
    value: str = column("The answer, under its commonest spelling.")


class Tasks(WithSyntheticFlag, name="core.tasks", grain=["benchmark", "task_id"]):
    """One row per benchmark task in the workspace's packs."""

    benchmark: str = column("The pack's name.")
    task_id: str = column("The benchmark task's id.")
    suite_version: str = column("A hash of the pack's tasks, policy and data.")
    domain: str = column("The pack's domain.")
    rules: str = column("The version of the benchmark whose rules the pack follows: `tau1` or `tau2`.")
    instruction: str = column("What the user is told.")
    actions: str = column("The ground-truth calls, as JSON.")
    outputs: list[str] = column("What the agent must say.")
    assertions: list[str] = column("tau2: statements about the conversation for a judge to rule on.")
    reward_basis: list[str] = column("The parts that success is the product of.")
    writes: int = count("Ground-truth calls that can change the database.")
    must_pass: bool = column("One failure on it fails the release gate.")
    passes_idle: bool = column("An agent that does nothing passes. Null where that rests on an assertion.", null=True)
    passes_by_transfer: bool = column("Doing nothing fails, but a transfer and nothing else passes.")
    chat_episode_id: str = label("For a task that was made from a chat's goal: that chat.")
    goal_from: str = label("Where that goal came from: the `log`, or a `model` that read the chat.")


class Batches(PerBatch, name="core.batches", grain=[*SERIES, "batch"]):
    """One row per benchmark, agent, simulator and batch."""

    scored: int = count("Episodes that are `finished` or `unfinished`.")
    unreached_tasks: list[str] = label("Tasks that the study asked for, and that have no episode yet.")
    scratch: bool = column("It was run with `--scratch`, so no mart but `cost` has it.")
    looks: list[int] = label("If it may have been stopped for its result: the episodes at which it could be.")
    designs: int = count("The different `trials` and `tasks` with which `compare --run` has tested it.")


class Build(Table, name="core.build"):
    """One row: the build that made this file."""

    built_at: datetime = column("When, in UTC.")
    schema_version: int = count("Rises when tables change. A release reads only a warehouse of its own.")
    simgap_version: str = column("The release that built it.")
    episodes: int = count("Episodes in the store at the time, retracted ones and copies included.")
    own_marts: list[str] = column("The names of the marts in the workspace's `marts/`, which are never shared.")


class Attributions(PerEpisode, name="core.attributions", grain=["episode_id", "layer"]):
    """One row per failed episode and layer that has looked at it. `core.episodes` has the one that stands."""

    layer: str = column("`rules`, `judge` or `labels`.", isin=LAYERS)
    source: str = column("Who caused it. `undetermined` for no proof, a void reply, or a tie of labels.", isin=SOURCES)
    reason: str = column("Why, in words.")
    positions: list[int] = column("The messages that show it.")


class Rulings(PerEpisode, name="core.rulings", grain=["episode_id", "kind", "ruling_index"]):
    """One row per assertion or fidelity criterion, for episodes that the study's judge has begun on."""

    kind: str = column("`assertion` or `criterion`.", isin=["assertion", "criterion"])
    ruling_index: int = count("Its place among the episode's of that kind, from 0.")
    subject: str = column("The assertion or criterion.")
    family: str = label("A criterion's family.", FAMILIES)
    verdict: str = label("`met`, `not_met`, `violated` or `not_applicable`. Null when void, or not yet asked.")
    reason: str = label("The judge's reason, or why its reply is void. Null when not yet asked.")
    positions: list[int] = column("The messages that it quotes.")


class Labels(PerEpisode, name="core.labels", grain=["episode_id", "labeller"]):
    """One row per imported label of a failure's source."""

    labeller: str = column("Who gave it, as the file or the flag says.")
    source: str = column("Their label.", isin=SOURCES)
    note: str = column("Their note.")


def _share(what: str) -> Any:
    return rate(f"The share of the user's turns that {what}.")


class Features(PerEpisode, name="core.features", grain=["episode_id"]):
    """One row per episode in which the user said something of their own: the 19 features behind `marts.usi`. With
    `usi_patterns`, they follow its authors' patterns and conventions."""

    word_lists: str = column("The version of the word lists or patterns.")
    polite: float = _share("have a polite word")
    short: float = _share("have at most 3 words")
    dash: float = _share("have an em or en dash")
    acknowledgement: float = _share("are only an acknowledgement")
    length_variation: float = count("The population SD ÷ the mean of words a turn.")
    repetition: float = rate("1 if some three words in a row come more than 10 times.")
    agent_voice: float = rate("1 if any turn speaks as the agent.")
    front_loading: float = rate("The share of words in the first two turns. Null after a suggested opener.")
    words: float = count("Words a turn.")
    opening_words: float = count("Words in the first turn. Null after a suggested opener.", null=True)
    identifiers: float = count("Ids, emails and words of 6 or more characters, a turn.")
    uncertain: float = _share("are uncertain")
    certain: float = _share("are certain")
    pushback: float = _share("push back")
    clarifying: float = _share("ask for clarification, and do not push back")
    information_question: float = _share("ask any other question")
    emotional: float = _share("are emotional")
    accusing: float = _share("accuse the agent")
    pivot: float = _share("change course")


class Writing(PerEpisode, name="core.writing", grain=["episode_id"]):
    """One row per episode in which the user said something of their own: how they wrote, without stop tokens or markup.
    `marts.style` and `marts.behaviour_gap` rest on it."""

    turns: float = count("The user's messages.")
    words: float = count("Words a turn.")
    opening_words: float = count("Words in the first turn.")
    word_length: float = count("Letters a word.")
    sentences: float = count("Sentences a turn.")
    length_variation: float = count("The population SD ÷ the mean of words a turn.")
    thanks: float = _share("thank the agent")
    please: float = _share("say please")
    apology: float = _share("apologise")
    greeting: float = _share("open with a greeting")
    question: float = _share("ask a question")
    exclamation: float = _share("have an exclamation mark")
    lower_case: float = _share("start in lower case")
    unpunctuated: float = _share("end without punctuation")
    short: float = _share("have at most 3 words")
    dash: float = _share("have an em or en dash")
    comma: float = _share("have a comma")
    numbers: float = _share("have a digit")
    first_person: float = _share("say I, me or my")
    several_lines: float = _share("run over several lines")
    acknowledgement: float = _share("are only an acknowledgement")
    uncertain: float = _share("are uncertain")
    pushback: float = _share("push back")
    emotional: float = _share("are emotional or accusing")
    pivot: float = _share("change course")
    agent_voice: float = _share("speak as the agent")
    polite: float = _share("have a polite word")
    suggested_turns: int = count("Opening lines that a study suggested. `turns` leaves them out.")
    agent_words: float = count("Words in each of the agent's replies.", null=True)
    agent_question: float = rate("The share of the agent's replies that have a question mark.")
    agent_polite: float = rate("The share of them that have a polite word.")
    turn_words: list[int] = column("The words in each turn, by which sides are compared on the same turns.")
    turn_letters: list[int] = column("The letters in each turn.")
    turn_sentences: list[int] = column("The sentences in each turn.")
    turn_habits: list[int] = column("For each turn, a bit for each share above that it counts in. `thanks` is 1.")


class ExpectationResults(Table, name="core.expectation_results"):
    """One row per Great Expectations expectation that this file was checked against. A shared copy has no rows."""

    suite: str = column("The suite's name.")
    file: str = label("Its file in the workspace's `expectations/`. Null for a built-in suite.")
    table_name: str = label("The table that it checks. Null for a suite with a query of its own.")
    query: str = column("The query whose result it checks.")
    expectation_type: str = column("Such as `expect_column_values_to_be_between`.")
    column_name: str = label("The column that it is about; several are joined by commas.")
    arguments: str = column("Its arguments, as JSON.")
    expectation_description: str = label("As the suite gives it.")
    severity: str = column("Only a `critical` one blocks publishing.", isin=["critical", "warning", "info"])
    success: bool = column("The expectation is met.")
    observed_value: str = label("For one about a whole column or table: what was found, as JSON.")
    element_count: int = count("For one about each row: the rows checked.", null=True)
    unexpected_count: int = count("Those that do not meet it.", null=True)
    unexpected_values: str = label("The first 5 of their values, as JSON.")
    error: str = label("Why it could not be evaluated.")


# A row of these depends on its own episode alone, so it can be kept from the last build.
PER_EPISODE = (
    Messages,
    ToolCalls,
    ErrorEvidence,
    StateDifferences,
    Surveys,
    Tags,
    EpisodeAttributes,
    Outcomes,
    Players,
    Attributions,
    Rulings,
    Features,
    Writing,
    Violations,
    Faults,
)
TABLES: tuple[type[Table], ...] = (
    Episodes, *PER_EPISODE, Labels, NextTurns, SetAside, Participants, ParticipantAttributes, Tasks, Batches, Build,
    ExpectationResults,
)  # fmt: skip
# By the names that the library knows them by.
CONTRACTS: dict[str, type[Table]] = {table.short_name(): table for table in TABLES} | {"scored": Scored}
TYPES = {name: table.types() for name, table in CONTRACTS.items()}
