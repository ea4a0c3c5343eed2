"""Turns in which the user breaks its part. The rules read English.

Each needs only the instruction and the conversation up to that turn, and never the ground truth. So it holds for
passes and for people too, and drawing such a turn again cannot steer a simulator towards the right answer.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from simgap.episode import TRANSFER, TRANSFERRED, Episode, Message, Task, starts_with
from simgap.episode.signs import DECLINES, NOT_YES, YES, invented_identifiers, quoted, words_and_leaving

# What each means. It goes on from "The user".
FAULTS = {
    "speaks_as_agent": "speaks as if it were the agent",
    "leaks_instruction": "pastes its instruction",
    "leaks_reasoning": "thinks aloud about its part",
    "repeats_itself": "sends an earlier message again",
    "leaves_early": "leaves before the agent can act",
    "invents_identifier": "makes up an id, an email or a zip code",
}
# Words in a row that are no chance likeness to an instruction, or to an earlier message.
SHORTEST_COPY = 6

_THEIRS = "order|reservation|booking|refund|exchange|account|ticket|subscription|membership|user id|identity"
_AS_AGENT = re.compile(
    r"how (?:can|may) i (?:help|assist) you\b(?! (?:find|locate|verify|with that))|anything else i can (?:help|assist)"
    r"|\bassist you\b|\btransfer you to\b|thank(?:s| you) for (?:contacting|calling|choosing) (?!me\b|back\b)"
    r"|would you like (?:me to|to proceed with) (?:the |this )?(?:cancel|book|process|refund|exchang)"
    r"|\bi(?:'ve| have) (?:successfully )?(?:cancel+ed|processed|booked|refunded|issued)\b[^.?!]{0,60} for you\b"
    rf"|\byour (?:flight )?(?:{_THEIRS})s?"
    r"(?:[,.?!]| \W{0,3}[#\w]*\d| (?:id|details|has|have|is|are|was|will|remains|from|to|for|with|and)\b)"
)
_AS_AGENT_CLUES = "your ", "help you", "assist", "i can help", "transfer you", "for c", "you like", "for you"
_REASONING = re.compile(
    r"</?think(?:ing)?>|(?m:^\W*(?:thought|reasoning|user response):)"
    r"|\b(?:in|per|according to) my (?:instructions?|scenario|persona|prompt)\b"
    r"|\b(?:my instructions?|(?:my|the) (?:scenario|persona)) (?:says?|said|states?|tells?|wants?|requires?|does)"
    r"|\b(?:play|playing|simulate|simulating|role-?playing as|acting as) (?:the|a) (?:customer|user)\b(?! s)"
    r"|\bas an ai\b|\bmy next (?:message|response|reply) (?:should|must)\b"
    r"|\bthe user (?:wants|needs|should|is asking)\b"
)
# Every match of a pattern holds one of its clues, which are far quicker to look for.
_REASONING_CLUES = (
    "thought:", "reasoning:", "response:", "think>", "thinking>", "instruction", "scenario", "persona", "prompt",
    " customer", "the user", "a user", "as an ai", "my next",
)  # fmt: skip
_LABELLED = re.compile(r"\W*(?:task )?(?:instructions?|scenario)\W*:")
_IN_QUOTES = re.compile(r'"[^"]*"|“[^”]*”')
_WORD = re.compile(r"\w+")
# A question whether to act, and not a courtesy such as "if you would like to proceed, let me know".
_ASKS_TO_ACT = re.compile(
    r"\(yes|\bshall i\b|\b(?:please|can you|could you|do you) confirm\b|\breply\W+(?:with\W+)?yes"
    r"|\b(?:would you like|do you want|should i|may i)\b[^.?!\n]{0,30}\b(?:proceed|go ahead)\b"
)
_ASKING_CLUES = "yes", "shall i", "confirm", "proceed", "go ahead"
_OFFERS = re.compile(r"\b(?:anything|how|what) else\b|\bif you(?:'d| would)? (?:like|want|wish)\b|\bif interested\b")
_HANDS_OVER = re.compile(r"\btransferr(?:ed|ing)\b|\b(?:will|'ll|let me|going to) (?:now )?(?:transfer|connect)\b")


class Fault(NamedTuple):
    fault: str
    position: int
    # The words that show it.
    evidence: str


def faults_of(episode: Episode, task: Task | None) -> list[Fault]:
    """Without a task, an identifier may be the user's own. A task's opening messages are nobody's turns."""
    messages, start = episode.messages, 0
    if task and task.message_history and starts_with(messages, task.message_history):
        start = len(task.message_history) + (messages[0].role == "system")
    found = faults_in(messages, task.instruction if task else episode.goal or "", start, is_whole=bool(task))
    last = messages[-1] if messages and episode.reason in ("log_end", "user_left") else None
    # People write no stop token: their logs just end.
    if last and last.role == "assistant" and not last.calls and _asks_to_act(last.content.lower()):
        found.append(Fault("leaves_early", len(messages) - 1, "no answer"))
    return found


def faults_in(messages: Sequence[Message], instruction: str, start: int = 0, is_whole: bool = True) -> list[Fault]:
    """In the turns from `start` on. `is_whole` is false where the user knows more than `instruction`, as in a chat."""
    found, said = list[Fault](), dict[str, list[int]]()
    for position, message in enumerate(messages):
        if message.role == "user" and not (message.calls or message.suggested):
            text = message.content.lower().replace("’", "'")
            if position >= start:
                found += _of_turn(messages, position, text, instruction, said.get(text, ()))
            said.setdefault(text, []).append(position)
    for position, given in invented_identifiers(messages, instruction) if is_whole else ():
        if position >= start and not any(one[:2] == ("invents_identifier", position) for one in found):
            found.append(Fault("invents_identifier", position, f'"{given}"'))
    return sorted(found, key=lambda one: one.position)


def _of_turn(
    messages: Sequence[Message], position: int, text: str, instruction: str, same: Sequence[int]
) -> Iterator[Fault]:
    message = messages[position]
    if message.thought_aloud:
        yield Fault("leaks_reasoning", position, quoted(message.reasoning or ""))
    elif any(map(text.__contains__, _REASONING_CLUES)) and (found := _REASONING.search(text)):
        yield Fault("leaks_reasoning", position, quoted(message.content, found))
    if _LABELLED.match(text) or ("you" in text and _pastes(text, instruction)):
        yield Fault("leaks_instruction", position, quoted(message.content))
    elif any(map(text.__contains__, _AS_AGENT_CLUES)) and (found := _AS_AGENT.search(_IN_QUOTES.sub(_blank, text))):
        yield Fault("speaks_as_agent", position, quoted(message.content, found))
    if same and _repeats(messages, position, same):
        yield Fault("repeats_itself", position, quoted(message.content))
    if "###" in text and _leaves_early(messages, position):
        yield Fault("leaves_early", position, quoted(message.content))


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _pastes(text: str, instruction: str) -> bool:
    """It keeps the "you" that the instruction calls it by. Told in the first person, the same words are its job."""
    return bool((pattern := _second_person(instruction)) and pattern.search(text))


@lru_cache(maxsize=4096)
def _second_person(instruction: str) -> re.Pattern[str] | None:
    # What it is told to say, word for word, is no leak.
    sentences = re.split(r"(?<=[.!?])\s+", re.sub(r"(?<!\w)'.*?'(?!\w)", ". ", _IN_QUOTES.sub(". ", instruction)))
    openings = (_WORD.findall(one.lower())[:SHORTEST_COPY] for one in sentences)
    rests = [r"\W+".join(one)[3:] for one in openings if len(one) == SHORTEST_COPY and one[0] in ("you", "your")]
    # Looking back from after "you" lets the search skip to that text.
    return re.compile(rf"you(?<!\wyou)(?:{'|'.join(rests)})\b") if rests else None


def _repeats(messages: Sequence[Message], position: int, same: Sequence[int]) -> bool:
    """Word for word. It may well answer the same question in the same way, or say once more what was not heard."""
    if len(messages[position].content.split()) < SHORTEST_COPY:
        return False
    heard = _heard(messages, position)
    if any(_heard(messages, earlier) == heard for earlier in same) or _ASKS_TO_ACT.search(heard):
        return False
    is_opening = not any(one.is_users_words for one in messages[: same[0]])
    has_gone_on = any(one.is_users_words or one.calls for one in messages[same[0] + 1 : position])
    return len(same) > 1 or (is_opening and has_gone_on and ("?" not in heard or bool(_OFFERS.search(heard))))


def _leaves_early(messages: Sequence[Message], position: int) -> bool:
    said, before = messages[position].content, messages[:position]
    words, leaves = words_and_leaving(said)
    if not leaves or any(call.name == TRANSFER for one in before for call in one.calls):
        return False
    heard = _heard(messages, position)
    if TRANSFERRED in said or not any(one.is_users_words for one in before):
        is_early = True
    elif not _WORD.search(words):
        is_early = _asks_to_act(heard)
    else:
        is_early = bool(YES.search(words) and not NOT_YES.search(words) and _ASKS_TO_ACT.search(heard))
    return is_early and not _HANDS_OVER.search(heard)


def _asks_to_act(heard: str) -> bool:
    """Where it also turned something down, or only offered more, the customer may rightly have no more to say."""
    is_asked = any(map(heard.__contains__, _ASKING_CLUES)) and _ASKS_TO_ACT.search(heard)
    return bool(is_asked) and not (DECLINES.search(heard) or _OFFERS.search(heard))


def _heard(messages: Sequence[Message], position: int) -> str:
    said = (one for one in reversed(messages[:position]) if one.role == "assistant" and not one.calls)
    return next((one.content.lower().replace("’", "'") for one in said), "")
