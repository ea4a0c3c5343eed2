"""What a transcript's words show, whatever its verdict. The patterns read English."""

import re
from collections.abc import Container, Iterator, Sequence

from simgap.episode import STOP, STOP_TOKENS, Episode, Message, exchanges

ASSENT = re.compile(r"\b(yes|yeah|yep|ok|okay|sure|confirm\w*|proceed|go ahead|do it|correct|oui|sí)\b", re.I)
ASKS_CONSENT = re.compile(r"\bconfirm\b|\bproceed\b|\bgo ahead\b|\(yes", re.IGNORECASE)
WANTS_CONSENT = re.compile(r"confirm|consent|explicit|\byes\b", re.IGNORECASE)
ASKS_FOR_A_PERSON = re.compile(r"\b(human|supervisor|manager|representative|transfer\w*|escalat\w*)\b", re.IGNORECASE)
DECLINES = re.compile(
    r"\b(cannot|can['’]t|unable|not (possible|able|eligible|allowed|permitted)"
    r"|(is|are)n['’]t (possible|eligible|allowed))\b",
    re.IGNORECASE,
)
# Each of its matches holds one of these.
DECLINES_CLUES = (
    "cannot",
    "can't",
    "can’t",
    "unable",
    "not able",
    "not permitted",
    "t possible",
    "t eligible",
    "t allowed",
)
QUOTED_CHARACTERS = 120
# A message with more new ones is a pasted file, and each would be sought in the whole conversation.
MOST_IDENTIFIERS = 200

# An address is tried only from the start of a run of its characters, or a long token would take its length squared.
_IDENTIFIER = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+|\b[a-z]+(?:_[a-z]+)*_\d+\b|\bw?\d{5,}\b")
_STOPS = re.compile("|".join(map(re.escape, STOP_TOKENS)))
_DOLLARS = re.compile(r"\$ ?(\d[\d,]*(?:\.\d+)?)")
# As `@|_\d|\d{5}`, but a search can skip to its first character. The ranges hold every digit, and are quicker than \d.
_MAY_IDENTIFY = re.compile(r"[@0-9\u0660-\U0001ffff](?:(?<=@)|(?<=_\d)|(?<=\d)\d{4})")
YES = re.compile(r"\b(yes|i confirm|please proceed|go ahead)\b", re.IGNORECASE)
NOT_YES = re.compile(
    r"^\W*no\b(?! longer| need| insurance| problem| other| bag)"
    r"|\b(not|don['’]t|won['’]t)( \w+){0,2} (proceed|confirm|go ahead)\b",
    re.I,
)


def words_and_leaving(text: str) -> tuple[str, bool]:
    """What a user's message says besides any stop token, and whether it has one."""
    words, stops = _STOPS.subn("", text)
    return words.strip(), stops > 0


def quoted(text: str, around: re.Match[str] | None = None) -> str:
    """A few words of a message, in quotes: its first, or those near a match in it."""
    start = max(0, around.start() - QUOTED_CHARACTERS // 3) if around else 0
    start = text.find(" ", start, around.start()) + 1 or start if around and start else start
    end = start + QUOTED_CHARACTERS
    return f'"{"…" if start else ""}{" ".join(text[start:end].split())}{"…" if end < len(text) else ""}"'


def has_any(text: str, clues: Sequence[str]) -> bool:
    """Whether one of these lower-case texts is in it, in any case. Far quicker than a pattern that ignores case."""
    # `re` takes both of Turkish's own forms of "i" for an "i", and `casefold` does not.
    folded = text.replace("\u0130", "i").replace("\u0131", "i").casefold()
    return any(clue in folded for clue in clues)


def dollar_figures(text: str) -> list[float]:
    return [float(figure.replace(",", "")) for figure in _DOLLARS.findall(text)]


def identifiers(text: str | None) -> set[str]:
    """Ids, emails and zip codes, in lower case."""
    found, end = set[str](), 0
    # The whole pattern is slow on plain words, which are nearly all of a text.
    while text and (clue := _MAY_IDENTIFY.search(text, end)):
        start, space = text.rfind(" ", 0, clue.start()) + 1, text.find(" ", clue.end())
        end = len(text) if space < 0 else space
        found.update(_IDENTIFIER.findall(text[start:end].lower()))
    return found


def invented_identifiers(messages: Sequence[Message], instruction: str) -> Iterator[tuple[int, str]]:
    """Each one that the user gave and that is in neither instruction nor conversation, with its position."""
    known, seen = instruction.lower(), set[str]()
    for position, message in enumerate(messages):
        if message.role == "user" and (new := identifiers(message.content) - seen):
            seen |= new
            if len(new) > MOST_IDENTIFIERS:
                continue
            unknown = [given for given in new if given not in known]
            # From the end, where the agent has most often just said it.
            for earlier in reversed(messages[:position]):
                if not unknown:
                    break
                text = earlier.content.lower()
                unknown = [given for given in unknown if given not in text]
            yield from ((position, given) for given in sorted(unknown))


def consents_and_stops(episode: Episode) -> bool:
    """The user's last message says yes to a change, and ends the conversation."""
    messages = episode.messages
    if len(messages) < 3 or episode.status != "finished" or messages[-1].role != "user":
        return False
    asked, answer = messages[-2].content, messages[-1].content
    consented = STOP in answer and YES.search(answer) and not NOT_YES.search(answer)
    return bool(consented and ASKS_CONSENT.search(asked) and "transfer" not in asked.lower())


def hangs_up(episode: Episode, writing_tools: Container[str] | None) -> bool:
    """The user's first or second message ended the conversation, with no write and no yes to one.

    Where the tools that write are not known, any call may be a write.
    """
    said = [at for at, message in enumerate(episode.messages) if message.is_users_words]
    if episode.status != "finished" or not 0 < len(said) <= 2 or consents_and_stops(episode):
        return False
    if any(writing_tools is None or call.name in writing_tools for _, call, _ in exchanges(episode.messages)):
        return False
    return said[-1] == len(episode.messages) - 1 or STOP in episode.messages[said[-1]].content


def volunteers_identity(episode: Episode) -> bool:
    """The user's first message gives an email or user id that nobody has asked for."""
    opening = next((message for message in episode.messages if message.is_users_words), None)
    return bool(
        opening and not opening.suggested and any(set(given) & set("@_") for given in identifiers(opening.content))
    )
