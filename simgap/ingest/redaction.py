"""Take personal data out of an episode before it is stored. Each piece becomes a word such as `[email]`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec import UNSET
from msgspec.structs import replace
from phonenumbers import SUPPORTED_REGIONS

from simgap._util.files.json_records import Unreadable
from simgap._util.jsontext import Json, Record, as_json_text, digest, parse, too_deep
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import Differing, EndState, Episode, Message, Task
from simgap.episode.participants import ParticipantTable, hashed_conversation_id, keyed_hash
from simgap.errors import InputError
from simgap.ingest.personal_data import personal_data
from simgap.study.settings import RedactionSettings

# Besides messages and the task, the fields of an episode that can hold a person's words.
_TEXTS: tuple[str, ...] = (
    "goal",
    "detail",
    "reason",
    "cohort",
    "reward_fault",
    "survey",
    "persona",
    "recorded_settings",
)
_TEXTS += ("tags", "attributes")
# The length at which a reason for setting a record aside is cut off.
_CUT = 300
_HASHED = re.compile(r"(chat|task|conversation)-[0-9a-f]{16,}")


@dataclass(frozen=True)
class Redactor:
    regions: tuple[str, ...]
    # The team's own, each with the word that stands for what it matches.
    patterns: tuple[tuple[str, re.Pattern[str]], ...] = ()
    # The store's own, for the hashes that stand for ids.
    key: bytes = b""

    @property
    def version(self) -> str:
        return digest([self.regions, [(name, pattern.pattern) for name, pattern in self.patterns]])

    def text(self, text: str) -> str:
        """JSON stays JSON."""
        plain = self._plain(text)
        # An escape can hide an address, and a number that is replaced needs quotes.
        if (plain is not text or "\\" in text) and text.lstrip()[:1] in ("{", "["):
            try:
                value = parse(text)
            except ValueError:
                return plain
            if not too_deep(value) and (redacted := self.value(value)) != value:
                # A pattern may take in a key and its value together.
                return self._plain(as_json_text(redacted)) if self.patterns else as_json_text(redacted)
        return plain

    def value(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            redacted: dict[str, Json] = {}
            for key, item in value.items():
                name = self.text(key)
                redacted[f"{name} {len(redacted)}" if name in redacted else name] = self.value(item)
            return redacted
        if isinstance(value, list | tuple):
            return list(map(self.value, value))
        if type(value) is int or (isinstance(value, float) and value.is_integer()):
            return value if (text := self._plain(digits := str(int(value)))) is digits else text
        return value

    def finds_any(self, text: str) -> bool:
        return self._plain(text) is not text

    def cause(self, cause: str) -> str:
        """Of setting a record aside, which may quote it. Half an address is not recognised, so it is dropped."""
        return self.text(re.sub(r"[\d\W]*\S{0,200}$", "…", cause, count=1) if len(cause) == _CUT else cause)

    def table(self, table: ParticipantTable) -> ParticipantTable:
        people = table.people.items()
        return table._replace(people={key: one._replace(attributes=self.value(one.attributes)) for key, one in people})

    def episode(self, episode: Episode, pack: Pack | None) -> Episode | Unreadable:
        redacted = self.anyway(episode)
        if episode.task and not redacted.task:
            return Unreadable("a pattern to redact matches the names of its task's fields. Make it narrower.")
        is_changed = replace(episode, redacted=True) != redacted
        if pack and is_changed and _success(pack, redacted) != _success(pack, episode):
            return Unreadable(f"redacting it would change its verdict on {pack.name}. Ingest it with --no-redact.")
        return redacted

    def anyway(self, episode: Episode) -> Episode:
        """Whatever that does to its verdict."""
        changes = {name: self.value(value) for name in _TEXTS if (value := getattr(episode, name))}
        if not _HASHED.fullmatch(episode.task_id) and self.finds_any(episode.task_id):
            changes["task_id"] = f"task-{keyed_hash(self.key, episode.task_id)}"
        if (named := episode.conversation_id) and not _HASHED.fullmatch(named) and self.finds_any(named):
            changes["conversation_id"] = hashed_conversation_id(self.key, named)
        if ended := episode.end_state:
            changes["end_state"] = self._end_state(ended)
        try:
            if episode.task:
                changes["task"] = msgspec.convert(self.task(msgspec.to_builtins(episode.task)), Task)
        except msgspec.ValidationError:
            changes["task"] = None
        # Its raw replies would keep the old words, so such a conversation starts again.
        changes["progress"] = None
        return replace(episode, messages=tuple(map(self._message, episode.messages)), redacted=True, **changes)

    def task(self, task: Record) -> Record:
        """A hash that ties a task to its chat may look like a number."""
        return dict(self.value(task)) | ({name: task[name] for name in ("id", "chat")} if task.get("chat") else {})

    def _end_state(self, ended: EndState) -> EndState:
        def hidden(one: Differing) -> Differing:
            sides = (part if part is UNSET else self.value(part) for part in (one.expected, one.actual))
            return Differing(one.table, self.text(one.record_id), *sides)

        breaches = tuple(replace(one, detail=self.text(one.detail)) for one in ended.breaches)
        return EndState(ended.checks, ended.differing and tuple(map(hidden, ended.differing)), breaches)

    def _message(self, message: Message) -> Message:
        content = self.text(message.content)
        if content is message.content and not (message.calls or message.reasoning):
            return message
        calls = tuple(replace(call, arguments=self.text(call.arguments)) for call in message.calls)
        return replace(message, content=content, calls=calls, reasoning=self.value(message.reasoning))

    def _plain(self, text: str) -> str:
        """The very same object, if nothing is found."""
        found = list(personal_data(text, self.regions))
        # All are sought in the original, or one that took part of a card number would hide the rest.
        for name, pattern in self.patterns:
            found += ((*match.span(), name) for match in pattern.finditer(text) if match[0])
        if not found:
            return text
        parts, done = list[str](), 0
        for start, end, name in sorted(found, key=lambda one: (one[0], -one[1])):
            if start >= done:
                parts += text[done:start], f"[{name}]"
            done = max(done, end)
        return "".join([*parts, text[done:]])


def redactor_of(settings: RedactionSettings, redact: bool | None, patterns: Iterable[str] = ()) -> Redactor | None:
    """`redact` and `patterns` are the flags. Without them, the study decides."""
    given = [("redacted", pattern) for pattern in patterns]
    if given and redact is False:
        raise InputError("give --redact-pattern or --no-redact, not both")
    if not (given or (settings.always if redact is None else redact)):
        return None
    regions = tuple(region.upper() for region in settings.phone_regions)
    if unknown := [region for region in regions if region not in SUPPORTED_REGIONS]:
        raise InputError(f"study.toml: redaction.phone_regions: {unknown[0]} is not a country's code, such as GB or KE")
    return Redactor(regions, tuple((name, _compiled(one)) for name, one in (*settings.patterns.items(), *given)))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the pattern to redact, {pattern}, is not a regular expression: {error}") from None
    if compiled.fullmatch(""):
        raise InputError(f"the pattern to redact, {pattern!r}, matches empty text. Make it match a character.")
    return compiled


def _success(pack: Pack, episode: Episode) -> bool | None:
    verdict = Grader(pack).grade(episode) if pack.can_grade(episode) else None
    return verdict.success if verdict else None
